import type { Chat, Message } from "../api/types";
import { isInProgress, useAnswerProgress } from "../live/answers";
import { Markdown } from "../markdown/Markdown";
import { getPaneLabel, getPaneName, PaneBadge } from "../panes/identity";
import { useSessionStore } from "../sessions/store";
import { Dialog } from "../ui/Dialog";
import { formatPlural } from "../ui/format";
import { LineClamp } from "./components";
import { StepMetrics } from "./StepMetrics";
import { buildSteps } from "./steps";
import { ToolCallSummary } from "./ToolCallSummary";

/** Shows the answers to `promptId` in a grid with a column per pane and a row per step. */
export default function CompareStepsDialog({ promptId }: { promptId: string }) {
  const chats = useSessionStore(({ session }) => session?.chats);
  const row = useSessionStore(({ rows }) => rows.find(({ prompt }) => prompt.id === promptId));
  const panes = (chats ?? []).flatMap((chat) => {
    const message = row?.answers.find((answer) => answer.chat_id === chat.id);
    return message ? { chat, message } : [];
  });
  return (
    <Dialog title="Compare steps" size="large">
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: Keyboard scrolling requires focus. */}
      <div className="lined-up" tabIndex={0}>
        {panes.map((pane, index) => (
          <StepColumn key={pane.message.id} {...pane} column={index + 1} />
        ))}
      </div>
    </Dialog>
  );
}

function StepColumn({ chat, message, column }: { chat: Chat; message: Message; column: number }) {
  const progress = useAnswerProgress(message);
  const steps = buildSteps(progress, isInProgress(message));
  const totals = isInProgress(message) ? null : message.telemetry;
  // An answer without tool calls has a single step, which uses the answer's telemetry.
  const singleStepTelemetry = progress.steps.length === 0 ? totals : null;
  const getGridPosition = (rowNumber: number) => ({ gridColumn: column, gridRow: rowNumber });
  return (
    <section aria-label={getPaneLabel(chat)}>
      <header style={getGridPosition(1)}>
        <h3 className="cluster">
          <PaneBadge chat={chat} /> <span className="truncate">{getPaneName(chat)}</span>
        </h3>
        <p className="quiet small">
          {formatPlural(steps.length, "step")},{" "}
          {formatPlural(progress.tool_invocations.length, "call")}
          {message.status !== "complete" && `, ${message.status}`}
          {totals?.finish_reason === "step_limit" && ", at its step limit"}
        </p>
        {totals && <StepMetrics telemetry={totals} />}
      </header>
      {steps.map(({ index, content, calls, telemetry = singleStepTelemetry }) => (
        <div key={index} className="lined-step" style={getGridPosition(index + 2)}>
          <div className="step-head">
            <b>Step {index + 1}</b>
            {telemetry && <StepMetrics telemetry={telemetry} />}
          </div>
          {content && (
            <LineClamp>
              <Markdown text={content} isStreaming={isInProgress(message) && !telemetry} />
            </LineClamp>
          )}
          {calls.map((call) => (
            <ToolCallSummary
              key={call.tool_call_id}
              call={call}
              note={call.shared ? "Shared" : ""}
            />
          ))}
        </div>
      ))}
    </section>
  );
}
