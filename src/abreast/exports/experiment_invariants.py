"""Validates the invariants between an archive's prompt sets, experiments, rows and cells."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from uuid import UUID

from abreast.cases import parsing
from abreast.core.schema import Input
from abreast.experiments.comparison.results_file_parser import is_valid_row
from abreast.experiments.models import PromptSet
from abreast.experiments.plan import ExperimentPlan
from abreast.exports import records
from abreast.exports.invariants import require_invariant


@dataclass
class _CellState:
    """What is known about one experiment's cells, each by its position in the grid."""

    turn_counts: dict[int, int] = field(default_factory=dict)
    scored_checks: dict[int, int] = field(default_factory=dict)
    failed_positions: set[int] = field(default_factory=set)
    """The cells with a failed answer, until their record with the outcome `error` is read."""


class ExperimentInvariants:
    """Validates experiment records, with the same interface as `ArchiveInvariants`."""

    def __init__(self) -> None:
        self._prompt_sets: dict[UUID, PromptSet] = {}
        self._turn_counts: defaultdict[UUID, bytearray] = defaultdict(bytearray)
        """The number of turns in each case, by prompt set."""
        self._setup_ids: set[UUID] = set()
        self._cell_states: defaultdict[UUID, _CellState] = defaultdict(_CellState)
        self._plans: dict[UUID, ExperimentPlan] = {}
        self._reviewers: dict[UUID, records.ReviewerRecord] = {}
        self._results_files: dict[UUID, records.ResultsFileRecord] = {}
        self._results_row_counts: Counter[UUID] = Counter()

    def check_record(self, record: Input) -> None:
        """Validate `record` against the earlier records, and store what later records need."""
        match record:
            case records.PromptSetRecord():
                require_invariant(
                    record.layout.expected, "Its layout needs an `expected` for each turn"
                )
                self._prompt_sets[record.id] = PromptSet(**dict(record))
            case records.PromptCaseRecord():
                layout, position = (
                    self._get_prompt_set(record.set_id).layout,
                    len(self._turn_counts[record.set_id]),
                )
                require_invariant(
                    record.position == position, "A set's cases must count up from position 0"
                )
                case = parsing.parse_case(layout, record.cells)
                self._turn_counts[record.set_id].append(len(case.turns))
            case records.ExperimentRecord():
                self._check_experiment(record)
            case records.ResultsFileRecord():
                self._results_files[record.id] = record
            case records.ResultsFileRowRecord():
                self._check_results_row(record)
            case records.SessionRecord() if record.experiment_id:
                self._require_plan_row(record.experiment_id, record.experiment_row)
            case records.EvaluationRecord() if record.experiment_id:
                self._require_plan_row(record.experiment_id, record.row_index)
                if isinstance(record, records.VoteRecord):
                    self._require_reviewer(record.reviewer_id, record.experiment_id, "vote")
                    self._require_selection(record, record.experiment_id)
            case records.ReviewerRecord():
                self._require_judge_check(record.experiment_id, record.check_index)
                self._reviewers[record.id] = record
            case records.RevealedTurnRecord():
                self._require_plan_row(record.experiment_id, record.row_index)
            case records.SetupRecord():
                self._setup_ids.add(record.id)
            case records.CellPartRecord():
                self._check_cell_part(record)

    def _check_experiment(self, record: records.ExperimentRecord) -> None:
        require_invariant(
            record.parent_id is None or record.parent_id in self._plans, "Its parent is missing"
        )
        prompt_set, positions = self._get_prompt_set(record.set_id), record.case_positions
        plan = self._plans[record.id] = ExperimentPlan(record.design, prompt_set, positions)
        plan.validate_layout()
        require_invariant(
            positions is None
            or (
                len(positions) == plan.case_count
                and positions == sorted(set(positions))
                and positions[-1] < prompt_set.cases
            ),
            "Its case_positions must be `limit` ascending positions of its set",
        )
        if race := record.race:
            indexes = range(len(record.design.columns))
            require_invariant(
                record.decision.race
                and len(race.columns) == len(indexes)
                and race.baseline in indexes
                and race.winner in (None, *indexes),
                "Its race does not match its columns",
            )

    def _check_results_row(self, row: records.ResultsFileRowRecord) -> None:
        require_invariant(row.file_id in self._results_files, "Its results file is missing")
        require_invariant(
            row.row_index == self._results_row_counts[row.file_id],
            "A results file's rows must count up from 0",
        )
        self._results_row_counts[row.file_id] += 1
        require_invariant(
            is_valid_row(self._results_files[row.file_id].design, row.numbers, row.texts),
            "Its numbers and texts do not fit its file's design",
        )

    def _check_cell_part(self, record: records.CellPartRecord) -> None:
        design = self._require_plan_row(record.experiment_id, record.row_index).design
        require_invariant(
            record.column_index < len(design.columns),
            f"Its column is missing: column_index {record.column_index} is out of range",
        )
        state = self._cell_states[record.experiment_id]
        position = record.row_index * len(design.columns) + record.column_index
        match record:
            case records.CellAnswerRecord():
                self._check_answer(record, state, position)
            case records.CellRecord() if record.outcome == "error":
                state.failed_positions.discard(position)
            case records.CellRecord():
                require_invariant(
                    state.turn_counts.get(position) == self._count_turns(record),
                    "It lacks an answer",
                )
                require_invariant(
                    record.scored_checks < 1 << len(design.checks),
                    "Its checks are not the design's",
                )
                state.scored_checks[position] = record.scored_checks
            case records.CellScoreRecord():
                require_invariant(
                    record.check_index < len(design.checks)
                    and state.scored_checks.get(position, 0) >> record.check_index & 1,
                    "Its check is not among its cell's scored_checks",
                )
            case records.LabelRecord():
                require_invariant(
                    record.turn + 1 == state.turn_counts.get(position) == self._count_turns(record),
                    "Its turn is not the last answer of its cell",
                )
                self._require_judge_check(record.experiment_id, record.check_index)
                self._require_reviewer(record.reviewer_id, record.experiment_id, "label")
                self._require_selection(record, record.experiment_id)
            case records.Version1CellRecord():
                require_invariant(
                    len(record.checks) == len(design.checks), "Its checks are not the design's"
                )
                turn_count, answer_count = self._count_turns(record), len(record.message_ids)
                require_invariant(
                    answer_count == turn_count
                    or (record.outcome == "error" and answer_count < turn_count),
                    "Its answers are not one for each turn",
                )

    def _check_answer(
        self, answer: records.CellAnswerRecord, state: _CellState, position: int
    ) -> None:
        require_invariant(
            answer.turn == state.turn_counts.get(position, 0) < self._count_turns(answer),
            "A cell's complete answers must count up from turn 0 to its case's last turn",
        )
        if answer.status == "complete":
            require_invariant(answer.setup_id in self._setup_ids, "Its set-up is missing")
            state.turn_counts[position] = answer.turn + 1
        else:
            state.failed_positions.add(position)

    def _count_turns(self, record: records.CellPartRecord) -> int:
        plan = self._plans[record.experiment_id]
        turn_counts = self._turn_counts[plan.prompt_set.id]
        prompts = plan.get_prompts(record.column_index)
        if parsing.is_per_turn_template(plan.prompt_set.layout, prompts):
            prompts = []
        return len(prompts) or turn_counts[plan.get_position(record.row_index)]

    def finish_section(self, section: str) -> None:
        """Validate the invariants that require all the records of `section`."""
        if section == "prompt_cases":
            for id_, prompt_set in self._prompt_sets.items():
                require_invariant(
                    len(self._turn_counts[id_]) == prompt_set.cases,
                    f"Set {id_} miscounts its cases",
                )
        elif section == "results_file_rows":
            for id_, file in self._results_files.items():
                require_invariant(
                    self._results_row_counts[id_] == file.cases * file.design.repeats,
                    f"Results file {id_} miscounts its cases",
                )
        elif section == "experiment_cells":
            for id_, state in self._cell_states.items():
                require_invariant(
                    not state.failed_positions,
                    f"A failed answer in experiment {id_} has no cell with the outcome error",
                )

    def _require_judge_check(self, experiment_id: UUID, check_index: int | None) -> None:
        checks = self._require_plan_row(experiment_id, 0).design.checks
        require_invariant(
            check_index is None or (check_index < len(checks) and checks[check_index].model_name),
            "Its check_index is not that of a judge check",
        )

    def _require_selection(
        self, record: records.VoteRecord | records.LabelRecord, experiment_id: UUID
    ) -> None:
        check_count = len(self._require_plan_row(experiment_id, 0).design.checks)
        valid_counts = range(1, check_count + 1) if record.selection == "differing" else [None]
        require_invariant(
            record.differing_check_count in valid_counts,
            "Its differing_check_count does not match its selection and the design's checks",
        )

    def _require_reviewer(self, reviewer_id: UUID | None, experiment_id: UUID, task: str) -> None:
        if reviewer_id is not None:
            reviewer = self._reviewers.get(reviewer_id)
            require_invariant(
                reviewer and (reviewer.experiment_id, reviewer.task) == (experiment_id, task),
                f"Its reviewer is missing from its experiment's reviewers with the task {task}",
            )

    def _get_prompt_set(self, set_id: UUID) -> PromptSet:
        require_invariant(set_id in self._prompt_sets, "Its prompt set is missing")
        return self._prompt_sets[set_id]

    def _require_plan_row(self, experiment_id: UUID, row_index: int | None) -> ExperimentPlan:
        require_invariant(experiment_id in self._plans, "Its experiment is missing")
        plan = self._plans[experiment_id]
        require_invariant(
            row_index is not None and row_index < plan.row_count,
            "Its row is not one of its experiment's",
        )
        return plan
