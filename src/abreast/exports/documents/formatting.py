"""Formats telemetry, set-ups and answer statuses for both the Markdown and HTML documents."""

import json
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from abreast.exports.documents.source import (
    DocumentAnswer,
    DocumentAttachment,
    DocumentPane,
    DocumentSetup,
    Json,
)

UNKNOWN = "–"
LEGEND = (
    "A pane's first token and tokens/s are medians. "
    f"{UNKNOWN} is unknown, not zero. ~ is estimated, because the provider sent no count. "
    "≥ leaves out answers whose cost is unknown."
)
TOTAL_LABELS = ("Answers", "First token", "Tokens/s", "Tokens in", "Tokens out", "Cost")
_INCOMPLETE_MESSAGES = {
    "stopped": "Stopped before it finished.",
    "interrupted": "Interrupted before it finished.",
    "error": "Failed.",
    "length": "Cut short by the token limit.",
    "content_filter": "Cut short by the provider's filter.",
}


def format_duration(ms: float) -> str:
    return f"{ms:.0f} ms" if ms < 999.5 else f"{ms / 1000:.1f} s"


def _format_count(value: float) -> str:
    return f"{value:,.0f}"


def _format_rate(value: float) -> str:
    return f"{value:.1f}" if value < 10 else _format_count(value)


def format_usd(value: float) -> str:
    """Format `value` as the web page does: in cents, or below $0.10 with two significant digits."""
    return f"${Decimal(f'{value:.2g}'):f}" if value < 0.0995 else f"${value:.2f}"


def _format_metric(value: float | None, formatter: Callable[[float], str], prefix: str = "") -> str:
    return UNKNOWN if value is None else prefix + formatter(value)


def format_telemetry(telemetry: Json) -> dict[str, str]:
    """Return an answer's formatted metrics by label. Estimated values are prefixed with `~`."""
    prefix = "~" if telemetry.get("estimated") else ""
    return {
        "First token": _format_metric(telemetry.get("ttft_ms"), format_duration),
        "Tokens/s": _format_metric(telemetry.get("tokens_per_second"), _format_rate, prefix),
        "In": _format_metric(telemetry.get("input_tokens"), _format_count, prefix),
        "Out": _format_metric(telemetry.get("output_tokens"), _format_count, prefix),
        "Cost": _format_metric(telemetry.get("cost_usd"), format_usd, prefix),
    }


def format_totals(pane: DocumentPane) -> list[str]:
    """Return the formatted totals of `pane`, in the order of `TOTAL_LABELS`."""
    totals = pane.totals
    prefix = "~" if totals["estimated"] else ""
    return [
        _format_count(totals["answers"]),
        _format_metric(totals["median_ttft_ms"], format_duration),
        _format_metric(totals["median_tokens_per_second"], _format_rate, prefix),
        _format_metric(totals["input_tokens"], _format_count, prefix),
        _format_metric(totals["output_tokens"], _format_count, prefix),
        _format_metric(
            totals["cost_usd"], format_usd, "≥" * bool(totals["unpriced_answers"]) + prefix
        ),
    ]


def format_settings(setup: DocumentSetup) -> list[str]:
    """Return a short label for each scalar setting of `setup`, and one for its tools."""
    scalar_settings = {
        name: value for name, value in setup.settings.items() if name != "output_schema"
    }
    tools = [f"tools: {', '.join(setup.tools)}"] if setup.tools else []
    return [
        *(f"{name.replace('_', ' ')} {value}" for name, value in scalar_settings.items()),
        *tools,
    ]


def format_long_settings(setup: DocumentSetup) -> list[tuple[str, str]]:
    """Return (label, text) pairs for the system prompt and the output schema, if they are set."""
    texts = {
        "System prompt": setup.context_text,
        "Output schema": setup.settings.get("output_schema"),
    }
    return [(label, format_value(value)) for label, value in texts.items() if value]


def format_incomplete_reason(answer: DocumentAnswer) -> str | None:
    """Return the reason why `answer` is incomplete, or None if it is complete."""
    if answer.error:
        return f"{'Failed: ' if answer.status == 'error' else ''}{answer.error}"
    return _INCOMPLETE_MESSAGES.get(answer.status) or _INCOMPLETE_MESSAGES.get(
        answer.telemetry.get("finish_reason", "")
    )


def format_notes(answer: DocumentAnswer) -> list[str]:
    """Return notes on the settings and earlier turns that were omitted from the request."""
    unapplied_settings = answer.telemetry.get("not_applied") or {}
    messages = [
        f"Not applied: {name.replace('_', ' ')} ({reason})"
        for name, reason in unapplied_settings.items()
    ]
    if omitted_turn_count := answer.telemetry.get("omitted_turns"):
        messages.append(f"Earlier turns left out: {omitted_turn_count}")
    return messages


def format_reasoning_label(answer: DocumentAnswer) -> str:
    ms = answer.telemetry.get("reasoning_ms")
    return "Reasoning" if ms is None else f"Reasoning, {format_duration(ms)}"


def format_tool_label(call: Json) -> str:
    parts = [f"Tool {call.get('tool_name', '')}"]
    if call.get("state") not in (None, "result"):
        parts.append(str(call["state"]))
    if isinstance(ms := call.get("duration_ms"), int | float) and 0 <= ms < 2**63:
        parts.append(format_duration(ms))
    return ", ".join(parts)


def format_tool_texts(call: Json) -> list[tuple[str, str]]:
    """Return (label, text) pairs for the arguments and the result of the tool call `call`."""
    texts = {"Arguments": call.get("args"), "Result": call.get("result")}
    return [(label, format_value(value)) for label, value in texts.items() if value is not None]


def format_file_label(file: DocumentAttachment) -> str:
    size = f"{file.size / 2**20:.1f} MB" if file.size >= 2**20 else f"{-(-file.size // 1024)} KB"
    return f"{file.name} ({size})"


def format_value(value: Any) -> str:
    """Return a string unchanged, and any other value as indented JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2)
