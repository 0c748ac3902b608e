import { useRef, useState } from "react";
import { api, getErrorMessage, unwrapResponse, withPathParams } from "../api/client";
import type { Schemas } from "../api/types";
import { Button } from "../ui/Button";
import { Dialog, DialogForm } from "../ui/Dialog";
import { Field } from "../ui/Field";
import { formatPlural } from "../ui/format";
import { Notice } from "../ui/Notice";
import { Input } from "./Input";
import { readForm, type SectionProps } from "./section";

type ProviderDialogProps = SectionProps & { provider?: Schemas["ProviderConnection"] };

export function ProviderDialog({ provider, connections, onChange }: ProviderDialogProps) {
  const [kindId, setKindId] = useState(provider?.kind ?? "openai");
  const [testStatus, setTestStatus] = useState<{
    tone: "busy" | "info" | "danger";
    text: string;
  }>();
  const selectRef = useRef<HTMLSelectElement>(null);
  const kind = connections.kinds.find(({ id }) => id === kindId);
  const isNameInUse = (name: string) =>
    connections.items.some((connection) => connection.name === name);
  let defaultName = kindId;
  for (let suffix = 2; isNameInUse(defaultName); suffix++) defaultName = `${kindId}-${suffix}`;

  function buildRequest() {
    const { getText, getNumber } = readForm(selectRef.current?.form);
    const name = provider?.name ?? getText("name") ?? defaultName;
    if (!provider && isNameInUse(name)) throw new Error(`A provider is named ${name} already.`);
    const body = {
      kind: kindId,
      base_url: getText("base_url"),
      api_key: getText("api_key") ?? undefined,
      max_concurrency: getNumber("max_concurrency"),
      timeout: getNumber("timeout") ?? undefined,
      models: getText("models")
        ?.split(/[\s,]+/)
        .filter(Boolean),
    };
    return { ...withPathParams({ name }), body };
  }

  async function testConnection() {
    if (!selectRef.current?.form?.reportValidity()) return;
    setTestStatus({ tone: "busy", text: "Asking for its models" });
    try {
      const { error, models } = await unwrapResponse(
        api.POST("/api/providers/{name}/test", buildRequest()),
      );
      if (error) throw new Error(error);
      setTestStatus({
        tone: "info",
        text: `It works, and lists ${formatPlural(models, "model")}.`,
      });
    } catch (error) {
      setTestStatus({ tone: "danger", text: getErrorMessage(error) });
    }
  }

  const fallbackKeyLabel = provider?.has_key ? "the saved key" : kind?.key_variable;
  return (
    <Dialog title={provider ? `Edit ${provider.name}` : "Add a provider"}>
      <DialogForm
        submitLabel="Save"
        onChange={() => setTestStatus(undefined)}
        onSubmit={() =>
          unwrapResponse(api.PUT("/api/providers/{name}", buildRequest())).then(onChange)
        }
      >
        <Field label="Kind">
          {(control) => (
            <select
              {...control}
              ref={selectRef}
              value={kindId}
              disabled={!!provider}
              onChange={(event) => setKindId(event.target.value)}
            >
              {connections.kinds.map(({ id, title }) => (
                <option key={id} value={id}>
                  {title}
                </option>
              ))}
            </select>
          )}
        </Field>
        <Input
          label="API key"
          name="api_key"
          type="password"
          autoComplete="new-password"
          required={kind?.needs_key && !fallbackKeyLabel}
          placeholder={
            fallbackKeyLabel
              ? `Empty uses ${fallbackKeyLabel}`
              : kind?.needs_key
                ? ""
                : "If it has one"
          }
        />
        <Input
          label="Base URL"
          name="base_url"
          type="url"
          required={kind?.needs_url}
          defaultValue={provider?.base_url ?? ""}
          placeholder={kind?.base_url ?? "https://"}
        />
        {!provider && (
          <Input
            label="Name"
            name="name"
            pattern="[A-Za-z0-9][A-Za-z0-9_\-]{0,39}"
            title="Letters, digits, - and _, with no spaces"
            placeholder={defaultName}
            hint="Its models are called name:model. Letters, digits, - and _."
          />
        )}
        <Input
          label="Models"
          name="models"
          defaultValue={provider?.models.join(", ")}
          placeholder={kindId === "azure" ? "Your deployments, with commas" : "All that it lists"}
        />
        <div className="field-row">
          <Input
            label="Requests at once"
            name="max_concurrency"
            type="number"
            min={1}
            defaultValue={provider?.max_concurrency ?? ""}
            placeholder={String(kind?.max_concurrency ?? "No limit")}
          />
          <Input
            label="Time-out, in seconds"
            name="timeout"
            type="number"
            min={1}
            step="any"
            defaultValue={provider?.timeout ?? ""}
            placeholder="300"
          />
        </div>
        <div className="trial" aria-live="polite">
          <Button onClick={testConnection} disabled={testStatus?.tone === "busy"}>
            Test
          </Button>
          {testStatus && <Notice tone={testStatus.tone}>{testStatus.text}</Notice>}
        </div>
      </DialogForm>
    </Dialog>
  );
}
