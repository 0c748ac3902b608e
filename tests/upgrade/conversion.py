"""Applies the conversion of row sessions to the recorded responses.

The first release kept each row of an experiment in a session. Now a turn's `prompt_id` derives from
its experiment, unmodified row sessions are deleted, and an error counts against every pass rate.
"""

import json
from uuid import UUID

from tests.upgrade.recording import UUID_PATTERN, map_ids

EXPERIMENT_TOPICS = ("experiments", "partial_experiment")


def list_recorded_sessions(responses):
    return [body for body in responses.values() if "chats" in body]


def map_turn_ids(topics):
    """Map the id of each recorded prompt of a row to the id of its turn."""
    turn_ids = {}
    for topic in EXPERIMENT_TOPICS:
        for path, row in topics.get(topic, {}).items():
            experiment_id = UUID(UUID_PATTERN.search(path)[0])
            for cell in filter(None, row.get("cells", ())):
                for turn, answer in enumerate(cell["answers"]):
                    turn_id = UUID(int=experiment_id.int ^ (row["index"] << 8 | turn + 1))
                    turn_ids[answer["prompt_id"]] = str(turn_id)
    return turn_ids


def convert_responses(topics):
    """Return one user's recorded responses by topic, as they are expected after the conversion."""
    kept_sessions = list_recorded_sessions(topics.get("modified_row_sessions", {}))
    kept_ids = {item["id"] for session in kept_sessions for item in (session, *session["chats"])}
    turn_ids = map_turn_ids(topics)

    def clear_deleted_ids(value):
        for name in value.keys() & {"session_id", "chat_id"}:
            value[name] = value[name] if value[name] in kept_ids else None
        return value

    def convert_value(value):
        return json.loads(map_ids(json.dumps(value), turn_ids), object_hook=clear_deleted_ids)

    converted = {topic: topics[topic] for topic in topics if topic != "unmodified_row_sessions"}
    for topic in topics.keys() & set(EXPERIMENT_TOPICS):
        converted[topic] = convert_value(topics[topic])
        for path, body in converted[topic].items():
            if path.endswith("/summary"):
                _remove_rates_with_errors(body)
    # A changed row session is now listed, in the order of its last use, although it is not pinned.
    listed = list(topics["lists"]["/api/sessions"]["items"])
    for session in kept_sessions:
        if not session["pinned"]:
            index = sum(
                item["pinned"] or item["updated_at"] > session["updated_at"] for item in listed
            )
            listed.insert(index, {name: session[name] for name in listed[0]})
    converted["lists"] = topics["lists"] | {"/api/sessions": {"items": listed, "before": None}}
    if "ballots" in topics:
        converted["ballots"] = dict(
            (path, ballot) if ballot["session_id"] in kept_ids else convert_value([path, ballot])
            for path, ballot in topics["ballots"].items()
        )
    return converted


def _remove_rates_with_errors(summary):
    """Keep only the counts of the rates that have an error, which is in the tag `africa`."""
    for index, column in enumerate(summary["columns"]):
        if column["outcomes"]["error"]:
            tag_rates = [
                tag["pass_rates"][index] for tag in summary["tags"] if tag["tag"] == "africa"
            ]
            for rate in (column["pass_rate"], *column["checks"], *tag_rates):
                del rate["rate"], rate["low"], rate["high"]
                rate["errors"] = 1
