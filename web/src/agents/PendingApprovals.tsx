// A banner and a command that navigate to tool calls awaiting approval. Such a call may be scrolled
// out of view or in a hidden pane.
import "./approvals.css";
import { Hand } from "lucide-react";
import { create } from "zustand";
import type { Message, Row } from "../api/types";
import { useLayoutStore } from "../app/layout";
import { useViewStore } from "../panes/view";
import { useSessionStore } from "../sessions/store";
import { type Action, formatShortcut } from "../ui/action";
import { Button } from "../ui/Button";
import { formatPlural } from "../ui/format";
import { isAwaitingApproval, type ToolCall } from "./trace";

/** Holds the ID of the card that should receive focus as soon as it is rendered. */
export const useCardFocusStore = create<string | null>(() => null);

export const getCardId = (message: Message, call: ToolCall) => `${message.id} ${call.tool_call_id}`;

const getPendingApprovals = (rows: Row[]) =>
  rows
    .flatMap((row) => row.answers)
    .filter((message) => message.status === "waiting")
    .flatMap((message) =>
      message.tool_invocations.filter(isAwaitingApproval).map((call) => ({ message, call })),
    );

function focusFirstApproval() {
  const approvals = getPendingApprovals(useSessionStore.getState().rows);
  const { maximizedChatId } = useViewStore.getState();
  const approval =
    approvals.find(({ message }) => message.chat_id === maximizedChatId) ?? approvals[0];
  if (!approval) return;
  if (maximizedChatId || useLayoutStore.getState().isMobile)
    useViewStore.setState({ maximizedChatId: approval.message.chat_id });
  useCardFocusStore.setState(getCardId(approval.message, approval.call), true);
}

const REVIEW_SHORTCUT = "w";

export const getReviewAction = (): Action => ({
  label: "Review a call that waits for approval",
  icon: Hand,
  shortcut: REVIEW_SHORTCUT,
  disabled: getPendingApprovals(useSessionStore.getState().rows).length === 0,
  run: focusFirstApproval,
});

/**
 * Shows the number of pending approvals. Identical calls share one decision, so they count once.
 */
export function PendingApprovals() {
  const approvalCount = useSessionStore(
    ({ rows }) =>
      new Set(
        getPendingApprovals(rows).map(({ message, call }) => message.prompt_id + call.run_key),
      ).size,
  );
  return (
    <div aria-live="polite">
      {approvalCount > 0 && (
        <div className="awaited cluster compact">
          <Hand /> Your approval is needed for {formatPlural(approvalCount, "call")}.
          <Button
            title={`Review (${formatShortcut(REVIEW_SHORTCUT)})`}
            onClick={focusFirstApproval}
          >
            Review
          </Button>
        </div>
      )}
    </div>
  );
}
