// Reads OpenAI-style messages and tool definitions, which come from a log and can have any fields.
import { isJsonObject, type JsonObject, parseResult, toObjectArray, toText } from "../agents/json";

export interface FunctionCall {
  name: string;
  /** Null or undefined if any arguments match. */
  arguments?: unknown;
}

const getFunction = (value: JsonObject) => (isJsonObject(value.function) ? value.function : value);

export const getToolName = (tool: JsonObject) => toText(getFunction(tool).name ?? tool.type);

/** Returns the text of `message`, with a label in place of each image or file. */
export function getMessageText({ content, refusal }: JsonObject): string {
  if (!Array.isArray(content))
    return isJsonObject(content) ? JSON.stringify(content) : toText(content ?? refusal);
  return content.map((part) => (isJsonObject(part) ? getPartText(part) : toText(part))).join("\n");
}

function getPartText({ type, text, refusal, file }: JsonObject): string {
  const label =
    (isJsonObject(file) && toText(file.filename)) || toText(type).replace(/^input_|_url$/g, "");
  return typeof (text ?? refusal) === "string" ? toText(text ?? refusal) : `[${label}]`;
}

/** Returns the URL of each image in `message`. It is a `data:` URL if the log embeds the image. */
export const listImageUrls = ({ content }: JsonObject): string[] =>
  toObjectArray(content)
    .map(({ image_url }) => toText(isJsonObject(image_url) ? image_url.url : image_url))
    .filter(Boolean);

export const listMessageCalls = ({ tool_calls, function_call }: JsonObject): FunctionCall[] =>
  [...toObjectArray(tool_calls), ...toObjectArray([function_call])].map((call) => {
    const args = getFunction(call).arguments ?? {};
    return {
      name: getToolName(call),
      arguments: typeof args === "string" ? parseResult(args) : args,
    };
  });

/** Formats the arguments of `call` as sorted `key: value` pairs, or as an ellipsis if any match. */
export function formatArguments({ arguments: args }: FunctionCall): string {
  if (!isJsonObject(args))
    return typeof args === "string" ? args : args ? JSON.stringify(args) : "…";
  return Object.entries(args)
    .sort(([a], [b]) => a.localeCompare(b))
    .map(([key, value]) => `${key}: ${JSON.stringify(value)}`)
    .join(", ");
}
