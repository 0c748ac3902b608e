"""Creates a prompt set from an experiment's failed cases, or from a session's prompts."""

from collections.abc import Iterator, Sequence

from asyncpg import Record

from abreast.cases.keys import hash_json
from abreast.cases.models import FILES_KEY, Cells, Layout
from abreast.core import limits
from abreast.core.errors import InvalidInputError, NotFoundError, TooLargeError
from abreast.db.pool import Connection
from abreast.db.queries import load_queries
from abreast.experiments import sets, store
from abreast.experiments.iteration.models import FailureSetOptions, SessionSetOptions
from abreast.experiments.models import SetPreview
from abreast.files.tables import TableRow
from abreast.sessions.store import get_session

_SQL = load_queries(__file__)
_FAILURES_PREFIX = "Failures of "


async def create_set_from_failures(db: Connection, options: FailureSetOptions) -> SetPreview:
    """Copy the failed cases, with their keys and files. The same cases give the same set."""
    plan = await store.get_plan(db, options.experiment_id)
    if options.column is not None and options.column >= len(plan.design.columns):
        raise NotFoundError("column in this experiment")
    outcomes = ["failed", "error"] if options.include_errors else ["failed"]
    row_indexes = await db.fetchval(
        _SQL["list_failed_rows"], options.experiment_id, outcomes, options.column, options.tag
    )
    if not (positions := sorted(set(map(plan.get_position, row_indexes)))):
        raise InvalidInputError("No such case has failed a check, so the set would be empty.")
    source = plan.prompt_set
    name = options.name or (_FAILURES_PREFIX + source.name.removeprefix(_FAILURES_PREFIX))[:200]
    digest = hash_json([name, str(source.id), positions]).hex()
    set_id, is_new = await sets.insert_prompt_set(db, name, digest, source.layout, len(positions))
    if is_new:
        await db.execute(_SQL["copy_cases"], set_id, source.id, positions)
        if source.layout.files:
            await db.execute(_SQL["link_files"], set_id, FILES_KEY)
    return await sets.get_prompt_set_preview(db, set_id)


async def create_set_from_session(db: Connection, options: SessionSetOptions) -> SetPreview:
    """Save a case for each prompt. The answer that the user voted best is its expected answer."""
    session = await get_session(db, options.session_id)
    master_chat = session.chats[session.master_chat_index]
    turns = await db.fetch(
        _SQL["list_turns"], session.id, master_chat.id, limits.SESSION_SET_PROMPTS + 1
    )
    if not turns:
        raise InvalidInputError("The session has no prompts yet.")
    if len(turns) > limits.SESSION_SET_PROMPTS:
        raise TooLargeError(
            f"A set can be made from a session of at most {limits.SESSION_SET_PROMPTS} prompts. "
            "Fork the session at an earlier prompt, and use the fork."
        )
    optional_columns = {
        "history": options.with_history and len(turns) > 1,
        "expected": any(turn["is_best"] for turn in turns),
        "files": any(turn["files"] for turn in turns),
        "tags": bool(session.tags),
    }
    columns = ["prompt", *(name for name, is_used in optional_columns.items() if is_used)]
    layout = Layout(
        version=2,
        columns=columns,
        prompts=["prompt"],
        expected=["expected" if "expected" in columns else None],
        history="history" if "history" in columns else None,
        files=["files"] if "files" in columns else [],
        tags=["tags"] if "tags" in columns else [],
        is_verbatim=True,
    )
    keys = [*columns, FILES_KEY]
    rows = (
        TableRow(f"prompt {number}", {key: cells[key] for key in keys if key in cells})
        for number, cells in enumerate(_iter_cells(turns, session.tags, options.with_history), 1)
    )
    prompt_set = await sets.save_rows(db, options.name or session.title, layout, rows)
    if layout.files:
        await db.execute(_SQL["link_files"], prompt_set.id, FILES_KEY)
    return prompt_set


def _iter_cells(turns: Sequence[Record], tags: list[str], with_history: bool) -> Iterator[Cells]:
    history: list[dict[str, str]] = []
    earlier_files: list[dict[str, str]] = []
    for number, turn in enumerate(turns, 1):
        files = list({file["id"]: file for file in (*earlier_files, *turn["files"])}.values())
        if len(files) > limits.ATTACHMENTS_PER_PROMPT:
            raise TooLargeError(
                f"Prompt {number} and its earlier turns have more than "
                f"{limits.ATTACHMENTS_PER_PROMPT} attachments. Make the set without earlier turns."
            )
        # A case needs a prompt, and a session's prompt may consist of attachments alone.
        file_names = ", ".join(file["name"] for file in files)
        prompt = turn["prompt"] if turn["prompt"].strip() else file_names
        yield {
            "prompt": prompt,
            "history": list(history),
            "expected": turn["answer"] if turn["is_best"] else "",
            "files": file_names,
            "tags": tags,
            **({FILES_KEY: files} if files else {}),
        }
        if with_history and turn["answer"]:
            earlier_files = files
            history.append({"role": "user", "content": prompt})
            history.append({"role": "assistant", "content": turn["answer"]})
