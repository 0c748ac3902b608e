// biome-ignore-all assist/source/organizeImports: The shell's base styles must load first.
import { mountLinkPage } from "./LinkPage";
import { api, unwrapResponse } from "../api/client";
import type { Schemas } from "../api/types";
import { ReviewQueue } from "../queue/ReviewQueue";
import { EmptyState } from "../ui/Notice";

const QUEUE_OPTIONS = {};

function describeRejection(invitation?: Schemas["Invitation"]) {
  if (!invitation) return "This link has expired or was revoked";
  return new Date(invitation.expires_at) <= new Date()
    ? "This link has expired"
    : "This link was revoked";
}

document.title = "Review · Abreast";
mountLinkPage({
  load: () => unwrapResponse(api.GET("/api/invitation")),
  render: ({ experiment_id, name, task, instructions }) => (
    <>
      <header className="guest-bar cluster">
        <h1 className="grow truncate">
          {task === "vote" ? "Which answer is best?" : "Does this answer pass?"}
        </h1>
        <bdi className="quiet truncate">{name}</bdi>
      </header>
      <ReviewQueue
        experimentId={experiment_id}
        options={QUEUE_OPTIONS}
        instructions={instructions}
      />
    </>
  ),
  renderRejected: (invitation) => (
    <EmptyState
      title={describeRejection(invitation)}
      text="What you have already submitted is kept. To continue, ask the person who invited you for a new link."
    />
  ),
});
