import { LineClamp } from "../agents/components";
import type { Schemas } from "../api/types";
import { CallList, Conversation, Entry } from "./Conversation";
import type { Column } from "./columns";

interface FirstRequestProps {
  row: Schemas["FullRow"];
  prompt: string;
  column?: Column;
}

export function FirstRequest({ row, prompt, column }: FirstRequestProps) {
  const { system, tools = [], files = [] } = row;
  const messages = row.messages?.length
    ? row.messages
    : [...(system ? [{ role: "system", content: system }] : []), { role: "user", content: prompt }];
  const isSystemReplaced =
    !!column?.context_text &&
    messages.some(({ role }) => role === "system" || role === "developer");
  return (
    <>
      {messages.length + tools.length > 1 ? (
        <div className="cell-request">
          <Conversation messages={messages} tools={tools} />
        </div>
      ) : (
        <p dir="auto">{prompt}</p>
      )}
      {isSystemReplaced && (
        <div className="quiet small">This pane’s system prompt replaced the case’s.</div>
      )}
      {files.length > 0 && (
        <div className="quiet small">Files: {files.map(({ name }) => name).join(", ")}</div>
      )}
    </>
  );
}

interface ExpectedValuesProps {
  row: Schemas["FullRow"];
  answer?: Schemas["CellAnswer"];
  /** It is 1 for the last turn. */
  turnsFromEnd: number;
}

export function ExpectedValues({ row, answer, turnsFromEnd }: ExpectedValuesProps) {
  const expected = row.expected.at(-turnsFromEnd);
  const { accepted = [], expected_calls } = turnsFromEnd === 1 ? row : {};
  const madeCalls =
    answer?.tool_invocations.map(({ tool_name, args }) => ({ name: tool_name, arguments: args })) ??
    [];
  const hasCalls = expected_calls && expected_calls.length + madeCalls.length > 0;
  if (!expected && !hasCalls) return null;
  return (
    <dl className="conversation cell-expected">
      {accepted.length > 1 ? (
        <Entry label="Accepted answers">
          <LineClamp>
            {accepted.map((text) => (
              <p key={text} dir="auto">
                {text}
              </p>
            ))}
          </LineClamp>
        </Entry>
      ) : (
        expected && (
          <Entry label="Expected">
            <p dir="auto">{expected}</p>
          </Entry>
        )
      )}
      {hasCalls && (
        <Entry label="Expected calls">
          {expected_calls.length > 0 ? <CallList calls={expected_calls} /> : "None"}
        </Entry>
      )}
      {hasCalls && answer && (
        <Entry label="Made calls">
          {madeCalls.length > 0 ? <CallList calls={madeCalls} /> : "None"}
        </Entry>
      )}
    </dl>
  );
}
