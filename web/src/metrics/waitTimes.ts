import type { Telemetry } from "../api/types";
import { formatDuration } from "../ui/format";

const WAIT_LABELS = { queue_ms: "in the queue", load_ms: "loading", retry_ms: "retrying" } as const;
/** Shorter wait times are shown only in the Inspect dialog. */
const MIN_DISPLAYED_WAIT_MS = 100;

/**
 * Formats the wait times that are excluded from the model's metrics. Returns an empty string if
 * none reaches `MIN_DISPLAYED_WAIT_MS`.
 */
export function formatWaitTimes(telemetry: Telemetry): string {
  const waits = Object.entries(WAIT_LABELS).flatMap(([key, label]) => {
    const durationMs = telemetry[key as keyof typeof WAIT_LABELS] ?? 0;
    return durationMs >= MIN_DISPLAYED_WAIT_MS ? `${formatDuration(durationMs)} ${label}` : [];
  });
  return waits.length > 0 ? `Not counted: ${waits.join(", ")}` : "";
}
