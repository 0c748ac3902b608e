import type { Telemetry } from "../api/types";
import type { AnswerProgress } from "../live/answers";
import type { ToolCall } from "./trace";

export interface TimelineStep {
  index: number;
  reasoning: string;
  content: string;
  calls: ToolCall[];
  /** Undefined while the model request is running, and if it did not complete successfully. */
  telemetry?: Telemetry;
}

export const isCallPending = ({ state }: ToolCall) => state === "running" || state === "waiting";

const getExecutionOrder = (call: ToolCall) => Number(!call.read_only && call.run_key !== null);

/**
 * Splits `text` at `endOffsets`, which count code points. The last segment is the text after the
 * last offset.
 */
function splitAtCodePoints(text: string, endOffsets: number[]): string[] {
  const segments: string[] = [];
  let [codeUnitIndex, codePointIndex] = [0, 0];
  for (const end of endOffsets) {
    const start = codeUnitIndex;
    for (; codePointIndex < end && codeUnitIndex < text.length; codePointIndex++)
      codeUnitIndex += (text.codePointAt(codeUnitIndex) ?? 0) > 0xffff ? 2 : 1;
    segments.push(text.slice(start, codeUnitIndex));
  }
  return [...segments, text.slice(codeUnitIndex)];
}

/**
 * Splits `progress` into steps. The calls of each step are sorted in execution order, with reads
 * before writes.
 */
export function buildSteps(progress: AnswerProgress, inProgress: boolean): TimelineStep[] {
  const { steps, tool_invocations: calls } = progress;
  const contentEnds = steps.map((step) => step.content_end);
  const reasoningEnds = steps.map((step) => step.reasoning_end);
  const reasoningSegments = splitAtCodePoints(progress.reasoning, reasoningEnds);
  const isAwaitingModel =
    inProgress && calls.at(-1)?.step === steps.length - 1 && !calls.some(isCallPending);
  return splitAtCodePoints(progress.content, contentEnds)
    .map((content, index) => ({
      index,
      reasoning: reasoningSegments[index] ?? "",
      content: content.replace(/^\n+/, ""),
      calls: calls
        .filter((call) => call.step === index)
        .sort((a, b) => getExecutionOrder(a) - getExecutionOrder(b)),
      telemetry: steps[index]?.telemetry,
    }))
    .filter((step) => step.telemetry || step.reasoning || step.content || isAwaitingModel);
}
