import type { Root, RootContent } from "hast";
import type { LanguageFn } from "highlight.js";
import { createLowlight } from "lowlight";

const lowlight = createLowlight();

/** A substring of one line and its CSS class. */
export type HighlightSpan = [text: string, className: string];

/** Returns the highlighted spans of each line of `code`. */
export type Highlighter = (code: string) => HighlightSpan[][];

export function createHighlighter(language: string, grammar: LanguageFn): Highlighter {
  lowlight.register(language, grammar);
  return (code) => splitIntoLines(lowlight.highlight(language, code));
}

function splitIntoLines(tree: Root): HighlightSpan[][] {
  const lines: HighlightSpan[][] = [[]];
  function visitNode(node: RootContent, className: string) {
    if (node.type === "element") {
      const elementClassName = (node.properties.className as string[]).join(" ");
      for (const child of node.children) visitNode(child, elementClassName);
    } else if (node.type === "text") {
      node.value.split("\n").forEach((text, index) => {
        if (index > 0) lines.push([]);
        if (text) lines.at(-1)?.push([text, className]);
      });
    }
  }
  for (const node of tree.children) visitNode(node, "");
  return lines;
}
