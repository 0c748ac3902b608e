import { Ban, CircleAlert, CircleHelp, Hand, LoaderCircle, type LucideIcon } from "lucide-react";
import { formatDuration } from "../ui/format";
import { getCallSubject, getCardRenderer } from "./cards";
import type { ToolCall } from "./trace";

interface StatusDisplay {
  label: string;
  icon?: LucideIcon;
  tone?: "warning" | "danger";
}

function getStatusDisplay({ state, approved, outcome_unknown }: ToolCall): StatusDisplay {
  if (outcome_unknown) return { label: "Outcome unknown", icon: CircleHelp, tone: "warning" };
  switch (state) {
    case "running":
      return { label: "Running", icon: LoaderCircle };
    case "waiting":
      if (approved === null) return { label: "Waiting", icon: Hand, tone: "warning" };
      return approved ? { label: "Approved", icon: Hand } : { label: "Denied", icon: Ban };
    case "error":
      return { label: "Failed", icon: CircleAlert, tone: "danger" };
    case "denied":
      return { label: "Denied", icon: Ban };
    case "cancelled":
      return { label: "Cancelled", icon: Ban };
    case "skipped":
      return { label: "Not executed" };
    case "result":
      return { label: approved ? "Approved" : "" };
  }
}

/** Summarizes `call` with its tool name, subject and status. */
export function ToolCallSummary({ call, note }: { call: ToolCall; note?: string }) {
  const { label, icon: Icon = getCardRenderer(call).icon, tone } = getStatusDisplay(call);
  const durationText = call.duration_ms === null ? "" : formatDuration(call.duration_ms);
  const subject = getCallSubject(call);
  return (
    <span className="call-line compact" data-tone={tone}>
      <Icon className={call.state === "running" ? "spin" : undefined} />
      <code className="truncate">{call.tool_name}</code>
      <span className="call-standing numerals">
        {[label, durationText].filter(Boolean).join(" · ")}
      </span>
      {subject && <span className={`call-subject truncate ${note ? "" : "wide"}`}>{subject}</span>}
      {note && <span className="call-note">{note}</span>}
    </span>
  );
}
