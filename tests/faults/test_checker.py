"""The drill's invariant checker accepts a valid snapshot and detects each corruption."""

from copy import deepcopy

import pytest

from benchmarks.drill import answers
from benchmarks.drill.invariants import ClientLog, DatabaseSnapshot, find_violations, read_snapshot
from benchmarks.drill.load import Client
from benchmarks.drill.soak import is_memory_stable


@pytest.fixture(scope="module")
def recorded_run(lab, mock_provider):
    client_log = ClientLog()
    client = Client(lab.api, answers.add_models(mock_provider, steady=1, flaky=0), client_log)
    client.create_session()
    client.run_prompt("0 first")
    client.run_prompt("1 second", use_session_stream=True)
    snapshot, prompt_ids = read_snapshot(lab), {prompt.id for prompt in client_log.prompts}
    return client_log, DatabaseSnapshot(
        [row for row in snapshot.prompts if row["id"] in prompt_ids],
        [row for row in snapshot.messages if row["prompt_id"] in prompt_ids],
    )


def test_valid_snapshot_has_no_violations(recorded_run):
    assert len(recorded_run[1].messages) == 4
    assert find_violations(*recorded_run) == []


def create_answer_mutator(**fields):
    return lambda snapshot: snapshot.messages[-1].update(fields)


@pytest.mark.parametrize(
    ("corrupt_snapshot", "expected_prefix"),
    [
        (lambda snapshot: snapshot.prompts.pop(), "Lost from"),
        (lambda snapshot: snapshot.messages.pop(), "Lost after its done"),
        (lambda snapshot: snapshot.messages[0].update(content="Another prompt"), "Lost from"),
        (lambda snapshot: snapshot.prompts.append(snapshot.prompts[-1]), "Doubled"),
        (
            lambda snapshot: snapshot.messages.append(snapshot.messages[-1] | {"id": "twin"}),
            "Doubled",
        ),
        (lambda snapshot: snapshot.prompts.reverse(), "Out of order"),
        (lambda snapshot: snapshot.messages.reverse(), "Out of order"),
        (create_answer_mutator(content=""), "Not as its done said"),
        (create_answer_mutator(content=""), "Complete, but cut short"),
        (create_answer_mutator(content="Made up"), "Not the provider's words"),
        (create_answer_mutator(status="streaming"), "Still streaming"),
        (create_answer_mutator(status="interrupted"), "Ended for no reason"),
        (create_answer_mutator(status="error"), "Ended for no reason"),
    ],
)
def test_corrupted_snapshot_reports_the_matching_violation(
    recorded_run, corrupt_snapshot, expected_prefix
):
    client_log, snapshot = deepcopy(recorded_run)
    corrupt_snapshot(snapshot)
    assert any(
        violation.startswith(expected_prefix) for violation in find_violations(client_log, snapshot)
    )


def test_memory_check_accepts_warmup_growth_and_rejects_a_slow_leak():
    warmup_samples = [100 + min(sample_index, 30) for sample_index in range(180)]
    assert is_memory_stable(warmup_samples)
    assert not is_memory_stable(
        [size + sample_index / 20 for sample_index, size in enumerate(warmup_samples)]
    )
