"""Helpers for timings, each of which is null if the machine stalls while it is measured."""


def is_within(timing_ms, max_ms):
    """Return whether `timing_ms` is positive and at most `max_ms`, or either one is null."""
    return timing_ms is None or (timing_ms > 0 and (max_ms is None or timing_ms <= max_ms))


def set_ttft(lab, *chats, ttft_ms):
    """Overwrite the saved time to the first token of each answer in `chats`."""
    for chat in chats:
        lab.run_sql(
            f"update messages set telemetry = telemetry || '{{\"ttft_ms\": {float(ttft_ms)}}}' "
            "where chat_id = $1 and role = 'assistant'",
            chat["id"],
        )
