import { ChevronDown, Download, FileCode, FileText, FlaskConical } from "lucide-react";
import { useState } from "react";
import { api, unwrapResponse, withFileBody, withPathParams } from "../api/client";
import { useAsyncData } from "../api/useAsyncData";
import type { Experiment } from "../experiments/components";
import { Button, IconButton } from "../ui/Button";
import { Field, SelectField } from "../ui/Field";
import { downloadFile, openFilePicker } from "../ui/files";
import { Menu } from "../ui/Menu";
import { runWithErrorToast } from "../ui/toast";
import { buildSearch, type Comparison, type ComparisonState } from "./comparison";

const UPLOAD_OPTION = "upload";

interface ControlsProps {
  experiment: Experiment;
  comparison: Comparison;
  state: ComparisonState;
  reload: () => void;
}

async function loadBaselineSources() {
  const [experiments, files] = await Promise.all([
    unwrapResponse(api.GET("/api/experiments", { params: { query: { limit: 100 } } })),
    unwrapResponse(api.GET("/api/results-files")),
  ]);
  return { experiments: experiments.items, files: files.items };
}

const formatDate = (date: string) =>
  new Date(date).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });

export function DecisionControls({ experiment, comparison, state, reload }: ControlsProps) {
  const { query, loadedQuery, updateQuery, resetQuery } = state;
  const { settings } = comparison;
  const hasOverrides = Object.values(query).some((value) => value !== undefined);
  async function saveSettings() {
    await unwrapResponse(
      api.PATCH("/api/experiments/{experiment_id}", {
        ...withPathParams({ experiment_id: experiment.id }),
        body: {
          decision: {
            ...settings,
            against: settings.against === experiment.id ? null : settings.against,
          },
        },
      }),
    );
    resetQuery();
    reload();
  }
  return (
    <div className="decision-controls">
      <BaselineFields experiment={experiment} comparison={comparison} state={state} />
      <SelectField
        label="Goal"
        value={query.goal ?? settings.goal ?? "best"}
        options={[
          ["best", "Highest pass rate"],
          ["cheapest", "Cheapest, no worse"],
        ]}
        onChange={(goal) => updateQuery({ goal: goal as typeof query.goal })}
      />
      <MarginField
        margin={query.margin ?? settings.margin ?? 0}
        onChange={(margin) => updateQuery({ margin })}
      />
      {hasOverrides && (
        <div className="cluster">
          <Button
            variant="ghost"
            title="Stores the baseline, goal and margin with the experiment"
            disabled={query !== loadedQuery}
            onClick={() => runWithErrorToast(saveSettings)}
          >
            Save
          </Button>
          <Button variant="ghost" onClick={resetQuery}>
            Reset
          </Button>
        </div>
      )}
      <Downloads experiment={experiment} state={state} />
    </div>
  );
}

function BaselineFields({ experiment, comparison, state }: Omit<ControlsProps, "reload">) {
  const { query, updateQuery } = state;
  const { settings, baseline, names } = comparison;
  const sources = useAsyncData(loadBaselineSources);
  const against = query.against ?? settings.against ?? experiment.id;
  const isOwn = against === experiment.id;
  const { files = [], experiments = [] } = sources.data ?? {};
  const otherExperiments = experiments.filter(
    ({ id, origin, design }) =>
      id !== experiment.id && origin !== "recheck" && design.checks?.length,
  );
  const otherColumns =
    files.find(({ id }) => id === against)?.columns ??
    otherExperiments
      .find(({ id }) => id === against)
      ?.design.columns.map(({ title, model_name }) => title ?? model_name);
  async function uploadResults() {
    const [file] = await openFilePicker({ accept: ".json,application/json" });
    if (!file) return;
    const { id } = await unwrapResponse(
      api.POST("/api/results-files", {
        params: { query: { name: file.name } },
        ...withFileBody(file, "application/json"),
      }),
    );
    await sources.reload();
    updateQuery({ against: id, baseline: undefined });
  }
  function selectBaseline(value: string) {
    if (value === UPLOAD_OPTION) runWithErrorToast(uploadResults);
    else if (/^\d+$/.test(value)) updateQuery({ against: experiment.id, baseline: value });
    else updateQuery({ against: value, baseline: undefined });
  }
  const ownColumn = /^\d+$/.test(query.baseline ?? "") ? query.baseline : baseline?.column;
  const otherColumn = query.baseline ?? (settings.baseline == null ? "" : baseline?.column);
  return (
    <>
      <Field label="Baseline">
        {(control) => (
          <select
            {...control}
            value={isOwn ? (ownColumn ?? "") : against}
            onChange={({ target }) => selectBaseline(target.value)}
          >
            {isOwn && ownColumn === undefined && (
              <option value="" disabled>
                None
              </option>
            )}
            {!isOwn && !otherColumns && <option value={against}>{baseline?.title}</option>}
            <optgroup label="A column of this experiment">
              {names.map((name, column) => (
                <option key={name} value={column}>
                  {name}
                </option>
              ))}
            </optgroup>
            {otherExperiments.length > 0 && (
              <optgroup label="Another experiment">
                {otherExperiments.map(({ id, title, created_at }) => (
                  <option key={id} value={id}>
                    {title}, {formatDate(created_at)}
                  </option>
                ))}
              </optgroup>
            )}
            <optgroup label="A results file">
              {files.map(({ id, name, created_at }) => (
                <option key={id} value={id}>
                  {name}, {formatDate(created_at)}
                </option>
              ))}
              <option value={UPLOAD_OPTION}>Upload a JSON export…</option>
            </optgroup>
          </select>
        )}
      </Field>
      {otherColumns && otherColumns.length > 1 && (
        <SelectField
          label="Its column"
          value={String(otherColumn ?? "")}
          options={[
            ["", "The same name"],
            ...otherColumns.map((name, index) => [`${index}`, `${index + 1} ${name}`] as const),
          ]}
          onChange={(value) => updateQuery({ against, baseline: value || undefined })}
        />
      )}
    </>
  );
}

function MarginField({ margin, onChange }: { margin: number; onChange: (margin: number) => void }) {
  const [draft, setDraft] = useState<string>();
  const isValid = (text: string) => Number(text) >= 0 && Number(text) < 100;
  return (
    <Field
      label="Margin in points"
      error={draft && !isValid(draft) ? "Enter a number from 0 to below 100." : undefined}
    >
      {(control) => (
        <input
          {...control}
          inputMode="decimal"
          title="The largest drop in the pass rate that counts as no worse"
          value={draft ?? Number((100 * margin).toPrecision(10))}
          onBlur={() => setDraft(undefined)}
          onChange={({ target: { value } }) => {
            setDraft(value);
            if (isValid(value)) onChange(Number((Number(value) / 100).toPrecision(10)));
          }}
        />
      )}
    </Field>
  );
}

function Downloads({ experiment, state }: Pick<ControlsProps, "experiment" | "state">) {
  const downloadExport = (format: string, omit: string[] = []) =>
    downloadFile(
      `/api/experiments/${experiment.id}/export${buildSearch(
        { format, ...state.loadedQuery },
        omit.map((part) => `omit=${part}`).join("&"),
      )}`,
    );
  return (
    <div className="downloads">
      <Button icon={Download} onClick={() => downloadExport("html")}>
        Download report
      </Button>
      <Menu
        trigger={<IconButton icon={ChevronDown} label="Other downloads" />}
        groups={() => [
          [
            {
              label: "Report without system prompts or tool results",
              icon: FileCode,
              run: () => downloadExport("html", ["system_prompts", "tool_results"]),
            },
            {
              label: "Report without prompts or cases",
              icon: FileCode,
              run: () => downloadExport("html", ["system_prompts", "cases"]),
            },
          ],
          [
            { label: "Markdown", icon: FileText, run: () => downloadExport("markdown") },
            { label: "JUnit XML", icon: FlaskConical, run: () => downloadExport("junit") },
          ],
        ]}
      />
    </div>
  );
}
