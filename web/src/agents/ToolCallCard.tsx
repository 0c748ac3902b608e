import { ChevronDown, Link2 } from "lucide-react";
import { memo, useEffect, useRef, useState } from "react";
import type { Message } from "../api/types";
import { CodeBlock } from "../markdown/CodeBlock";
import { Approval } from "./Approval";
import { getCardRenderer } from "./cards";
import { JsonValue, LineClamp } from "./components";
import { isJsonObject, parseResult } from "./json";
import { getCardId, useCardFocusStore } from "./PendingApprovals";
import { ToolCallSummary } from "./ToolCallSummary";
import { isAwaitingApproval, type ToolCall } from "./trace";

interface ToolCallCardProps {
  call: ToolCall;
  /** The chat message that made the call. An experiment's answer has none. */
  message?: Message;
}

export const ToolCallCard = memo(({ call, message }: ToolCallCardProps) => {
  const [isRawVisible, setIsRawVisible] = useState(false);
  const headerRef = useRef<HTMLButtonElement>(null);
  const needsApproval = isAwaitingApproval(call);
  const isFocusTarget = useCardFocusStore((id) => !!message && id === getCardId(message, call));
  useEffect(() => {
    if (!isFocusTarget) return;
    useCardFocusStore.setState(null, true);
    // Focus the header instead of the Approve button, so that the user reaches the arguments first.
    headerRef.current?.focus({ preventScroll: true });
    headerRef.current?.parentElement?.scrollIntoView({ block: "nearest" });
  }, [isFocusTarget]);
  return (
    // biome-ignore lint/a11y/useSemanticElements: A fieldset is only for form controls.
    <div
      className="call"
      role="group"
      aria-label={call.tool_name}
      data-asks={needsApproval || undefined}
    >
      <button
        ref={headerRef}
        type="button"
        className="call-head"
        title="Show the raw arguments and result"
        aria-expanded={isRawVisible}
        onClick={() => setIsRawVisible(!isRawVisible)}
      >
        <ToolCallSummary call={call} />
        <ChevronDown />
      </button>
      {isRawVisible && <RawToolCall call={call} />}
      {needsApproval && message ? (
        // A decision unmounts the approval buttons, so keyboard focus moves to the header.
        <Approval
          call={call}
          message={message}
          onDecide={() => headerRef.current?.focus({ preventScroll: true })}
        />
      ) : (
        call.state !== "running" && (
          <div className="call-body">
            <ToolCallResult call={call} isUnattended={!message} />
          </div>
        )
      )}
      {call.shared && (
        <p className="call-shared">
          <Link2 /> Shared with another answer. It ran once.
        </p>
      )}
    </div>
  );
});

function ToolCallResult({ call, isUnattended }: { call: ToolCall; isUnattended: boolean }) {
  const { state, result } = call;
  if (state === "waiting") return <p className="quiet">Waiting for your other decisions.</p>;
  if (state === "denied" && isUnattended)
    return <p className="quiet">It needs approval, so it does not run in an experiment.</p>;
  if (state === "denied") return <p className="quiet">You denied it, so it did not run.</p>;
  if (state === "skipped")
    return <p className="quiet">It has no logged or canned result, so the answer ended here.</p>;
  if (state === "cancelled") return <p className="quiet">The answer ended before this call did.</p>;
  if (!result) return <p className="quiet">The result is empty.</p>;
  const data = state === "result" ? parseResult(result) : result;
  return (
    (isJsonObject(data) && getCardRenderer(call).renderResult?.(data)) || (
      <LineClamp>
        <JsonValue value={data} />
      </LineClamp>
    )
  );
}

function RawToolCall({ call: { args, result } }: { call: ToolCall }) {
  return (
    <div className="call-body call-raw">
      <p className="quiet">Arguments</p>
      <CodeBlock language="json" text={JSON.stringify(args, null, 2)} />
      {result && (
        <>
          <p className="quiet">Result</p>
          <CodeBlock language={parseResult(result) === result ? "" : "json"} text={result} />
        </>
      )}
    </div>
  );
}
