import { CopyButton } from "../ui/CopyButton";
import { Notice } from "../ui/Notice";
import { runWithErrorToast } from "../ui/toast";
import { exportExperimentFile, getExperimentFileName } from "./actions";
import { getColumnKind, hasUserCode } from "./columns";
import type { Experiment } from "./components";

/** Shows the command that runs an experiment with Python or HTTP columns, or Python checks. */
export function UserCodeNotice({ experiment }: { experiment: Experiment }) {
  if (!hasUserCode(experiment.design)) return null;
  const hasEndpoint = experiment.design.columns.some((column) => getColumnKind(column) === "http");
  const command = `abreast run ${getExperimentFileName(experiment)}`;
  return (
    <Notice>
      Your own code runs in your process, not on the server. To run it again,{" "}
      <button
        type="button"
        className="text-button"
        onClick={() => runWithErrorToast(() => exportExperimentFile(experiment))}
      >
        export the experiment file
      </button>
      {hasEndpoint && ", add each endpoint’s headers and body to it,"} and run{" "}
      <span className="run-command compact">
        <code>{command}</code>
        <CopyButton text={command} label="Copy the command" />
      </span>
    </Notice>
  );
}
