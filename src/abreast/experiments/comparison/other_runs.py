"""Matches an experiment with the other experiment or the results file that has its baselines."""

import asyncio
import hashlib
from dataclasses import replace
from functools import lru_cache

import numpy as np
from pydantic_core import to_json

from abreast.db.pool import Connection
from abreast.experiments.comparison import experiment_runs, results_files
from abreast.experiments.comparison.criteria import CriteriaHasher
from abreast.experiments.comparison.pairing import RunMatch
from abreast.experiments.comparison.runs import Indexes, Run, RunHeader
from abreast.experiments.plan import ExperimentPlan
from abreast.statistics.mean_bounds import FloatArray


async def match_other_run(
    db: Connection,
    plan: ExperimentPlan,
    run: Run,
    header: RunHeader,
    other_plan: ExperimentPlan | None,
    checks: dict[int, int],
) -> RunMatch:
    """Load the run of `header`, and find the shared cases whose criteria have changed."""
    if other_plan:
        with_checks = len(set(checks.values())) < len(other_plan.design.checks)
        other = await experiment_runs.load_run(db, header, other_plan, with_checks=with_checks)
    else:
        other, file_hashes = await results_files.load_run(db, header)
    match = await asyncio.to_thread(RunMatch.match_cases, run, other, checks)
    if other_plan:
        suspects = await _find_edited_cases(db, plan, other_plan, match)
        other_hashes = await _hash_criteria(db, other_plan, match.other_cases[suspects])
    else:
        suspects, other_hashes = np.arange(len(match.cases)), file_hashes[match.other_cases]
    hashes = await _hash_criteria(db, plan, match.cases[suspects])
    is_comparable = match.is_comparable.copy()
    is_equal = hashes[:, [*checks]] == other_hashes[:, [*checks.values()]]
    is_comparable[suspects] = is_equal.all(axis=1)
    return replace(match, is_comparable=is_comparable)


async def _find_edited_cases(
    db: Connection, plan: ExperimentPlan, other_plan: ExperimentPlan, match: RunMatch
) -> Indexes:
    """Return the indexes in `match.cases` of the cases that the two sets may parse differently."""
    if plan.prompt_set.layout != other_plan.prompt_set.layout:
        return np.arange(len(match.cases))
    if (plan.prompt_set.id, plan.case_positions, plan.case_count) == (
        other_plan.prompt_set.id,
        other_plan.case_positions,
        other_plan.case_count,
    ):
        return np.arange(0)
    digests = await experiment_runs.load_case_digests(db, plan)
    other_digests = await experiment_runs.load_case_digests(db, other_plan)
    return np.flatnonzero(digests[match.cases] != other_digests[match.other_cases])


@lru_cache(maxsize=8)
def _get_hash_cache(_digest: bytes, set_size: int, check_count: int) -> FloatArray:
    """Return the known hashes by position in a set, or NaN. A set's cases never change."""
    return np.full((set_size, check_count), np.nan)


async def _hash_criteria(db: Connection, plan: ExperimentPlan, cases: Indexes) -> FloatArray:
    """Return the hashes of the criteria of the plan's `cases`, by case and check."""
    design, column = plan.design, plan.main_column
    inputs = [plan.prompt_set.id, plan.get_prompts(column), design.checks]
    digest = hashlib.sha256(to_json(inputs)).digest()
    cache = _get_hash_cache(digest, plan.prompt_set.cases, len(design.checks))
    positions = np.array(plan.case_positions)[cases] if plan.case_positions else cases
    is_missing = np.isnan(cache[positions, 0])
    if rows := (cases[is_missing] * design.repeats).tolist():
        hashes = await plan.map_cases(
            db, rows, CriteriaHasher(design.checks).hash_criteria, [column]
        )
        cache[positions[is_missing]] = np.array(hashes)[:, 0]
    return cache[positions]
