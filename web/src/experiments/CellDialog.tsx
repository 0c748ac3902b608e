import "./cell.css";
import { ArrowRight } from "lucide-react";
import { useCallback } from "react";
import { Collapsible, JsonValue, LineClamp } from "../agents/components";
import { StepMetrics } from "../agents/StepMetrics";
import { StepList } from "../agents/Timeline";
import type { Schemas } from "../api/types";
import { CodeBlock } from "../markdown/CodeBlock";
import { TelemetryNotices } from "../metrics/TelemetryNotices";
import { AnswerContent } from "../transcript/AnswerBody";
import { Button } from "../ui/Button";
import { Dialog } from "../ui/Dialog";
import { LoadingState, Notice } from "../ui/Notice";
import { runWithErrorToast } from "../ui/toast";
import { loadRow, openRowSession } from "./actions";
import { ExpectedValues, FirstRequest } from "./CaseDetails";
import { Conversation, Entry } from "./Conversation";
import { getCheckName } from "./checks";
import { getColumnKind, getColumnName, toColumn } from "./columns";
import {
  type Experiment,
  isRunning,
  OutcomeBadge,
  REUSE_DESCRIPTION,
  ReusedBadge,
} from "./components";
import { usePolling } from "./usePolling";

interface CellDialogProps {
  experiment: Experiment;
  index: number;
  position: number;
}

export default function CellDialog({ experiment, index, position }: CellDialogProps) {
  const { id, design } = experiment;
  const { data: row, error } = usePolling(
    useCallback(() => loadRow(id, index), [id, index]),
    useCallback(
      ({ cells }: Schemas["FullRow"]) => isRunning(experiment) && !cells[position],
      [experiment, position],
    ),
  );
  const columns = design.columns.map(toColumn);
  const name = columns.map((column) => getColumnName(column, columns))[position];
  const column = columns[position];
  const cell = row?.cells[position];
  const turns = row?.column_turns?.[position] ?? row?.turns ?? [];
  return (
    <Dialog title={`Case ${Math.floor(index / (design.repeats ?? 1)) + 1}, ${name}`} size="medium">
      {!row && <LoadingState error={error} />}
      {row && !cell && <Notice>This cell has not ended.</Notice>}
      {cell && !!row.tags.length && <p className="quiet small">Tags: {row.tags.join(", ")}</p>}
      {cell?.error && <CellError error={cell.error} />}
      {design.checks?.map((check, checkIndex) => (
        // biome-ignore lint/suspicious/noArrayIndexKey: Checks are never reordered.
        <CheckResult key={checkIndex} check={check} result={cell?.checks[checkIndex]} />
      ))}
      {row &&
        turns.map((prompt, turnIndex) => {
          const answer = cell?.answers[turnIndex];
          return (
            // biome-ignore lint/suspicious/noArrayIndexKey: Turns are never reordered.
            <section key={turnIndex} className="stack cell-turn">
              {turnIndex === 0 ? (
                <FirstRequest row={row} prompt={prompt} column={column} />
              ) : (
                <p dir="auto">{prompt}</p>
              )}
              {answer && <CellAnswer answer={answer} kind={column && getColumnKind(column)} />}
              <ExpectedValues row={row} answer={answer} turnsFromEnd={turns.length - turnIndex} />
            </section>
          );
        })}
      {!!row?.logged?.length && column && getColumnKind(column) !== "logged" && (
        <Collapsible label="The logged answer">
          <Conversation messages={row.logged} />
        </Collapsible>
      )}
      {row?.cells.some(Boolean) && (
        <footer className="cell-footer">
          <span className="grow quiet small">
            {row.session_id
              ? "This row has been copied to a session."
              : "This makes a copy of the row."}{" "}
            Nothing that you do in it changes these results.
          </span>
          <Button onClick={() => runWithErrorToast(() => openRowSession(id, index))}>
            Open as a session <ArrowRight />
          </Button>
        </footer>
      )}
    </Dialog>
  );
}

/** Renders the first line of `error` as a notice, and the rest, such as a traceback, as code. */
function CellError({ error }: { error: string }) {
  const [summary, ...lines] = error.split("\n");
  const details = lines.join("\n").trim();
  return (
    <>
      <Notice tone="danger">{summary}</Notice>
      {details && <CodeBlock text={details} />}
    </>
  );
}

interface CellAnswerProps {
  answer: Schemas["CellAnswer"];
  kind?: ReturnType<typeof getColumnKind>;
}

function CellAnswer({ answer, kind }: CellAnswerProps) {
  const { id, content, reasoning, steps, telemetry, reused, status, metadata } = answer;
  // Only a model has metrics for each step. An external system has one total, and a log has none.
  const hasTotalMetrics = kind === "model" ? steps.length === 0 : kind !== "logged";
  return (
    <>
      {steps.length > 0 ? (
        <StepList answerId={id} progress={answer} hideMetrics={kind !== "model"} />
      ) : (
        <AnswerContent
          messageId={id}
          content={content}
          reasoning={reasoning}
          reasoningMs={telemetry?.reasoning_ms}
        />
      )}
      {telemetry && <TelemetryNotices telemetry={telemetry} />}
      {telemetry && status === "complete" && hasTotalMetrics && (
        <StepMetrics telemetry={telemetry} />
      )}
      {metadata && Object.keys(metadata).length > 0 && (
        <dl className="conversation cell-expected small">
          <Entry label="Metadata">
            <LineClamp>
              <JsonValue value={metadata} />
            </LineClamp>
          </Entry>
        </dl>
      )}
      {reused && (
        <div className="checked quiet small">
          <ReusedBadge /> {REUSE_DESCRIPTION}
        </div>
      )}
    </>
  );
}

function CheckResult(props: { check: Schemas["Check"]; result?: Schemas["CheckResult"] | null }) {
  if (!props.result) return null;
  const { passed, score, detail, extracted } = props.result;
  return (
    <div className="checked small">
      <OutcomeBadge outcome={passed === null ? "unchecked" : passed ? "passed" : "failed"} />
      <span>
        {getCheckName(props.check)}
        {typeof score === "number" && `: ${Number(score.toFixed(3))}`}
        <span className="quiet">{detail && `. ${detail}`}</span>
        {extracted && (
          <span className="extracted-value">
            <span className="quiet">Extracted</span> <code dir="auto">{extracted}</code>
          </span>
        )}
      </span>
    </div>
  );
}
