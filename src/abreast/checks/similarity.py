"""Checks the cosine similarity between the embeddings of an answer and the expected text."""

import asyncio
import json
import math
import re
from collections.abc import Sequence
from statistics import fmean
from typing import override
from unicodedata import normalize

from abreast.cases.checks import Check
from abreast.checks.base import (
    AnsweredTurn,
    CheckKind,
    CheckServices,
    Embedder,
    list_references,
)
from abreast.checks.models import CheckResult
from abreast.core import limits
from abreast.core.errors import InvalidInputError

# A passage of this size fits into the 512 tokens that an embedding model commonly reads.
_PASSAGE_BYTES = 1000


class SimilarityCheck(CheckKind):
    @override
    def validate_check(self, check: Check, embedder: Embedder | None) -> None:
        _require_embedder(embedder)

    @override
    async def score_turn(
        self, check: Check, turn: AnsweredTurn, services: CheckServices
    ) -> CheckResult:
        references, embedder = list_references(check, turn), _require_embedder(services.embedder)
        if not turn.answer.strip():
            return CheckResult(passed=False, detail="It is empty.")
        passage_lists = [_split_passages(text) for text in (*references, turn.answer)]
        vectors = iter(
            await embedder.embed_documents([item for items in passage_lists for item in items])
        )
        *expected, answer = [[next(vectors) for _ in passages] for passages in passage_lists]
        if max(map(len, passage_lists)) == 1:
            cosine = _compute_similarity(answer, expected)
        else:
            cosine = await asyncio.to_thread(_compute_similarity, answer, expected)
        passed = cosine >= check.threshold
        detail = f"Its similarity is {'at least' if passed else 'below'} {check.threshold:g}."
        return CheckResult(passed=passed, score=cosine, detail=detail)


def _split_passages(text: str) -> list[str]:
    """Split `text` after sentences or words, into passages of about `_PASSAGE_BYTES` at most."""
    text = normalize("NFC", text).strip()
    if (size := len(text.encode())) > limits.SIMILARITY_BYTES:
        raise InvalidInputError(
            f"A similarity check reads texts of up to {limits.SIMILARITY_BYTES:,} bytes."
        )
    length = _PASSAGE_BYTES * len(text) // size
    half = length // 2
    # The last 100 characters never form a passage, which would weigh as much as a full one.
    pattern = (
        rf".{{1,{length + 100}}}\Z|.{{{half},{length}}}(?:[.!?]\s|[。\n])"
        rf"|.{{{half},{length}}}\s|.{{{length}}}"
    )
    return [passage for passage in re.findall(pattern, text, re.DOTALL) if passage.strip()]


def _compute_similarity(answer: Sequence[str], references: Sequence[Sequence[str]]) -> float:
    """Return the highest similarity to a reference. Each text is its passages' JSON vectors.

    Each passage gets the cosine of the closest passage of the other text. The similarity is the
    lower of the two texts' means, so both added and missing content reduce it.
    """
    answer_vectors, similarities = [*map(_parse_unit_vector, answer)], []
    for reference in references:
        rows = [
            [math.sumprod(vector, other) for other in answer_vectors]
            for vector in map(_parse_unit_vector, reference)
        ]
        similarities.append(min(fmean(map(max, rows)), fmean(map(max, zip(*rows, strict=True)))))
    return round(max(similarities), 4)


def _parse_unit_vector(text: str) -> list[float]:
    vector = json.loads(text)
    length = math.hypot(*vector)
    return [component / length for component in vector]


def _require_embedder(embedder: Embedder | None) -> Embedder:
    if embedder is None:
        raise InvalidInputError("A similarity check needs the embedder, which is switched off.")
    return embedder
