import "./usage.css";
import { ChevronLeft, ChevronRight } from "lucide-react";
import { useCallback, useState } from "react";
import { api, unwrapResponse } from "../api/client";
import type { Schemas } from "../api/types";
import { useAsyncData } from "../api/useAsyncData";
import { TopBar } from "../app/TopBar";
import { IconButton } from "../ui/Button";
import { formatCount, formatDollars, formatPlural } from "../ui/format";
import { EmptyState, LoadingState, Notice } from "../ui/Notice";
import { formatUsageCost, formatUsageTokens, Meter, UsageTable } from "./UsageTable";

const formatUtcDate = (time: string, options: Intl.DateTimeFormatOptions) =>
  new Date(time).toLocaleDateString("en", { ...options, timeZone: "UTC" });
const formatDay = (day: string) =>
  formatUtcDate(day, { weekday: "short", month: "short", day: "numeric" });

function getPastMonth(monthOffset: number): string {
  const now = new Date();
  return new Date(Date.UTC(now.getUTCFullYear(), now.getUTCMonth() - monthOffset))
    .toISOString()
    .slice(0, 7);
}

export default function UsagePage() {
  const [monthOffset, setMonthOffset] = useState(0);
  const month = getPastMonth(monthOffset);
  const { data, error } = useAsyncData(
    useCallback(
      () => unwrapResponse(api.GET("/api/usage", { params: { query: { month } } })),
      [month],
    ),
  );
  return (
    <>
      <TopBar title="Usage">
        <IconButton
          icon={ChevronLeft}
          label="Earlier month"
          onClick={() => setMonthOffset(monthOffset + 1)}
        />
        <span className="usage-month" aria-live="polite">
          {formatUtcDate(month, { month: "long", year: "numeric" })}
        </span>
        <IconButton
          icon={ChevronRight}
          label="Later month"
          disabled={monthOffset === 0}
          onClick={() => setMonthOffset(monthOffset - 1)}
        />
      </TopBar>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: Keyboard scrolling requires focus. */}
      <div className="page usage" tabIndex={0}>
        {data?.month === month ? (
          <>
            {monthOffset === 0 && data.caps.map((cap) => <SpendingCap key={cap.scope} cap={cap} />)}
            <UsageReport usage={data} />
          </>
        ) : (
          <LoadingState error={error} />
        )}
      </div>
    </>
  );
}

const PURPOSE_NAMES: Record<string, string> = {
  chat: "Chats",
  experiment: "Experiments",
  judge: "Judges",
  unknown: "Not recorded",
};

function UsageReport({ usage }: { usage: Schemas["Usage"] }) {
  const { total, days, models, users, purposes } = usage;
  if (total.requests === 0)
    return (
      <EmptyState
        title="Nothing used in this month"
        text="Send a prompt, and its tokens and cost are counted here."
      />
    );
  const metrics = {
    Cost: formatUsageCost(total),
    Requests: formatCount(total.requests),
    "Tokens in": formatUsageTokens(total, "input_tokens"),
    "Tokens out": formatUsageTokens(total, "output_tokens"),
  };
  return (
    <>
      <section className="stack" aria-label="Total">
        <dl className="usage-total numerals">
          {Object.entries(metrics).map(([label, value]) => (
            <div key={label}>
              <dt className="quiet small">{label}</dt>
              <dd>{value}</dd>
            </div>
          ))}
        </dl>
        <div>
          {total.unpriced_requests > 0 && (
            <Notice>
              Cost leaves out {formatPlural(total.unpriced_requests, "request")} of unknown price.
              An admin can set prices in Settings.
            </Notice>
          )}
          {total.estimated && (
            <Notice>
              ~ includes estimates, where the provider sent no counts or a request was cut off.
            </Notice>
          )}
        </div>
      </section>
      <UsageTable
        title="By purpose"
        heading="Purpose"
        totals={purposes}
        formatName={(name) => PURPOSE_NAMES[name] ?? name}
      />
      <UsageTable title="By model" heading="Model" totals={models} />
      <UsageTable title="By user" heading="User" totals={users} />
      <UsageTable title="By day" heading="Day (UTC)" totals={days} formatName={formatDay} />
    </>
  );
}

function SpendingCap({ cap }: { cap: Schemas["CapStatus"] }) {
  const title = cap.scope === "user" ? "Your monthly cap" : "The lab’s monthly cap";
  const isReached = cap.spent_usd >= cap.limit_usd;
  const resetTime = `${formatUtcDate(cap.lifts_at, { month: "long", day: "numeric" })}, 00:00 UTC`;
  return (
    <section className="usage-cap" aria-label={title}>
      <div className="cluster">
        <h2 className="grow">{title}</h2>
        <span className="numerals">
          {formatDollars(cap.spent_usd)}{" "}
          <span className="quiet">of {formatDollars(cap.limit_usd)}</span>
        </span>
      </div>
      <Meter fraction={isReached ? 1 : cap.spent_usd / cap.limit_usd} />
      <Notice tone={isReached ? "warning" : "info"}>
        {isReached
          ? `Reached. Only free models answer until ${resetTime}.`
          : `Starts anew on ${resetTime}.`}
      </Notice>
    </section>
  );
}
