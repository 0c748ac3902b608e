import { Ellipsis, Link2, Link2Off, Trash2, UserPlus } from "lucide-react";
import { api, unwrapResponse, withPathParams } from "../api/client";
import type { Schemas } from "../api/types";
import { Link } from "../app/router";
import type { Experiment } from "../experiments/components";
import type { Action } from "../ui/action";
import { Button, IconButton } from "../ui/Button";
import { openConfirmDialog, openDialog } from "../ui/dialogs";
import { formatCount, formatPercent, formatPlural } from "../ui/format";
import { Menu } from "../ui/Menu";
import { formatDate, InviteDialog, LinkDialog } from "./InviteDialog";

type Reviewer = Schemas["Reviewer"];
type Voter = Schemas["Voter"];

function getActions(experiment_id: string, reviewer: Reviewer, reload: () => void): Action[][] {
  const path = { experiment_id, reviewer_id: reviewer.id };
  const isActive = reviewer.link_status === "active";
  async function deleteReviewer(delete_reviews: boolean) {
    await unwrapResponse(
      api.DELETE("/api/experiments/{experiment_id}/reviewers/{reviewer_id}", {
        params: { path, query: { delete_reviews } },
      }),
    );
    reload();
  }
  async function replaceLink() {
    const invited = await unwrapResponse(
      api.POST("/api/experiments/{experiment_id}/reviewers/{reviewer_id}/link", {
        ...withPathParams(path),
        body: { expires_in_days: 30 },
      }),
    );
    openDialog(<LinkDialog reviewer={invited} />);
    reload();
  }
  const confirmDeletion = () =>
    openConfirmDialog({
      title: `Delete ${reviewer.name}?`,
      text: `This deletes their link and ${formatPlural(reviewer.done, reviewer.task)}. To keep those ${reviewer.task}s, revoke the link instead.`,
      submitLabel: "Delete",
      danger: true,
      onSubmit: () => deleteReviewer(true),
    });
  return [
    [
      { label: isActive ? "Replace the link" : "Create a link", icon: Link2, run: replaceLink },
      {
        label: "Revoke the link",
        icon: Link2Off,
        disabled: !isActive,
        run: () => deleteReviewer(false),
      },
    ],
    [{ label: "Delete the reviewer", icon: Trash2, danger: true, run: confirmDeletion }],
  ];
}

function describeLink({ link_status, expires_at }: Reviewer) {
  if (link_status === "revoked") return "Revoked";
  return link_status === "active" && expires_at ? `Until ${formatDate(expires_at)}` : "Expired";
}

const describeTask = ({ task, selection }: Reviewer) =>
  `${task === "vote" ? "Votes" : "Labels"} ${selection === "all" ? "on all cases" : "where checks differ"}`;

const AgreementCell = ({ voter }: { voter?: Voter }) => (
  <td data-name="Agreement">
    {typeof voter?.agreement_rate === "number" ? formatPercent(voter.agreement_rate) : "–"}
  </td>
);

interface ReviewersSectionProps {
  experiment: Experiment;
  reviewers: Reviewer[];
  voters: Voter[];
  reload: () => void;
}

export function ReviewersSection({ experiment, reviewers, voters, reload }: ReviewersSectionProps) {
  const findVoter = (id: string | null) => voters.find(({ reviewer_id }) => reviewer_id === id);
  const owner = findVoter(null);
  const queuePath = `/experiments/${experiment.id}/vote`;
  return (
    <section className="stack" aria-label="Reviewers">
      <header className="reviewers-header">
        <div className="grow">
          <h2>Reviewers</h2>
          <p className="quiet">
            Each colleague gets a link that needs no account, and sees the answers without their
            authors.
          </p>
        </div>
        <Link href={`${queuePath}?task=label`} className="button plain">
          Label answers yourself
        </Link>
        <Button
          variant="primary"
          icon={UserPlus}
          onClick={() => openDialog(<InviteDialog experiment={experiment} onInvited={reload} />)}
        >
          Invite a reviewer
        </Button>
      </header>
      {(owner || reviewers.length > 0) && (
        <table className="table review-table reviewers numerals" aria-label="Reviewers’ progress">
          <thead>
            <tr>
              <th>Name</th>
              <th className="estimate">Progress</th>
              <th title="How often another person agreed with them">Agreement</th>
              <th>Link</th>
              <th>
                <span className="visually-hidden">Actions</span>
              </th>
            </tr>
          </thead>
          <tbody>
            {owner && (
              <tr>
                <th scope="row">You</th>
                <td className="estimate">
                  {[
                    owner.votes > 0 && formatPlural(owner.votes, "vote"),
                    owner.labels > 0 && formatPlural(owner.labels, "label"),
                  ]
                    .filter(Boolean)
                    .join(", ")}
                  {owner.not_blind > 0 && (
                    <span className="quiet"> ({formatCount(owner.not_blind)} not blind)</span>
                  )}
                </td>
                <AgreementCell voter={owner} />
                <td colSpan={2} />
              </tr>
            )}
            {reviewers.map((reviewer) => {
              const { id, name, done, left } = reviewer;
              return (
                <tr key={id}>
                  <th scope="row">
                    <bdi>{name}</bdi>
                    <p className="quiet small">{describeTask(reviewer)}</p>
                  </th>
                  <td className="estimate">
                    <div>
                      <span className="count">
                        {formatCount(done)} of {formatCount(done + left)}
                      </span>
                      <progress
                        aria-label={`Progress of ${name}`}
                        value={done}
                        max={done + left || 1}
                      />
                    </div>
                  </td>
                  <AgreementCell voter={findVoter(id)} />
                  <td data-name="Link">{describeLink(reviewer)}</td>
                  <td className="actions">
                    <Menu
                      groups={() => getActions(experiment.id, reviewer, reload)}
                      trigger={<IconButton icon={Ellipsis} label={`Actions for ${name}`} />}
                    />
                  </td>
                </tr>
              );
            })}
          </tbody>
        </table>
      )}
    </section>
  );
}
