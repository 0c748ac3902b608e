"""Declares the tables and columns that the JSON archive includes and excludes.

A test compares this module with the schema. A new table needs a `Section` or an entry in
`TABLES_LEFT_OUT`. A new column needs a field in its record or an entry in its section's `left_out`.
"""

# ruff: noqa: S608 - the SQL is built only from this module's constants

from collections.abc import Mapping
from dataclasses import dataclass, field

from abreast.core.schema import Input
from abreast.exports import records

FORMAT = "abreast"
VERSION = 2
BALLOTS_KEY = "ballots"
"""The key of the top-level list of ballots, which is not a section and is not imported."""
SEALED_KEY = "sealed"
"""The only key of a sealed record. Its value is the record's JSON, encoded in Base64."""


@dataclass(frozen=True)
class Section:
    """Describes how one table is exported to a list in the archive and imported from it."""

    name: str
    """The top-level key of the section in the archive."""
    table: str
    record_type: type[Input]
    query_suffix: str
    """The SQL that follows `from TABLE t`.

    The CTE `selected_sessions` holds the exported sessions. `$1` is the session id in a
    single-session export, and null in a full export. In a single-session export, the CTE's
    `experiment_id` is null.
    """
    left_out: Mapping[str, str] = field(default_factory=dict)
    """The excluded columns other than `user_id`, each mapped to the reason for its exclusion."""
    column_expressions: Mapping[str, str] = field(default_factory=dict)
    """SQL expressions for the columns whose exported value differs from the stored value."""
    sealed_condition: str | None = None
    """An SQL condition for the rows that are encoded, so that a reader sees no author."""
    in_session_export: bool = True
    is_imported: bool = True
    ignore_conflicts: bool = False
    """Whether the import keeps the user's existing row on a conflict, instead of failing."""
    has_statement_trigger: bool = False
    """Whether the import inserts each batch in one statement, so that the trigger runs once."""
    import_values: Mapping[str, object] = field(default_factory=dict)


# An exported answer cannot continue streaming or await approval, so it is marked as interrupted.
FINALIZED_MESSAGE_SQL = {
    "status": "case when t.status in ('streaming', 'waiting') then 'interrupted' else t.status end",
    "tool_invocations": """case when t.status in ('streaming', 'waiting')
        then abreast.closed_calls(t) else t.tool_invocations end""",
}
BASE64_DATA_SQL = r"replace(encode(t.data, 'base64'), e'\n', '')"
# A removed chat is exported if a vote or an opinion refers to it.
_format_exported_chat_condition = (
    "({0}.position is not null or abreast.is_chat_evaluated({0}.id))".format
)
_format_key = "replace(t.{}::text, '-', '')".format
_EXPORTED_ROWS_SUFFIX = """join experiments e on e.id = t.experiment_id and e.status <> 'deleted'
    order by e.sequence_number, t.row_index"""
# Selects the exported rows of `votes` or `opinions`, with the keys that order their subjects.
_format_exported_evaluations = """(
    select x.id, s.activity, null::bigint as experiment_number, p.position from {0} x
    join session_prompts p on p.id = x.prompt_id join selected_sessions s on s.id = p.session_id
    union all
    select x.id, null, e.sequence_number, x.row_index << 8 | x.turn from {0} x
    join experiments e on e.id = x.experiment_id and e.status <> 'deleted' where $1::uuid is null
) exported""".format
_VOTE_ORDER = """exported.activity, exported.experiment_number, exported.position,
    {0}.fingerprint, {0}.rubric_id, {0}.created_at"""
USED_SETUPS_CONDITION = f"""t.id in (
    select a.setup_id from vote_answers a
    join {_format_exported_evaluations("votes")} on exported.id = a.vote_id
    union all
    select m.setup_id from messages m
    join chats c on c.id = m.chat_id
    join selected_sessions s on s.id = c.session_id and {_format_exported_chat_condition("c")}
    union all
    select a.setup_id from cell_answers a
    join experiments e on e.id = a.experiment_id and e.status <> 'deleted' where $1::uuid is null
)"""

# Each section must follow the sections that it references.
SECTIONS = (
    Section(
        "profiles",
        "profiles",
        records.ProfileRecord,
        "where t.id = auth.uid()",
        left_out=dict.fromkeys(
            ["is_admin", "suspended"], "Set by an admin, so it is not the user's data"
        ),
        in_session_export=False,
        is_imported=False,
    ),
    Section(
        "presets",
        "presets",
        records.PresetRecord,
        "order by t.name",
        in_session_export=False,
        ignore_conflicts=True,
    ),
    Section(
        "context_items",
        "context_items",
        records.ContextItemRecord,
        "where t.user_id = auth.uid() order by t.sequence_number",
        left_out={
            "owner": "Always the exporting user",
            "sequence_number": "Implied by the record order",
            **dict.fromkeys(["embedding", "meaning", "digest"], "Recomputed from the content"),
        },
        in_session_export=False,
    ),
    Section(
        "prompt_sets",
        "prompt_sets",
        records.PromptSetRecord,
        "order by t.sequence_number",
        left_out={"sequence_number": "Implied by the record order"},
        in_session_export=False,
    ),
    Section(
        "prompt_cases",
        "prompt_cases",
        records.PromptCaseRecord,
        "join prompt_sets s on s.id = t.set_id order by s.sequence_number, t.position",
        left_out={"created_at": "Equal to the prompt set's created_at"},
        column_expressions={name: _format_key(name) for name in ("case_key", "cluster_key")},
        in_session_export=False,
    ),
    Section(
        "experiments",
        "experiments",
        records.ExperimentRecord,
        "where t.status <> 'deleted' order by t.sequence_number",
        left_out={
            "sequence_number": "Implied by the record order",
            **dict.fromkeys(
                ["stopped_status", "stopped_notice", "retry_cells"], "Used only while running"
            ),
            **dict.fromkeys(["cached_tallies", "cached_tallies_version"], "A cache of the cells"),
            **dict.fromkeys(
                ["done_count", "error_count", "unchecked_count", "score_count"],
                "Derived from the cells",
            ),
        },
        # An imported experiment must not start running and incur costs.
        column_expressions={
            "status": "replace(t.status, 'running', 'cancelled')",
            "authors_shown_at": "coalesce(t.authors_shown_at, now())",
            "parent_id": "(select id from experiments where id = t.parent_id "
            "and status <> 'deleted')",
        },
        in_session_export=False,
    ),
    Section(
        "results_files",
        "results_files",
        records.ResultsFileRecord,
        "order by t.created_at, t.digest",
        in_session_export=False,
    ),
    Section(
        "results_file_rows",
        "results_file_rows",
        records.ResultsFileRowRecord,
        "join results_files f on f.id = t.file_id order by f.created_at, f.digest, t.row_index",
        left_out={"created_at": "Equal to the results file's created_at"},
        column_expressions={"case_key": _format_key("case_key")},
        in_session_export=False,
    ),
    Section(
        "sessions",
        "sessions",
        records.SessionRecord,
        "join selected_sessions s using (id) order by s.activity",
        left_out=dict.fromkeys(["activity", "list_order"], "Implied by the record order"),
        column_expressions={
            "experiment_id": "s.experiment_id",
            "experiment_row": "case when s.experiment_id is not null then t.experiment_row end",
        },
    ),
    Section(
        "chats",
        "chats",
        records.ChatRecord,
        f"""join selected_sessions s on s.id = t.session_id
        and {_format_exported_chat_condition("t")}
        order by s.activity, t.position, t.removed_at""",
    ),
    Section(
        "setups",
        "setups",
        records.SetupRecord,
        f"""where {USED_SETUPS_CONDITION}
        order by t.model_name, t.context_text, t.settings::text, t.tools""",
        left_out={"created_at": "Sessions share a set-up; each message has its own timestamp"},
        ignore_conflicts=True,
    ),
    Section(
        "attachments",
        "attachments",
        records.AttachmentRecord,
        """where $1::uuid is null or t.id in (
            select a.attachment_id from prompt_attachments a
            join session_prompts p on p.id = a.prompt_id where p.session_id = $1
        ) order by t.created_at, t.name""",
        column_expressions={"data": BASE64_DATA_SQL},
    ),
    Section(
        "prompt_set_files",
        "prompt_set_files",
        records.PromptSetFileRecord,
        """join prompt_sets s on s.id = t.set_id join attachments a on a.id = t.attachment_id
        order by s.sequence_number, a.name""",
        left_out={"created_at": "Equal to the prompt set's created_at"},
        in_session_export=False,
    ),
    Section(
        "prompts",
        "session_prompts",
        records.PromptRecord,
        "join selected_sessions s on s.id = t.session_id order by s.activity, t.position",
    ),
    Section(
        "prompt_attachments",
        "prompt_attachments",
        records.PromptAttachmentRecord,
        """join session_prompts p on p.id = t.prompt_id
        join selected_sessions s on s.id = p.session_id
        order by s.activity, p.position, t.position""",
        left_out={
            "id": "Not referenced by any table",
            "created_at": "Equal to the prompt's created_at",
        },
    ),
    Section(
        "messages",
        "messages",
        records.MessageRecord,
        f"""join chats c on c.id = t.chat_id
        join selected_sessions s on s.id = c.session_id and {_format_exported_chat_condition("c")}
        order by s.activity, c.position, c.removed_at, c.id, t.position""",
        left_out={
            "sequence_number": "Specific to one database",
            "copied": "True for every imported message",
            **dict.fromkeys(
                ["runner", "lease_expires_at", "stop_requested"], "Used only while running"
            ),
        },
        column_expressions={
            **FINALIZED_MESSAGE_SQL,
            "active": "t.active and c.position is not null",
            "ballot_key": _format_key("ballot_key"),
        },
        sealed_condition="""r.prompt_id in (
            select sealed_prompt_id from sessions where sealed_prompt_id is not null
        )""",
        import_values={"copied": True},
    ),
    Section(
        "cell_answers",
        "cell_answers",
        records.CellAnswerRecord,
        f"{_EXPORTED_ROWS_SUFFIX}, t.column_index, t.turn",
        column_expressions={name: _format_key(name) for name in ("ballot_key", "reuse_key")},
        in_session_export=False,
    ),
    Section(
        "experiment_cells",
        "experiment_cells",
        records.CellRecord,
        f"{_EXPORTED_ROWS_SUFFIX}, t.column_index",
        in_session_export=False,
        has_statement_trigger=True,
    ),
    Section(
        "cell_scores",
        "cell_scores",
        records.CellScoreRecord,
        f"{_EXPORTED_ROWS_SUFFIX}, t.column_index, t.check_index",
        column_expressions={"reuse_key": _format_key("reuse_key")},
        in_session_export=False,
    ),
    Section(
        "revealed_turns",
        "revealed_turns",
        records.RevealedTurnRecord,
        f"{_EXPORTED_ROWS_SUFFIX}, t.turn",
        in_session_export=False,
    ),
    Section(
        "reviewers",
        "reviewers",
        records.ReviewerRecord,
        """join experiments e on e.id = t.experiment_id and e.status <> 'deleted'
        order by e.sequence_number, t.created_at, t.name""",
        in_session_export=False,
    ),
    Section(
        "labels",
        "labels",
        records.LabelRecord,
        f"{_EXPORTED_ROWS_SUFFIX}, t.column_index, t.created_at",
        column_expressions={"ballot_key": _format_key("ballot_key")},
        in_session_export=False,
    ),
    Section(
        "opinions",
        "opinions",
        records.OpinionRecord,
        f"""join {_format_exported_evaluations("opinions")} using (id) where t.status <> 'pending'
        order by exported.activity, exported.experiment_number, t.sequence_number""",
        left_out={
            "sequence_number": "Implied by the record order",
            **dict.fromkeys(["subject_id", "rubric_id"], "Generated from other columns"),
        },
    ),
    Section(
        "votes",
        "votes",
        records.VoteRecord,
        f"""join {_format_exported_evaluations("votes")} using (id)
        order by {_VOTE_ORDER.format("t")}""",
        left_out={
            "subject_id": "Generated from other columns",
            "rubric_id": "Equal to the opinion's rubric_id",
        },
        column_expressions={name: _format_key(name) for name in ("prompt_hash", "cluster")},
    ),
    Section(
        "vote_answers",
        "vote_answers",
        records.VoteAnswerRecord,
        f"""join {_format_exported_evaluations("votes")} on exported.id = t.vote_id
        join votes v on v.id = t.vote_id order by {_VOTE_ORDER.format("v")}, t.ballot_key""",
        left_out={"created_at": "Equal to the vote's created_at"},
        column_expressions={"ballot_key": _format_key("ballot_key")},
    ),
)

_VERSION_2_SECTIONS = (
    *("cell_answers", "cell_scores", "revealed_turns", "prompt_set_files"),
    *("reviewers", "labels"),
)
_VERSION_1_CELLS = Section(
    "experiment_cells", "abreast.staged_cells", records.Version1CellRecord, ""
)


def get_sections(version: int) -> list[Section]:
    """Return the sections that a file of `version` may have."""
    if version > 1:
        return list(SECTIONS)
    return [
        _VERSION_1_CELLS if section.name == _VERSION_1_CELLS.name else section
        for section in SECTIONS
        if section.name not in _VERSION_2_SECTIONS
    ]


TABLES_LEFT_OUT = {
    "abreast.staged_cells": "Empty, except during the import of a version 1 file",
    **dict.fromkeys(
        ["abreast.credentials", "abreast.identities"], "Authentication data of this installation"
    ),
    **dict.fromkeys(
        ["abreast.history", "abreast.history_words", "abreast.history_passages"],
        "Search indexes, which are rebuilt from the content",
    ),
    "abreast.usage": "The usage ledger of this installation. Each answer has its own telemetry",
    **dict.fromkeys(["abreast.jobs", "abreast.reservations", "abreast.tasks"], "Work in progress"),
    "abreast.shares": "Rendered copies, which only their links can open",
    "abreast.queue_parts": "A cache of the cells",
    "abreast.links": "The hashes of tokens, which grant access to this installation",
    "comparisons": "Derived from the votes and the opinions",
    "replaced_votes": "Kept only for Undo",
    "tool_runs": "Deduplicates tool calls, whose results are stored in the messages",
}
