import asyncio
import json
import socket
import time
from uuid import uuid4

import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st

from abreast.auth.users import OWNER
from abreast.core.config import Config, GitHubConfig
from abreast.tools.github.source import GitHub, resolve_token
from abreast.tools.plugin import Environment
from abreast.tools.toolset import BoundTool
from tests.support.github import DISCONNECT, TOKEN, MockGitHub, build_error_response


class GitHubToolClient:
    """Runs the GitHub tools through `BoundTool`, as the agent loop does, without a server."""

    def __init__(self, runner, base_url, token):
        config = Config.model_construct(github=GitHubConfig(base_url=base_url, token=token))
        self.source = GitHub(Environment(config, {}))
        self.tools = {tool.name: tool for tool in runner.run(self.source.list_tools())}
        self._runner = runner

    def run_tool(self, name, /, **args):
        return self._runner.run(BoundTool("github", self.tools[name], 60).run_tool(args, OWNER.id))

    def __call__(self, name, /, **args):
        outcome = self.run_tool(name, **args)
        assert outcome.state == "result", outcome.result
        return json.loads(outcome.result)

    def get_error_message(self, name, /, **args):
        outcome = self.run_tool(name, **args)
        assert (outcome.state, outcome.outcome_unknown) == ("error", False)
        return outcome.result


@pytest.fixture
def create_tool_client(github):
    clients = []
    with asyncio.Runner() as runner:

        def create_client(base_url=github.url, token=TOKEN):
            clients.append(GitHubToolClient(runner, base_url, token))
            return clients[-1]

        yield create_client
        for client in clients:
            runner.run(client.source.close())
    github.queued_responses.clear()


@pytest.fixture
def call_tool(create_tool_client):
    return create_tool_client()


@pytest.fixture
def repo(github):
    repo = github.add_repo()
    repo.add_issue("Checkout crashes", "It crashes.", ["bug"], ["Me too"])
    return repo


@pytest.fixture
def issue_args(repo):
    return {"repo": repo.name, "number": 1}


def read_all_pages(call_tool, name, key, **args):
    results = [call_tool(name, **args)]
    while "next_start" in results[-1]:
        results.append(call_tool(name, **args, start=results[-1]["next_start"]))
    return [item for result in results for item in result[key]], len(results)


def test_api_lists_github_tools_and_built_in_preset(api):
    tools = api.request_json("GET", "/api/tool-sources/github/tools")["items"]
    write_tool_names = {tool["name"] for tool in tools if not tool["read_only"]}
    assert write_tool_names == {"create_issue", "add_comment", "set_labels"}
    [preset] = api.request_json("GET", "/api/built-in-presets")["items"]
    chat = {name: preset[name] for name in ("context_text", "tools")} | {"model_name": "test:any"}
    assert api.create_session(chat)["chats"][0]["tools"] == ["github"]


def test_get_issue_returns_fields_and_comments(call_tool, github, repo, issue_args):
    repo.issues[1]["user"] = None
    assert call_tool("get_issue", **issue_args) == issue_args | {
        "kind": "issue",
        "title": "Checkout crashes",
        "state": "open",
        "author": "ghost",
        "labels": ["bug"],
        "created_at": "2026-11-05T09:30:00Z",
        "comment_count": 1,
        "url": f"https://github.example/{repo.name}/issues/1",
        "body": "It crashes.",
        "comments": [{"author": "hubot", "created_at": "2026-11-05T09:30:00Z", "body": "Me too"}],
    }
    assert github.requests[-1].headers["authorization"] == f"Bearer {TOKEN}"


def test_get_pull_request_returns_the_list_selected_by_show(call_tool, repo):
    number = repo.add_pull_request("Fix it", "2026-11-06T00:00:00Z", comments=["Thanks"])
    file = {"status": "modified", "additions": 1, "deletions": 0, "patch": "+x"}
    repo.lists["pulls/2/files"] = [file | {"filename": "cart.py"}]
    repo.lists["pulls/2/reviews"] = [{"state": "APPROVED", "body": ""}]
    repo.lists["pulls/2/comments"] = [{"path": "cart.py", "line": 4, "body": "Why?"}]

    def get_pull_request(show):
        return call_tool("get_pull_request", repo=repo.name, number=number, show=show)

    pull_request = get_pull_request("comments")
    assert (pull_request["state"], pull_request["repo"], pull_request["head"]) == (
        "merged",
        repo.name,
        "mona:fix",
    )
    assert pull_request["comments"][0]["body"] == "Thanks"
    assert get_pull_request("files")["files"] == [file | {"path": "cart.py"}]
    assert get_pull_request("reviews")["reviews"][0]["verdict"] == "APPROVED"
    assert get_pull_request("review_comments")["review_comments"][0]["line"] == 4
    assert call_tool("get_issue", repo=repo.name, number=number)["kind"] == "pull_request"


def test_search_defaults_to_issues_and_paginates(call_tool, repo):
    for number in range(44):
        repo.add_issue(f"Crashes {number}")
    repo.add_pull_request("Stop the crashes", draft=True)
    query = f"repo:{repo.name} crashes"
    items, page_count = read_all_pages(call_tool, "search_issues", "items", query=query)
    assert ([item["number"] for item in items], page_count) == (list(range(1, 46)), 3)
    search_result = call_tool("search_issues", query=f"{query} is:pr")
    assert (search_result["total"], search_result["items"][0]["state"]) == (1, "draft")


def test_list_labels_follows_link_headers(call_tool, github, repo):
    repo.labels = [f"area-{number}" for number in range(250)]
    assert [
        label["name"] for label in call_tool("list_labels", repo=repo.name)["labels"]
    ] == repo.labels
    assert github.list_repo_requests(repo) == ["GET labels"] * 3


def test_long_results_are_valid_json_and_include_every_comment(call_tool, github):
    @given(st.sampled_from('a"\n\x01\0é😀'), st.integers(0, 65_536), st.integers(0, 12))
    def check_comments(character, length, comment_count):
        repo = github.add_repo()
        texts = [f"{number} {character * length}" for number in range(comment_count)]
        repo.add_issue("Long", character * length, comments=texts)
        comments, _ = read_all_pages(call_tool, "get_issue", "comments", repo=repo.name, number=1)
        assert [comment["body"].split(" ")[0] for comment in comments] == list(
            map(str, range(comment_count))
        )
        assert all(
            len(comment["body"]) > length or "[Cut here" in comment["body"] for comment in comments
        )

    check_comments()


def test_write_tools_create_issue_add_comment_and_set_labels(create_tool_client, repo, issue_args):
    created_issue = create_tool_client()(
        "create_issue", repo=repo.name, title="New", body="Text", labels=["bug"]
    )
    assert (created_issue["number"], repo.issues[2]["body"], repo.get_issue_labels(2)) == (
        2,
        "Text",
        ["bug"],
    )
    assert create_tool_client()("add_comment", **issue_args, body="Hello")["url"].endswith(
        "#issuecomment-2"
    )
    assert repo.lists["issues/1/comments"][-1]["body"] == "Hello"
    assert create_tool_client()("set_labels", **issue_args, labels=["duplicate"])["labels"] == [
        "duplicate"
    ]
    assert repo.get_issue_labels(1) == ["duplicate"]


def test_arguments_cannot_inject_path_segments_or_query_parameters(call_tool, github, issue_args):
    initial_request_count = len(github.requests)
    for repo in ("a/..", "../a", "a/.", "a/b/c", "a/b?x", "a/b#", "a/%2e%2e", "a/b\n", "a\\b", ""):
        assert "Wrong arguments" in call_tool.get_error_message(
            "set_labels", repo=repo, number=1, labels=[]
        )
    for number in ("1/../../x", "1?x", -1, 1.5):
        assert "Wrong arguments" in call_tool.get_error_message(
            "get_issue", **issue_args | {"number": number}
        )
    assert len(github.requests) == initial_request_count
    call_tool("search_issues", query="a&per_page=1#b")
    assert github.requests[-1].query["q"] == "a&per_page=1#b is:issue"


def test_links_and_redirects_outside_base_url_are_not_followed(call_tool, github, repo):
    other_server = MockGitHub()
    for external_url in (f"{other_server.url}/x", f"{github.url}/../../x", f"{github.url}4/x"):
        github.queued_responses += [
            web.Response(status=301, headers={"location": external_url}),
            web.json_response([{"name": "bug"}], headers={"link": f'<{external_url}>; rel="next"'}),
        ]
        for _ in range(2):
            assert "was not followed" in call_tool.get_error_message("list_labels", repo=repo.name)
            assert github.requests[-1].path.endswith("/labels")
    other_server.close()
    assert other_server.requests == []


def test_redirect_is_followed_for_read_but_not_for_write(call_tool, github, repo):
    def queue_redirect(status, path):
        location = f"{github.url}/repos/{repo.name}/{path}"
        github.queued_responses.append(web.Response(status=status, headers={"location": location}))

    queue_redirect(301, "labels")
    assert call_tool("list_labels", repo="acme/old")["labels"]
    queue_redirect(307, "issues/1/labels")
    assert "has moved" in call_tool.get_error_message(
        "set_labels", repo="acme/old", number=1, labels=[]
    )
    assert repo.get_issue_labels(1) == ["bug"]


@pytest.mark.parametrize(
    "build_response",
    [lambda: DISCONNECT, lambda: web.Response(status=502), lambda: web.Response(text="<html>")],
    ids=["disconnect", "502", "not JSON"],
)
def test_write_without_valid_response_has_unknown_outcome_and_is_not_retried(
    call_tool, github, repo, issue_args, build_response
):
    # Open a keep-alive connection first: some HTTP clients retry a PUT on a reused connection.
    call_tool("list_labels", repo=repo.name)
    github.queued_responses.append(build_response())
    assert call_tool.run_tool("set_labels", **issue_args, labels=[]).outcome_unknown
    assert github.list_repo_requests(repo) == ["GET labels", "PUT issues/1/labels"]


def test_unsent_write_fails_with_known_outcome(create_tool_client, issue_args):
    with socket.socket() as non_listening_socket:
        non_listening_socket.bind(("127.0.0.1", 0))
        call_tool = create_tool_client(f"http://127.0.0.1:{non_listening_socket.getsockname()[1]}")
        assert "nothing was done" in call_tool.get_error_message(
            "add_comment", **issue_args, body="x"
        )
    assert "needs a token" in create_tool_client(token=None).get_error_message(
        "add_comment", **issue_args, body="x"
    )


def test_exhausted_quota_blocks_only_requests_that_use_that_quota(call_tool, github, repo):
    exhausted_quota_headers = {
        "x-ratelimit-remaining": "0",
        "x-ratelimit-reset": str(int(time.time()) + 1800),
    }
    github.queued_responses.append(
        build_error_response(403, "API rate limit exceeded", exhausted_quota_headers)
    )
    initial_request_count = len(github.requests)
    for _ in range(2):
        error_message = call_tool.get_error_message("search_issues", query="x")
        assert "rate limit for searches is used up" in error_message
        assert " minutes" in error_message
    assert len(github.requests) == initial_request_count + 1

    github.queued_responses.append(web.json_response([], headers=exhausted_quota_headers))
    assert call_tool("list_labels", repo=repo.name)["labels"] == []
    assert "rate limit is used up" in call_tool.get_error_message("list_labels", repo=repo.name)
    assert len(github.requests) == initial_request_count + 2


@pytest.mark.parametrize(("status", "headers"), [(429, {"retry-after": "90"}), (403, {})])
def test_secondary_rate_limit_blocks_all_requests(
    call_tool, github, repo, issue_args, status, headers
):
    github.queued_responses.append(
        build_error_response(status, "You have exceeded a secondary rate limit", headers)
    )
    assert "asks for a pause" in call_tool.get_error_message("search_issues", query="x")
    assert "asks for a pause" in call_tool.get_error_message("add_comment", **issue_args, body="x")
    assert github.list_repo_requests(repo) == []


def test_short_retry_after_retries_read_but_not_write(call_tool, github, repo, issue_args):
    github.queued_responses.append(build_error_response(429, "Slow down", {"retry-after": "1"}))
    start_time = time.time()
    assert call_tool("list_labels", repo=repo.name)["labels"]
    assert time.time() >= start_time + 1
    github.queued_responses.append(build_error_response(429, "Slow down", {"retry-after": "0"}))
    assert "nothing was done" in call_tool.get_error_message("add_comment", **issue_args, body="x")
    assert github.list_repo_requests(repo) == ["GET labels", "GET labels", "POST issues/1/comments"]


def test_error_messages_include_a_hint_and_redact_the_token(
    create_tool_client, call_tool, github, repo, issue_args
):
    assert "404: Not Found. Check the repository" in call_tool.get_error_message(
        "get_issue", repo="a/b", number=1
    )
    assert "renew the token" in create_tool_client(token="old").get_error_message(
        "get_issue", **issue_args
    )
    errors = [{"field": "title", "code": "missing_field"}, {"message": f"Not for {TOKEN}"}]
    github.queued_responses += [
        build_error_response(403, "Resource not accessible by personal access token"),
        build_error_response(422, "Validation Failed", errors=errors),
    ]
    assert "The token needs access" in call_tool.get_error_message("get_issue", **issue_args)
    error_message = call_tool.get_error_message("create_issue", repo=repo.name, title="")
    assert "Validation Failed; title is missing_field; Not for [token]" in error_message


def test_token_from_environment_applies_only_to_owner_at_default_url(monkeypatch, github):
    monkeypatch.setenv("GITHUB_TOKEN", "ambient")
    assert resolve_token(GitHubConfig(), OWNER.id) == "ambient"
    assert resolve_token(GitHubConfig(), uuid4()) is None
    assert resolve_token(GitHubConfig(base_url=github.url), OWNER.id) is None
    assert resolve_token(GitHubConfig(token="set"), uuid4()) == "set"
