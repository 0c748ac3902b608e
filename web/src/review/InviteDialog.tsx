import { type FormEvent, useState } from "react";
import { api, getErrorMessage, unwrapResponse, withPathParams } from "../api/client";
import type { Schemas } from "../api/types";
import type { Experiment } from "../experiments/components";
import { Button } from "../ui/Button";
import { CopyButton } from "../ui/CopyButton";
import { Dialog } from "../ui/Dialog";
import { closeDialog } from "../ui/dialogs";
import { Field, SelectField } from "../ui/Field";
import { Notice } from "../ui/Notice";

const LOOPBACK_PATTERN = /^((.+\.)?localhost|127(\.\d+){3}|\[::1\]|0\.0\.0\.0)$/;

export const formatDate = (timestamp: string) =>
  new Date(timestamp).toLocaleDateString("en-GB", { dateStyle: "medium" });

function LinkDetails({ reviewer }: { reviewer: Schemas["InvitedReviewer"] }) {
  const { href, hostname } = new URL(reviewer.url, location.href);
  const expiry = reviewer.expires_at ? ` until ${formatDate(reviewer.expires_at)}` : "";
  return (
    <>
      <Field
        label="Link"
        hint={`Anyone who has it can read the cases and review under this name${expiry}. It is shown only once.`}
        actions={<CopyButton text={href} label="Copy the link" />}
      >
        {(control) => (
          <input {...control} readOnly value={href} onFocus={({ target }) => target.select()} />
        )}
      </Field>
      {LOOPBACK_PATTERN.test(hostname) && (
        <Notice tone="warning">
          This link opens only on this computer, because its address is {hostname}. To reach a
          colleague elsewhere, serve Abreast at an address on your network, and then create a new
          link.
        </Notice>
      )}
      <div className="dialog-actions">
        <Button variant="primary" onClick={closeDialog}>
          Done
        </Button>
      </div>
    </>
  );
}

export const LinkDialog = ({ reviewer }: { reviewer: Schemas["InvitedReviewer"] }) => (
  <Dialog title={`Link for ${reviewer.name}`}>
    <LinkDetails reviewer={reviewer} />
  </Dialog>
);

export function InviteDialog(props: { experiment: Experiment; onInvited: () => void }) {
  const { columns, checks = [] } = props.experiment.design;
  const taskOptions: [string, string][] = [["vote", "Vote for the best answer"]];
  if (columns.length < 2) taskOptions.pop();
  const judgeIndexes = checks.flatMap(({ kind }, index) => (kind === "judge" ? [index] : []));
  if (judgeIndexes.length < 2) taskOptions.push(["label", "Label each answer pass or fail"]);
  else {
    for (const index of judgeIndexes) {
      taskOptions.push([`label ${index}`, `Label answers by the rubric of check ${index + 1}`]);
    }
  }
  const [values, setValues] = useState({
    name: "",
    task: taskOptions[0]?.[0] ?? "label",
    selection: "all",
    days: "30",
    instructions: "",
  });
  const updateValues = (change: Partial<typeof values>) => setValues({ ...values, ...change });
  const [state, setState] = useState<{
    isBusy?: boolean;
    error?: string;
    reviewer?: Schemas["InvitedReviewer"];
  }>({});

  async function handleSubmit(event: FormEvent) {
    event.preventDefault();
    if (state.isBusy) return;
    setState({ isBusy: true });
    const [task, checkIndex] = values.task.split(" ");
    try {
      const reviewer = await unwrapResponse(
        api.POST("/api/experiments/{experiment_id}/reviewers", {
          ...withPathParams({ experiment_id: props.experiment.id }),
          body: {
            name: values.name,
            task: task as Schemas["Reviewer"]["task"],
            selection: values.selection as Schemas["Reviewer"]["selection"],
            check_index: checkIndex ? Number(checkIndex) : null,
            instructions: values.instructions,
            expires_in_days: Number(values.days),
          },
        }),
      );
      setState({ reviewer });
      props.onInvited();
    } catch (error) {
      setState({ error: getErrorMessage(error) });
    }
  }

  if (state.reviewer) return <LinkDialog reviewer={state.reviewer} />;
  return (
    <Dialog title="Invite a reviewer">
      <form className="stack" onSubmit={handleSubmit}>
        <Field label="Name">
          {(control) => (
            <input
              {...control}
              dir="auto"
              required
              maxLength={100}
              value={values.name}
              onChange={({ target }) => updateValues({ name: target.value })}
            />
          )}
        </Field>
        <SelectField
          label="Task"
          value={values.task}
          options={taskOptions}
          onChange={(task) => updateValues({ task })}
        />
        {columns.length > 1 && checks.length > 0 && (
          <SelectField
            label="Cases"
            value={values.selection}
            options={[
              ["all", "All, in random order"],
              ["differing", "Only where one column passed and another failed"],
            ]}
            onChange={(selection) => updateValues({ selection })}
          />
        )}
        <Field label="Instructions" hint="Optional. The reviewer sees them above each case.">
          {(control) => (
            <textarea
              {...control}
              dir="auto"
              rows={3}
              value={values.instructions}
              onChange={({ target }) => updateValues({ instructions: target.value })}
            />
          )}
        </Field>
        <SelectField
          label="The link expires in"
          value={values.days}
          options={["7", "30", "90", "365"].map((days) => [days, `${days} days`])}
          onChange={(days) => updateValues({ days })}
        />
        {state.error && <Notice tone="danger">{state.error}</Notice>}
        <div className="dialog-actions">
          <Button onClick={closeDialog}>Cancel</Button>
          <Button type="submit" variant="primary">
            Create the link
          </Button>
        </div>
      </form>
    </Dialog>
  );
}
