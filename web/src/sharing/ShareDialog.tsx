import "./share.css";
import { Link2 } from "lucide-react";
import { useCallback, useState } from "react";
import { api, getErrorMessage, unwrapResponse, withPathParams } from "../api/client";
import type { Schemas } from "../api/types";
import { useAsyncData } from "../api/useAsyncData";
import { Checkbox } from "../experiments/form/Checkbox";
import { Button } from "../ui/Button";
import { CopyButton } from "../ui/CopyButton";
import { Dialog } from "../ui/Dialog";
import { formatPlural } from "../ui/format";
import { LoadingState, Notice } from "../ui/Notice";
import { SnapshotFrame } from "./SnapshotFrame";

type Share = Schemas["Share"];
type OmittedPart = Share["omit"][number];

export interface ShareDialogProps {
  subject: { session_id: string } | { experiment_id: string };
  /** The overrides of a report's comparison. */
  comparison?: Schemas["ComparisonQuery"];
}

const EXPIRY_DAYS = [1, 7, 30, 90, 365];
const dateFormat = new Intl.DateTimeFormat("en", { dateStyle: "medium" });
const timeFormat = new Intl.DateTimeFormat("en", { dateStyle: "medium", timeStyle: "short" });

const getPartLabels = (isSession: boolean): Record<OmittedPart, string> => ({
  system_prompts: isSession ? "System prompts" : "System prompts and templates",
  tool_results: "Tool results",
  cases: isSession ? "Prompts and answers" : "Cases",
});

export default function ShareDialog({ subject, comparison }: ShareDialogProps) {
  const isSession = "session_id" in subject;
  const [omit, setOmit] = useState<OmittedPart[]>([]);
  const [expiryDays, setExpiryDays] = useState(30);
  const [newShare, setNewShare] = useState<Schemas["IssuedShare"]>();
  const [request, setRequest] = useState<{ isBusy?: boolean; error?: string }>({});
  const loadPreview = useCallback(async () => {
    const body = { ...subject, comparison, omit };
    return { omit, ...(await unwrapResponse(api.POST("/api/shares/preview", { body }))) };
  }, [subject, comparison, omit]);
  const previewState = useAsyncData(loadPreview);
  // A preview for earlier choices must be neither shown nor published.
  const preview = previewState.data?.omit === omit ? previewState.data : undefined;
  const shares = useAsyncData(
    useCallback(
      () => unwrapResponse(api.GET("/api/shares", { params: { query: subject } })),
      [subject],
    ),
  );

  async function runRequest(send: () => Promise<unknown>) {
    setRequest({ isBusy: true });
    const error = await send().then(() => undefined, getErrorMessage);
    await shares.reload();
    setRequest({ error });
  }
  const createShare = () =>
    unwrapResponse(
      api.POST("/api/shares", { body: { preview_id: preview?.id, expires_in_days: expiryDays } }),
    ).then(setNewShare);
  const revokeShare = (share_id: string) =>
    unwrapResponse(api.DELETE("/api/shares/{share_id}", withPathParams({ share_id })));
  const error = request.error ?? shares.error;

  return (
    <Dialog title={isSession ? "Share this session" : "Share this report"} size="large">
      {/* biome-ignore lint/a11y/useSemanticElements: A fieldset's legend cannot be a flex item. */}
      <div className="share-options" role="group" aria-label="Leave out">
        <span className="cluster quiet">Leave out</span>
        {(Object.entries(getPartLabels(isSession)) as [OmittedPart, string][]).map(
          ([part, label]) => (
            <Checkbox
              key={part}
              label={label}
              checked={omit.includes(part)}
              onChange={(isChecked) =>
                setOmit(isChecked ? [...omit, part] : omit.filter((other) => other !== part))
              }
            />
          ),
        )}
      </div>
      <div className="share-preview">
        {preview ? (
          <SnapshotFrame html={preview.html} title="Preview" />
        ) : (
          <LoadingState error={previewState.error} />
        )}
      </div>
      <div className="cluster share-create">
        <p className="quiet small">
          Anyone with the link sees exactly this snapshot.
          {omit.length > 0 &&
            !omit.includes("cases") &&
            " An answer may paraphrase what is left out."}
        </p>
        <select
          className="input"
          aria-label="Expiry"
          value={expiryDays}
          onChange={({ target }) => setExpiryDays(Number(target.value))}
        >
          {EXPIRY_DAYS.map((days) => (
            <option key={days} value={days}>
              Expires in {formatPlural(days, "day")}
            </option>
          ))}
        </select>
        <Button
          variant="primary"
          icon={Link2}
          disabled={!preview || request.isBusy}
          onClick={() => runRequest(createShare)}
        >
          Create link
        </Button>
      </div>
      {error && <Notice tone="danger">{error}</Notice>}
      {!!shares.data?.items.length && (
        <ul className="share-list" aria-label="Links">
          {shares.data.items.map((share) => (
            <ShareItem
              key={share.id}
              share={share}
              url={share.id === newShare?.id ? newShare.url : undefined}
              onRevoke={() => runRequest(() => revokeShare(share.id))}
            />
          ))}
        </ul>
      )}
    </Dialog>
  );
}

const selectUrl = (input: HTMLInputElement | null) => {
  input?.focus();
  input?.select();
};

function ShareItem({ share, url, onRevoke }: { share: Share; url?: string; onRevoke: () => void }) {
  const labels = getPartLabels(share.session_id !== null);
  const expiresAt = new Date(share.expires_at);
  const isExpired = expiresAt < new Date();
  const omittedParts = share.omit.map((part) => labels[part].toLowerCase()).join(", ");
  return (
    <li>
      <div className="cluster">
        <p className="grow">
          {timeFormat.format(new Date(share.created_at))}
          <span className="quiet">
            {` · ${isExpired ? "expired" : "expires"} ${dateFormat.format(expiresAt)}`}
            {omittedParts && ` · without ${omittedParts}`}
          </span>
        </p>
        <Button variant="ghost" onClick={onRevoke}>
          {isExpired ? "Delete" : "Revoke"}
        </Button>
      </div>
      {url && (
        <div role="status" className="field">
          <div className="cluster">
            <input ref={selectUrl} className="input mono" aria-label="Link" readOnly value={url} />
            <CopyButton text={url} label="Copy link" />
          </div>
          <Notice>
            Copy it now. It is not shown again.
            {/^https?:\/\/(localhost|127\.|\[::1\])/.test(url) &&
              " This address opens only on the machine that runs Abreast."}
          </Notice>
        </div>
      )}
    </li>
  );
}
