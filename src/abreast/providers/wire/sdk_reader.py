"""The base class of the stream readers whose events `SdkTransport` replays to an SDK."""

from collections.abc import Iterable, Mapping
from typing import ClassVar

from abreast.providers.exchange import Exchange
from abreast.providers.wire.reader import EventStreamReader, JsonObject, StreamError

_MAX_EVENTS = 200_000


class SdkReader(EventStreamReader):
    """Stores events for the SDK, merging consecutive deltas of the same group into one event."""

    setting_paths: ClassVar[Mapping[str, tuple[str, ...]]]
    """Maps each setting to the dotted paths at which it can appear in a request body."""

    def __init__(self, exchange: Exchange) -> None:
        super().__init__(exchange)
        self._events: list[JsonObject] = []
        self._delta_group: tuple[object, JsonObject, str, list[str]] | None = None

    def get_events(self) -> Iterable[JsonObject]:
        """Return the events to replay to the SDK."""
        self._flush_delta_group()
        return self._events

    def store_event(self, event: JsonObject) -> None:
        self._flush_delta_group()
        self._events.append(event)
        if len(self._events) > _MAX_EVENTS:
            raise StreamError(f"a stream of more than {_MAX_EVENTS:,} events")

    def merge_delta(
        self, event: JsonObject, group_key: object, container: JsonObject, field: str
    ) -> str:
        """Store the delta `event`, and return its text, which is `container[field]`.

        If the previous delta has the same `group_key`, the text is appended to that event instead.
        """
        if self._delta_group is None or self._delta_group[0] != group_key:
            self.store_event(event)
            self._delta_group = group_key, container, field, []
        text: str = container[field] or ""
        self._delta_group[3].append(text)
        return text

    def _flush_delta_group(self) -> None:
        if self._delta_group:
            (_, container, field, deltas), self._delta_group = self._delta_group, None
            container[field] = "".join(deltas)
