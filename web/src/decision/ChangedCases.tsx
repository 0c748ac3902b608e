import { ChevronLeft, ChevronRight } from "lucide-react";
import { lazy, useCallback, useRef, useState } from "react";
import { LineClamp } from "../agents/components";
import { api, unwrapResponse, withPathParams } from "../api/client";
import type { Schemas } from "../api/types";
import { useAsyncData } from "../api/useAsyncData";
import { loadRow } from "../experiments/actions";
import { CallList, Entry } from "../experiments/Conversation";
import { OutcomeBadge } from "../experiments/components";
import { Markdown } from "../markdown/Markdown";
import { Button, IconButton } from "../ui/Button";
import { openDialog } from "../ui/dialogs";
import { formatCount } from "../ui/format";
import { LoadingState, Notice } from "../ui/Notice";
import { runWithErrorToast } from "../ui/toast";
import type { ItemProps } from "./comparison";
import { getBaselineColumn, Pill, SideName } from "./components";

const CellDialog = lazy(() => import("../experiments/CellDialog"));

const PAGE_SIZE = 10;

type CaseFilter = "must_pass" | "broken" | "fixed" | "added" | "removed";

export function ChangedCases(props: ItemProps & { hasMustPassFailure: boolean }) {
  const { experiment, item, query, hasMustPassFailure } = props;
  const filters: [CaseFilter, string, number?][] = [
    ["broken", "Broken", item.broken],
    ["fixed", "Fixed", item.fixed],
  ];
  if (hasMustPassFailure) filters.unshift(["must_pass", "Must pass"]);
  if (item.added > 0) filters.push(["added", "Added", item.added]);
  if (item.removed > 0) filters.push(["removed", "Removed", item.removed]);
  const [selection, setSelection] = useState<{
    show?: CaseFilter;
    tag?: string;
    offset?: number;
  }>();
  const { tag, offset = 0 } = selection ?? {};
  const show = selection?.show ?? filters.find(([, , count]) => count !== 0)?.[0] ?? "broken";
  const [experiment_id, column] = [experiment.id, item.column];
  const version = JSON.stringify([filters, item.recheck]);
  const { data, error } = useAsyncData(
    // biome-ignore lint/correctness/useExhaustiveDependencies: A new `version` must refetch.
    useCallback(
      () =>
        unwrapResponse(
          api.GET("/api/experiments/{experiment_id}/comparison/cases", {
            params: {
              path: { experiment_id },
              query: { ...query, column, show, tag, offset, limit: PAGE_SIZE },
            },
          }),
        ),
      [experiment_id, query, column, show, tag, offset, version],
    ),
  );
  const filtersRef = useRef<HTMLDivElement>(null);
  function changePage(step: number) {
    setSelection({ show, tag, offset: offset + step * PAGE_SIZE });
    filtersRef.current?.scrollIntoView({ block: "nearest" });
  }
  return (
    <>
      <div ref={filtersRef} className="case-filters">
        {filters.map(([filter, label, count]) => (
          <Button
            key={filter}
            variant="ghost"
            aria-pressed={filter === show}
            onClick={() => setSelection({ show: filter, tag })}
          >
            {label} {count !== undefined && <span className="numerals">{formatCount(count)}</span>}
          </Button>
        ))}
        {item.tags.length > 0 && (
          <select
            className="input"
            aria-label="Tag of the cases"
            value={tag ?? ""}
            onChange={({ target }) => setSelection({ show, tag: target.value || undefined })}
          >
            <option value="">Any tag</option>
            {item.tags.map(({ tag }) => (
              <option key={tag} value={tag}>
                {tag}
              </option>
            ))}
          </select>
        )}
      </div>
      {!data && <LoadingState error={error} />}
      {data?.total === 0 && <Notice>There are no such cases.</Notice>}
      {data?.items.map((changedCase) => (
        <CaseCard
          key={`${changedCase.case_key} ${changedCase.result?.row} ${changedCase.baseline?.row}`}
          {...props}
          changedCase={changedCase}
        />
      ))}
      {data && (data.total > PAGE_SIZE || offset > 0) && (
        <div className="cluster pager">
          <span className="quiet numerals">
            {offset + 1}–{Math.min(offset + PAGE_SIZE, data.total)} of {formatCount(data.total)}
          </span>
          <IconButton
            icon={ChevronLeft}
            label="Previous cases"
            disabled={offset === 0}
            onClick={() => changePage(-1)}
          />
          <IconButton
            icon={ChevronRight}
            label="Next cases"
            disabled={offset + PAGE_SIZE >= data.total}
            onClick={() => changePage(1)}
          />
        </div>
      )}
    </>
  );
}

/** Loads a full row for its tool calls. There is none for a results file or an absent side. */
const useRow = (experimentId?: string, index?: number) =>
  useAsyncData(
    useCallback(
      async () => (experimentId && index !== undefined ? loadRow(experimentId, index) : undefined),
      [experimentId, index],
    ),
  ).data;

function CaseCard(props: ItemProps & { changedCase: Schemas["ChangedCase"] }) {
  const { experiment, item, changedCase } = props;
  const { prompt, tags, result, baseline, recheck } = changedCase;
  const baselineId = item.baseline.source === "file" ? undefined : item.baseline.id;
  const isSameRow = baselineId === experiment.id && baseline?.row === result?.row;
  const resultRow = useRow(experiment.id, result?.row);
  const otherRow = useRow(isSameRow ? undefined : baselineId, baseline?.row);
  const row = resultRow ?? otherRow;
  const expected = row ? row.expected.at(-1) : changedCase.expected;
  const expectedCalls = row?.expected_calls ?? [];
  return (
    <article className="changed-case">
      <header className="stack">
        <div className="case-title">
          <h3>{changedCase.case === null ? "Removed case" : `Case ${changedCase.case + 1}`}</h3>
          {changedCase.must_pass && <Pill>Must pass</Pill>}
          {recheck && <Pill>{recheck === "noise" ? "Noise" : "Confirmed"}</Pill>}
          <bdi className="quiet small">{tags.join(" · ")}</bdi>
        </div>
        <dl className="conversation">
          <Entry label="Prompt">
            <LineClamp>
              <p dir="auto">{prompt}</p>
            </LineClamp>
          </Entry>
          {(expected || expectedCalls.length > 0) && (
            <Entry label="Expected">
              <LineClamp>
                <CallList calls={expectedCalls} />
                <p dir="auto">{expected}</p>
              </LineClamp>
            </Entry>
          )}
        </dl>
      </header>
      <CaseAnswer
        name={item.baseline.name}
        badgeColumn={getBaselineColumn(item.baseline)}
        column={item.baseline.column}
        side={baseline}
        experimentId={baselineId}
        row={isSameRow ? resultRow : otherRow}
      />
      <CaseAnswer
        name={item.name}
        badgeColumn={item.column}
        column={item.column}
        side={result}
        experimentId={experiment.id}
        row={resultRow}
      />
    </article>
  );
}

interface CaseAnswerProps {
  name: string;
  badgeColumn: number | null;
  column: number;
  side: Schemas["CaseSide"] | null;
  experimentId?: string;
  row?: Schemas["FullRow"];
}

function CaseAnswer({ name, badgeColumn, column, side, experimentId, row }: CaseAnswerProps) {
  const answers = row?.cells[column]?.answers ?? [];
  const calls = answers.flatMap(({ tool_invocations }) =>
    tool_invocations.map(({ tool_name, args }) => ({ name: tool_name, arguments: args })),
  );
  async function openCell(experiment_id: string, index: number) {
    const experiment = await unwrapResponse(
      api.GET("/api/experiments/{experiment_id}", withPathParams({ experiment_id })),
    );
    openDialog(<CellDialog experiment={experiment} index={index} position={column} />);
  }
  return (
    <div className="stack case-answer">
      <div className="cluster compact">
        <span className="grow">
          <SideName name={name} column={badgeColumn} />
        </span>
        {side && <OutcomeBadge outcome={side.outcome} />}
        {side && experimentId && (
          <Button
            variant="ghost"
            title="Shows the whole conversation and every check"
            onClick={() => runWithErrorToast(() => openCell(experimentId, side.row))}
          >
            Details
          </Button>
        )}
      </div>
      {!side && <p className="quiet">This run does not have the case.</p>}
      {side?.outcome === "error" && <Notice tone="danger">{side.text}</Notice>}
      {side && side.outcome !== "error" && (
        <LineClamp>
          <CallList calls={calls} />
          <Markdown text={answers.at(-1)?.text ?? side.text} />
        </LineClamp>
      )}
      {side?.detail && (
        <p className="reason quiet small" dir="auto">
          {side.detail}
        </p>
      )}
      {side && side.cells > 1 && (
        <p className="quiet small">
          Passed in {side.passed} of {side.cells} repeats.
        </p>
      )}
    </div>
  );
}
