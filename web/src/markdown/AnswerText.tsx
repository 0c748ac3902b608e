import { CodeBlock } from "./CodeBlock";
import { Markdown } from "./Markdown";

/**
 * Matches the start of structured JSON output, which would lose its indentation and backslashes if
 * rendered as Markdown.
 */
const JSON_START_PATTERN = /^\s*(\{\s*"|\[\s*[{"])/;

/** Renders a model's text as JSON if it looks like JSON, and otherwise as Markdown. */
export function AnswerText({ text, isStreaming = false }: { text: string; isStreaming?: boolean }) {
  const isJson =
    JSON_START_PATTERN.test(text) && (isStreaming || /[}\]]\s*$/.test(text.slice(-20)));
  return isJson ? (
    <CodeBlock text={text.trim()} language="json" isStreaming={isStreaming} />
  ) : (
    <Markdown text={text} isStreaming={isStreaming} />
  );
}
