import { useRef } from "react";
import { api, unwrapResponse, withPathParams } from "../api/client";
import type { ModelInfo, Schemas } from "../api/types";
import { Button } from "../ui/Button";
import { Dialog, DialogForm } from "../ui/Dialog";
import { closeDialog } from "../ui/dialogs";
import { runWithErrorToast } from "../ui/toast";
import { Input } from "./Input";
import { readForm, type SectionProps } from "./section";

const PRICE_LABELS = { input_price: "Input", output_price: "Output", cached_price: "Cached input" };

export const saveModel = (name: string, body: Schemas["SavedModel"]) =>
  unwrapResponse(api.PUT("/api/models/{name}", { ...withPathParams({ name }), body }));

export function ModelDialog({
  model,
  connections,
  onChange,
}: SectionProps & { model?: ModelInfo }) {
  const labelInputRef = useRef<HTMLInputElement>(null);
  const savedModel = model && connections.saved_models[model.name];

  async function handleSubmit() {
    const { getText, getNumber } = readForm(labelInputRef.current?.form);
    await saveModel(model?.name ?? getText("name") ?? "", {
      label: getText("label"),
      enabled: savedModel?.enabled ?? true,
      context_window: getNumber("context_window"),
      input_price: getNumber("input_price"),
      output_price: getNumber("output_price"),
      cached_price: getNumber("cached_price"),
    });
    await onChange();
  }

  async function deleteSavedModel(name: string) {
    await unwrapResponse(api.DELETE("/api/models/{name}", withPathParams({ name })));
    await onChange();
    closeDialog();
  }

  const getNumberFieldProps = (name: keyof typeof PRICE_LABELS | "context_window") => ({
    name,
    type: "number",
    defaultValue: savedModel?.[name] ?? "",
    placeholder: savedModel?.[name] == null ? String(model?.[name] ?? "Unknown") : "",
  });
  return (
    <Dialog title={model?.name ?? "Add a model"}>
      <DialogForm submitLabel="Save" onSubmit={handleSubmit}>
        {!model && (
          <Input
            label="Model"
            name="name"
            required
            placeholder="provider:model"
            hint="For this machine, local: and a Hugging Face name, a folder or a GGUF file."
          />
        )}
        <Input
          ref={labelInputRef}
          label="Name in lists"
          name="label"
          maxLength={100}
          defaultValue={savedModel?.label ?? ""}
        />
        <Input label="Window, in tokens" min={16} {...getNumberFieldProps("context_window")} />
        <div className="field-row">
          {(Object.keys(PRICE_LABELS) as (keyof typeof PRICE_LABELS)[]).map((name) => (
            <Input
              key={name}
              label={PRICE_LABELS[name]}
              min={0}
              step="any"
              {...getNumberFieldProps(name)}
            />
          ))}
        </div>
        <p className="quiet small">
          Prices are US dollars for a million tokens. An empty field keeps what the provider says.
        </p>
        {model && savedModel && (
          <div>
            <Button onClick={() => runWithErrorToast(() => deleteSavedModel(model.name))}>
              Forget what is saved
            </Button>
          </div>
        )}
      </DialogForm>
    </Dialog>
  );
}
