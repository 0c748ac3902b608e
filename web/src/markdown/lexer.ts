import { Marked, type Token, type TokenizerExtension } from "marked";
import remend from "remend";

export interface MathToken {
  type: "math";
  raw: string;
  tex: string;
  display: boolean;
}

const DISPLAY_MATH = String.raw`\$\$((?:(?!\$\$)[^])+)\$\$|\\\[((?:(?!\\[[\]])[^])+)\\\]`;
// As in Pandoc, the delimiters must have no adjacent whitespace inside, and no digit may follow the
// closing one, so "$5 and $10" is plain text.
const INLINE_MATH = String.raw`\\\(((?:(?!\\[()]).)+)\\\)|\$(?!\s)((?:\\.|[^\\$\n\x60])+)(?<!\s)\$(?![\d\w])`;

function createMathExtension(
  level: "block" | "inline",
  pattern: RegExp,
  start?: RegExp,
): TokenizerExtension {
  return {
    name: "math",
    level,
    start: start && ((source) => start.exec(source)?.index),
    tokenizer(source): MathToken | undefined {
      const [raw, ...groups] = pattern.exec(source) ?? [];
      const groupIndex = groups.findIndex(Boolean);
      return raw
        ? { type: "math", raw, tex: groups[groupIndex] ?? "", display: groupIndex < 2 }
        : undefined;
    },
  };
}

const marked = new Marked({
  breaks: true,
  extensions: [
    createMathExtension("block", new RegExp(`^ {0,3}(?:${DISPLAY_MATH}) *(?:\n|$)`)),
    createMathExtension("inline", new RegExp(`^(?:${DISPLAY_MATH}|${INLINE_MATH})`), /\$|\\[([]/),
  ],
  // Disable the HTML tokenizers, so that HTML is tokenized as ordinary text.
  tokenizer: { html: () => undefined, tag: () => undefined },
});

const REPAIRABLE_TOKEN_TYPES = new Set(["paragraph", "heading", "list", "blockquote"]);
const REPAIR_OPTIONS = {
  linkMode: "text-only",
  images: false,
  htmlTags: false,
  katex: false,
  comparisonOperators: false,
} as const;
/**
 * Appended text can still change the last three tokens: the last block, the blank lines before it
 * and the previous block.
 */
const UNSTABLE_TOKEN_COUNT = 3;

/**
 * Creates a lexer for one streaming text. It caches stable tokens and tokenizes only the last
 * blocks again.
 */
export function createIncrementalLexer(): (text: string, isStreaming: boolean) => Token[] {
  let stableTokens: Token[] = [];
  let stableText = "";
  return (text, isStreaming) => {
    const source = text.replace(/\r\n?/g, "\n");
    if (!isStreaming) return marked.lexer(source);
    if (!source.startsWith(stableText)) [stableTokens, stableText] = [[], ""];
    let tailTokens: Token[] = marked.lexer(source.slice(stableText.length));
    const tailText = tailTokens
      .slice(-UNSTABLE_TOKEN_COUNT)
      .map((token) => token.raw)
      .join("");
    if (tailTokens.length > UNSTABLE_TOKEN_COUNT && source.endsWith(tailText)) {
      stableTokens = [...stableTokens, ...tailTokens.slice(0, -UNSTABLE_TOKEN_COUNT)];
      stableText = source.slice(0, -tailText.length);
      tailTokens = tailTokens.slice(-UNSTABLE_TOKEN_COUNT);
    }
    const lastToken = tailTokens.at(-1);
    const repairedText =
      lastToken && REPAIRABLE_TOKEN_TYPES.has(lastToken.type)
        ? remend(lastToken.raw, REPAIR_OPTIONS)
        : lastToken?.raw;
    if (repairedText && repairedText !== lastToken?.raw)
      tailTokens = [...tailTokens.slice(0, -1), ...marked.lexer(repairedText)];
    return [...stableTokens, ...tailTokens];
  };
}
