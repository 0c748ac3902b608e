"""Reduction of GitHub's objects to the fields that a model needs.

The web page's tool cards read the same fields.
"""

import json
from typing import Any

from abreast.tools.toolset import truncate_text

Json = dict[str, Any]

_MAX_BODY_SIZE = 20_000
_MAX_COMMENT_SIZE = 8_000
_MAX_EXCERPT_SIZE = 300


def get_json_size(value: object) -> int:
    """Return the length of `value` as compact JSON, where an escaped character takes up to six."""
    return len(json.dumps(value, ensure_ascii=False, separators=(",", ":")))


def parse_issue(raw: Json, max_body_size: int = _MAX_BODY_SIZE) -> Json:
    """Extract the fields of an issue or a pull request, which GitHub treats as an issue."""
    pull_request_data = raw if "head" in raw else raw.get("pull_request")
    state = "draft" if raw.get("draft") and raw["state"] == "open" else raw["state"]
    return _omit_null_fields(
        kind="pull_request" if pull_request_data else "issue",
        repo=raw["base"]["repo"]["full_name"]
        if "base" in raw
        else _parse_repo_name(raw["repository_url"]),
        number=raw["number"],
        title=raw["title"],
        state="merged" if pull_request_data and pull_request_data.get("merged_at") else state,
        state_reason=raw.get("state_reason"),
        author=_get_author(raw),
        labels=parse_label_names(raw["labels"]),
        assignees=[user["login"] for user in raw.get("assignees") or []] or None,
        milestone=(raw.get("milestone") or {}).get("title"),
        created_at=raw["created_at"],
        comment_count=raw["comments"],
        url=raw["html_url"],
        body=_truncate_to_json_size(raw.get("body"), max_body_size),
    )


def parse_search_result(raw: Json) -> Json:
    return parse_issue(raw, _MAX_EXCERPT_SIZE)


def parse_pull_request(raw: Json) -> Json:
    return parse_issue(raw) | _omit_null_fields(
        head=raw["head"]["label"],
        base=raw["base"]["ref"],
        changed_files=raw["changed_files"],
        additions=raw["additions"],
        deletions=raw["deletions"],
        review_comment_count=raw["review_comments"],
    )


def parse_comment(raw: Json) -> Json:
    """Extract the fields of a comment, review (`verdict`) or review comment (`path`, `line`)."""
    return _omit_null_fields(
        author=_get_author(raw),
        created_at=raw.get("created_at") or raw.get("submitted_at"),
        verdict=raw.get("state"),
        path=raw.get("path"),
        line=raw.get("line"),
        body=_truncate_to_json_size(raw.get("body"), _MAX_COMMENT_SIZE),
    )


def parse_created_comment(raw: Json) -> Json:
    return {"kind": "comment", "url": raw["html_url"], **parse_comment(raw)}


def parse_changed_file(raw: Json) -> Json:
    return _omit_null_fields(
        path=raw["filename"],
        status=raw["status"],
        additions=raw["additions"],
        deletions=raw["deletions"],
        patch=_truncate_to_json_size(raw.get("patch"), _MAX_COMMENT_SIZE) or None,
    )


def parse_label(raw: Json) -> Json:
    return _omit_null_fields(name=raw["name"], description=raw.get("description") or None)


def parse_label_names(labels: list[Json | str]) -> list[str]:
    return [item if isinstance(item, str) else item["name"] for item in labels]


def _omit_null_fields(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def _get_author(raw: Json) -> str:
    """Return the author's login. A deleted account is null, and is named "ghost" as on GitHub."""
    return str((raw.get("user") or {}).get("login", "ghost"))


def _parse_repo_name(repository_url: str) -> str:
    return "/".join(repository_url.split("/")[-2:])


def _truncate_to_json_size(text: str | None, max_size: int) -> str:
    length = max_size
    while get_json_size(truncated_text := truncate_text(text or "", length)) > max_size:
        length = length * 9 // 10
    return truncated_text
