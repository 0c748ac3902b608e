"""The queue of a reviewer or of the owner: its progress, its items and their reviews.

The order and the selection of the items are defined by `abreast.read_queue`.
"""

from dataclasses import dataclass
from uuid import UUID

from abreast.cases.templates import render_template
from abreast.core.errors import InvalidInputError, NotFoundError
from abreast.db.pool import Connection
from abreast.judge.grading import DEFAULT_RUBRIC
from abreast.review.models import (
    Invitation,
    NewReview,
    QueueAnswer,
    QueueItem,
    QueueOptions,
    ReviewQueue,
    ReviewTask,
    SavedReview,
)
from abreast.votes import queue_items
from abreast.votes.models import EarlierAnswer, NewVote
from abreast.votes.queue_items import AnonymousItem, ItemAddress


@dataclass(frozen=True)
class QueueState:
    """The result of `abreast.read_queue`."""

    task: ReviewTask
    done: int
    left: int
    done_rows: int
    left_rows: int
    is_growing: bool
    is_blind: bool
    next_row: int | None
    item_ids: list[str]
    """The unreviewed items of `next_row`."""
    recent_ids: list[str]


async def get_invitation(db: Connection) -> Invitation:
    if row := await db.fetchrow("select * from abreast.get_invitation()"):
        return Invitation(**row)
    raise NotFoundError("invitation")


async def resolve_options(
    db: Connection, experiment_id: UUID, options: QueueOptions
) -> QueueOptions:
    """Validate the owner's `options` against the design, and fill in the default `check_index`."""
    row = await db.fetchrow(
        "select json_array_length(design -> 'columns'), "
        "array(select value ->> 'kind' from json_array_elements(design -> 'checks')), "
        "array(select value ->> 'model_name' from json_array_elements(design -> 'checks')) "
        "from experiments where id = $1 and status <> 'deleted'",
        experiment_id,
    )
    if row is None:
        raise NotFoundError("experiment")
    column_count, check_kinds, judge_names = row
    if options.task == "vote" and column_count < 2:
        raise InvalidInputError("A vote needs two columns. Set `task` to label.")
    if options.selection == "differing" and not (column_count > 1 and check_kinds):
        raise InvalidInputError(
            "The selection differing needs two columns and a check, because it queues the rows "
            "in which one column passed and another failed. Identical answers are always skipped."
        )
    judge_indexes = [index for index, name in enumerate(judge_names) if name]
    judge_indexes.sort(key=lambda index: check_kinds[index] != "judge")
    if (check_index := options.check_index) not in (None, *judge_indexes):
        raise InvalidInputError(f"`check_index` {check_index} is not the index of a judge check.")
    if options.task == "label" and check_index is None:
        check_index = next(iter(judge_indexes), None)
    return QueueOptions(task=options.task, selection=options.selection, check_index=check_index)


async def read_queue(
    db: Connection,
    experiment_id: UUID,
    options: QueueOptions | None,
    *,
    skip: int = 0,
    after_row: int | None = None,
) -> QueueState:
    """Return the state of the caller's queue. `options` is None for a reviewer."""
    row = await db.fetchrow(
        "select * from abreast.read_queue($1, $2, $3, $4)", experiment_id, options, skip, after_row
    )
    if row is None:
        raise NotFoundError("experiment")
    return QueueState(**row)


@dataclass(frozen=True)
class Queue:
    """The caller's queue, within the transaction `db`."""

    db: Connection
    experiment_id: UUID
    options: QueueOptions | None
    """The owner's resolved options, or None for a reviewer."""

    async def get_progress(self, skip: int) -> ReviewQueue:
        """Return the progress, and the item that follows the first `skip` unreviewed ones."""
        state = await read_queue(self.db, self.experiment_id, self.options, skip=skip)
        item = await self.get_item(state.item_ids[0]) if state.item_ids else None
        return ReviewQueue(**vars(state), item=item)

    async def get_item(self, item_id: str) -> QueueItem:
        return _build_queue_item(item_id, await self._load_item(item_id))

    async def save_review(self, item_id: str, review: NewReview) -> None:
        item = await self._load_item(item_id)
        is_label = item.address.answer_key is not None
        if is_label != (review.outcome in ("pass", "fail")):
            outcomes = "pass or fail" if is_label else "best, tie or all_bad"
            raise InvalidInputError(f"The `outcome` of this item must be {outcomes}.")
        if is_label:
            await queue_items.save_label(
                self.db, item, review.note, passed=review.outcome == "pass"
            )
        else:
            await queue_items.save_vote(self.db, item, NewVote(**dict(review)))

    async def delete_review(self, item_id: str) -> None:
        await queue_items.delete_review(self.db, await self._load_item(item_id))

    async def _load_item(self, item_id: str) -> AnonymousItem:
        prompt_id, has_key, answer_key = item_id.partition(".")
        options = self.options.model_dump() if self.options else None
        try:
            address = ItemAddress(UUID(prompt_id), UUID(answer_key) if has_key else None, options)
        except ValueError:
            raise NotFoundError("item in this queue") from None
        item = await queue_items.load_item(self.db, address)
        if item.stored.experiment_id != self.experiment_id:
            raise NotFoundError("item in this queue")
        return item


def _render_rubric(item: AnonymousItem) -> str | None:
    """Return what the judge of the labelled check reads, or None if there is no such judge."""
    case, kind = item.case, item.stored.check_kind
    templates = [item.stored.rubric if kind == "judge" else None] if kind else []
    if kind == "case":
        templates = [check.value for check in case.checks if check.kind == "judge"]
    rubrics = (
        render_template(template or "", case.variables, str, case.values) or DEFAULT_RUBRIC
        for template in templates
    )
    return "\n\n".join(rubrics) or None


def _build_queue_item(item_id: str, item: AnonymousItem) -> QueueItem:
    stored, case, conversation = item.stored, item.case, item.build_conversation()
    expected = saved_review = None
    # A logged answer is one column's answer, and is not known to be right.
    if item.address.answer_key and not case.is_expected_from_log:
        expected = case.expected[-1]
    if review := stored.review:
        winners = sorted(key for key, won in review.won_by_key.items() if won)
        saved_review = SavedReview(**dict(review), winners=winners)
    return QueueItem(
        id=item_id,
        prompt_id=item.address.prompt_id,
        system=conversation.system,
        messages=conversation.messages,
        files=case.files,
        earlier_prompts=conversation.prompts[:-1],
        prompt=conversation.prompts[-1],
        answers=[
            QueueAnswer(
                key=answer.key,
                content=answer.content,
                tool_calls=answer.calls,
                earlier_answers=[
                    EarlierAnswer(content=earlier.content, tool_calls=earlier.calls)
                    for earlier in earlier_answers
                ],
            )
            for *earlier_answers, answer in stored.answers
        ],
        rubric=_render_rubric(item),
        expected=expected,
        review=saved_review,
    )
