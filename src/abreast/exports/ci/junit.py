"""Writes an experiment's results as JUnit XML, in the schema of Jenkins's xUnit plugin.

A test fails exactly where `abreast run` would exit with a status other than 0. So under a gate the
rules are the tests that can fail, and a failed cell that the gate tolerates is `skipped`.
"""

import re
import shutil
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack
from tempfile import SpooledTemporaryFile
from typing import IO, Literal, NamedTuple
from xml.etree import ElementTree

from abreast.experiments.comparison.models import Comparison
from abreast.experiments.models import Experiment
from abreast.experiments.result_models import Cell, FullRow

_Status = Literal["passed", "failure", "error", "skipped"]
_NAME_LENGTH, _TEXT_LENGTH, _SPOOL_BYTES = 80, 2000, 1 << 20
# XML 1.0 cannot hold most of these characters, even as references.
_ILLEGAL_CHARACTER_PATTERN = re.compile(
    "[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]"
)


class _TestCase(NamedTuple):
    name: str
    status: _Status
    message: str = ""
    details: str = ""
    seconds: float | None = None


class _Suite:
    """The encoded test cases of one suite, which are buffered until their counts are known."""

    def __init__(self, name: str, buffer: IO[bytes]) -> None:
        self.name, self.buffer = name, buffer
        self.counts: Counter[_Status] = Counter()

    def add_test(self, test: _TestCase) -> None:
        self.counts[test.status] += 1
        element = ElementTree.Element("testcase", classname=self.name, name=test.name)
        if test.seconds is not None:
            element.set("time", f"{test.seconds:.3f}")
        if test.status != "passed":
            ElementTree.SubElement(element, test.status, message=test.message).text = test.details
        elif test.message:
            ElementTree.SubElement(element, "system-out").text = test.message
        self.buffer.write(_encode_xml(ElementTree.tostring(element, "unicode") + "\n"))


class JunitWriter(ExitStack):
    """Collects a suite for the gate and one for each column. Exiting frees their buffers."""

    def __init__(self, experiment: Experiment, comparison: Comparison) -> None:
        super().__init__()
        self._experiment, self._comparison = experiment, comparison
        self._gate_suite, *self._column_suites = (
            _Suite(name, self.enter_context(SpooledTemporaryFile(_SPOOL_BYTES)))  # noqa: SIM115
            for name in ("Gate", *comparison.names)
        )
        self._checked_columns: set[int] = set()

    def add_rows(self, rows: Iterable[FullRow]) -> None:
        for row in rows:
            # The key keeps the name unique, and stable when the set is reordered.
            prompt = " ".join(row.turns[-1][: 4 * _NAME_LENGTH].split())[:_NAME_LENGTH]
            name = f"{prompt} [{str(row.case_key or row.position + 1)[:8]}]"
            if self._experiment.design.repeats > 1:
                name += f" repeat {row.repeat + 1}"
            for index, cell in enumerate(row.cells):
                self._column_suites[index].add_test(self._describe_cell(name, row, cell))
                if cell and cell.outcome != "answered":
                    self._checked_columns.add(index)

    def write_document(self, file: IO[bytes]) -> None:
        for test in self._list_gate_tests():
            self._gate_suite.add_test(test)
        suites = [self._gate_suite, *self._column_suites]
        totals = sum((suite.counts for suite in suites), Counter[_Status]())
        file.write(b'<?xml version="1.0" encoding="UTF-8"?>\n')
        file.write(_encode_start_tag("testsuites", self._experiment.title, totals))
        for suite in suites:
            skipped = str(suite.counts["skipped"])
            file.write(_encode_start_tag("testsuite", suite.name, suite.counts, skipped=skipped))
            suite.buffer.seek(0)
            shutil.copyfileobj(suite.buffer, file)
            file.write(b"</testsuite>\n")
        file.write(b"</testsuites>\n")

    def _list_gate_tests(self) -> list[_TestCase]:
        experiment, comparison, gate = self._experiment, self._comparison, self._comparison.gate
        if gate is None:
            status: _Status = "passed" if experiment.status == "finished" else "error"
            tests = [_TestCase("The run is complete", status, f"It is {experiment.status}.")]
            return tests + [
                _TestCase(f"{name}: has a pass rate", "failure", "No cell was checked.")
                for index, name in enumerate(comparison.names)
                if experiment.design.checks and status == "passed"
                if index not in self._checked_columns
            ]
        texts: dict[int | None, str] = {item.column: item.text for item in comparison.items}
        return [
            _TestCase(
                result.name,
                "passed" if result.passed else "error" if result.rule == "complete" else "failure",
                result.reason,
                "\n".join(filter(None, [texts.get(result.column), gate.reliability])),
            )
            for result in gate.results
        ]

    def _describe_cell(self, name: str, row: FullRow, cell: Cell | None) -> _TestCase:
        if cell is None:
            return _TestCase(name, "skipped", "It was not run.")
        durations = [item.telemetry.duration_ms or 0 for item in cell.answers if item.telemetry]
        seconds = sum(durations) / 1000 if durations else None
        if cell.outcome in ("passed", "answered"):
            return _TestCase(name, "passed", seconds=seconds)
        reasons = (
            f"{check.label}: {result.detail or cell.outcome}"
            for check, result in zip(self._experiment.design.checks, cell.checks, strict=False)
            if result and not result.passed
        )
        message = (cell.error or "; ".join(reasons) or "A check is pending.")[:_TEXT_LENGTH]
        texts = {
            "Prompt": row.turns[-1],
            "Expected": row.expected[-1] if row.expected else None,
            "Answer": cell.answers[-1].text if cell.answers else None,
        }
        details = f"Case {row.case + 1}\n" + "".join(
            f"{label}: {text[:_TEXT_LENGTH]}\n" for label, text in texts.items() if text
        )
        gate, is_failed = self._comparison.settings.gate, cell.outcome == "failed"
        if gate.needs_baseline or (is_failed and gate.is_enabled):
            message = f"The outcome is {cell.outcome}, and the gate decides. {message}"
            return _TestCase(name, "skipped", message, details, seconds)
        if is_failed and self._experiment.race:
            message = f"The outcome is failed, and the race decides. {message}"
            return _TestCase(name, "skipped", message, details, seconds)
        return _TestCase(name, "failure" if is_failed else "error", message, details, seconds)


def _encode_start_tag(tag: str, name: str, counts: Counter[_Status], **attributes: str) -> bytes:
    totals = {"tests": counts.total(), "failures": counts["failure"], "errors": counts["error"]}
    fields = {"name": name} | {key: str(count) for key, count in totals.items()} | attributes
    empty_tag = ElementTree.tostring(ElementTree.Element(tag, fields), "unicode")
    return _encode_xml(empty_tag.removesuffix(" />") + ">\n")


def _encode_xml(markup: str) -> bytes:
    return _ILLEGAL_CHARACTER_PATTERN.sub("\ufffd", markup).encode()
