import { Notice } from "../ui/Notice";
import { runWithErrorToast } from "../ui/toast";
import { resumeExperiment } from "./actions";
import { hasUserCode } from "./columns";
import type { Experiment } from "./components";
import { formatErrorCount } from "./summaries";
import { UserCodeNotice } from "./UserCodeNotice";

const NEXT_STEPS: Partial<Record<Experiment["status"], string>> = {
  running: "The run continues by itself, even if you close this page.",
  halted: "The results so far are kept. Press Go on once this is resolved.",
};

/** Explains why the run is waiting or has stopped, and offers to retry its errors. */
export function RunNotice({ experiment, reload }: { experiment: Experiment; reload: () => void }) {
  const { notice, status, progress, design } = experiment;
  const retryErrors = () => resumeExperiment(experiment, true).then(reload);
  return (
    <>
      {notice && (
        <Notice tone={status === "running" ? "info" : "warning"}>
          {notice.replace(/[^.!?]$/, "$&.")} {!hasUserCode(design) && NEXT_STEPS[status]}
        </Notice>
      )}
      {status !== "running" && progress.errors > 0 && (
        <Notice>
          {formatErrorCount(progress.errors)}
          {!!design.checks?.length && ", counted as not passed"}.{" "}
          {hasUserCode(design) ? (
            <>
              To retry, repeat the command with <code>--retry</code>.
            </>
          ) : (
            <button
              type="button"
              className="text-button"
              title="Requests only the turns that ended in an error"
              onClick={() => runWithErrorToast(retryErrors)}
            >
              Retry the errors
            </button>
          )}
        </Notice>
      )}
      <UserCodeNotice experiment={experiment} />
    </>
  );
}
