"""Loads the release's recorded API responses, and compares current responses with them."""

import gzip
import json
import math
import re
from itertools import groupby
from pathlib import Path

FIXTURE_DIRECTORY = Path(__file__).with_name("fixtures")
UUID_PATTERN = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def read_fixture(name):
    return gzip.decompress((FIXTURE_DIRECTORY / f"{name}.json.gz").read_bytes())


def _get_contender_key(contender):
    setup = contender["setup"] or {"context_text": "", "tools": [], "settings": {}}
    settings = sorted(item for item in setup["settings"].items() if item[1] is not None)
    return contender["model_name"], setup["context_text"], setup["tools"], settings


def _sort_tied_contenders(contenders):
    ties = groupby(contenders, key=lambda contender: round(contender["rating"], 3))
    ordered = [each for _, tied in ties for each in sorted(tied, key=_get_contender_key)]
    new_indexes = [ordered.index(contender) for contender in contenders]
    # `close_to_leader` is false for whichever of the tied leaders comes first.
    leader, previous = ordered[0], contenders[0]
    leader["close_to_leader"], previous["close_to_leader"] = (
        previous["close_to_leader"],
        leader["close_to_leader"],
    )
    for contender in ordered:
        for meeting in contender["meetings"]:
            meeting["rival"] = new_indexes[meeting["rival"]]
        contender["meetings"].sort(key=lambda meeting: meeting["rival"])
    return ordered


def normalize_order(value):
    """An `object_hook` for JSON. It sorts the lists whose order the API leaves unspecified."""
    match value:
        case {"contenders": contenders}:
            value["contenders"] = _sort_tied_contenders(contenders)
        case {"groups": groups}:
            groups.sort(
                key=lambda group: (
                    -len(group["contenders"]),
                    _get_contender_key(group["contenders"][0]),
                )
            )
        case {"answers": answers, "note": _}:  # A vote
            answers.sort(key=lambda answer: (answer["model_name"], answer["message_id"] or ""))
    return value


RECORDING = json.loads(read_fixture("recording"), object_hook=normalize_order)


def find_differences(expected, actual, location="", id_map=None):
    """Yield a message for each value of `expected` that `actual` lacks. Extra keys are allowed.

    With `id_map`, UUIDs may differ, provided that they correspond one to one. Each new pair is
    added to `id_map`, from the expected UUID to the actual one.
    """
    match expected, actual:
        case dict(), dict():
            for key, value in expected.items():
                if key in actual:
                    yield from find_differences(value, actual[key], f"{location}.{key}", id_map)
                else:
                    yield f"{location}.{key} is missing"
        case list(), list() if len(expected) == len(actual):
            for index, pair in enumerate(zip(expected, actual, strict=True)):
                yield from find_differences(*pair, f"{location}[{index}]", id_map)
        case list(), list():
            yield f"{location}: expected {len(expected)} items, got {len(actual)}"
        case str(), str() if id_map is not None and UUID_PATTERN.fullmatch(expected):
            if UUID_PATTERN.fullmatch(actual) and actual not in id_map.values():
                id_map.setdefault(expected, actual)
            if id_map.get(expected) != actual:
                yield f"{location}: {expected} maps to {id_map.get(expected)}, got {actual}"
        case float(), float() if math.isclose(expected, actual, rel_tol=1e-6, abs_tol=1e-9):
            pass  # Sums and fits depend on the order of rows and on the CPU.
        case _ if expected != actual:
            yield f"{location}: expected {expected!r}, got {actual!r}"


def map_ids(path, id_map):
    return UUID_PATTERN.sub(lambda match: id_map.get(match[0], match[0]), path)
