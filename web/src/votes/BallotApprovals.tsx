import "../agents/agents.css";
import { ApprovalForm } from "../agents/Approval";
import { api, unwrapResponse, withPathParams } from "../api/client";
import type { BallotData } from "./voting";

/**
 * Renders an approval form for each pending write tool call of the ballot's answers, without
 * revealing which answer made the call.
 */
export default function BallotApprovals(props: { ballot: BallotData; onDecided: () => void }) {
  const pathParams = withPathParams({ prompt_id: props.ballot.prompt_id });
  const submitDecision = (call: string, approved: boolean) =>
    unwrapResponse(
      api.POST("/api/prompts/{prompt_id}/ballot/approvals", {
        ...pathParams,
        body: { call, approved },
      }),
    ).finally(props.onDecided);
  return props.ballot.awaited.map((pendingCall) => (
    <div key={pendingCall.call} className="call" data-asks>
      <p className="call-head">
        An answer asks to call <code>{pendingCall.tool_name}</code>
      </p>
      <ApprovalForm
        call={pendingCall}
        onDecide={(approved) => submitDecision(pendingCall.call, approved)}
      />
    </div>
  ));
}
