// Describes the upload options that assign a set's columns to the parts of a case.
import type { operations } from "../../api/schema";
import type { Schemas } from "../../api/types";

type Layout = Schemas["Layout"];
export type Mapping = Omit<operations["upload_prompt_set"]["parameters"]["query"], "name">;

export const OPTION_LABELS = {
  prompt_column: "Prompt from",
  expected_column: "Expected answer from",
  system_column: "System prompt from",
  context_column: "Context from",
  history_column: "Earlier messages from",
  choice_column: "Choices from",
  tools_column: "Tools from",
  expected_calls_column: "Expected calls from",
  logged_column: "Logged answer from",
  check_column: "Checks from",
  file_column: "Images and PDFs from",
  tag_column: "Tags from",
  conversation_id_column: "Conversation ID from",
  answer_format: "Expected choice is a",
  json_expected: "An expected list is one JSON value",
  each_turn: "Make a case of every assistant step",
  table: "Table in the archive",
  sheet: "Sheet",
  header_row: "Header row",
} satisfies Partial<Record<keyof Mapping, string>>;

/** The optional roles: each one's upload option, its layout field, and whether it is a list. */
export const ROLES = [
  ["system_column", "system", false],
  ["context_column", "context", true],
  ["history_column", "history", false],
  ["choice_column", "choices", true],
  ["tools_column", "tools", false],
  ["expected_calls_column", "expected_calls", false],
  ["logged_column", "logged", false],
  ["check_column", "checks", true],
  ["file_column", "files", true],
  ["tag_column", "tags", true],
  ["conversation_id_column", "conversation_id", false],
] as const satisfies [keyof Mapping, keyof Layout, boolean][];

export const ANSWER_FORMATS: [NonNullable<Mapping["answer_format"]> | "", string][] = [
  ["", "Detect"],
  ["letter", "Letter"],
  ["label", "Label"],
  ["text", "Text"],
  ["index0", "Number, from 0"],
  ["index1", "Number, from 1"],
];

/** Matches an option's name in an error: in backticks, or followed by its command-line flag. */
const OPTION_PATTERN = /`(\w+)`(?: \(--[\w-]+\))?|(\w+) \(--[\w-]+\)|\b(\w+_column)\b/g;

/** Returns the names of the options that the upload `error` asks the user to set. */
export const listOptionsInError = (error = "") =>
  [...error.matchAll(OPTION_PATTERN)].map((match) => match[1] ?? match[2] ?? match[3]);

/** Returns the upload `error` with the label of each field in place of its option's name. */
export const describeUploadError = (error: string) =>
  error
    .replace(OPTION_PATTERN, (text, ...names: (string | undefined)[]) => {
      const name = names.slice(0, 3).find(Boolean) ?? "";
      return Object.hasOwn(OPTION_LABELS, name)
        ? `“${OPTION_LABELS[name as keyof typeof OPTION_LABELS]}”`
        : text;
    })
    .replace(/(?<=to )(\w+) \([^)]*\)/g, (text, value) => {
      const label = ANSWER_FORMATS.find(([format]) => format === value)?.[1];
      return label ? `“${label}”` : text;
    })
    .replaceAll("” to an empty value", "” to None");
