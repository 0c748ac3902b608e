import "./grid.css";
import { useVirtualizer } from "@tanstack/react-virtual";
import { ArrowRight } from "lucide-react";
import { type CSSProperties, lazy, memo, useCallback, useEffect, useRef } from "react";
import { api, unwrapResponse } from "../api/client";
import type { Schemas } from "../api/types";
import { formatCost } from "../charts/TradeOffCharts";
import { openDialog } from "../ui/dialogs";
import { formatCount, formatDuration, formatPlural, formatRate } from "../ui/format";
import { EmptyState, LoadingState } from "../ui/Notice";
import { type Column, ColumnName, getColumnHueStyle } from "./columns";
import {
  ErrorCount,
  type Experiment,
  getResultsVersion,
  isRunning,
  OutcomeBadge,
  PassRate,
  ReusedBadge,
} from "./components";
import { type RowFilter, useGridRows } from "./useGridRows";
import { usePolling } from "./usePolling";

const CellDialog = lazy(() => import("./CellDialog"));

const ROW_HEIGHT = 104;

/** The last scroll offset and row count of each grid, keyed by experiment ID and filter. */
const savedScrollOffsets = new Map<string, { top: number; total: number }>();

interface ResultsGridProps {
  experiment: Experiment;
  columns: Column[];
  summary?: Schemas["Summary"];
  filter: RowFilter;
}

export function ResultsGrid({ experiment, columns, summary, filter }: ResultsGridProps) {
  const scrollRef = useRef<HTMLDivElement>(null);
  const key = JSON.stringify([experiment.id, filter]);
  const rows = useGridRows(experiment.id, filter, getResultsVersion(experiment));
  const tagSummary = useTagSummary(experiment, filter.tag);
  const total = rows.total ?? savedScrollOffsets.get(key)?.total ?? 0;
  const virtualizer = useVirtualizer({
    count: total,
    getScrollElement: () => scrollRef.current,
    estimateSize: () => ROW_HEIGHT,
    initialOffset: savedScrollOffsets.get(key)?.top,
    // The overscan compensates for the header's height, which the row offsets exclude.
    overscan: 4,
    onChange: ({ scrollOffset }) => savedScrollOffsets.set(key, { top: scrollOffset ?? 0, total }),
  });
  const virtualItems = virtualizer.getVirtualItems();
  useEffect(() => rows.loadRange(virtualItems[0]?.index ?? 0, virtualItems.at(-1)?.index ?? 0));
  const gridStyle = { "--columns": columns.length, "--row": `${ROW_HEIGHT}px` } as CSSProperties;
  return (
    <>
      {rows.error && (
        <div className="experiment-bar">
          <LoadingState error={rows.error} />
        </div>
      )}
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: Keyboard scrolling requires focus. */}
      <div ref={scrollRef} className="results" tabIndex={0}>
        <table aria-label="Results" aria-rowcount={total + 1} style={gridStyle}>
          <GridHeader
            columns={columns}
            summary={filter.tag ? tagSummary : summary}
            tag={filter.tag}
          />
          <tbody style={{ height: virtualizer.getTotalSize() }}>
            {virtualItems.map(({ index }) => (
              <GridRow
                key={index}
                filteredIndex={index}
                row={rows.getRow(index)}
                experiment={experiment}
              />
            ))}
          </tbody>
        </table>
        {rows.total === 0 && (
          <EmptyState
            title="No such rows"
            text="Choose “All rows” and “Any tag” to see the rest."
          />
        )}
      </div>
    </>
  );
}

/** Loads the summary of the rows with `tag`. It loads nothing without a tag. */
function useTagSummary(experiment: Experiment, tag?: string) {
  const experiment_id = experiment.id;
  const finalVersion = isRunning(experiment) ? null : getResultsVersion(experiment);
  return usePolling(
    // biome-ignore lint/correctness/useExhaustiveDependencies: A new `finalVersion` must refetch.
    useCallback(async () => {
      if (!tag) return undefined;
      const params = { path: { experiment_id }, query: { tag } };
      return unwrapResponse(api.GET("/api/experiments/{experiment_id}/summary", { params }));
    }, [experiment_id, tag, finalVersion]),
    useCallback(() => !!tag && !finalVersion, [tag, finalVersion]),
  ).data;
}

type GridHeaderProps = Pick<ResultsGridProps, "columns" | "summary"> & { tag?: string };

const GridHeader = memo(({ columns, summary, tag }: GridHeaderProps) => (
  <thead>
    <tr aria-rowindex={1}>
      <th className="visually-hidden">Prompt</th>
      {[...columns.keys()].map((position) => {
        const columnSummary = summary?.columns[position];
        return (
          <th key={position} className="coloured" style={getColumnHueStyle(position)}>
            <ColumnName columns={columns} position={position} />
            {columnSummary?.pass_rate ? (
              <PassRate passRate={columnSummary.pass_rate}>
                pass
                {tag && (
                  <>
                    {" "}
                    in <bdi>{tag}</bdi>
                  </>
                )}
              </PassRate>
            ) : (
              <ErrorCount count={columnSummary?.outcomes.error} />
            )}
            <div className="quiet small numerals">
              {columnSummary && formatColumnMetrics(columnSummary)}
            </div>
            {columnSummary?.race_stop && (
              <div className="quiet small numerals">{columnSummary.race_stop}</div>
            )}
          </th>
        );
      })}
    </tr>
  </thead>
));

function formatColumnMetrics(summary: Schemas["ColumnSummary"]): string {
  const { cost_usd, median_tokens_per_second: speed, median_ttft_ms: ttftMs, reused } = summary;
  return [
    (summary.output_tokens !== null || !!cost_usd) &&
      (cost_usd === null ? "cost unknown" : formatCost(cost_usd)),
    speed !== null && `${formatRate(speed)} tok/s`,
    ttftMs !== null && `${formatDuration(ttftMs)} to first`,
    reused > 0 && `${formatPlural(reused, "answer")} reused`,
  ]
    .flatMap((metric) => (metric ? metric.replaceAll(" ", "\u00a0") : []))
    .join(" · ");
}

interface GridRowProps {
  /** The row's index among the rows that match the filter. */
  filteredIndex: number;
  row?: Schemas["GridRow"];
  experiment: Experiment;
}

const GridRow = memo(({ filteredIndex, row, experiment }: GridRowProps) => (
  <tr
    aria-rowindex={filteredIndex + 2}
    aria-busy={!row}
    style={{ top: filteredIndex * ROW_HEIGHT }}
  >
    <th scope="row">
      {row ? (
        <div className="cluster">
          <span className="quiet numerals">
            {formatCount(row.case + 1)}
            {experiment.design.repeats !== 1 && `.${row.repeat + 1}`}
          </span>
          {row.turn_count > 1 && (
            <>
              <bdi className="truncate quiet wide-only">{row.prompt}</bdi>
              <ArrowRight className="in-text quiet wide-only" />
            </>
          )}
          <bdi className="truncate">{row.last_prompt}</bdi>
          <span className="cluster chips">
            {row.turn_count > 1 && <span className="chip">turn {row.turn_count}</span>}
            {(row.message_count ?? 0) > 1 && (
              <span className="chip wide-only">
                {formatPlural(row.message_count ?? 0, "message")}
              </span>
            )}
            {row.tags.length > 0 && <span className="chip wide-only">{row.tags[0]}</span>}
          </span>
        </div>
      ) : (
        <div className="quiet">Loading</div>
      )}
    </th>
    {row?.cells.map((cell, position) => (
      // biome-ignore lint/suspicious/noArrayIndexKey: Columns are never reordered.
      <td key={position}>
        <button
          type="button"
          onClick={() =>
            openDialog(<CellDialog experiment={experiment} index={row.index} position={position} />)
          }
        >
          {cell ? (
            <CellPreview cell={cell} />
          ) : (
            <span className="quiet small">{isRunning(experiment) ? "Waiting" : "Not run"}</span>
          )}
        </button>
      </td>
    ))}
  </tr>
));

function CellPreview({ cell }: { cell: Schemas["GridCell"] }) {
  const { outcome, text, checks, cost_usd, duration_ms, tool_names, reused } = cell;
  // A failure is explained by its first failed check. A pass of several checks has no single value.
  const isFailed = outcome === "failed";
  const extracted =
    (isFailed || checks.length === 1) && cell.extracted?.[checks.indexOf(!isFailed)];
  const toolCalls = tool_names.map((name) => `${name}()`).join(", ");
  const results = checks.filter((passed) => passed !== null);
  const metrics = [
    outcome === "failed" &&
      results.length > 1 &&
      `${results.filter((passed) => !passed).length} of ${results.length} checks`,
    tool_names.length > 0 && formatPlural(tool_names.length, "tool call"),
    cost_usd && formatCost(cost_usd),
    duration_ms !== null && formatDuration(duration_ms),
  ];
  return (
    <>
      <span className={text.trim() ? "brief" : "brief mono"} dir="auto">
        {outcome === "error"
          ? text.split("Traceback (most recent")[0]
          : text.trim()
            ? text
            : toolCalls}
      </span>
      <span className="cluster small">
        {outcome !== "answered" && <OutcomeBadge outcome={outcome} />}
        {extracted && text.trim() && !text.trim().startsWith(extracted) && (
          <bdi className="chip extracted" title={`Extracted: ${extracted}`}>
            <span className="truncate">{extracted}</span>
          </bdi>
        )}
        <span className="grow cell-metrics quiet numerals">
          {metrics.map((metric) => (metric ? <span key={metric}>{metric}</span> : null))}
        </span>
        {reused && <ReusedBadge />}
      </span>
    </>
  );
}
