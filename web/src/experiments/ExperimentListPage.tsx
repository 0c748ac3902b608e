import "./history/history.css";
import { Plus } from "lucide-react";
import { useCallback, useState } from "react";
import { useAsyncData } from "../api/useAsyncData";
import { Link } from "../app/router";
import { TopBar } from "../app/TopBar";
import { Button } from "../ui/Button";
import { EmptyState, LoadingState } from "../ui/Notice";
import { isRunning } from "./components";
import { type HistoryEntry, loadHistory } from "./history/entries";
import { HistoryChart } from "./history/HistoryChart";
import { HistoryItem } from "./history/HistoryItem";
import { listPlottedRuns } from "./history/series";
import { loadPromptSets } from "./sets";
import { usePolling } from "./usePolling";

const MAX_CHART_RUNS = 40;

const hasRunningExperiment = ({ items }: { items: HistoryEntry[] }) => items.some(isRunning);

export default function ExperimentListPage() {
  const [setId, setSetId] = useState(new URLSearchParams(location.search).get("set") ?? undefined);
  function selectSet(id: string) {
    history.replaceState(null, "", id ? `?set=${id}` : location.pathname);
    setSetId(id || undefined);
  }
  return (
    <>
      <TopBar title="Experiments">
        <Link href="/experiments/new" className="button">
          <Plus /> New experiment
        </Link>
      </TopBar>
      <div className="page experiment-history">
        <SetFilter setId={setId} onSelect={selectSet} />
        <ExperimentList key={setId} set_id={setId} />
      </div>
    </>
  );
}

/** Lists each set once for all of its versions, which have its name and its columns. */
function SetFilter({ setId, onSelect }: { setId?: string; onSelect: (id: string) => void }) {
  const sets = useAsyncData(loadPromptSets).data?.items ?? [];
  const groups = [
    ...Map.groupBy(sets, ({ name, layout }) => JSON.stringify([name, layout.columns])).values(),
  ].flatMap((versions) => versions.find(({ id }) => id === setId) ?? versions.slice(0, 1));
  if (groups.length < 2 && !setId) return null;
  return (
    <select
      className="input set-filter"
      aria-label="Prompt set"
      value={setId ?? ""}
      onChange={({ target }) => onSelect(target.value)}
    >
      <option value="">All prompt sets</option>
      {groups.map(({ id, name }) => (
        <option key={id} value={id}>
          {name}
        </option>
      ))}
    </select>
  );
}

/**
 * Renders the page of experiments at the cursor `before`, and a button that appends the next page
 * of older experiments. The first page starts with the chart of its newest experiment's set.
 */
function ExperimentList({ set_id, before }: { set_id?: string; before?: number }) {
  const [isNextPageVisible, setIsNextPageVisible] = useState(false);
  const { data, error } = usePolling(
    useCallback(() => loadHistory({ set_id, before }), [set_id, before]),
    hasRunningExperiment,
  );
  if (!data) return <LoadingState error={error} />;
  const [newest] = data.items;
  if (!newest && !before)
    return (
      <EmptyState
        title={set_id ? "No experiment has used this set" : "No experiments yet"}
        text="Run a table of prompts, or your own past ones, over a row of panes, and see which passes your checks."
      >
        <Link href={`/experiments/new${set_id ? `?set=${set_id}` : ""}`} className="button primary">
          Set one up
        </Link>
      </EmptyState>
    );
  return (
    <>
      {newest && !before && (
        <SetChart set_id={newest.set_id} version={data.items.map(({ status }) => status).join()} />
      )}
      {data.items.map((entry) => (
        <HistoryItem key={entry.id} entry={entry} />
      ))}
      {data.before !== null && isNextPageVisible && (
        <ExperimentList set_id={set_id} before={data.before} />
      )}
      {data.before !== null && !isNextPageVisible && (
        <Button variant="ghost" onClick={() => setIsNextPageVisible(true)}>
          Show older ones
        </Button>
      )}
    </>
  );
}

function SetChart({ set_id, version }: { set_id: string; version: string }) {
  const { data } = usePolling(
    // biome-ignore lint/correctness/useExhaustiveDependencies: A new `version` must refetch.
    useCallback(() => loadHistory({ set_id, limit: MAX_CHART_RUNS }), [set_id, version]),
    useCallback(() => false, []),
  );
  const runs = listPlottedRuns(data?.items ?? []);
  return runs.length > 1 && <HistoryChart runs={runs} />;
}
