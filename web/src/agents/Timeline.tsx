import "./agents.css";
import { Braces, Rows3 } from "lucide-react";
import { lazy } from "react";
import type { Message } from "../api/types";
import { type AnswerProgress, isInProgress } from "../live/answers";
import { AnswerContent } from "../transcript/AnswerBody";
import { Button, IconButton } from "../ui/Button";
import { openDialog } from "../ui/dialogs";
import { StepMetrics } from "./StepMetrics";
import { buildSteps } from "./steps";
import { ToolCallCard } from "./ToolCallCard";

const InspectDialog = lazy(() => import("../transcript/InspectDialog"));
const CompareStepsDialog = lazy(() => import("./CompareStepsDialog"));

interface TimelineProps {
  message: Message;
  progress: AnswerProgress;
  baseline: string;
}

/**
 * Renders an answer that called tools, with the reasoning, text and calls of each model request.
 */
export function Timeline({ message, progress, baseline }: TimelineProps) {
  const isDiffVisible = !!baseline && !isInProgress(message);
  return (
    <>
      <StepList
        answerId={message.id}
        message={message}
        progress={progress}
        hideContent={isDiffVisible}
      />
      {isDiffVisible && (
        <AnswerContent messageId={message.id} content={progress.content} baseline={baseline} />
      )}
      <div className="timeline-foot compact">
        <Button
          variant="ghost"
          icon={Rows3}
          onClick={() => openDialog(<CompareStepsDialog promptId={message.prompt_id} />)}
        >
          Compare steps
        </Button>
      </div>
    </>
  );
}

interface StepListProps {
  answerId: string;
  /** The answer as a chat message. Without it, steps can be neither inspected nor approved. */
  message?: Message;
  progress: AnswerProgress;
  hideContent?: boolean;
  hideMetrics?: boolean;
}

export function StepList({ answerId, message, progress, hideContent, hideMetrics }: StepListProps) {
  const inProgress = !!message && isInProgress(message);
  return (
    <ol className="timeline" aria-label="Steps">
      {buildSteps(progress, inProgress).map(({ index, reasoning, content, calls, telemetry }) => (
        <li key={index} className={telemetry || reasoning || content ? "step" : "step asking"}>
          <div className="step-head compact">
            <b>Step {index + 1}</b>
            {telemetry && !hideMetrics && <StepMetrics telemetry={telemetry} />}
            {telemetry && message && (
              <IconButton
                icon={Braces}
                className="tools"
                label={`Inspect step ${index + 1}`}
                onClick={() =>
                  openDialog(<InspectDialog message={{ ...message, telemetry }} step={index} />)
                }
              />
            )}
          </div>
          <AnswerContent
            messageId={answerId}
            step={index}
            reasoning={reasoning}
            content={hideContent ? "" : content}
            phase={progress.phase}
            isStreaming={inProgress && !telemetry}
            reasoningMs={telemetry?.reasoning_ms}
          />
          {calls.map((call) => (
            <ToolCallCard key={call.tool_call_id} call={call} message={message} />
          ))}
        </li>
      ))}
    </ol>
  );
}
