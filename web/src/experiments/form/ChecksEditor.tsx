import { Plus } from "lucide-react";
import type { Schemas } from "../../api/types";
import { Button } from "../../ui/Button";
import { formatPlural } from "../../ui/format";
import { Notice } from "../../ui/Notice";
import { describeAutoChecks } from "../checks";
import { CheckEditor } from "./CheckEditor";
import { AUTO_CHECK, DEFAULT_CHECK, type DraftCheck, hasExpectedValues } from "./checkDraft";

interface ChecksEditorProps {
  checks: DraftCheck[];
  layout?: Schemas["Layout"];
  /** The number of cases for which the `auto` check chooses each kind. */
  autoCounts?: Record<string, number>;
  onChange: (checks: DraftCheck[]) => void;
}

export function ChecksEditor({ checks, layout, autoCounts = {}, onChange }: ChecksEditorProps) {
  const autoCheck = checks.find(({ kind }) => kind === "auto");
  const newCheck = hasExpectedValues(layout) && !autoCheck ? AUTO_CHECK : DEFAULT_CHECK;
  const uncheckedCount = autoCheck && !autoCheck.model_name ? autoCounts.judge : 0;
  return (
    <>
      <p className="quiet">
        A cell passes if all its checks do. A text may hold {"{{column}}"}. With no checks, you can
        still compare cost and speed, and vote.
      </p>
      {checks.map((check, index) => (
        <CheckEditor
          // biome-ignore lint/suspicious/noArrayIndexKey: CheckEditor has no local state.
          key={index}
          name={`Check ${index + 1}`}
          check={check}
          note={check.kind === "auto" ? describeAutoChecks(autoCounts) : undefined}
          onChange={(change) => onChange(checks.with(index, { ...check, ...change }))}
          onRemove={check.kind === "case" ? undefined : () => onChange(checks.toSpliced(index, 1))}
        />
      ))}
      {!!uncheckedCount && (
        <Notice tone="warning">
          {formatPlural(uncheckedCount, "case")} will be paid for but left unchecked, because free
          text needs a judge. Choose one for the Auto check.
        </Notice>
      )}
      {layout?.is_expected_from_log && checks.length > 0 && (
        <p className="quiet small">
          The expected values are the log’s own answers, so a pass means agreement with the log.
        </p>
      )}
      <div>
        <Button icon={Plus} onClick={() => onChange([...checks, newCheck])}>
          Add check
        </Button>
      </div>
    </>
  );
}
