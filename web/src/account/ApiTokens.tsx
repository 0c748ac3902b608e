import { Plus, Trash2 } from "lucide-react";
import { useState } from "react";
import { api, unwrapResponse, withPathParams } from "../api/client";
import type { Schemas } from "../api/types";
import { useAsyncData } from "../api/useAsyncData";
import { Button, IconButton } from "../ui/Button";
import { CopyButton } from "../ui/CopyButton";
import { openConfirmDialog } from "../ui/dialogs";
import { LoadingState } from "../ui/Notice";
import { Section } from "./components";

const loadTokens = () => unwrapResponse(api.GET("/api/account/tokens"));
const dateFormat = new Intl.DateTimeFormat("en", { dateStyle: "medium" });

export function ApiTokens() {
  const { data, error, reload } = useAsyncData(loadTokens);
  const [issuedToken, setIssuedToken] = useState<Schemas["IssuedApiToken"]>();

  const openCreateTokenDialog = () =>
    openConfirmDialog({
      title: "New API token",
      field: { label: "Name", placeholder: "What will use it", required: true },
      submitLabel: "Create",
      onSubmit: async (name) => {
        setIssuedToken(await unwrapResponse(api.POST("/api/account/tokens", { body: { name } })));
        await reload();
      },
    });

  const confirmRevokeToken = ({ id, name }: Schemas["ApiToken"]) =>
    openConfirmDialog({
      title: `Revoke ${name}?`,
      text: "It stops working at once, and browsers that signed in with it are signed out.",
      submitLabel: "Revoke",
      danger: true,
      onSubmit: () =>
        unwrapResponse(
          api.DELETE("/api/account/tokens/{token_id}", withPathParams({ token_id: id })),
        ).then(reload),
    });

  return (
    <Section
      title="API tokens"
      text="A token lets a script do all that you can."
      action={
        <Button variant="primary" icon={Plus} onClick={openCreateTokenDialog}>
          New token
        </Button>
      }
    >
      {data ? (
        <ul className="providers entries">
          {data.items.map((token) => (
            <li key={token.id}>
              <div className="grow">
                <strong>{token.name}</strong>
                {token.id === issuedToken?.id ? (
                  <div role="status" className="small">
                    <p className="quiet">Copy it now. It is not shown again.</p>
                    <code>{issuedToken.token}</code>
                  </div>
                ) : (
                  <p className="quiet small">
                    Created {dateFormat.format(new Date(token.created_at))}
                  </p>
                )}
              </div>
              {token.id === issuedToken?.id && (
                <CopyButton text={issuedToken.token} label="Copy token" />
              )}
              <IconButton
                icon={Trash2}
                label={`Revoke ${token.name}`}
                onClick={() => confirmRevokeToken(token)}
              />
            </li>
          ))}
          {!data.items.length && <li className="quiet">You have no tokens yet.</li>}
        </ul>
      ) : (
        <LoadingState error={error} />
      )}
    </Section>
  );
}
