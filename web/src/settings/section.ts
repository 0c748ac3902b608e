import type { Schemas } from "../api/types";

export interface SectionProps {
  connections: Schemas["ProviderConnectionList"];
  models: Schemas["ModelList"];
  /** Reloads the providers and the models. */
  onChange: () => Promise<void>;
}

/** Returns getters for the field values of `form`. Each getter returns null for a blank field. */
export function readForm(form: HTMLFormElement | null | undefined) {
  const data = new FormData(form ?? undefined);
  const getText = (name: string) => String(data.get(name) ?? "").trim() || null;
  const getNumber = (name: string) => (getText(name) === null ? null : Number(getText(name)));
  return { getText, getNumber };
}
