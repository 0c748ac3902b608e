// Each highlight.js grammar is loaded when an answer first uses its language.
import type { LanguageFn } from "highlight.js";
import type { Highlighter } from "./highlight";

const GRAMMARS = import.meta.glob<LanguageFn>(
  "../../node_modules/highlight.js/es/languages/{bash,c,cpp,csharp,css,dart,diff,dockerfile,elixir,go,graphql,haskell,ini,java,javascript,json,julia,kotlin,latex,lua,makefile,markdown,matlab,objectivec,perl,php,powershell,python,r,ruby,rust,scala,scss,sql,swift,typescript,xml,yaml}.js",
  { import: "default" },
);

const ALIASES = {
  bash: "sh shell zsh console",
  cpp: "c++ cc hpp",
  csharp: "cs c#",
  diff: "patch",
  go: "golang",
  ini: "toml",
  javascript: "js jsx mjs",
  json: "jsonc jsonl",
  kotlin: "kt",
  latex: "tex",
  markdown: "md",
  objectivec: "objc",
  powershell: "ps1",
  python: "py python3",
  ruby: "rb",
  rust: "rs",
  sql: "mysql postgresql sqlite",
  typescript: "ts tsx",
  xml: "html svg vue",
  yaml: "yml",
};

const loaders = new Map<string, () => Promise<Highlighter>>();
for (const [path, loadGrammar] of Object.entries(GRAMMARS)) {
  const name = path.slice(path.lastIndexOf("/") + 1, -".js".length);
  async function loadHighlighter() {
    const [{ createHighlighter }, grammar] = await Promise.all([
      import("./highlight"),
      loadGrammar(),
    ]);
    return createHighlighter(name, grammar);
  }
  const aliases = ALIASES[name as keyof typeof ALIASES]?.split(" ") ?? [];
  for (const alias of [name, ...aliases]) loaders.set(alias, loadHighlighter);
}

/**
 * Returns the loader for `language`, or undefined if it is unsupported. All aliases of a language
 * share one loader function.
 */
export const getHighlighterLoader = (language: string) => loaders.get(language.toLowerCase());
