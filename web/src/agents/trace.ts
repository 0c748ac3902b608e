// A trace holds an agent's steps and tool calls, from either a fetched row or the event stream.
import type { Message, Schemas } from "../api/types";

export type ToolCall = Schemas["ToolInvocation"];
export type Trace = Pick<Message, "steps" | "tool_invocations">;

export const EMPTY_TRACE: Trace = { steps: [], tool_invocations: [] };

export const isAwaitingApproval = ({ state, approved }: ToolCall) =>
  state === "waiting" && approved === null;

/**
 * Returns the order of a call's state in its lifecycle. State transitions are monotonic, so of two
 * copies of a call, the one with the higher order is newer.
 */
const getStateOrder = ({ state, approved }: ToolCall) =>
  state === "waiting" ? Number(approved !== null) : state === "running" ? 2 : 3;

/**
 * Returns the union of `base` and `incoming`, with the newer state of each call. A stream replay
 * starts from an empty trace, so merging it must not remove data.
 */
export function mergeTraces(base: Trace, incoming: Trace = EMPTY_TRACE): Trace {
  const calls = new Map(base.tool_invocations.map((call) => [call.tool_call_id, call]));
  for (const call of incoming.tool_invocations) {
    const existing = calls.get(call.tool_call_id);
    if (!existing || getStateOrder(call) > getStateOrder(existing))
      calls.set(call.tool_call_id, call);
  }
  return {
    steps: incoming.steps.length > base.steps.length ? incoming.steps : base.steps,
    tool_invocations: [...calls.values()],
  };
}
