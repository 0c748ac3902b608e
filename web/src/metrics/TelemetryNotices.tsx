import type { Telemetry } from "../api/types";
import { formatPlural } from "../ui/format";
import { Notice } from "../ui/Notice";

const FINISH_REASON_MESSAGES: Record<string, string> = {
  length: "Cut short by the token limit.",
  content_filter: "Cut short by the provider’s content filter.",
  step_limit: "Stopped at the step limit, unfinished. Raise Maximum steps in the pane’s set-up.",
};

/**
 * Shows the conditions that affect how an answer or its metrics should be interpreted: an early
 * finish, settings that were not applied, and omitted turns.
 */
export function TelemetryNotices({ telemetry }: { telemetry: Telemetry }) {
  const finishMessage = FINISH_REASON_MESSAGES[telemetry.finish_reason ?? ""];
  return (
    <>
      {finishMessage && <Notice tone="warning">{finishMessage}</Notice>}
      {Object.entries(telemetry.not_applied).map(([setting, reason]) => (
        <Notice key={setting} tone="warning">
          Not applied: {setting}. {reason}
        </Notice>
      ))}
      {!!telemetry.omitted_turns && (
        <Notice>
          The model was not given {formatPlural(telemetry.omitted_turns, "earlier turn")}.
        </Notice>
      )}
    </>
  );
}
