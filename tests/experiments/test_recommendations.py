"""Tests a comparison's sentences and gate on given outcomes, without a server."""

import re

import numpy as np
import pytest

from abreast.cases.checks import Check
from abreast.cases.models import Case
from abreast.experiments.comparison.criteria import CriteriaHasher
from tests.support.comparisons import build_run, compare_run

PRICES = {"mini": 0.0016, "big": 0.05, "unpriced": None}
CHEAPEST = {"goal": "cheapest", "margin": 0.03}
ON_REGRESSION = {"fail_on_regression": True}


def change_outcomes(broken=0, fixed=0, symbol="-"):
    """Return 300 outcomes that differ in the given numbers of cases from a baseline of 80%."""
    return symbol * broken + "+" * (240 - broken + fixed) + "-" * (60 - fixed)


def compare_with_old(columns, **settings):
    return compare_run(build_run({"old": change_outcomes()} | columns, prices=PRICES), **settings)


@pytest.mark.parametrize(
    ("changes", "settings", "recommended", "sentence"),
    [
        (
            {"mini": (7, 10)},
            CHEAPEST,
            1,
            "mini is no worse than old within 3 points, and 84% cheaper; read the 7 cases that it "
            "broke.",
        ),
        (
            {"mini": (7, 10)},
            {"margin": 0.03},
            None,
            "mini is no worse than old within 3 points, but is not shown to be better; …",
        ),
        (
            {"mini": (1, 1)},
            {"margin": 0.03},
            0,
            "Keep old: mini is within 3 points of it, though …",
        ),
        (
            {"mini": (7, 7)},
            {"goal": "cheapest"},
            None,
            "Undecided: mini may be from … points worse to … points better than old, and is 84% "
            "cheaper; a margin of 3 points would accept it.",
        ),
        (
            {"same": (12, 20)},
            {},
            None,
            "Undecided: …; about … more cases would probably decide it.",
        ),
        (
            {"mini": (40, 12)},
            CHEAPEST,
            0,
            "Keep old: mini is worse than old by 9.3 points (…), though 84% cheaper; read the 40 …",
        ),
        (
            {"mini": (3, 25), "big": (1, 30)},
            {},
            2,
            "big is better than old by 9.7 points (joint 95% interval … to …), though 5.0 times as "
            "expensive; read the case that it broke.",
        ),
        (
            {"big": (3, 30)},
            CHEAPEST,
            0,
            "Keep old: big is better …, but is 5.0 times as expensive.",
        ),
        ({"unpriced": (3, 30)}, CHEAPEST, None, "…, but the price of unpriced is unknown."),
        ({"big": (30, 3), "mini": (40, 3)}, {}, 0, "Keep old: every other column is worse; …"),
        ({"same": (30, 0, "!")}, {}, 0, "Keep old: …, counting 30 errors of same as not passed; …"),
        ({"mini": (200, 0, "?")}, CHEAPEST, None, "Undecided: most cases have an error or are …"),
    ],
)
def test_recommendation(changes, settings, recommended, sentence):
    columns = {name: change_outcomes(*counts) for name, counts in changes.items()}
    comparison = compare_with_old(columns, **settings)
    assert comparison.recommended == recommended
    pattern = re.escape(sentence).replace("…", ".+")
    assert re.fullmatch(pattern, comparison.recommendation), comparison.recommendation


def test_namesakes_in_another_run_report_a_regression_first():
    earlier = build_run(dict.fromkeys(["b", "a", "gone"], change_outcomes()))
    columns = {"a": change_outcomes(0, 30), "b": change_outcomes(30), "new": change_outcomes()}
    comparison = compare_run(build_run(columns), earlier)
    assert [item.baseline.column for item in comparison.items] == [1, 0, 2]
    assert (comparison.focus, comparison.recommended) == (1, None)
    assert comparison.recommendation.endswith("of the rest, 1 is undecided and 1 is better.")


def test_log_is_left_out_and_the_baseline_shows_its_noise():
    columns = {"logged": "++" * 10, "old": "+-" * 2 + "++" * 8, "new": "++" * 10}
    comparison = compare_run(build_run(columns, repeats=2), is_from_log=True)
    assert [(item.column, item.baseline.column) for item in comparison.items] == [(2, 1)]
    assert comparison.baseline.noise.text == "Two runs of old disagree on 20% of the cases."
    assert compare_run(build_run(columns, repeats=2)).baseline.column == 0


def test_undecided_prices_the_advised_cases():
    [item] = compare_with_old({"same": change_outcomes(12, 20)}, unused_cases=5000).items
    assert item.needed.action.limit == item.cases_needed == 300 + item.needed.cases
    assert item.needed.cases_usd == pytest.approx(0.02 * item.needed.cases)
    [item] = compare_with_old({"same": change_outcomes(12, 20)}).items
    assert item.needed.action.repeats == 1 + item.needed.repeats
    [item] = compare_with_old({"same": change_outcomes(25, 30, "?")}).items
    assert item.needed.text == "Retrying the unchecked cells would probably decide it."


def test_clusters_widen_every_interval_and_scores_are_compared():
    columns = {"old": change_outcomes(), "new": change_outcomes(30)}
    scores = [[0.9] * 300, [0.5] * 30 + [0.9] * 270]
    [alone] = compare_run(build_run(columns, scores=scores)).items
    [grouped] = compare_run(
        build_run(columns, scores=scores, cluster_keys=np.arange(300, dtype=np.uint64) // 30)
    ).items
    assert alone.scores[0].difference == pytest.approx(-0.04)
    assert (alone.conclusion, alone.scores[0].conclusion) == ("worse", "worse")
    assert (grouped.conclusion, grouped.scores[0].conclusion) == ("undecided", "undecided")
    assert grouped.results.low < alone.results.low - 0.1


@pytest.mark.parametrize(
    ("old", "new", "gate", "failed_rules"),
    [
        ("+" * 50, "-" * 2 + "+" * 48, ON_REGRESSION, []),
        ("+" * 50, "-" * 2 + "+" * 48, {"require_no_worse": True}, ["no_worse"]),
        ("+" * 50, "!" * 20 + "+" * 30, ON_REGRESSION, ["no_regression"]),
        ("!" * 50, "!" * 50, ON_REGRESSION, ["complete"]),
        ("+" * 50, "?" * 50, ON_REGRESSION, ["complete"]),
        ("_" * 50, "_" * 50, ON_REGRESSION, ["complete"]),
        ("+" * 50, "+" * 49 + ".", ON_REGRESSION, ["complete"]),
        ("!" * 20 + "+" * 30, "+" * 30 + "-" * 20, ON_REGRESSION, ["complete"]),
        ("+" * 50, "?" * 9 + "+" * 41, {"tags": ["first"]}, ["complete"]),
        ("!" * 15 + "+" * 35, "+" * 48 + "--", {"require_no_worse": True}, ["complete"]),
        ("+" * 10 + "-" * 40, "-" * 10 + "+" * 40, {"tags": ["first"]}, ["tag"]),
        ("+" * 50, "+" * 50, {"tags": ["typo"], "must_pass_tags": ["typo"]}, ["tag", "must_pass"]),
        ("-" * 50, "+" * 50, ON_REGRESSION | {"must_pass_tags": ["first"]}, []),
        ("+" * 50, "?" + "+" * 49, {"must_pass_tags": ["first"]}, ["must_pass"]),
        ("+" * 50, "-" * 5 + "+" * 45, {"min_pass_rate": 0.9}, []),
        ("+" * 50, "-" * 5 + "?" + "+" * 44, {"min_pass_rate": 0.9}, ["min_pass_rate"]),
        (
            "+" * 50,
            "-" * 5 + "+" * 45,
            {"min_tag_pass_rates": {"first": 0.6}},
            ["min_tag_pass_rate"],
        ),
    ],
)
def test_gate(old, new, gate, failed_rules):
    run = build_run(
        {"old": old, "new": new}, tags={"first": np.arange(10)}, is_complete="." not in new
    )
    result = compare_run(run, gate=gate).gate
    assert [item.rule for item in result.results if not item.passed] == failed_rules
    assert result.passed == (not failed_rules)


def test_gate_needs_shared_cases_and_names_tags_that_are_too_small():
    run, earlier = (build_run({"a": "+" * 50}, tags={"rare": np.arange(3)}) for _ in range(2))
    gate = compare_run(run, earlier, gate={"tags": ["rare"]}).gate
    assert gate.passed
    assert gate.reliability.endswith("too few cases to catch any drop reliably on rare.")
    earlier = build_run({"a": "+" * 50})
    earlier.case_keys[3:] += 100
    gate = compare_run(run, earlier, gate=ON_REGRESSION).gate
    assert gate.text.startswith("The gate failed. Only 3 of 50 cases")


def test_any_outcomes_give_a_consistent_comparison():
    generator = np.random.default_rng(0)
    for _ in range(40):
        case_count, repeats = generator.choice([1, 2, 5, 40]), int(generator.integers(1, 3))
        columns = {
            name: "".join(
                generator.choice(
                    list("+-?!._"), case_count * repeats, p=generator.dirichlet([2, 1, *[0.05] * 4])
                )
            )
            for name in ["old", *generator.permutation(list(PRICES))[: generator.integers(1, 4)]]
        }
        comparison = compare_run(
            build_run(columns, repeats=repeats, prices=PRICES, tags={"first": np.arange(1)}),
            goal=str(generator.choice(["best", "cheapest"])),
            margin=float(generator.choice([0, 0.2])),
            gate={"require_no_worse": True},
        )
        assert not re.search(r"\bnan\b|None", comparison.model_dump_json()), columns
        for item in comparison.items:
            assert item.difference is None or item.low <= item.difference <= item.high
            if item.column == comparison.recommended or comparison.gate.passed:
                assert item.conclusion in ("better", "no_worse")


def test_criteria_change_only_with_what_a_check_reads():
    checks = [Check(kind="equals"), Check(kind="contains", value="{{word}}"), Check(kind="case")]

    def hash_case(expected="a", word="b", note="c", **fields):
        variables = {"word": word, "note": note}
        case = Case(turns=["Q"], expected=[expected], tags=[], variables=variables, **fields)
        return np.array(CriteriaHasher(checks).hash_criteria(case))

    assert [
        (hash_case(**change) != hash_case()).tolist()
        for change in ({"note": "x"}, {"word": "x"}, {"expected": "x"}, {"checks": checks[:1]})
    ] == [[False] * 3, [False, True, False], [True, False, True], [False, False, True]]
