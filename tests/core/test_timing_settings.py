import pytest
from pydantic import ValidationError

from abreast.core.config import TimingConfig
from tests.judge.support import create_answered_session, request_opinions
from tests.support.experiments import build_numbered_cases, start_experiment
from tests.support.mock_provider import Gate
from tests.support.waiting import wait_until


def test_defaults_match_documented_values():
    assert TimingConfig().model_dump() == {
        "lease_seconds": 5,
        "renewal_seconds": 1,
        "access_check_seconds": 10,
        "database_timeout_seconds": 15,
    }


@pytest.mark.parametrize(
    ("values", "expected_message"),
    [
        ({"lease_seconds": 3}, r"lease_seconds \(3\) .* 4 times renewal_seconds \(1\)"),
        ({"renewal_seconds": 0}, "greater than or equal to 0.05"),
        ({"access_check_seconds": float("nan")}, "access_check_seconds"),
    ],
)
def test_invalid_values_are_rejected(values, expected_message):
    with pytest.raises(ValidationError, match=expected_message):
        TimingConfig(**values)


def test_leases_have_configured_durations(create_lab, mock_provider):
    lab = create_lab(settings="[timing]\nlease_seconds = 1000").start_server()
    model = mock_provider.add_model("Partial", Gate())
    session = create_answered_session(lab.api, mock_provider, "One", "Two")
    request_opinions(lab.api, model, session_ids=[session["id"]], kind="merge")
    start_experiment(lab.api, build_numbered_cases(1), model)
    lab.api.submit_prompt(lab.api.create_session(model), "Go")

    for query in (
        "select lease_expires_at - now() from messages where status = 'streaming'",
        "select lease_expires_at - now() from abreast.jobs where claim is not null",
        "select lease_expires_at - now() from abreast.reservations",
        "select expires_at - now() from abreast.leases",
    ):
        [remaining], *_ = wait_until(lambda query=query: lab.run_sql(query))
        assert 500 < remaining.total_seconds() <= 1001
