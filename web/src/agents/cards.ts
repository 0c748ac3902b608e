// The registry of card renderers by tool source. An unregistered source uses the default card.

import type { LucideIcon } from "lucide-react";
import { Wrench } from "lucide-react";
import type { ReactNode } from "react";
import { LIBRARY_CARD_RENDERER } from "../library/card";
import { GITHUB_CARD_RENDERER } from "./github";
import { type JsonObject, toText } from "./json";
import type { ToolCall } from "./trace";

/** The fields of a tool call that are known before it runs. */
export type ToolCallRequest = Pick<ToolCall, "source" | "tool_name" | "args">;

export interface ToolCardRenderer {
  icon: LucideIcon;
  /** Returns a short description of the call's target, such as a repository or a query. */
  getSubject?: (args: JsonObject) => string | undefined;
  /** Returns a warning about an effect of approval that is not obvious from the arguments. */
  getWarning?: (call: ToolCallRequest) => string | undefined;
  /** Renders a result that is a JSON object. A falsy return value selects the default card. */
  renderResult?: (data: JsonObject) => ReactNode;
}

const CARD_RENDERERS = new Map<string | null, ToolCardRenderer>([
  ["github", GITHUB_CARD_RENDERER],
  ["library", LIBRARY_CARD_RENDERER],
]);

export const getCardRenderer = ({ source }: ToolCallRequest): ToolCardRenderer =>
  CARD_RENDERERS.get(source) ?? { icon: Wrench };

export const getCallSubject = (call: ToolCall) =>
  getCardRenderer(call).getSubject?.(call.args) ??
  Object.values(call.args).map(toText).filter(Boolean).join(", ").slice(0, 200);
