import { Ellipsis, FlaskConical } from "lucide-react";
import { type ComponentProps, useLayoutEffect } from "react";
import { PendingApprovals } from "../agents/PendingApprovals";
import type { Session } from "../api/types";
import { Link } from "../app/router";
import { TopBar } from "../app/TopBar";
import { Composer } from "../composer/Composer";
import { useConnectionStore } from "../live/connection";
import { initializeView, useViewStore } from "../panes/view";
import { Transcript } from "../transcript/Transcript";
import { type Action, formatShortcut } from "../ui/action";
import { Button, IconButton } from "../ui/Button";
import { closeDialog } from "../ui/dialogs";
import { Menu } from "../ui/Menu";
import { EmptyState, Notice } from "../ui/Notice";
import { runWithErrorToast } from "../ui/toast";
import { getTagSessionAction } from "../votes/voteCommands";
import { getSessionMenuGroups, getToolbarActions } from "./commands";
import { useSessionListStore } from "./list";
import { openSession, useSessionStore } from "./store";

export function SessionPage({ id }: { id: string }) {
  useLayoutEffect(() => openSession(id), [id]);
  useLayoutEffect(() => initializeView(id), [id]);
  useLayoutEffect(() => closeDialog, []);
  const session = useSessionStore((state) => (state.id === id ? state.session : null));
  if (!session) return <SessionPlaceholder id={id} />;
  return (
    <>
      <TopBar title={session.title}>
        <SessionToolbar session={session} />
      </TopBar>
      <ConnectionStatus />
      <Transcript session={session} />
      <PendingApprovals />
      <Composer session={session} />
    </>
  );
}

function SessionPlaceholder({ id }: { id: string }) {
  const loadError = useSessionStore((state) => state.loadError);
  const title = useSessionListStore(
    (list) => list.items.find((session) => session.id === id)?.title,
  );
  return (
    <>
      <TopBar title={title ?? "Session"} />
      {loadError?.isNotFound && (
        <EmptyState
          title="There is no such session"
          text="It was deleted, or it belongs to someone else."
        >
          <Link href="/" className="button">
            Start a new session
          </Link>
        </EmptyState>
      )}
      {loadError && !loadError.isNotFound && (
        <EmptyState title="Still trying to open this session" text={loadError.message} />
      )}
    </>
  );
}

function SessionToolbar({ session }: { session: Session }) {
  const isDiffVisible = useViewStore((view) => view.isDiffVisible);
  const { blind, diff, totals, add } = getToolbarActions(session);
  return (
    <>
      {session.experiment_id && (
        <Link
          href={`/experiments/${session.experiment_id}`}
          className="button ghost"
          aria-label="Back to the experiment"
        >
          <FlaskConical /> <span className="wide-only">Experiment</span>
        </Link>
      )}
      {session.tags.length > 0 && (
        <ToolbarButton
          action={getTagSessionAction(session)}
          className="session-tags wide-only"
          aria-label={`Tags: ${session.tags.join(", ")}`}
        >
          {session.tags.join(", ")}
        </ToolbarButton>
      )}
      <ToolbarButton action={blind} aria-pressed={session.blind}>
        Blind
      </ToolbarButton>
      <ToolbarButton action={diff} aria-pressed={isDiffVisible}>
        Diff
      </ToolbarButton>
      <ToolbarButton action={totals}>Totals</ToolbarButton>
      <ToolbarButton action={add}>Add pane</ToolbarButton>
      <Menu
        groups={() => getSessionMenuGroups(session)}
        trigger={<IconButton icon={Ellipsis} label="Session actions" />}
      />
    </>
  );
}

function ToolbarButton({
  action,
  children,
  ...rest
}: { action: Action } & ComponentProps<"button">) {
  const { label, shortcut, icon, disabled, run } = action;
  return (
    <Button
      variant="ghost"
      icon={icon}
      aria-label={label}
      title={shortcut ? `${label} (${formatShortcut(shortcut)})` : label}
      disabled={disabled}
      onClick={() => runWithErrorToast(run)}
      {...rest}
    >
      <span className="wide-only">{children}</span>
    </Button>
  );
}

function ConnectionStatus() {
  const connectionState = useConnectionStore();
  return (
    <div role="status">
      {connectionState !== "connected" && (
        <div className="connection">
          <Notice tone="warning">
            {connectionState === "lost"
              ? "The connection to the server is lost. Reconnecting. Your draft is kept."
              : "You are signed out. Reload the page to sign in. Your draft is kept."}
          </Notice>
        </div>
      )}
    </div>
  );
}
