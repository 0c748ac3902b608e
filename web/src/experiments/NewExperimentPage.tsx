import "./form/form.css";
import { Eraser, EyeOff, Play } from "lucide-react";
import { type ReactNode, useCallback, useEffect, useMemo, useState } from "react";
import { api, getErrorMessage, unwrapResponse } from "../api/client";
import type { Schemas } from "../api/types";
import { useAsyncData } from "../api/useAsyncData";
import { navigate } from "../app/router";
import { TopBar } from "../app/TopBar";
import { Button } from "../ui/Button";
import { LoadingState, Notice } from "../ui/Notice";
import { runWithErrorToast } from "../ui/toast";
import { ChecksEditor } from "./form/ChecksEditor";
import { ColumnsEditor } from "./form/ColumnsEditor";
import { CostEstimate, useEstimate } from "./form/CostEstimate";
import { DecisionOptions } from "./form/DecisionOptions";
import {
  applyColumns,
  buildRequestBody,
  type Draft,
  isPlainDraft,
  type UpdateDraft,
} from "./form/draft";
import { clearSavedDraft, loadDraft, saveDraft } from "./form/draftStorage";
import { PromptSetEditor } from "./form/PromptSetEditor";
import { RequestPreview } from "./form/RequestPreview";
import { RunOptions } from "./form/RunOptions";
import { listToolNames, ToolResultsEditor } from "./form/ToolResultsEditor";

export default function NewExperimentPage() {
  // The source is an object, so that discarding a draft loads the same query string again.
  const [source, setSource] = useState({ search: location.search });
  const { data, error } = useAsyncData(
    useCallback(async () => ({ ...(await loadDraft(source.search)), source }), [source]),
  );
  function discardDraft() {
    clearSavedDraft();
    setSource({ ...source });
  }
  return (
    <>
      <TopBar title="New experiment">
        {data?.isRestored && (
          <Button variant="ghost" icon={Eraser} onClick={discardDraft}>
            Discard the draft
          </Button>
        )}
      </TopBar>
      {data?.source === source ? (
        <ExperimentForm initialDraft={data.draft} search={source.search} />
      ) : (
        <div className="page">
          <LoadingState error={error} />
        </div>
      )}
    </>
  );
}

function validateDraft(draft: Draft): {
  body?: Schemas["NewExperiment"];
  validationError?: string;
} {
  try {
    return { body: buildRequestBody(draft) };
  } catch (error) {
    return { validationError: getErrorMessage(error) };
  }
}

function ExperimentForm({ initialDraft, search }: { initialDraft: Draft; search: string }) {
  const [draft, setDraft] = useState(initialDraft);
  useEffect(() => {
    if (draft !== initialDraft) saveDraft(search, draft);
  }, [draft, initialDraft, search]);
  const [isStarting, setIsStarting] = useState(false);
  const updateDraft: UpdateDraft = useCallback(
    (change) =>
      setDraft((previous) => ({
        ...previous,
        ...(typeof change === "function" ? change(previous) : change),
      })),
    [],
  );
  const [previewIndex, setPreviewIndex] = useState(0);
  const { body, validationError } = useMemo(() => validateDraft(draft), [draft]);
  const caseCount = Math.min(draft.set?.cases ?? 1, body?.limit ?? Infinity);
  const caseIndex = previewIndex < caseCount ? previewIndex : 0;
  const { estimate, lastEstimate, error } = useEstimate(body, caseIndex);
  const toolNames = listToolNames(draft.set);
  const hasTools =
    toolNames.length + draft.toolResults.length > 0 ||
    !!draft.set?.layout.tools ||
    draft.columns.some(({ tools }) => tools.length > 0);

  async function startExperiment(subpath = "") {
    if (!body) return;
    setIsStarting(true);
    await runWithErrorToast(async () => {
      const { id } = await unwrapResponse(api.POST("/api/experiments", { body }));
      clearSavedDraft();
      navigate(`/experiments/${id}${subpath}`);
    });
    setIsStarting(false);
  }
  return (
    <>
      <div className="page new-experiment">
        <FormSection title="Prompts">
          <PromptSetEditor draft={draft} onChange={updateDraft} />
        </FormSection>
        <FormSection title="Panes">
          <ColumnsEditor
            columns={draft.columns}
            layout={draft.set?.layout}
            onChange={(update) =>
              updateDraft((draft) => applyColumns(draft, update(draft.columns)))
            }
          />
          {lastEstimate?.preview && (
            <RequestPreview
              preview={lastEstimate.preview}
              columns={draft.columns}
              caseIndex={caseIndex}
              caseCount={lastEstimate.cases}
              isRendered={!isPlainDraft(draft)}
              onSelectCase={setPreviewIndex}
            />
          )}
        </FormSection>
        {hasTools && (
          <FormSection title="Tool results">
            <ToolResultsEditor
              toolResults={draft.toolResults}
              toolNames={toolNames}
              onChange={(toolResults) => updateDraft({ toolResults })}
            />
          </FormSection>
        )}
        <FormSection title="Checks">
          <ChecksEditor
            checks={draft.checks}
            layout={draft.set?.layout}
            autoCounts={lastEstimate?.auto_checks}
            onChange={(checks) => updateDraft({ checks, hasChosenChecks: true })}
          />
        </FormSection>
        <FormSection title="Run">
          <RunOptions draft={draft} onChange={updateDraft} />
          <DecisionOptions draft={draft} onChange={updateDraft} />
          {lastEstimate?.detectable_text && <Notice>{lastEstimate.detectable_text}</Notice>}
        </FormSection>
      </div>
      <footer className="experiment-start">
        <CostEstimate body={body} estimate={estimate} error={validationError ?? error} />
        {draft.columns.length > 1 && (
          <Button
            icon={EyeOff}
            title="Start, and vote on the answers before you see which pane gave which"
            disabled={!estimate || isStarting}
            onClick={() => startExperiment("/vote")}
          >
            Vote blind first
          </Button>
        )}
        <Button
          variant="primary"
          icon={Play}
          disabled={!estimate || isStarting}
          onClick={() => startExperiment()}
        >
          Start
        </Button>
      </footer>
    </>
  );
}

function FormSection({ title, children }: { title: string; children: ReactNode }) {
  return (
    <section className="stack" aria-label={title}>
      <h2>{title}</h2>
      {children}
    </section>
  );
}
