"""Loads the votes and verdicts from which a judge's agreement with people is computed."""

from abreast.db.pool import Connection
from abreast.db.queries import load_queries
from abreast.statistics.agreement import Agreement, VotePair, compute_agreement

_SQL = load_queries(__file__)


class RubricAgreement(Agreement):
    """The agreement of one judge with the user under one rubric."""

    rubric_id: str | None
    rubric: str | None


async def list_agreements(db: Connection, rubric: str | None) -> list[RubricAgreement]:
    """Return each judge's agreement under `rubric`, an id or a text, or else under its latest."""
    await db.execute("set local plan_cache_mode = force_custom_plan; set local jit = off")
    rows = await db.fetch(_SQL["list_agreement_data"], rubric)
    agreements = []
    for judge, rubric_id, rubric_text, verdict_count, failure_count, pairs in rows:
        vote_pairs = [VotePair(*pair) for pair in pairs]
        agreement = compute_agreement(judge, verdict_count, failure_count, vote_pairs)
        agreements.append(
            RubricAgreement(**dict(agreement), rubric_id=rubric_id, rubric=rubric_text)
        )
    return agreements
