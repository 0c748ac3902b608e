import { memo, useDeferredValue, useMemo } from "react";
import { CopyButton } from "../ui/CopyButton";
import { useLazyModule } from "../ui/useLazyModule";
import type { Highlighter, HighlightSpan } from "./highlight";
import { getHighlighterLoader } from "./languages";
import { StreamingText } from "./StreamingText";

/** Longer code is not highlighted, because highlighting it would block the main thread. */
const MAX_HIGHLIGHT_LENGTH = 30_000;

interface CodeBlockProps {
  text: string;
  language?: string;
  /** Whether more text may be appended. */
  isStreaming?: boolean;
}

/**
 * Renders code with syntax highlighting. While streaming, each complete line is highlighted once,
 * in isolation. When streaming ends, the whole text is highlighted.
 */
export function CodeBlock({ text, language = "", isStreaming = false }: CodeBlockProps) {
  const loadedHighlighter = useDeferredValue(useLazyModule(getHighlighterLoader(language)), null);
  const highlighter = text.length <= MAX_HIGHLIGHT_LENGTH ? loadedHighlighter : null;
  const highlightedLines = useMemo(
    () => (isStreaming ? null : highlighter?.(text)),
    [isStreaming, highlighter, text],
  );
  const shouldWrap = !/^(te?xt|plain\w*)?$/.test(language);
  const lines = text.split("\n");
  return (
    <figure className="code" dir="ltr" data-language={shouldWrap ? language : undefined}>
      <figcaption className="compact">
        <span className="truncate">{language}</span>
        <CopyButton text={text} label="Copy code" />
      </figcaption>
      <pre tabIndex={shouldWrap ? undefined : 0}>
        <code>
          {lines.map((line, index) => (
            <CodeLine
              key={index}
              text={line}
              spans={highlightedLines?.[index]}
              highlighter={isStreaming && index < lines.length - 1 ? highlighter : null}
            />
          ))}
        </code>
      </pre>
    </figure>
  );
}

interface CodeLineProps {
  text: string;
  spans?: HighlightSpan[];
  highlighter: Highlighter | null;
}

const CodeLine = memo(({ text, spans, highlighter }: CodeLineProps) => (
  <span className="line">
    {(spans ?? highlighter?.(text)[0])?.map(([spanText, className], index) =>
      className ? (
        <span key={index} className={className}>
          {spanText}
        </span>
      ) : (
        spanText
      ),
    ) ?? <StreamingText text={text} />}
    {"\n"}
  </span>
));
