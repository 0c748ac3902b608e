// This module selects the visible prompt that the voting shortcuts apply to.
import { useEffect, useLayoutEffect, useRef } from "react";
import type { Action } from "../ui/action";
import { useVoteTargetStore } from "./voteCommands";

/** The minimum visible fraction of a row's height, or of the viewport's if that is smaller. */
const MIN_VISIBLE_RATIO = 0.4;
const THROTTLE_MS = 80;

interface VoteTarget {
  promptId: string;
  getActions: () => Action[];
}

const targetsByRow = new Map<Element, VoteTarget>();
let isUpdateScheduled = false;

function getVisibleRatio(row: Element): number {
  const viewportRect = (row.closest(".transcript") ?? document.body).getBoundingClientRect();
  const { top, bottom, height } = row.getBoundingClientRect();
  const visibleHeight = Math.min(bottom, viewportRect.bottom) - Math.max(top, viewportRect.top);
  return Math.round((100 * visibleHeight) / Math.min(height, viewportRect.height)) / 100;
}

/**
 * Sets the vote target to the visible row with the highest priority. A tie is resolved in favour of
 * the row that is lowest on the screen.
 */
function updateVoteTarget() {
  isUpdateScheduled = false;
  const [topCandidate] = [...targetsByRow]
    .map(([row, target]) => ({ row, target, visibleRatio: getVisibleRatio(row) }))
    .filter(
      ({ row, visibleRatio }) => visibleRatio >= MIN_VISIBLE_RATIO || !row.closest(".transcript"),
    )
    .map((candidate) => ({
      ...candidate,
      priority: getPriority(candidate.row, candidate.visibleRatio),
    }))
    .sort((a, b) => b.priority - a.priority || getTop(b.row) - getTop(a.row));
  useVoteTargetStore.setState(topCandidate?.target ?? useVoteTargetStore.getInitialState());
}

/**
 * Ranks the row with the focus first, and then a row that is being answered, which the user is
 * presumably watching. It has no choices yet, so a shortcut cannot change an earlier row's vote.
 */
function getPriority(row: Element, visibleRatio: number): number {
  if (row.matches(":focus-within")) return 3;
  return row.querySelector("article[aria-busy=true]") ? 2 : visibleRatio;
}

const getTop = (row: Element) => row.getBoundingClientRect().top;

function scheduleTargetUpdate() {
  if (!isUpdateScheduled) setTimeout(updateVoteTarget, THROTTLE_MS);
  isUpdateScheduled = true;
}

for (const eventName of ["scroll", "resize", "focusin"])
  addEventListener(eventName, scheduleTargetUpdate, { capture: true, passive: true });

/**
 * Registers `actions` as the keyboard shortcuts and palette commands for `promptId`. Attach the
 * returned `ref` to the element that renders the actions.
 */
export function useVoteShortcuts(promptId: string, actions: Action[]) {
  const ref = useRef<HTMLDivElement>(null);
  const actionsRef = useRef(actions);
  useLayoutEffect(() => {
    actionsRef.current = actions;
  });
  useEffect(() => {
    const row = ref.current?.closest(".row") ?? ref.current;
    if (!row) return;
    targetsByRow.set(row, { promptId, getActions: () => actionsRef.current });
    scheduleTargetUpdate();
    return () => {
      targetsByRow.delete(row);
      if (useVoteTargetStore.getState().promptId === promptId)
        useVoteTargetStore.setState(useVoteTargetStore.getInitialState());
      scheduleTargetUpdate();
    };
  }, [promptId]);
  return { ref, isVoteTarget: useVoteTargetStore((state) => state.promptId === promptId) };
}
