// Loads an experiment's comparison, and keeps the overrides of its settings in the address.
import { useCallback, useState } from "react";
import { api, unwrapResponse } from "../api/client";
import type { Schemas } from "../api/types";
import { type Experiment, getResultsVersion, isRunning } from "../experiments/components";
import { usePolling } from "../experiments/usePolling";

export type Comparison = Schemas["Comparison"];
export type ComparisonItem = Schemas["ComparisonItem"];

export interface ComparisonQuery {
  baseline?: string;
  against?: string;
  goal?: Schemas["DecisionSettings"]["goal"];
  margin?: number;
}

const EMPTY_QUERY = { baseline: undefined, against: undefined, goal: undefined, margin: undefined };

/** Returns a query string with its `?`, or "". An undefined value removes a parameter of `base`. */
export function buildSearch(values: object, base = ""): string {
  const params = new URLSearchParams(base);
  for (const [name, value] of Object.entries(values)) {
    if (value === undefined) params.delete(name);
    else params.set(name, String(value));
  }
  return params.size > 0 ? `?${params}` : "";
}

export const updateSearch = (values: object) =>
  history.replaceState(null, "", location.pathname + buildSearch(values, location.search));

export function readQuery(): ComparisonQuery {
  const { baseline, against, goal, margin } = Object.fromEntries(
    new URLSearchParams(location.search),
  );
  return {
    baseline,
    against,
    goal: goal as ComparisonQuery["goal"],
    margin: margin ? Number(margin) : undefined,
  };
}

const loadComparison = (experiment_id: string, query: ComparisonQuery) =>
  unwrapResponse(
    api.GET("/api/experiments/{experiment_id}/comparison", {
      params: { path: { experiment_id }, query },
    }),
  );

/** Loads the comparison of `experiment`. It sends no request unless `isVisible`. */
export function useComparison(experiment: Experiment, isVisible: boolean) {
  const [query, setQuery] = useState(readQuery);
  const experiment_id = experiment.id;
  const running = isRunning(experiment);
  const version = JSON.stringify([running || getResultsVersion(experiment), experiment.decision]);
  const { data, error, reload } = usePolling(
    // biome-ignore lint/correctness/useExhaustiveDependencies: A new `version` must refetch.
    useCallback(
      async () => ({
        query,
        comparison: isVisible ? await loadComparison(experiment_id, query) : undefined,
      }),
      [experiment_id, query, version, isVisible],
    ),
    useCallback(
      ({ comparison }: { comparison?: Comparison }) =>
        !!comparison && (running || comparison.items.some(({ recheck }) => recheck?.pending)),
      [running],
    ),
  );
  function updateQuery(change: ComparisonQuery) {
    updateSearch(change);
    setQuery({ ...query, ...change });
  }
  return {
    comparison: data?.comparison,
    /** The query that produced `comparison`. It lags behind `query` during a request. */
    loadedQuery: data?.query,
    error,
    reload,
    query,
    updateQuery,
    resetQuery: () => updateQuery(EMPTY_QUERY),
  };
}

export type ComparisonState = ReturnType<typeof useComparison>;

/** The properties of a section that is about one compared column. */
export interface ItemProps {
  experiment: Experiment;
  item: ComparisonItem;
  query: ComparisonQuery;
}
