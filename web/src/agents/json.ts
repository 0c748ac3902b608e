// Type guards and conversions for tool results, which are untrusted and can have any structure.
import { isLongInteger, parseJson } from "../api/json";

export type JsonObject = Record<string, unknown>;

export const isJsonObject = (value: unknown): value is JsonObject =>
  typeof value === "object" && value !== null && !Array.isArray(value) && !isLongInteger(value);

export function toText(value: unknown): string {
  if (typeof value === "string") return value;
  return typeof value === "number" || isLongInteger(value) ? JSON.stringify(value) : "";
}

export const toArray = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);

export const toObjectArray = (value: unknown) => toArray(value).filter(isJsonObject);

/** Returns the parsed value if `result` is a JSON object or array, and otherwise `result`. */
export function parseResult(result: string): unknown {
  try {
    return /^\s*[[{]/.test(result) ? parseJson(result) : result;
  } catch {
    return result;
  }
}
