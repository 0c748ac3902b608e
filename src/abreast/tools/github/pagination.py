"""Pagination of GitHub's lists within the size limit of a tool result."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import httpx2

from abreast.core import limits
from abreast.tools.github.client import GitHubClient
from abreast.tools.github.parsers import Json, get_json_size

_RESERVED_METADATA_CHARACTERS = 200


@dataclass(frozen=True)
class Paginator:
    result_key: str
    """The key under which the items are stored in the result."""
    url: httpx2.URL
    parse_item: Callable[[Json], Json]
    per_page: int = 100
    single_page: bool = False

    async def append_items(self, result: Json, client: GitHubClient, start: int) -> Json:
        """Return `result` with as many items as fit, from the 1-based index `start`.

        If items remain, the result includes their first index as `next_start`.
        """
        remaining_characters = (
            limits.TOOL_RESULT_CHARACTERS - _RESERVED_METADATA_CHARACTERS - get_json_size(result)
        )
        page_index, offset = divmod(start - 1, self.per_page)
        url: httpx2.URL | None = self.url.copy_merge_params(
            {"per_page": self.per_page, "page": page_index + 1}
        )
        collected_items: list[Json] = []
        while url:
            response = await client.get_resource(url)
            counts, items = response.parse_body(self._parse_page)
            result = result | counts
            url = response.next_page_url if items else None
            for item in items[offset:]:
                if (remaining_characters := remaining_characters - get_json_size(item) - 1) < 0:
                    return result | {
                        self.result_key: collected_items,
                        "next_start": start + len(collected_items),
                    }
                collected_items.append(item)
            if url and self.single_page:
                return result | {
                    self.result_key: collected_items,
                    "next_start": start + len(collected_items),
                }
            offset = 0
        return result | {self.result_key: collected_items}

    def _parse_page(self, raw: Any) -> tuple[Json, list[Json]]:
        """Return a page's counts and items. Only search responses include counts."""
        if isinstance(raw, list):
            return {}, [self.parse_item(item) for item in raw]
        counts = {"total": raw["total_count"], "incomplete": raw["incomplete_results"]}
        return counts, [self.parse_item(item) for item in raw["items"]]
