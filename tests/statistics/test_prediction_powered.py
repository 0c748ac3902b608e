import numpy as np
import pytest

from abreast.statistics.prediction_powered import CorrectedMean, JudgedSample, estimate_bias
from benchmarks import calibration


def build_sample(counts, unlabelled_passes, unlabelled_count):
    """`counts` are the true passes, false failures, false passes and true failures."""
    values = np.r_[
        np.repeat([1.0, 0, 1, 0], counts), np.arange(unlabelled_count) < unlabelled_passes
    ]
    labels = np.r_[np.repeat([1.0, 1, 0, 0], counts), np.full(unlabelled_count, np.nan)]
    return JudgedSample(values, np.ones(len(values), bool), labels, np.arange(len(values)))


# The bounds are those of `ppi_mean_ci(..., alpha=0.05)` in ppi-python 0.2.3.
@pytest.mark.parametrize(
    ("sample", "expected"),
    [
        (build_sample((90, 10, 10, 90), 400, 800), (0.4516, 0.5484)),
        (build_sample((150, 3, 30, 17), 1750, 2000), (0.6996, 0.8045)),
        (build_sample((100, 45, 2, 153), 200, 600), (0.4341, 0.5259)),
    ],
)
def test_interval_agrees_with_ppi_python(sample, expected):
    value, low, high = CorrectedMean(sample).compute_estimate()

    assert value == pytest.approx(np.mean(expected), abs=0.003)
    assert (low, high) == pytest.approx(expected, abs=0.007)


def test_agreeing_labels_leave_room_for_unseen_disagreements():
    _, low, high = CorrectedMean(build_sample((20, 0, 0, 0), 980, 980)).compute_estimate()

    assert (low, high) == (pytest.approx(0.83, abs=0.02), 1)


def test_clustered_difference_covers_when_bias_differs_by_column():
    rng, judges = np.random.default_rng(1), [calibration.JUDGES[n] for n in ("lenient", "strict")]
    means = [
        calibration.draw_difference(rng, (0.4, 0.6), judges, 40, "unequal", is_paired=True)
        for _ in range(200)
    ]

    assert calibration.measure_coverage(means, -0.2) >= 0.93
    assert np.mean([mean.compute_estimate().value for mean in means]) == pytest.approx(
        -0.2, abs=0.02
    )


def test_judge_halves_the_labels():
    assert calibration.measure_label_ratio(np.random.default_rng(1), 0.5, 100, 100) <= 0.5


def test_unknown_values_widen_the_interval():
    sample = build_sample((20, 2, 2, 20), 28, 56)
    values, is_judged = sample.values.copy(), sample.is_judged.copy()
    values[-20:], is_judged[-20:] = np.nan, False
    complete, partial = (
        CorrectedMean(item).compute_estimate()
        for item in (sample, JudgedSample(values, is_judged, sample.labels, sample.cluster_ids))
    )

    assert partial.low <= complete.low + 0.01
    assert partial.high > complete.high + 0.15


def test_bias_is_not_attributed_to_a_variable_that_the_controls_explain():
    labels, exposures = np.repeat([0.0, 1], 20), np.arange(40) / 20
    controls, cluster_ids = np.column_stack([np.ones(40), labels]), np.arange(40)

    value, low, high = estimate_bias(labels, exposures, controls, cluster_ids)

    assert low < 0 < high
    assert value == pytest.approx(0, abs=1e-9)
    assert estimate_bias(labels, labels, controls, cluster_ids) is None
