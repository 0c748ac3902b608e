"""Describes a prompt's vote and opinions in plain text, for all the document formats."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from abreast.exports.documents.formatting import UNKNOWN, format_usd
from abreast.exports.documents.source import DocumentRow, Json

STANDING_LABELS = ("Answer", "Points", "Score")
_OPINION_TITLES = {"verdict": "Judge", "differences": "Differences", "merge": "Merged"}
_DIFFERENCE_HEADINGS = {
    "agreements": "They agree",
    "conflicts": "They conflict",
    "unique": "Only one says",
}


@dataclass(frozen=True)
class Claim:
    text: str
    quotes: list[tuple[str, str]]
    """The (author, text) pairs that support the claim."""
    warning: str


@dataclass(frozen=True)
class Evaluation:
    """A vote or an opinion. Only `markdown` may contain markup."""

    title: str
    outcome: str = ""
    remarks: Sequence[str] = ()
    texts: Sequence[tuple[str, str]] = ()
    """The (label, text) pairs that are always visible."""
    standings: Sequence[tuple[str, str, str]] = ()
    """The rows of a table whose columns are `STANDING_LABELS`."""
    details: Sequence[tuple[str, str]] = ()
    """The (label, text) pairs of a verdict's rubric and readings."""
    claims: Sequence[tuple[str, list[Claim]]] = ()
    """The claims under each heading."""
    markdown: str = ""


def describe_evaluations(row: DocumentRow) -> Iterator[Evaluation]:
    """Yield the vote on `row`, if there is one, and then its opinions."""
    if row.vote:
        yield _describe_vote(row, row.vote)
    for opinion in row.opinions:
        yield describe_opinion(row, opinion)


def _describe_vote(row: DocumentRow, vote: Json) -> Evaluation:
    winners = [_format_author(row, answer) for answer in vote["answers"] if answer["won"]]
    return Evaluation(
        "Vote",
        _format_outcome(vote["outcome"], winners, is_identical=vote["identical"]),
        [*["Blind vote"] * vote["blind"], *_describe_coverage(row, vote, "Not voted on")],
        texts=[("Note", vote["note"])] if vote["note"] else [],
    )


def describe_opinion(row: DocumentRow, opinion: Json) -> Evaluation:
    kind, result = opinion["kind"], opinion["result"]
    title, remarks = _OPINION_TITLES[kind], [f"Model-labelled, by {opinion['model_name']}"]
    if opinion["cost_usd"]:
        remarks.append(format_usd(opinion["cost_usd"]))
    if result is None:
        return Evaluation(title, "Failed", remarks, texts=[("Error", opinion["error"] or UNKNOWN)])
    remarks += _describe_coverage(row, opinion, "Not judged" if kind == "verdict" else "Not read")
    if kind == "merge":
        return Evaluation(title, remarks=remarks, markdown=result["text"])
    authors = dict(enumerate(_format_author(row, answer) for answer in opinion["answers"]))
    if kind == "differences":
        claims = [
            (heading, [_describe_claim(point, authors) for point in result[name]])
            for name, heading in _DIFFERENCE_HEADINGS.items()
        ]
        return Evaluation(title, remarks=remarks, claims=claims)
    standings = list(zip(authors.values(), result["standings"], strict=False))
    winners = [author for author, standing in standings if standing["won"]]
    return Evaluation(
        title,
        _format_outcome(result["outcome"], winners, is_identical=not result["readings"]),
        remarks,
        standings=[
            (author, f"{each['points']:g}", _format_score(each["score"]))
            for author, each in standings
        ],
        details=[
            ("Rubric", opinion["rubric"]),
            *(_describe_reading(reading, authors) for reading in result["readings"]),
        ],
    )


def _format_author(row: DocumentRow, evaluated_answer: Json) -> str:
    """Return the pane that shows `evaluated_answer`, or its model if no pane does."""
    for pane, answer in row.cells:
        if answer and answer.ballot_key == evaluated_answer["key"]:
            return f"{pane.number} · {pane.get_name(answer)}"
    return evaluated_answer["model_name"] or "A deleted pane"


def _describe_coverage(row: DocumentRow, evaluation: Json, omitted_label: str) -> list[str]:
    """Return remarks on how the answers of `evaluation` differ from those that `row` shows."""
    keys = {answer["key"] for answer in evaluation["answers"]}
    cells = [(pane, answer) for pane, answer in row.cells if answer]
    omitted_names = [
        f"{pane.number} · {pane.get_name(answer)}"
        for pane, answer in cells
        if answer.is_eligible and answer.ballot_key not in keys
    ]
    remarks = [f"{omitted_label}: {', '.join(omitted_names)}"] if omitted_names else []
    if keys - {answer.ballot_key for _, answer in cells}:
        remarks.append("On answers that are not shown now")
    return remarks


def _format_outcome(outcome: str, winners: list[str], *, is_identical: bool) -> str:
    if outcome == "best":
        return f"{'Jointly best' if len(winners) > 1 else 'Best'}: {', '.join(winners)}"
    if outcome == "tie":
        return "Identical answers: a tie" if is_identical else "A tie"
    return "All bad"


def _format_score(score: float | None) -> str:
    return UNKNOWN if score is None else f"{score:.1f}"


def _describe_reading(reading: Json, authors: dict[int, str]) -> tuple[str, str]:
    first, second = (
        f"{letter} is {authors.get(reading[side], UNKNOWN)} and scores {reading[f'{side}_score']}"
        for letter, side in (("A", "first"), ("B", "second"))
    )
    return f"{first}. {second}", reading["reasons"]


def _describe_claim(point: Json, authors: dict[int, str]) -> Claim:
    warnings = [] if point["backed"] else ["The quotes do not bear this out."]
    if count := point["dropped_quotes"]:
        warnings.append(f"{count} quote{'s' * (count != 1)} could not be found.")
    quotes = [(authors.get(quote["answer"], UNKNOWN), quote["text"]) for quote in point["quotes"]]
    return Claim(point["claim"], quotes, " ".join(warnings))
