import "./experiments.css";
import {
  Check,
  CircleCheck,
  CircleDollarSign,
  CircleHelp,
  CirclePause,
  LoaderCircle,
  type LucideIcon,
  Recycle,
  TriangleAlert,
  X,
} from "lucide-react";
import type { ReactNode } from "react";
import type { Schemas } from "../api/types";
import { IntervalBar } from "../charts/IntervalBar";
import { formatPercent } from "../ui/format";
import { describePassRate, formatErrorCount } from "./summaries";

export type Experiment = Schemas["Experiment"];
export type Outcome = Schemas["GridCell"]["outcome"];

export const isRunning = ({ status }: Experiment) => status === "running";

/** Returns whether the run is evaluating checks on saved answers, such as an added check. */
export const isScoring = (experiment: Experiment) =>
  isRunning(experiment) && experiment.progress.pending_scores > 0;

/** Returns a cache key that changes whenever the experiment's results may have changed. */
export const getResultsVersion = ({ status, progress, ended_at, design }: Experiment) =>
  JSON.stringify([status, progress, ended_at, design.checks?.length]);

type BadgeStyle = [name: string, icon: LucideIcon | null, tone: string];

const OUTCOME_BADGES: Record<Outcome, BadgeStyle> = {
  passed: ["Passed", Check, "good"],
  failed: ["Failed", X, "bad"],
  unchecked: ["Not checked", CircleHelp, "odd"],
  error: ["Error", TriangleAlert, "odd"],
  answered: ["Answered", null, "quiet"],
};

const STATUS_BADGES: Record<Experiment["status"], BadgeStyle> = {
  running: ["Running", LoaderCircle, "busy"],
  finished: ["Finished", CircleCheck, "good"],
  cancelled: ["Cancelled", CirclePause, "quiet"],
  capped: ["Stopped at its cap", CircleDollarSign, "odd"],
  halted: ["Halted", TriangleAlert, "bad"],
};

const SCORING_BADGE: BadgeStyle = ["Scoring", LoaderCircle, "busy"];

export const REUSE_DESCRIPTION = "Not paid for again. Its cost and timings are the original ones.";

function Badge({ badgeStyle: [name, Icon, tone] }: { badgeStyle: BadgeStyle }) {
  return (
    <span className={`outcome ${tone}`}>
      {Icon && <Icon className={tone === "busy" ? "spin" : undefined} />} {name}
    </span>
  );
}

export const OutcomeBadge = ({ outcome }: { outcome: Outcome }) => (
  <Badge badgeStyle={OUTCOME_BADGES[outcome]} />
);
export const ReusedBadge = () => (
  <span className="outcome quiet reused" title={REUSE_DESCRIPTION}>
    <Recycle /> <span>Reused</span>
  </span>
);
export const StatusBadge = ({ experiment }: { experiment: Experiment }) => (
  <Badge badgeStyle={isScoring(experiment) ? SCORING_BADGE : STATUS_BADGES[experiment.status]} />
);

export const toIntervalEstimate = ({ rate, low, high }: Schemas["PassRate"]) => ({
  value: rate,
  low,
  high,
});

export const ErrorCount = ({ count = 0 }: { count?: number }) =>
  count > 0 && (
    <span className="outcome odd small">
      <TriangleAlert /> {formatErrorCount(count)}
    </span>
  );

export function PassRate({
  passRate,
  children,
}: {
  passRate: Schemas["PassRate"];
  children?: ReactNode;
}) {
  return (
    <div className="pass-rate numerals" title={describePassRate(passRate)}>
      <span>
        <b>{formatPercent(passRate.rate)}</b> {children}{" "}
        <span className="quiet small range">
          {Math.round(100 * passRate.low)}–{formatPercent(passRate.high)}
        </span>{" "}
        <ErrorCount count={passRate.errors} />
      </span>
      <IntervalBar estimate={toIntervalEstimate(passRate)} min={0} max={1} />
    </div>
  );
}
