import { Braces, RefreshCw } from "lucide-react";
import { lazy } from "react";
import type { Chat, Message } from "../api/types";
import { isInProgress } from "../live/answers";
import { AnswerMetrics } from "../metrics/AnswerMetrics";
import { TelemetryNotices } from "../metrics/TelemetryNotices";
import { formatWaitTimes } from "../metrics/waitTimes";
import { getShortModelName } from "../models/catalogue";
import { regenerateAnswers, selectAnswer } from "../sessions/turns";
import { Button, IconButton } from "../ui/Button";
import { CopyButton } from "../ui/CopyButton";
import { openDialog } from "../ui/dialogs";
import { Notice } from "../ui/Notice";
import { runWithErrorToast } from "../ui/toast";
import { AnswerBody } from "./AnswerBody";
import { VersionSwitcher } from "./VersionSwitcher";

const InspectDialog = lazy(() => import("./InspectDialog"));

interface AnswerProps {
  message: Message;
  chat: Chat;
  /** All answers to the same prompt. */
  rowAnswers: Message[];
  /** The text to diff against, or an empty string to show no diff. */
  baseline: string;
}

export function Answer({ message, chat, rowAnswers, baseline }: AnswerProps) {
  const { model_name } = message;
  return (
    <>
      {model_name && model_name !== chat.model_name && (
        <p className="quiet small truncate" title={model_name}>
          Written by {getShortModelName(model_name)}
        </p>
      )}
      <AnswerBody message={message} baseline={baseline} />
      {!isInProgress(message) && <AnswerFooter message={message} rowAnswers={rowAnswers} />}
    </>
  );
}

function AnswerFooter({ message, rowAnswers }: Pick<AnswerProps, "message" | "rowAnswers">) {
  const handleRegenerate = () =>
    runWithErrorToast(() => regenerateAnswers(message.prompt_id, [message.chat_id]));
  const hasFailed = message.status === "error" || message.status === "interrupted";
  const waitTimes = message.telemetry && formatWaitTimes(message.telemetry);
  return (
    <footer className="answer-foot compact">
      <AnswerStatusNotice message={message} />
      <AnswerMetrics message={message} rowAnswers={rowAnswers} />
      {message.telemetry && <TelemetryNotices telemetry={message.telemetry} />}
      <div className="answer-tools">
        {hasFailed && (
          <Button icon={RefreshCw} onClick={handleRegenerate}>
            Retry
          </Button>
        )}
        <VersionSwitcher item={message} noun="answer" onSelect={selectAnswer} />
        <span className="tools">
          {message.content && <CopyButton text={message.content} label="Copy answer" />}
          {!hasFailed && (
            <IconButton icon={RefreshCw} label="Regenerate" onClick={handleRegenerate} />
          )}
          <IconButton
            icon={Braces}
            label="Inspect"
            onClick={() => openDialog(<InspectDialog message={message} />)}
          />
          {waitTimes && (
            <span className="waits truncate" title={waitTimes}>
              {waitTimes}
            </span>
          )}
        </span>
      </div>
    </footer>
  );
}

function AnswerStatusNotice({ message: { status, error, content, steps } }: { message: Message }) {
  switch (status) {
    case "error":
      return <Notice tone="danger">{error ?? "The answer failed."}</Notice>;
    case "interrupted":
      return (
        <Notice tone="warning">Interrupted. {error ?? "The server stopped before the end."}</Notice>
      );
    case "stopped":
      return <Notice>Stopped.</Notice>;
    default:
      return !content && steps.length === 0 && <Notice>The model gave no text.</Notice>;
  }
}
