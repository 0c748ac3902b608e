import * as fc from "fast-check";
import { expect, test } from "vitest";
import { createIncrementalLexer } from "./lexer";

const tokenizeText = (text: string, isStreaming = false) => [
  ...createIncrementalLexer()(text, isStreaming),
];

const getInlineTypes = (text: string, isStreaming = false) =>
  tokenizeText(text, isStreaming)[0].tokens.map((token) => token.type);

test.each([
  ["$x^2$", "x^2", false],
  ["\\(x\\)", "x", false],
  ["$$x$$", "x", true],
  ["\\[x\\]", "x", true],
])("%s in a paragraph is math", (source, tex, display) => {
  const [, token] = tokenizeText(`So ${source}.`)[0].tokens;
  expect(token).toEqual({ type: "math", raw: source, tex, display });
});

test("display math on its own lines is a block", () => {
  expect(tokenizeText("$$\r\nx\r\n$$")).toMatchObject([{ type: "math", tex: "\nx\n" }]);
});

test.each(["$5 and $10", "$5-$10", "$ x $", "<b>bold</b>", "<div>block</div>"])(
  "%s is plain text",
  (source) => {
    expect(getInlineTypes(source)).toEqual(["text"]);
  },
);

test("unterminated emphasis is closed only while streaming", () => {
  expect(getInlineTypes("A **bold", true)).toEqual(["text", "strong"]);
  expect(getInlineTypes("A **bold", false)).toEqual(["text"]);
});

test("an unterminated code block is unchanged", () => {
  expect(tokenizeText("```py\n2 **x", true)).toMatchObject([{ type: "code", text: "2 **x" }]);
});

test("cached tokens are reused for an extended text and discarded for a different text", () => {
  const tokenize = createIncrementalLexer();
  const [firstToken] = tokenize("a\n\nb\n\nc", true);
  expect(tokenize("a\n\nb\n\nc\n\nd", true)[0]).toBe(firstToken);
  expect(tokenize("z", true)).toMatchObject([{ type: "paragraph", text: "z" }]);
});

test("display math with blank lines is one token once streaming ends", () => {
  const tokenize = createIncrementalLexer();
  const text = "$$\nx\n\ny\n\nz\n$$";
  tokenize(text.slice(0, -2), true);
  expect(tokenize(text, false).map((token) => token.type)).toEqual(["math"]);
});

test("the tokens do not depend on the chunk size", async () => {
  const block = fc.constantFrom(
    "# Heading",
    "Text with **bold** and $x$.",
    "- a\n- b",
    "1. a\n\n2. b",
    "> quote",
    "```js\na\n\nb\n```",
    "| a | b |\n|---|---|\n| 1 | 2 |",
    "$$\nx\n$$",
    "---",
  );
  await fc.assert(
    fc.property(fc.array(block), fc.integer({ min: 1, max: 20 }), (blocks, chunkSize) => {
      const text = [...blocks, "End."].join("\n\n");
      const tokenize = createIncrementalLexer();
      for (let end = 0; end < text.length; end += chunkSize) tokenize(text.slice(0, end), true);
      expect(tokenize(text, true)).toEqual(tokenizeText(text));
    }),
    { numRuns: 60 },
  );
});
