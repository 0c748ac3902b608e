import {
  ChartScatter,
  Ellipsis,
  EyeOff,
  Grid3x3,
  ListChecks,
  Play,
  Scale,
  Square,
  Users,
} from "lucide-react";
import { lazy, Suspense, useCallback, useEffect, useMemo, useState } from "react";
import { api, unwrapResponse, withPathParams } from "../api/client";
import { Link } from "../app/router";
import { TopBar } from "../app/TopBar";
import { updateSearch, useComparison } from "../decision/comparison";
import { Button, IconButton } from "../ui/Button";
import { closeDialog, openDialog } from "../ui/dialogs";
import { Menu } from "../ui/Menu";
import { EmptyState, LoadingState, Notice } from "../ui/Notice";
import { runWithErrorToast } from "../ui/toast";
import {
  cancelExperiment,
  getExperimentMenuGroups,
  openSpendingCapDialog,
  resumeExperiment,
} from "./actions";
import { toColumn } from "./columns";
import {
  type Experiment,
  getResultsVersion,
  isRunning,
  isScoring,
  StatusBadge,
} from "./components";
import { ExperimentCharts } from "./ExperimentCharts";
import { ResultsGrid } from "./ResultsGrid";
import { RunNotice } from "./RunNotice";
import { describeProgress } from "./summaries";
import type { RowFilter } from "./useGridRows";
import { usePolling } from "./usePolling";

const AddCheckDialog = lazy(() => import("./AddCheckDialog"));
const DecisionView = lazy(() => import("../decision/DecisionView"));
const ReviewView = lazy(() => import("../review/ReviewView"));

const VIEWS = [
  ["decision", "Decision", Scale],
  ["grid", "Grid", Grid3x3],
  ["charts", "Charts", ChartScatter],
  ["review", "Review", Users],
] as const;

type View = (typeof VIEWS)[number][0];

const FILTER_LABELS: Record<RowFilter["show"], string> = {
  all: "All rows",
  failed: "With a failed check",
  differing: "Where panes differ",
  errors: "With an error",
};

/**
 * The last row filter for each experiment ID, so that navigating back from a cell's session shows
 * the same rows.
 */
const savedFilters = new Map<string, RowFilter>();
/** The view that was last selected for each experiment ID, for the same purpose. */
const savedViews = new Map<string, View>();

export default function ExperimentPage({ id }: { id: string }) {
  const { data, error, reload } = usePolling(
    useCallback(
      () =>
        unwrapResponse(
          api.GET("/api/experiments/{experiment_id}", withPathParams({ experiment_id: id })),
        ),
      [id],
    ),
    isRunning,
  );
  useEffect(() => closeDialog, []);
  return (
    <>
      <TopBar title={data?.title ?? "Experiment"}>
        {data && <ExperimentToolbar experiment={data} reload={reload} />}
      </TopBar>
      {data ? (
        <ExperimentResults key={data.id} experiment={data} error={error} reload={reload} />
      ) : (
        <div className="page stack">
          <LoadingState error={error} />
          {error && <Link href="/experiments">See all experiments</Link>}
        </div>
      )}
    </>
  );
}

function ExperimentToolbar({ experiment, reload }: { experiment: Experiment; reload: () => void }) {
  const { id, status, design } = experiment;
  const handleResume = () =>
    status === "capped"
      ? openSpendingCapDialog(experiment, reload)
      : resumeExperiment(experiment).then(reload);
  return (
    <>
      {status === "running" && (
        <Button
          icon={Square}
          onClick={() => runWithErrorToast(() => cancelExperiment(experiment).then(reload))}
        >
          Cancel
        </Button>
      )}
      {status !== "running" && status !== "finished" && (
        <Button icon={Play} variant="primary" onClick={() => runWithErrorToast(handleResume)}>
          Go on
        </Button>
      )}
      <Button
        variant="ghost"
        icon={ListChecks}
        aria-label="Add a check"
        onClick={() => openDialog(<AddCheckDialog experiment={experiment} onAdded={reload} />)}
      >
        <span className="wide-only">Add a check</span>
      </Button>
      {design.columns.length > 1 && (
        <Link href={`/experiments/${id}/vote`} className="button ghost" aria-label="Vote blind">
          <EyeOff /> <span className="wide-only">Vote blind</span>
        </Link>
      )}
      <Menu
        groups={() => getExperimentMenuGroups(experiment, reload)}
        trigger={<IconButton icon={Ellipsis} label="Experiment actions" />}
      />
    </>
  );
}

function useSummary(experiment: Experiment) {
  const experiment_id = experiment.id;
  const running = isRunning(experiment);
  const finalVersion = running ? null : getResultsVersion(experiment);
  return usePolling(
    // biome-ignore lint/correctness/useExhaustiveDependencies: A new `finalVersion` must refetch.
    useCallback(
      () =>
        unwrapResponse(
          api.GET("/api/experiments/{experiment_id}/summary", withPathParams({ experiment_id })),
        ),
      [experiment_id, finalVersion],
    ),
    useCallback(() => running, [running]),
  );
}

interface ExperimentResultsProps {
  experiment: Experiment;
  error?: string;
  reload: () => void;
}

/**
 * Returns the view to open on, or undefined if that depends on the comparison's result. The view
 * "blind" offers a blind vote, because loading the grid reveals the authors.
 */
function getInitialView(experiment: Experiment): View | "blind" | undefined {
  const params = new URLSearchParams(location.search);
  const requestedView =
    VIEWS.find(([view]) => view === params.get("view"))?.[0] ?? savedViews.get(experiment.id);
  if (requestedView) return requestedView;
  const { design, decision, origin } = experiment;
  if (experiment.is_blind && design.columns.length > 1 && !design.checks?.length) return "blind";
  const hasBaseline = design.columns.length > 1 || decision?.against || params.has("against");
  // A recheck has only the cases that changed, so its own comparison would be biased.
  if (!hasBaseline || !design.checks?.length || origin === "recheck") return "grid";
  return undefined;
}

function ExperimentResults({ experiment, error, reload }: ExperimentResultsProps) {
  const { id, design } = experiment;
  const columns = useMemo(() => design.columns.map(toColumn), [design]);
  const summary = useSummary(experiment);
  const [view, setView] = useState(() => getInitialView(experiment));
  const comparisonState = useComparison(experiment, !view || view === "decision");
  if (!view && (comparisonState.comparison || comparisonState.error)) {
    setView(comparisonState.comparison?.items.length === 0 ? "grid" : "decision");
  }
  function selectView(view: View) {
    updateSearch({ view });
    savedViews.set(id, view);
    setView(view);
  }
  const [filter, setFilter] = useState<RowFilter>(savedFilters.get(id) ?? { show: "all" });
  function updateFilter(change: Partial<RowFilter>) {
    savedFilters.set(id, { ...filter, ...change });
    setFilter({ ...filter, ...change });
  }
  const tags = summary.data?.tags.map(({ tag }) => tag).sort() ?? [];
  const loadError = error ?? summary.error;
  return (
    <>
      <div className="experiment-bar">
        <ExperimentProgress experiment={experiment} />
        {view === "grid" && (
          <select
            className="input"
            aria-label="Rows"
            value={filter.show}
            onChange={({ target }) => updateFilter({ show: target.value as RowFilter["show"] })}
          >
            {Object.entries(FILTER_LABELS).map(([value, name]) => (
              <option key={value} value={value}>
                {name}
              </option>
            ))}
          </select>
        )}
        {view === "grid" && tags.length > 0 && (
          <select
            className="input"
            aria-label="Tag"
            value={filter.tag ?? ""}
            onChange={({ target }) => updateFilter({ tag: target.value || undefined })}
          >
            <option value="">Any tag</option>
            {tags.map((tag) => (
              <option key={tag} value={tag}>
                {tag}
              </option>
            ))}
          </select>
        )}
        <div className="views">
          {VIEWS.map(([name, label, icon]) => (
            <Button
              key={name}
              variant="ghost"
              icon={icon}
              aria-pressed={name === view}
              onClick={() => selectView(name)}
            >
              {label}
            </Button>
          ))}
        </div>
        <RunNotice experiment={experiment} reload={reload} />
        {experiment.origin === "recheck" && experiment.parent_id && (
          <Notice>
            This run has only the cases that changed, so its pass rates do not describe the set.{" "}
            <Link href={`/experiments/${experiment.parent_id}`}>See the original comparison</Link>
          </Notice>
        )}
        {loadError && <Notice tone="danger">{loadError}</Notice>}
      </div>
      <Suspense>
        {view === "decision" && (
          <DecisionView experiment={experiment} state={comparisonState} reload={reload} />
        )}
        {view === "review" && <ReviewView experiment={experiment} />}
      </Suspense>
      {!view && (
        <div className="page">
          <LoadingState />
        </div>
      )}
      {view === "blind" && (
        <EmptyState
          title="Vote before you see the authors?"
          text="The grid shows which pane gave each answer, so your later votes are not blind."
        >
          <div className="cluster">
            <Link href={`/experiments/${id}/vote`} className="button primary">
              <EyeOff /> Vote blind first
            </Link>
            <Button icon={Grid3x3} onClick={() => selectView("grid")}>
              Show the answers
            </Button>
          </div>
        </EmptyState>
      )}
      {view === "charts" && (
        <ExperimentCharts experiment={experiment} columns={columns} summary={summary.data} />
      )}
      {view === "grid" && (
        <ResultsGrid
          key={JSON.stringify(filter)}
          experiment={experiment}
          columns={columns}
          summary={summary.data}
          filter={filter}
        />
      )}
    </>
  );
}

function ExperimentProgress({ experiment }: { experiment: Experiment }) {
  const { done, cells, pending_scores } = experiment.progress;
  return (
    <div className="progress">
      <span role="status">
        <StatusBadge experiment={experiment} />
      </span>
      {isScoring(experiment) ? (
        <progress aria-label="Cells scored" value={Math.max(0, done - pending_scores)} max={done} />
      ) : (
        done < cells &&
        experiment.status !== "finished" && (
          <progress aria-label="Cells done" value={done} max={cells} />
        )
      )}
      <span className="quiet numerals">{describeProgress(experiment)}</span>
    </div>
  );
}
