import "./judge.css";
import { Bot, ChevronRight, RefreshCw, Square, Trash2 } from "lucide-react";
import { useState } from "react";
import { api, unwrapResponse, withPathParams } from "../api/client";
import type { Row } from "../api/types";
import { Markdown } from "../markdown/Markdown";
import { getShortModelName } from "../models/catalogue";
import { IconButton } from "../ui/Button";
import { CopyButton } from "../ui/CopyButton";
import { openConfirmDialog } from "../ui/dialogs";
import { formatDollars } from "../ui/format";
import { Notice } from "../ui/Notice";
import { runWithErrorToast } from "../ui/toast";
import { Author } from "./Author";
import { OPINION_KINDS } from "./actions";
import { hasAnswerId, isEligibleAnswer } from "./answers";
import { Differences } from "./Differences";
import { type Opinion, reloadOpinions } from "./store";
import { Verdict, VerdictOutcome } from "./Verdict";

export default function Opinions({ opinions, row }: { opinions: Opinion[]; row: Row }) {
  const rubricIds = new Set(opinions.flatMap(({ rubric_id }) => rubric_id ?? []));
  return opinions.map((opinion) => (
    <OpinionView key={opinion.id} opinion={opinion} row={row} showRubric={rubricIds.size > 1} />
  ));
}

async function deleteOpinion({ id }: Opinion) {
  await unwrapResponse(
    api.DELETE("/api/opinions/{opinion_id}", withPathParams({ opinion_id: id })),
  );
  await reloadOpinions();
}

async function regenerateOpinion({ kind, model_name, rubric, prompt_id }: Opinion) {
  const body = { kind, model_name, rubric, prompt_ids: [prompt_id], again: true };
  await unwrapResponse(api.POST("/api/opinions", { body }));
  await reloadOpinions();
}

const confirmDeleteOpinion = (opinion: Opinion) =>
  openConfirmDialog({
    title: "Delete this opinion?",
    text: `What ${opinion.model_name} said goes for good.`,
    submitLabel: "Delete",
    danger: true,
    onSubmit: () => deleteOpinion(opinion),
  });

interface OpinionViewProps {
  opinion: Opinion;
  row: Row;
  /** Whether to show the start of the rubric, which distinguishes the row's verdicts. */
  showRubric: boolean;
}

function OpinionView({ opinion, row, showRubric }: OpinionViewProps) {
  const { kind, model_name, status, result, answers, cost_usd } = opinion;
  const { name, icon: Icon } = OPINION_KINDS[kind];
  const isStale = !answers.every((answer) => row.answers.some(({ id }) => hasAnswerId(answer, id)));
  const unreadAnswers = row.answers.filter(
    (message) =>
      isEligibleAnswer(message) && !answers.some((each) => hasAnswerId(each, message.id)),
  );
  const [isExpanded, setIsExpanded] = useState(kind !== "verdict");
  return (
    <div className="opinion-band">
      <section className="across opinion" aria-label={`${name}, by ${model_name}`}>
        <header className="compact">
          {result ? (
            <button
              type="button"
              className="cluster opinion-name"
              aria-expanded={isExpanded}
              onClick={() => setIsExpanded(!isExpanded)}
            >
              <ChevronRight /> {name}
            </button>
          ) : (
            <span className="cluster opinion-name">
              <Icon /> {name}
            </span>
          )}
          {result?.kind === "verdict" && <VerdictOutcome verdict={result} answers={answers} />}
          {result && unreadAnswers.length > 0 && (
            <span className="cluster opinion-outcome quiet">
              {kind === "verdict" ? "Not judged:" : "Not read:"}
              {unreadAnswers.map((message) => (
                <Author key={message.id} answer={message} showName={unreadAnswers.length === 1} />
              ))}
            </span>
          )}
          {status === "pending" && <Notice tone="busy">Reading the answers</Notice>}
          <span className="chip" title={model_name}>
            <Bot />{" "}
            <span className="truncate">Model-labelled, by {getShortModelName(model_name)}</span>
          </span>
          {showRubric && opinion.rubric && (
            <span className="opinion-rubric quiet small truncate" title={opinion.rubric}>
              Rubric: <bdi>{opinion.rubric}</bdi>
            </span>
          )}
          {isStale && <span className="quiet small">On answers that are not shown now</span>}
          <span className="tools">
            {!!cost_usd && <span className="small numerals">{formatDollars(cost_usd)}</span>}
            {result?.kind === "merge" && (
              <CopyButton text={result.text} label="Copy merged answer" />
            )}
            {status === "pending" ? (
              <IconButton
                icon={Square}
                label="Stop asking"
                onClick={() => runWithErrorToast(() => deleteOpinion(opinion))}
              />
            ) : (
              <>
                <IconButton
                  icon={RefreshCw}
                  label="Ask again"
                  onClick={() => runWithErrorToast(() => regenerateOpinion(opinion))}
                />
                <IconButton
                  icon={Trash2}
                  label="Delete opinion"
                  onClick={() =>
                    runWithErrorToast(() =>
                      (result ? confirmDeleteOpinion : deleteOpinion)(opinion),
                    )
                  }
                />
              </>
            )}
          </span>
        </header>
        {opinion.error && (
          <Notice tone="danger">
            {kind === "verdict" && "No verdict, so nothing is counted. "}
            {opinion.error}
          </Notice>
        )}
        {isExpanded && result?.kind === "verdict" && <Verdict verdict={result} {...opinion} />}
        {isExpanded && result?.kind === "differences" && (
          <Differences differences={result} answers={answers} />
        )}
        {isExpanded && result?.kind === "merge" && <Markdown text={result.text} />}
      </section>
    </div>
  );
}
