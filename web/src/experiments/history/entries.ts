import { api, unwrapResponse } from "../../api/client";
import type { operations } from "../../api/schema";
import type { Schemas } from "../../api/types";

export type HistoryEntry = Schemas["HistoryEntry"];

export const loadHistory = (query: operations["list_experiment_history"]["parameters"]["query"]) =>
  unwrapResponse(api.GET("/api/experiment-history", { params: { query } }));

export const formatRunDate = (timestamp: string) => {
  const date = new Date(timestamp);
  const year = date.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
  return date.toLocaleDateString("en", { year, month: "short", day: "numeric" });
};

export const formatTimeOfDay = (timestamp: string) =>
  new Date(timestamp).toLocaleTimeString("en", { timeStyle: "short", hourCycle: "h23" });

export const formatRunTime = (timestamp: string) =>
  `${formatRunDate(timestamp)}, ${formatTimeOfDay(timestamp)}`;
