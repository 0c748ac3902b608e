import { useCallback } from "react";
import { api, unwrapResponse } from "../api/client";
import type { Message } from "../api/types";
import { useAsyncData } from "../api/useAsyncData";
import { CodeBlock } from "../markdown/CodeBlock";
import { Dialog } from "../ui/Dialog";
import { LoadingState, Notice } from "../ui/Notice";

const roundFloats = (_: string, value: unknown) =>
  typeof value === "number" && !Number.isInteger(value) ? Number(value.toPrecision(6)) : value;

const renderJson = (value: unknown, replacer?: typeof roundFloats) => (
  <CodeBlock language="json" text={JSON.stringify(value, replacer, 2)} />
);

export default function InspectDialog({ message, step }: { message: Message; step?: number }) {
  const { id, model_name, telemetry } = message;
  const { data, error } = useAsyncData(
    useCallback(
      () =>
        unwrapResponse(
          api.GET("/api/messages/{message_id}/request", {
            params: { path: { message_id: id }, query: { step } },
          }),
        ),
      [id, step],
    ),
  );
  return (
    <Dialog
      title={`Inspect ${model_name}${step === undefined ? "" : `, step ${step + 1}`}`}
      size="large"
    >
      <div className="inspect">
        <section className="stack">
          <div>
            <h3>Request</h3>
            <p className="quiet small plain">
              {data?.request?.url && `POST ${data.request.url}. `}Rebuilt from what is saved,
              without headers or key.
            </p>
          </div>
          {data?.gaps.map((gap) => (
            <Notice key={gap} tone="warning">
              {gap}
            </Notice>
          ))}
          {data ? (
            renderJson(data.request ? data.request.body : data.setup)
          ) : (
            <LoadingState error={error} />
          )}
        </section>
        <section className="stack">
          <div>
            <h3>Figures</h3>
            <p className="quiet small">Null means unknown.</p>
          </div>
          {renderJson(telemetry, roundFloats)}
        </section>
      </div>
    </Dialog>
  );
}
