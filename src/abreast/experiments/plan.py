"""Combines an experiment's design with its prompt set to give each row's case and set-ups."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from abreast.cases import templates
from abreast.cases.checks import Check
from abreast.cases.conversation import render_system_prompt
from abreast.cases.models import Case
from abreast.core import limits
from abreast.core.errors import InvalidInputError, TooLargeError
from abreast.db.pool import Connection
from abreast.experiments import sets
from abreast.experiments.models import Design, PromptSet
from abreast.generation.models import Setup


@dataclass(frozen=True)
class ExperimentPlan:
    design: Design
    prompt_set: PromptSet
    case_positions: Sequence[int] | None = None
    """The position in the set of each case, in ascending order. None means the first cases."""
    is_race: bool = False

    @property
    def case_count(self) -> int:
        return min(self.prompt_set.cases, self.design.limit or self.prompt_set.cases)

    @property
    def row_count(self) -> int:
        return self.case_count * self.design.repeats

    @property
    def main_column(self) -> int:
        """Return the index of the column whose prompts are shown as the row's."""
        columns = enumerate(self.design.columns)
        return next((index for index, column in columns if not column.prompts), 0)

    def get_position(self, row_index: int) -> int:
        """Return the position in the set of the case of row `row_index`."""
        case_index = row_index // self.design.repeats
        return self.case_positions[case_index] if self.case_positions else case_index

    def get_prompts(self, column_index: int) -> list[str]:
        """Return a column's prompt templates. The list is empty if it sends the set's prompts."""
        return self.design.columns[column_index].prompts or self.design.prompts

    def add_case_check(self) -> None:
        """Append a `case` check if the set's cases have checks and the design lacks one."""
        checks = self.design.checks
        if not self.prompt_set.layout.has_checks or any(check.kind == "case" for check in checks):
            return
        if len(checks) >= limits.CHECKS_PER_EXPERIMENT:
            raise InvalidInputError(
                f"An experiment may have {limits.CHECKS_PER_EXPERIMENT} checks, and the cases' own "
                "checks count as one."
            )
        judge_name = next((check.model_name for check in checks if check.model_name), None)
        self.design.checks = [*checks, Check(kind="case", model_name=judge_name)]

    async def validate_design(self, db: Connection) -> None:
        """Raise an error unless the design is valid for every row of the prompt set.

        In addition to `validate_layout`, this checks each column's templates and answers.
        """
        await sets.validate_templates(db, self.prompt_set, self.list_templates())
        self.validate_layout()
        layout = self.prompt_set.layout
        for index, column in enumerate(self.design.columns):
            if column.kind == "logged" and not layout.has_logged_answers:
                raise InvalidInputError(
                    "The set has no logged answers for the column logged. They come from the "
                    "assistant messages of a conversation, or from a column named response."
                )
            texts = [*(prompts := self.get_prompts(index)), column.context_text]
            if prompts and layout.prompts and not any(map(templates.find_variable_names, texts)):
                raise InvalidInputError(
                    "The prompt template has no variable, so no request would hold its case's "
                    f"question. Add {{{{{layout.prompts[0]}}}}} to it, or make it a system prompt."
                )

    def validate_layout(self) -> None:
        """Validate the row count, prompts and checks against the set's layout."""
        design, layout = self.design, self.prompt_set.layout
        columns = ", ".join(layout.columns)
        if self.row_count > limits.EXPERIMENT_ROWS:
            raise TooLargeError(
                f"An experiment may have {limits.EXPERIMENT_ROWS:,} rows, but cases multiplied by "
                f"repeats is {self.row_count:,}. Set `limit`, or reduce `repeats`."
            )
        column_prompts = list(map(self.get_prompts, range(len(design.columns))))
        if not (layout.prompts or all(column_prompts)):
            raise InvalidInputError(
                f"It is not clear which of the set's columns is the prompt: {columns}. Name it, "
                "or give a prompt with {{variables}}."
            )
        if not all(prompt.strip() for prompts in column_prompts for prompt in prompts):
            raise InvalidInputError("A prompt is empty.")
        has_expected_calls = layout.expected_calls or layout.is_expected_from_log
        for check in design.checks:
            reads_calls = has_expected_calls and check.kind in ("auto", "tool_call")
            if check.needs_expected and not (any(layout.expected) or reads_calls):
                raise InvalidInputError(
                    f"The {check.kind} check needs a value, as the set has no column named "
                    f"expected, only: {columns}."
                )

    def list_templates(self) -> list[str]:
        """Return the design's prompts, system prompts and check values."""
        design = self.design
        texts = list(design.prompts)
        for column in design.columns:
            texts += (*column.prompts, column.context_text)
        return texts + [text for check in design.checks for text in check.list_templates()]

    async def load_cases(self, db: Connection, row_indexes: Sequence[int]) -> list[list[Case]]:
        """Return, for each of `row_indexes`, its case as rendered for each column."""
        return await self.map_cases(db, row_indexes, lambda case: case)

    async def map_cases[T](
        self,
        db: Connection,
        row_indexes: Sequence[int],
        convert: Callable[[Case], T],
        column_indexes: Iterable[int] | None = None,
    ) -> list[list[T]]:
        """Return `convert` of each case that `load_cases` returns. `convert` runs in a thread.

        Columns with equal templates share one result. `column_indexes` selects only some columns.
        """
        positions = list(map(self.get_position, row_indexes))
        has_context = bool(self.prompt_set.layout.context)
        keys = [
            (tuple(self.get_prompts(index)), column.context_text if has_context else "")
            for index, column in enumerate(self.design.columns)
        ]
        if column_indexes is not None:
            keys = [keys[index] for index in column_indexes]
        results_by_prompts = {
            key: await sets.map_cases(db, self.prompt_set, positions, convert, *key)
            for key in dict.fromkeys(keys)
        }
        column_results = [results_by_prompts[key] for key in keys]
        return [[results[position] for results in column_results] for position in positions]

    def render_setups(self, cases: Sequence[Case]) -> list[Setup]:
        """Return each column's set-up, with the system prompt that it sends for its case."""
        setups: list[Setup] = []
        for column, case in zip(self.design.columns, cases, strict=True):
            text = render_system_prompt(column.context_text, case)
            if text == column.context_text:
                setups.append(column)
            else:
                setups.append(column.model_copy(update={"context_text": text}))
        return setups
