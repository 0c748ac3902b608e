// Card renderers for results of the `github` tool source.
import {
  CircleCheck,
  CircleDot,
  FolderGit2,
  GitMerge,
  GitPullRequest,
  GitPullRequestClosed,
  GitPullRequestDraft,
} from "lucide-react";
import { CodeBlock } from "../markdown/CodeBlock";
import { formatCount, formatPlural } from "../ui/format";
import type { ToolCardRenderer } from "./cards";
import { Collapsible, ExternalLink, LineClamp, MarkdownBody } from "./components";
import { isJsonObject, type JsonObject, toArray, toObjectArray, toText } from "./json";

export const GITHUB_CARD_RENDERER: ToolCardRenderer = {
  icon: FolderGit2,
  getSubject: ({ repo, number }) =>
    repo ? toText(repo) + (number ? `#${toText(number)}` : "") : undefined,
  getWarning: ({ tool_name }) =>
    tool_name.endsWith("set_labels") ? "These replace all its labels." : undefined,
  renderResult(data) {
    switch (data.kind) {
      case "issue":
      case "pull_request":
        return <Issue issue={data} />;
      case "search":
        return <SearchResults results={data} />;
      case "comment":
        return <Comment comment={data} />;
      case "labels_set":
      case "repo_labels":
        return toArray(data.labels).length > 0 ? (
          <LineClamp>
            <Labels labels={data.labels} />
          </LineClamp>
        ) : (
          <p className="quiet">No labels</p>
        );
    }
  },
};

const ISSUE_STATES = new Map([
  ["issue open", { name: "Open", Icon: CircleDot }],
  ["issue closed", { name: "Closed", Icon: CircleCheck }],
  ["pull_request open", { name: "Open", Icon: GitPullRequest }],
  ["pull_request draft", { name: "Draft", Icon: GitPullRequestDraft }],
  ["pull_request merged", { name: "Merged", Icon: GitMerge }],
  ["pull_request closed", { name: "Closed", Icon: GitPullRequestClosed }],
]);

function formatDate(timestamp: unknown): string {
  const date = new Date(toText(timestamp));
  return Number.isNaN(date.getTime()) ? "" : date.toLocaleDateString("en", { dateStyle: "medium" });
}

const joinDetails = (...parts: unknown[]) => parts.map(toText).filter(Boolean).join(" · ");

function IssueHeading({ issue }: { issue: JsonObject }) {
  const state = ISSUE_STATES.get(`${toText(issue.kind)} ${toText(issue.state)}`);
  const Icon = state?.Icon ?? CircleDot;
  return (
    <div className="issue-heading" data-state={state?.name}>
      <Icon />
      <div>
        <p className="issue-title" dir="auto">
          <ExternalLink url={issue.url}>{toText(issue.title)}</ExternalLink>{" "}
          <span className="quiet">#{toText(issue.number)}</span>
        </p>
        <p className="quiet">
          {joinDetails(state?.name, issue.author, formatDate(issue.created_at))}
        </p>
        <Labels labels={issue.labels} />
      </div>
    </div>
  );
}

function Labels({ labels }: { labels: unknown }) {
  const names = new Set(
    toArray(labels).map((label) => toText(isJsonObject(label) ? label.name : label)),
  );
  return (
    names.size > 0 && (
      <ul className="labels" aria-label="Labels">
        {[...names].map((name) => (
          <li key={name} className="truncate">
            {name}
          </li>
        ))}
      </ul>
    )
  );
}

const DiffStats = ({ stats }: { stats: JsonObject }) => (
  <span className="changes numerals">
    <ins>+{toText(stats.additions)}</ins> <del>−{toText(stats.deletions)}</del>
  </span>
);

const LIST_ITEM_NOUNS = {
  comments: "comment",
  reviews: "review",
  review_comments: "review comment",
  files: "file",
};

function Issue({ issue }: { issue: JsonObject }) {
  return (
    <>
      <IssueHeading issue={issue} />
      {"head" in issue && (
        <p className="quiet">
          <code>{toText(issue.head)}</code> into <code>{toText(issue.base)}</code> ·{" "}
          {formatPlural(Number(toText(issue.changed_files)), "file")} <DiffStats stats={issue} />
        </p>
      )}
      <MarkdownBody text={issue.body} />
      {Object.entries(LIST_ITEM_NOUNS).map(([key, noun]) => {
        const items = toObjectArray(issue[key]);
        const label =
          formatPlural(items.length, noun) + (issue.next_start ? ", and more unread" : "");
        return (
          items.length > 0 && (
            <Collapsible key={key} label={label}>
              {items.map((item, index) =>
                key === "files" ? (
                  <ChangedFile key={index} file={item} />
                ) : (
                  <Comment key={index} comment={item} />
                ),
              )}
            </Collapsible>
          )
        );
      })}
    </>
  );
}

function Comment({ comment }: { comment: JsonObject }) {
  const verdict = toText(comment.verdict).toLowerCase().replace("_", " ");
  const fileLocation = [comment.path, comment.line].map(toText).filter(Boolean).join(":");
  return (
    <div>
      <p className="quiet">
        <ExternalLink url={comment.url}>
          {joinDetails(comment.author, verdict, fileLocation, formatDate(comment.created_at))}
        </ExternalLink>
      </p>
      <MarkdownBody text={comment.body} />
    </div>
  );
}

function ChangedFile({ file }: { file: JsonObject }) {
  return (
    <div>
      <code>{toText(file.path)}</code> <DiffStats stats={file} />
      {!!toText(file.patch) && <CodeBlock language="diff" text={toText(file.patch)} />}
    </div>
  );
}

const VISIBLE_HIT_COUNT = 3;

function SearchResults({ results }: { results: JsonObject }) {
  const hits = toObjectArray(results.items).map((issue, index) => (
    <IssueHeading key={index} issue={issue} />
  ));
  const total = Number(toText(results.total));
  return (
    <>
      <p className="quiet">
        {hits.length < total && `${formatCount(hits.length)} of `}
        {formatPlural(total, "result")}
        {results.incomplete === true && ". GitHub’s search ran out of time, so there may be more."}
      </p>
      {hits.slice(0, VISIBLE_HIT_COUNT)}
      {hits.length > VISIBLE_HIT_COUNT && (
        <Collapsible label={`${hits.length - VISIBLE_HIT_COUNT} more`}>
          {hits.slice(VISIBLE_HIT_COUNT)}
        </Collapsible>
      )}
    </>
  );
}
