"""Renders Excel's serial number of a date, time or duration with the tokens of a format code."""

import re
from datetime import datetime, timedelta
from decimal import ROUND_HALF_UP, Decimal

_DATE_TOKEN_PATTERN = re.compile(r"y+|m+|d+|h+|s+|\[(h+|m+|s+)\]")
_SYSTEM_LOCALE_PATTERN = re.compile(r"(?i)f[48]00|x-sys\w+")
_ENGLISH_LOCALE_PATTERN = re.compile(r"(?i)|en\b.*|[\da-f]*09")
_UNIT_SECONDS = {"h": 3600, "m": 60, "s": 1}
_DAY_SECONDS = 86_400
_MAX_SERIAL = 2_957_000


def is_date_token(token: str) -> bool:
    return _DATE_TOKEN_PATTERN.fullmatch(token) is not None


def format_date(
    serial: Decimal, tokens: list[str], locale: str, uses_1904_epoch: bool
) -> str | None:
    """Render `serial`, a number of days. Return None if it is outside the range of dates."""
    if not 0 <= serial < _MAX_SERIAL:
        return None
    decimal_count = _count_second_decimals(tokens)
    seconds = (serial * _DAY_SECONDS).quantize(Decimal(1).scaleb(-decimal_count), ROUND_HALF_UP)
    # Excel counts the nonexistent 29 February 1900, which is day 60.
    epoch = datetime(1904, 1, 1) if uses_1904_epoch else datetime(1899, 12, 30 + (serial < 60))
    timestamp = epoch + timedelta(seconds=int(seconds))
    has_names = any(token.startswith(("mmm", "ddd")) for token in tokens)
    if _SYSTEM_LOCALE_PATTERN.fullmatch(locale) or (
        has_names and not _ENGLISH_LOCALE_PATTERN.fullmatch(locale)
    ):
        return _format_iso_8601(timestamp, has_date=serial >= 1)

    uses_12_hours = any(token.lower() in ("am/pm", "a/p") for token in tokens)
    decimal_digits = iter(f"{seconds:f}".partition(".")[2])
    parts = []
    for index, token in enumerate(tokens):
        if token.lower() in ("am/pm", "a/p"):
            parts.append((token.upper() if token[3:] else token).split("/")[timestamp.hour >= 12])
        elif not is_date_token(token):
            parts.append(next(decimal_digits, "0") if token == "0" else token.removeprefix('"'))
        elif token.startswith("["):
            parts.append(str(int(seconds) // _UNIT_SECONDS[token[1]]).zfill(len(token) - 2))
        else:
            is_minute = token in ("m", "mm") and _is_beside_time_token(tokens, index)
            parts.append(_format_field(timestamp, token, is_minute, uses_12_hours))
    return "".join(parts)


def _count_second_decimals(tokens: list[str]) -> int:
    return min(3, tokens[tokens.index(".") :].count("0")) if "." in tokens else 0


def _is_beside_time_token(tokens: list[str], index: int) -> bool:
    """Return whether the nearest date token before `index` is an hour, or after it a second."""
    previous_token = next(filter(is_date_token, reversed(tokens[:index])), "")
    next_token = next(filter(is_date_token, tokens[index + 1 :]), "")
    return "h" in previous_token or "s" in next_token


def _format_field(timestamp: datetime, token: str, is_minute: bool, uses_12_hours: bool) -> str:
    match token[0], len(token):
        case "y", length:
            return str(timestamp.year)[-2 if length <= 2 else 0 :]
        case "m", 3:
            return timestamp.strftime("%b")
        case "m", length if length > 3:
            return timestamp.strftime("%B")[: 1 if length == 5 else None]
        case "d", length if length > 2:
            return timestamp.strftime("%a" if length == 3 else "%A")
    fields = {
        "m": timestamp.minute if is_minute else timestamp.month,
        "d": timestamp.day,
        "h": (timestamp.hour % 12 or 12) if uses_12_hours else timestamp.hour,
        "s": timestamp.second,
    }
    return str(fields[token[0]]).zfill(min(2, len(token)))


def _format_iso_8601(timestamp: datetime, *, has_date: bool) -> str:
    if not has_date:
        return timestamp.time().isoformat()
    return timestamp.isoformat().removesuffix("T00:00:00")
