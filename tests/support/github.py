"""A mock of the GitHub REST endpoints that the tools use, served on a loopback port."""

from dataclasses import dataclass, field
from uuid import uuid4

from aiohttp import web

from tests.support.background_server import BackgroundServer

TOKEN = "ghp_standin0123456789"
DISCONNECT = "hang up"
_PREFIX = "/api/v3"  # As on GitHub Enterprise Server.
_CREATED_AT = "2026-11-05T09:30:00Z"


def build_error_response(status, message, headers=None, **extra):
    return web.json_response({"message": message, **extra}, status=status, headers=headers)


@dataclass
class Repo:
    name: str
    labels: list = field(default_factory=lambda: ["bug", "checkout", "duplicate", "needs-repro"])
    issues: dict = field(default_factory=dict)
    lists: dict = field(default_factory=dict)
    """List resources keyed by path, such as `issues/1/comments`."""

    def add_issue(self, title, body=None, labels=(), comments=(), **extra):
        number = len(self.issues) + 1
        self.issues[number] = {
            "number": number,
            "title": title,
            "body": body,
            "state": "open",
            "user": {"login": "mona"},
            "labels": [{"name": name} for name in labels],
            "assignees": [],
            "milestone": None,
            "comments": 0,
            "created_at": _CREATED_AT,
            "html_url": f"https://github.example/{self.name}/issues/{number}",
            "repository_url": f"https://github.example{_PREFIX}/repos/{self.name}",
        } | extra
        for text in comments:
            self.add_comment(number, text)
        return number

    def add_pull_request(self, title, merged_at=None, **extra):
        return self.add_issue(title, pull_request={"merged_at": merged_at}, **extra)

    def add_comment(self, number, body):
        issue = self.issues[number]
        issue["comments"] += 1
        url = f"{issue['html_url']}#issuecomment-{issue['comments']}"
        comment = {
            "user": {"login": "hubot"},
            "body": body,
            "created_at": _CREATED_AT,
            "html_url": url,
        }
        self.lists.setdefault(f"issues/{number}/comments", []).append(comment)
        return comment

    def get_issue_labels(self, number):
        return [label["name"] for label in self.issues[number]["labels"]]


class MockGitHub(BackgroundServer):
    def __init__(self):
        self.repos = {}
        self.requests = []
        self.queued_responses = []
        """Responses that override the next requests, in order. None keeps the normal one."""
        app = web.Application(middlewares=[self._intercept_request])
        repo = _PREFIX + "/repos/{repo:[^/]+/[^/]+}"
        app.router.add_get(f"{_PREFIX}/search/issues", self._search_issues)
        app.router.add_get(repo + "/labels", self._list_labels)
        app.router.add_get(repo + "/issues/{number}", self._get_issue)
        app.router.add_get(repo + "/pulls/{number}", self._get_pull_request)
        app.router.add_get(repo + r"/{list:\w+/\d+/\w+}", self._list_subresources)
        app.router.add_post(repo + "/issues", self._create_issue)
        app.router.add_post(repo + "/issues/{number}/comments", self._create_comment)
        app.router.add_put(repo + "/issues/{number}/labels", self._set_labels)
        super().__init__(app, _PREFIX)
        self.settings = f'\n[github]\nbase_url = "{self.url}"\ntoken = "{TOKEN}"\n'

    def add_repo(self):
        repo = Repo(f"acme/shop-{uuid4().hex[:4]}")
        self.repos[repo.name] = repo
        return repo

    def list_repo_requests(self, repo):
        """Return the requests for `repo`, formatted like `GET issues/1`."""
        prefix = f"{_PREFIX}/repos/{repo.name}/"
        paths = ((request.method, request.path) for request in self.requests)
        return [f"{method} {path.removeprefix(prefix)}" for method, path in paths if prefix in path]

    @web.middleware
    async def _intercept_request(self, request, handler):
        self.requests.append(request)
        response = self.queued_responses.pop(0) if self.queued_responses else None
        if response is DISCONNECT:
            request.transport.abort()
            return web.Response()
        if response is not None:
            return response
        if request.headers.get("authorization", f"Bearer {TOKEN}") != f"Bearer {TOKEN}":
            return build_error_response(401, "Bad credentials")
        try:
            return await handler(request)
        except KeyError:
            return build_error_response(404, "Not Found")

    def _get_repo(self, request):
        return self.repos[request.match_info["repo"]]

    def _find_issue(self, request):
        return self._get_repo(request).issues[int(request.match_info["number"])]

    async def _search_issues(self, request):
        terms = request.query["q"].lower().split()
        if not {"is:issue", "is:pr"} & set(terms):
            return build_error_response(422, "Query must include 'is:issue' or 'is:pull-request'")
        hits = [
            issue
            for repo in self.repos.values()
            for issue in repo.issues.values()
            if f"repo:{repo.name}" in terms
            and ("pull_request" in issue) == ("is:pr" in terms)
            and all(":" in term or term in issue["title"].lower() for term in terms)
        ]
        counts = {"total_count": len(hits), "incomplete_results": False}
        return _paginate_items(request, hits, lambda items: counts | {"items": items})

    async def _list_labels(self, request):
        return _paginate_items(request, [{"name": name} for name in self._get_repo(request).labels])

    async def _get_issue(self, request):
        return web.json_response(self._find_issue(request))

    async def _get_pull_request(self, request):
        pull = dict(self._find_issue(request))
        del pull["repository_url"]
        pull |= pull.pop("pull_request")
        base = {"ref": "main", "repo": {"full_name": self._get_repo(request).name}}
        counts = {"changed_files": 2, "additions": 14, "deletions": 3, "review_comments": 0}
        return web.json_response(pull | counts | {"head": {"label": "mona:fix"}, "base": base})

    async def _list_subresources(self, request):
        return _paginate_items(
            request, self._get_repo(request).lists.get(request.match_info["list"], [])
        )

    async def _create_issue(self, request):
        repo = self._get_repo(request)
        return web.json_response(repo.issues[repo.add_issue(**await request.json())], status=201)

    async def _create_comment(self, request):
        number, body = self._find_issue(request)["number"], (await request.json())["body"]
        return web.json_response(self._get_repo(request).add_comment(number, body), status=201)

    async def _set_labels(self, request):
        labels = [{"name": name} for name in (await request.json())["labels"]]
        self._find_issue(request)["labels"] = labels
        return web.json_response(labels)


def _paginate_items(request, items, build_body=list):
    size, page = min(100, int(request.query.get("per_page", 30))), int(request.query.get("page", 1))
    extra = {"link": f'<{request.url.update_query(page=page + 1)}>; rel="next"'}
    return web.json_response(
        build_body(items[(page - 1) * size : page * size]),
        headers=extra if len(items) > page * size else None,
    )
