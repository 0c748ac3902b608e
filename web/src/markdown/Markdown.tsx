// Tokens are rendered directly as React elements. No HTML string is built, which prevents HTML
// injection.
import "./markdown.css";
import { Image } from "lucide-react";
import type { MarkedToken, Token, Tokens } from "marked";
import { createContext, memo, type ReactNode, use, useMemo, useState } from "react";
import { CodeBlock } from "./CodeBlock";
import { Formula } from "./Formula";
import { createIncrementalLexer, type MathToken } from "./lexer";
import { StreamingText } from "./StreamingText";

export const Markdown = memo(
  ({ text, isStreaming = false }: { text: string; isStreaming?: boolean }) => {
    const [tokenize] = useState(createIncrementalLexer);
    const blocks = useMemo(() => {
      try {
        return tokenize(text, isStreaming);
      } catch {
        return null; // Deeply nested input overflows the call stack.
      }
    }, [tokenize, text, isStreaming]);
    return (
      <div className="markdown">
        {blocks?.map((token, index) => (
          <TokenNode
            key={index}
            token={token}
            isStreaming={isStreaming && index === blocks.length - 1}
            depth={0}
          />
        )) ?? <p className="plain">{text}</p>}
      </div>
    );
  },
);

const MAX_DEPTH = 32;

interface TokenNodeProps {
  token: Token;
  /** Whether more text may be appended to this token. */
  isStreaming: boolean;
  depth: number;
}

const decodeEntities = (text: string) =>
  text.replace(
    /&#?\w+;/g,
    (entity) => new DOMParser().parseFromString(`<p>${entity}`, "text/html").body.textContent,
  );

function InlineText({ text }: { text: string }) {
  // Support `<br>`, because it is the only way to break a line in a table cell.
  return text
    .split(/<br ?\/?>/)
    .map((line, index) => [
      index > 0 && <br key="break" />,
      <StreamingText key={index} text={decodeEntities(line)} />,
    ]);
}

/** Provides the pattern that a URL must match to be rendered as a link. */
export const LinkPatternContext = createContext(/^(https?:\/\/|mailto:)/i);

function ExternalLink({ href, raw, children }: { href: string; raw: string; children: ReactNode }) {
  if (!use(LinkPatternContext).test(href)) return <StreamingText text={raw} />;
  return (
    <a href={href} title={href} target="_blank" rel="noopener noreferrer">
      {children}
    </a>
  );
}

const renderTokens = (tokens: Token[], isStreaming: boolean, depth: number) =>
  tokens.map((token, index) => (
    <TokenNode
      key={index}
      token={token}
      isStreaming={isStreaming && index === tokens.length - 1}
      depth={depth + 1}
    />
  ));

const TokenNode = memo(
  ({ token: anyToken, isStreaming, depth }: TokenNodeProps): ReactNode => {
    const token = anyToken as MarkedToken | MathToken;
    const renderChildren = (tokens: Token[]) => renderTokens(tokens, isStreaming, depth);
    if (depth > MAX_DEPTH) return <StreamingText text={token.raw} />;
    switch (token.type) {
      case "space":
      case "def":
        return null;
      case "text":
        return token.tokens ? renderChildren(token.tokens) : <InlineText text={token.text} />;
      case "escape":
        return token.text;
      case "paragraph":
        return <p dir="auto">{renderChildren(token.tokens)}</p>;
      case "heading": {
        // The page itself uses `h1` and `h2`, so Markdown headings start at `h3`.
        const Heading = `h${Math.min(6, token.depth + 2)}` as "h3";
        return <Heading dir="auto">{renderChildren(token.tokens)}</Heading>;
      }
      case "blockquote":
        return (
          <blockquote dir={getTextDirection(token.text)}>{renderChildren(token.tokens)}</blockquote>
        );
      case "list":
        return token.ordered ? (
          <ol dir={getTextDirection(token.raw)} start={Number(token.start)}>
            {renderChildren(token.items)}
          </ol>
        ) : (
          <ul dir={getTextDirection(token.raw)}>{renderChildren(token.items)}</ul>
        );
      case "list_item":
        return <li>{renderChildren(token.tokens)}</li>;
      case "checkbox":
        return (
          <input
            type="checkbox"
            checked={token.checked}
            disabled
            aria-label={token.checked ? "Done" : "To do"}
          />
        );
      case "strong":
      case "em":
      case "del":
        return <token.type>{renderChildren(token.tokens)}</token.type>;
      case "br":
      case "hr":
        return <token.type />;
      case "codespan":
        return (
          <code dir="ltr">
            <StreamingText text={token.text} />
          </code>
        );
      case "code":
        return (
          <CodeBlock
            text={token.text}
            language={token.lang?.split(/\s/)[0]}
            isStreaming={isStreaming}
          />
        );
      case "math":
        return <Formula tex={token.tex} display={token.display} />;
      case "table":
        return <Table table={token} />;
      case "link":
        return (
          <ExternalLink href={token.href} raw={token.raw}>
            {renderChildren(token.tokens)}
          </ExternalLink>
        );
      case "image":
        // Render a link, because loading the image would leak any data that the model put in the
        // URL.
        return (
          <ExternalLink href={token.href} raw={token.raw}>
            <Image /> Open image{token.text && `: ${token.text}`}
          </ExternalLink>
        );
      default:
        return <StreamingText text={token.raw} />;
    }
  },
  // A finished text is tokenized again in full, and only then are reference links resolved. A token
  // that may contain one must therefore re-render even if its `raw` text is unchanged.
  (previous, next) =>
    previous.isStreaming === next.isStreaming &&
    previous.token.type === next.token.type &&
    (previous.token === next.token ||
      (previous.token.raw === next.token.raw && !/[[\n]/.test(previous.token.raw))),
);

/**
 * Returns the direction of the first letter in `text`. `dir="auto"` is insufficient, because it
 * ignores child elements that have their own `dir` attribute.
 */
const getTextDirection = (text: string) =>
  /[\p{sc=Arabic}\p{sc=Hebrew}\p{sc=Syriac}\p{sc=Thaana}]/u.test(/\p{L}/u.exec(text)?.[0] ?? "")
    ? "rtl"
    : "ltr";

const getRowText = (cells: Tokens.TableCell[]) => cells.map((cell) => cell.text).join("|");

const TableRow = memo(
  ({ cells }: { cells: Tokens.TableCell[] }) => (
    <tr>
      {cells.map(({ header, align, tokens }, index) => {
        const Cell = header ? "th" : "td";
        return (
          <Cell key={index} className={align ?? undefined}>
            {renderTokens(tokens, false, 0)}
          </Cell>
        );
      })}
    </tr>
  ),
  (previous, next) => getRowText(previous.cells) === getRowText(next.cells),
);

/**
 * Renders a table whose column widths depend only on the header and the first three rows, so that
 * later rows cause no layout shift.
 */
function Table({ table: { header, rows } }: { table: Tokens.Table }) {
  const widths = header.map((_, column) => {
    const texts = [header, ...rows.slice(0, 3)].map((cells) => cells[column]?.text ?? "");
    const wordLengths = texts.flatMap((text) => text.split(" ")).map((word) => word.length);
    // A short cell fits on one line, and a long cell wraps to about three lines.
    const lineWidths = texts.map(({ length }) => Math.max(Math.min(length, 10) * 0.8, length / 3));
    return 3 + Math.min(22, Math.max(3, ...wordLengths, ...lineWidths));
  });
  const totalWidth = widths.reduce((sum, width) => sum + width);
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: Keyboard scrolling requires focus.
    <div className="table-scroll" tabIndex={0} dir={getTextDirection(getRowText(header))}>
      <table style={{ minWidth: `${totalWidth}ch` }}>
        <colgroup>
          {widths.map((width, index) => (
            <col key={index} style={{ width: `${(100 * width) / totalWidth}%` }} />
          ))}
        </colgroup>
        <thead>
          <TableRow cells={header} />
        </thead>
        <tbody>
          {rows.map((cells, index) => (
            <TableRow key={index} cells={cells} />
          ))}
        </tbody>
      </table>
    </div>
  );
}
