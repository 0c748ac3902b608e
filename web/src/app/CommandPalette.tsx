import { MessageSquare } from "lucide-react";
import { useSessionListStore } from "../sessions/list";
import type { Action } from "../ui/action";
import { Dialog } from "../ui/Dialog";
import { closeDialog } from "../ui/dialogs";
import { ActionLabel } from "../ui/Menu";
import { matchesQuery, SearchList } from "../ui/SearchList";
import { runWithErrorToast } from "../ui/toast";
import { navigate } from "./router";

export default function CommandPalette({ commands }: { commands: Action[] }) {
  const sessions = useSessionListStore((list) => list.items).map(
    ({ id, title }): Action => ({
      label: title,
      scope: "Session",
      icon: MessageSquare,
      run: () => navigate(`/s/${id}`),
    }),
  );
  const allActions = [...commands, ...sessions];
  // Scoped actions (for one pane or session) are numerous, so they are hidden if `query` is empty.
  const filterActions = (query: string) =>
    allActions.filter(({ label, scope = "" }) =>
      query ? matchesQuery(query, `${label} ${scope}`) : !scope,
    );
  function runAction(action: Action) {
    closeDialog();
    // Run the action after the dialog has restored focus, so that the action can move the focus.
    setTimeout(() => runWithErrorToast(action.run));
  }
  return (
    <Dialog title="Commands" size="medium" hideHeader>
      <SearchList
        label="Find a command, a pane or a session"
        getItems={filterActions}
        getKey={(action) => String(allActions.indexOf(action))}
        onSelect={runAction}
        emptyState="Nothing matches. Try fewer words."
      >
        {(action) => <ActionLabel action={action} />}
      </SearchList>
    </Dialog>
  );
}
