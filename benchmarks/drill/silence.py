"""Makes the open database connections go silent during a commit, while new connections work."""

from contextlib import closing

from abreast.db.embedded import EmbeddedPostgres
from benchmarks.drill.database_proxy import DatabaseProxy
from benchmarks.drill.load import TIMEOUT_SECONDS
from benchmarks.drill.outages import verify_recovery
from tests.support.experiments import build_numbered_cases, start_experiment
from tests.support.mock_provider import Gate
from tests.support.waiting import wait_until

_SHORT_TIMEOUT_SECONDS = 1.5
_ANSWER_PREFIX = "Experiment answer to "


def run_silence_scenario(scenario):
    """Lose a commit of an experiment's answers, and then its acknowledgement, while chats run."""
    (directory := scenario.directory / "external").mkdir()
    database = EmbeddedPostgres(directory)
    settings = f"[timing]\ndatabase_timeout_seconds = {_SHORT_TIMEOUT_SECONDS}" * scenario.short
    with (
        database.hold_usage_lock(),
        closing(DatabaseProxy(database.ensure_running())) as proxy,
        scenario.create_lab(settings=settings, env={"ABREAST_DATABASE_URL": proxy.url}) as lab,
        scenario.run_load(lab.start_server()) as load,
    ):
        for deliver_commit in (False,) if scenario.short else (False, True):
            with verify_recovery(scenario, lab, load) as paused_answer:
                _silence_experiment(scenario, lab, proxy, paused_answer, deliver_commit)


def _silence_experiment(scenario, lab, proxy, paused_answer, deliver_commit):
    gate, case_count = Gate(), 40
    model = scenario.mock_provider.add_model(
        lambda body: [gate, _ANSWER_PREFIX + body["messages"][-1]["content"]]
    )
    cases = build_numbered_cases(case_count)
    experiment = start_experiment(lab.api, cases, model, concurrency=4)
    wait_until(lambda: model.requests, TIMEOUT_SECONDS)
    silenced = proxy.silence_at_commit(_ANSWER_PREFIX.encode(), deliver_commit=deliver_commit)
    gate.set()
    wait_until(silenced.is_set, TIMEOUT_SECONDS)
    paused_answer.finish_stream()

    def get_final_state():
        response = lab.api.get(f"/api/experiments/{experiment.id}")
        return response.is_success and response.json()["status"] != "running" and response.json()

    state = wait_until(get_final_state, TIMEOUT_SECONDS)
    scenario.check_condition(
        state["status"] == "finished"
        and experiment.list_answer_contents()
        == [[[_ANSWER_PREFIX + case["prompt"]]] for case in cases],
        f"The experiment did not resume with every answer: {state}",
    )
    scenario.notes.append(
        f"{'an acknowledgement' if deliver_commit else 'a commit'} lost: "
        f"{len(model.requests)} requests for {case_count} cells"
    )
