"""The GitHub tools. Their signatures and docstrings are sent to the model as tool definitions."""

import os
import re
from typing import Annotated, Literal, override
from uuid import UUID

from pydantic import Field

from abreast.auth.users import OWNER
from abreast.core.config import GitHubConfig
from abreast.tools.functions import FunctionToolSource, read_only
from abreast.tools.github import parsers
from abreast.tools.github.client import GitHubClient
from abreast.tools.github.pagination import Paginator
from abreast.tools.github.parsers import Json
from abreast.tools.plugin import Environment, calling_user

# `Repo` and `IssueNumber` are interpolated into URL paths. The pattern rejects a name that consists
# only of dots, which would allow path traversal.
Repo = Annotated[
    str,
    Field(
        pattern=r"^[A-Za-z0-9_-]+/\.*[A-Za-z0-9_-][A-Za-z0-9._-]*$",
        max_length=140,
        description="owner/name",
    ),
]
IssueNumber = Annotated[int, Field(ge=1, description="The number of an issue or a pull request")]
StartIndex = Annotated[int, Field(ge=1, description="To go on in a list, a result's `next_start`")]
MarkdownBody = Annotated[str, Field(max_length=65_536, description="Markdown")]
LabelNames = Annotated[list[str], Field(max_length=100)]

_TYPE_QUALIFIER_PATTERN = re.compile(
    r"(?<![^\s(])(is|type):(issue|pr|pull-request)\b", re.IGNORECASE
)
_SEARCH_PAGE_SIZE = 20


def resolve_token(config: GitHubConfig, user_id: UUID) -> str | None:
    """Return the configured token, or else `GITHUB_TOKEN` if `user_id` may use it.

    `GITHUB_TOKEN` is often set for other programs, so it is used only for the owner and only on
    github.com.
    """
    if config.token:
        return config.token.get_secret_value()
    if user_id == OWNER.id and config.base_url == GitHubConfig().base_url:
        return os.environ.get("GITHUB_TOKEN", "").strip() or None
    return None


class GitHub(FunctionToolSource):
    description = "Search and read issues and pull requests. Create issues, comment, set labels."

    def __init__(self, environment: Environment) -> None:
        self._config = environment.config.github
        self._clients: dict[str | None, GitHubClient] = {}
        read_only_tools = (
            self.search_issues,
            self.get_issue,
            self.get_pull_request,
            self.list_labels,
        )
        super().__init__([*read_only_tools, self.create_issue, self.add_comment, self.set_labels])

    @override
    async def close(self) -> None:
        while self._clients:
            await self._clients.popitem()[1].close_connections()

    @property
    def _client(self) -> GitHubClient:
        token = resolve_token(self._config, calling_user.get())
        if token not in self._clients:
            self._clients[token] = GitHubClient(self._config.base_url, token)
        return self._clients[token]

    @read_only
    async def search_issues(self, query: str, start: StartIndex = 1) -> Json:
        """Search GitHub's issues, or with is:pr its pull requests. Bodies are cut short.

        Args:
            query: Words and qualifiers, such as `repo:owner/name is:open label:bug crash`
        """
        if not _TYPE_QUALIFIER_PATTERN.search(query):
            # GitHub rejects a query that has no issue or pull request qualifier.
            query += " is:issue"
        url = self._client.build_url("search/issues", q=query)
        paginator = Paginator(
            "items", url, parsers.parse_search_result, _SEARCH_PAGE_SIZE, single_page=True
        )
        return await paginator.append_items({"kind": "search"}, self._client, start)

    @read_only
    async def get_issue(self, repo: Repo, number: IssueNumber, start: StartIndex = 1) -> Json:
        """Read a GitHub issue, with its labels and comments."""
        path = f"repos/{repo}/issues/{number}"
        issue = (await self._client.get_resource(self._client.build_url(path))).parse_body(
            parsers.parse_issue
        )
        if not issue["comment_count"]:
            return issue | {"comments": []}
        paginator = Paginator(
            "comments", self._client.build_url(f"{path}/comments"), parsers.parse_comment
        )
        return await paginator.append_items(issue, self._client, start)

    @read_only
    async def get_pull_request(
        self,
        repo: Repo,
        number: IssueNumber,
        show: Literal["comments", "reviews", "review_comments", "files"] = "comments",
        start: StartIndex = 1,
    ) -> Json:
        """Read a GitHub pull request.

        Args:
            show: The list to give with it. Review comments are on lines, and files have patches.
        """
        path = f"repos/{repo}/pulls/{number}"
        pull_request = (await self._client.get_resource(self._client.build_url(path))).parse_body(
            parsers.parse_pull_request
        )
        list_path, parse_item = {
            "comments": (f"repos/{repo}/issues/{number}/comments", parsers.parse_comment),
            "reviews": (f"{path}/reviews", parsers.parse_comment),
            "review_comments": (f"{path}/comments", parsers.parse_comment),
            "files": (f"{path}/files", parsers.parse_changed_file),
        }[show]
        paginator = Paginator(show, self._client.build_url(list_path), parse_item)
        return await paginator.append_items(pull_request, self._client, start)

    @read_only
    async def list_labels(self, repo: Repo, start: StartIndex = 1) -> Json:
        """List the labels that a GitHub repository has."""
        paginator = Paginator(
            "labels", self._client.build_url(f"repos/{repo}/labels"), parsers.parse_label
        )
        return await paginator.append_items({"kind": "repo_labels"}, self._client, start)

    async def create_issue(
        self, repo: Repo, title: str, body: MarkdownBody = "", labels: LabelNames | None = None
    ) -> Json:
        """Open a new GitHub issue."""
        fields = {"title": title, "body": body, "labels": labels or []}
        return (
            await self._client.write_resource("POST", f"repos/{repo}/issues", fields)
        ).parse_body(parsers.parse_issue)

    async def add_comment(self, repo: Repo, number: IssueNumber, body: MarkdownBody) -> Json:
        """Comment on a GitHub issue or pull request."""
        path = f"repos/{repo}/issues/{number}/comments"
        return (await self._client.write_resource("POST", path, {"body": body})).parse_body(
            parsers.parse_created_comment
        )

    async def set_labels(self, repo: Repo, number: IssueNumber, labels: LabelNames) -> Json:
        """Replace all the labels of a GitHub issue or pull request. Include those that stay."""
        path = f"repos/{repo}/issues/{number}/labels"
        response = await self._client.write_resource("PUT", path, {"labels": labels})
        return {"kind": "labels_set", "labels": response.parse_body(parsers.parse_label_names)}
