import { useState } from "react";
import { Dialog, DialogForm } from "../ui/Dialog";
import { formatPlural } from "../ui/format";
import { Notice } from "../ui/Notice";
import { showToast } from "../ui/toast";
import { addCheck } from "./actions";
import type { Experiment } from "./components";
import { CheckEditor } from "./form/CheckEditor";
import { DEFAULT_CHECK, parseCheck } from "./form/checkDraft";

interface AddCheckDialogProps {
  experiment: Experiment;
  onAdded: () => void;
}

export default function AddCheckDialog({ experiment, onAdded }: AddCheckDialogProps) {
  const [check, setCheck] = useState(DEFAULT_CHECK);
  const { progress, design, cap_usd } = experiment;
  async function handleSubmit() {
    const updatedExperiment = await addCheck(experiment, parseCheck(check));
    if (updatedExperiment.design.checks?.length === design.checks?.length)
      throw new Error("The experiment already has this check.");
    showToast("Check added. Its own pass rate is in Charts.");
    onAdded();
  }
  return (
    <Dialog title="Add a check" size="medium">
      <DialogForm submitLabel="Add and score" onSubmit={handleSubmit}>
        <p className="quiet">
          It scores the saved answers of {formatPlural(progress.done - progress.errors, "cell")}. No
          answer is generated. A cell passes only if all its checks do, and a check cannot be
          removed.
        </p>
        <CheckEditor
          name="New check"
          check={check}
          onChange={(change) => setCheck({ ...check, ...change })}
        />
        {check.kind === "judge" && (
          <Notice tone="warning">
            A judge costs money unless its model is free: it makes at least one request for each
            cell. {cap_usd === null ? "This experiment has no cap." : "The cap applies."}
          </Notice>
        )}
      </DialogForm>
    </Dialog>
  );
}
