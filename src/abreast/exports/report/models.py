"""Defines the data of a report. It holds everything that is shown, and nothing that is omitted."""

from datetime import datetime
from typing import Literal

from abreast.checks.models import Outcome
from abreast.core.schema import Output
from abreast.experiments.comparison.models import CaseChange, Comparison
from abreast.exports.redaction import OmittedPart
from abreast.statistics.models import PassRate


class ReportText(Output):
    text: str
    omitted_length: int = 0
    """The number of characters that were removed between `text` and `suffix`."""
    suffix: str = ""


class ReportCall(Output):
    name: str
    arguments: ReportText
    result: ReportText | None = None


class ReportMessage(Output):
    role: str
    content: ReportText
    calls: list[ReportCall] = []
    omitted_calls: int = 0


class ReportAnswer(Output):
    outcome: Outcome
    passed: int
    repeats: int
    message: ReportMessage
    detail: ReportText | None
    """The reasons of the checks that did not pass."""


class ReportCase(Output):
    number: int | None
    """The one-based case number, or null for a removed case."""
    change: CaseChange | None
    must_pass: bool
    recheck: Literal["confirmed", "noise"] | None
    tags: list[str]
    messages: list[ReportMessage]
    """The last messages of the request."""
    omitted_messages: int
    expected: ReportText | None
    expected_calls: list[ReportCall] | None
    baseline: ReportAnswer | None
    result: ReportAnswer | None


class CaseGroup(Output):
    kind: Literal["must_pass"] | CaseChange
    total: int
    cases: list[ReportCase]
    """The first cases of the `total`."""


class SetupField(Output):
    label: str
    value: ReportText | None
    """It is null if the value is omitted."""
    is_long: bool
    is_shared: bool
    """Whether all set-ups have the same value."""


class ReportSetup(Output):
    name: str
    column: int | None
    """The column's index, or null for a baseline from another experiment."""
    is_baseline: bool
    fields: list[SetupField]


class Report(Output):
    title: str
    set_name: str
    started_at: datetime
    case_count: int
    repeats: int
    comparison: Comparison
    pass_rates: dict[int, PassRate] = {}
    """Each column's pass rate, if the comparison has no items."""
    stopped_columns: dict[int, str] = {}
    """For each column that a race stopped, a phrase that says where."""
    checks: list[str]
    setups: list[ReportSetup]
    case_groups: list[CaseGroup]
    omitted_parts: list[OmittedPart]
