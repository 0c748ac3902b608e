import { ChevronRight } from "lucide-react";
import { lazy, Suspense, useState } from "react";
import type { Message, Schemas } from "../api/types";
import { type AnswerProgress, isInProgress, useAnswerProgress } from "../live/answers";
import { AnswerText } from "../markdown/AnswerText";
import { Markdown } from "../markdown/Markdown";
import { formatDuration } from "../ui/format";
import { Notice } from "../ui/Notice";
import { useLazyModule } from "../ui/useLazyModule";

const Diff = lazy(() => import("./Diff"));
const loadTimeline = () => import("../agents/Timeline");

/** Renders the model's output. Only this component re-renders when tokens arrive. */
export function AnswerBody({ message, baseline }: { message: Message; baseline: string }) {
  const progress = useAnswerProgress(message);
  const timelineModule = useLazyModule(progress.steps.length > 0 ? loadTimeline : undefined);
  if (timelineModule)
    return <timelineModule.Timeline message={message} progress={progress} baseline={baseline} />;
  return (
    <AnswerContent
      {...progress}
      messageId={message.id}
      isStreaming={isInProgress(message)}
      reasoningMs={message.telemetry?.reasoning_ms}
      baseline={baseline}
    />
  );
}

interface AnswerContentProps extends Partial<AnswerProgress> {
  messageId: string;
  step?: number;
  content: string;
  isStreaming?: boolean;
  reasoningMs?: number | null;
  baseline?: string;
}

/** Renders the reasoning and the text of a whole answer or of one step. */
export function AnswerContent(props: AnswerContentProps) {
  const { content, reasoning, phase, isStreaming = false, reasoningMs = null, baseline } = props;
  const renderedContent = <AnswerText text={content} isStreaming={isStreaming} />;
  return (
    <>
      {reasoning && (
        <Reasoning
          id={`${props.messageId}/${props.step ?? 0}`}
          text={reasoning}
          isStreaming={isStreaming && !content}
          durationMs={reasoningMs}
        />
      )}
      {content &&
        (baseline && !isStreaming ? (
          <Suspense fallback={renderedContent}>
            <Diff baseline={baseline} text={content} />
          </Suspense>
        ) : (
          renderedContent
        ))}
      {isStreaming && !content && !reasoning && <PhaseIndicator phase={phase} />}
    </>
  );
}

/**
 * The IDs of the expanded reasoning sections. They are stored outside React, because an answer is
 * remounted when its output becomes the first step of a timeline.
 */
const expandedIds = new Set<string>();

interface ReasoningProps {
  id: string;
  text: string;
  isStreaming: boolean;
  durationMs: number | null;
}

function Reasoning({ id, text, isStreaming, durationMs }: ReasoningProps) {
  const [isExpanded, setIsExpanded] = useState(expandedIds.has(id));
  function handleToggle(open: boolean) {
    if (open) expandedIds.add(id);
    else expandedIds.delete(id);
    setIsExpanded(open);
  }
  return (
    <details
      className="reasoning"
      open={isExpanded}
      onToggle={(event) => handleToggle(event.currentTarget.open)}
    >
      <summary>
        <ChevronRight />
        {isStreaming
          ? "Reasoning…"
          : durationMs
            ? `Reasoned for ${formatDuration(durationMs)}`
            : "Reasoning"}
      </summary>
      {isExpanded && <Markdown text={text} isStreaming={isStreaming} />}
    </details>
  );
}

const PHASE_LABELS: Record<Schemas["PhaseEvent"]["phase"], string> = {
  queued: "Waiting for its turn",
  downloading: "Downloading the model",
  loading: "Loading the model",
  retrying: "Retrying",
  answering: "Waiting for the first token",
};

function PhaseIndicator({ phase }: { phase?: Schemas["PhaseEvent"] }) {
  const label = phase?.detail ?? PHASE_LABELS[phase?.phase ?? "answering"];
  return (
    <div className="waiting">
      <Notice tone="busy">{label}</Notice>
      {typeof phase?.progress === "number" && (
        <progress value={phase.progress} aria-label={label} />
      )}
    </div>
  );
}
