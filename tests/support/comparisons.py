"""Builds comparisons from outcomes that are written as text, without a database."""

from uuid import uuid4

import numpy as np

from abreast.cases.checks import Check
from abreast.cases.models import Layout
from abreast.experiments.baselines import match_baseline_columns
from abreast.experiments.comparison.context import ComparisonContext
from abreast.experiments.comparison.pairing import RunMatch
from abreast.experiments.comparison.runs import Code, Run, RunHeader
from abreast.experiments.comparison.service import build_comparison
from abreast.experiments.decision_settings import DecisionSettings
from abreast.experiments.models import Column, Design, Experiment, Progress, PromptSet
from abreast.experiments.plan import ExperimentPlan

CODES = {
    "+": Code.PASSED,
    "-": Code.FAILED,
    "?": Code.UNCHECKED,
    "!": Code.ERROR,
    ".": Code.PENDING,
    "_": Code.ANSWERED,
}


def build_run(columns, *, repeats=1, prices=None, scores=None, is_complete=True, **fields):
    """Return a run whose `columns` map each name to one character of `CODES` for each row."""
    outcomes = np.array([[CODES[symbol] for symbol in text] for text in columns.values()], np.int8)
    outcomes = outcomes.reshape(len(columns), -1, repeats)
    design = Design(
        columns=[
            Column(model_name="logged" if name == "logged" else f"mock:{name}", title=name)
            for name in columns
        ],
        checks=[Check(kind="similarity" if scores else "equals")],
        repeats=repeats,
    )
    costs = np.array([(prices or {}).get(name, 0.01) for name in columns], float)
    keys = np.arange(outcomes.shape[1], dtype=np.uint64)
    return Run(
        RunHeader("experiment", uuid4(), "main", design, is_complete),
        keys,
        outcomes,
        np.broadcast_to(costs[:, None, None], outcomes.shape),
        np.full(outcomes.shape, 100.0),
        scores={0: np.reshape(scores, outcomes.shape)} if scores else {},
        check_codes={},
        **{"cluster_keys": keys} | fields,
    )


def compare_run(run, other=None, *, unused_cases=0, is_from_log=False, **settings):
    """Return the `Comparison` of `run` with itself or with `other`, under `settings`."""
    design, case_count = run.header.design, len(run.case_keys)
    design.limit = case_count
    layout = Layout(columns=[], prompts=[], expected=[], tags=[], is_expected_from_log=is_from_log)
    prompt_set = PromptSet.model_construct(cases=case_count + unused_cases, layout=layout)
    done = int(np.count_nonzero(run.outcomes != Code.PENDING))
    experiment = Experiment.model_construct(
        title="change",
        status="finished" if run.header.is_complete else "running",
        progress=Progress.model_construct(cells=run.outcomes.size, done=done),
    )
    decision = DecisionSettings(**settings)
    context = ComparisonContext(
        *(experiment, ExperimentPlan(design, prompt_set), decision, run),
        RunMatch.match_cases(run, other or run, {0: 0}),
        baseline_columns=match_baseline_columns(
            design, other and other.header.design, layout, decision
        ),
    )
    return build_comparison(context, {})
