// The shell of the pages that a link opens. They import nothing that needs an account.
import "../ui/tokens.css";
import "../ui/base.css";
import "../ui/controls.css";
import "./guest.css";

import { type ReactNode, useEffect, useState } from "react";
import { createRoot } from "react-dom/client";
import { api, getErrorMessage } from "../api/client";
import { Button } from "../ui/Button";
import { ErrorBoundary } from "../ui/ErrorBoundary";
import { EmptyState, LoadingState } from "../ui/Notice";
import { Toasts } from "../ui/toast";

const TOKEN_PATTERN = /^abreastlink_[\w-]{43}/;

interface LinkPageOptions<T> {
  load: () => Promise<T>;
  render: (data: T) => ReactNode;
  /** Renders the state of a link that the server rejects. `data` is set if it worked earlier. */
  renderRejected: (data?: T) => ReactNode;
}

/** Renders a page whose requests carry the token in the URL's fragment. */
export function mountLinkPage<T>(options: LinkPageOptions<T>) {
  // A chat or mail program may append punctuation to a link.
  const token = TOKEN_PATTERN.exec(location.hash.slice(1))?.[0];
  addEventListener("hashchange", () => location.reload());
  createRoot(document.getElementById("root") as HTMLElement).render(
    <main className="guest-page">
      <ErrorBoundary fallback={<ReloadState text="Part of it failed to load." />}>
        {token ? (
          <LinkPage token={token} {...options} />
        ) : (
          <EmptyState
            title="This link is incomplete"
            text="Copy the whole address, including everything after the #."
          />
        )}
      </ErrorBoundary>
      <Toasts />
    </main>,
  );
}

function LinkPage<T>({
  token,
  load,
  render,
  renderRejected,
}: LinkPageOptions<T> & { token: string }) {
  const [state, setState] = useState<{ data?: T; error?: string }>({});
  const [isRejected, setIsRejected] = useState(false);
  useEffect(() => {
    api.use({
      onRequest: ({ request }) => request.headers.set("authorization", `Bearer ${token}`),
      onResponse: ({ response }) => void (response.status === 401 && setIsRejected(true)),
    });
    load().then(
      (data) => setState({ data }),
      (error) => setState({ error: getErrorMessage(error) }),
    );
  }, [token, load]);
  if (isRejected) return renderRejected(state.data);
  if (state.error) return <ReloadState text={state.error} />;
  return state.data === undefined ? <LoadingState /> : render(state.data);
}

function ReloadState({ text }: { text: string }) {
  return (
    <EmptyState title="The page did not load" text={text}>
      <Button onClick={() => location.reload()}>Reload</Button>
    </EmptyState>
  );
}
