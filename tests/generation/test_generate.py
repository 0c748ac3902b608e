"""`generate_answer` as an experiment calls it: with no session, and under the experiment's cap."""

import asyncio
import gc
import weakref
from concurrent.futures import ThreadPoolExecutor
from uuid import UUID, uuid4

import pytest

from abreast.auth.users import OWNER
from abreast.core.config import load_config
from abreast.db.pool import open_database
from abreast.generation.answer import Answer
from abreast.generation.generate import generate_answer
from abreast.generation.models import Setup
from abreast.generation.request_builder import Conversation, HistoryTurn, PromptContent
from abreast.generation.spending import Attribution
from abreast.judge.client import JudgeClient
from abreast.providers.exchange import Exchange
from abreast.server.application import open_application
from abreast.usage import ledger
from abreast.usage.caps import CapReachedError
from tests.support.agents import ToolCall, add_agent_model, build_tool_chat, get_tool_results
from tests.support.experiments import build_numbered_cases, run_experiment
from tests.support.mock_provider import Disconnect, ErrorResponse, Gate
from tests.usage.billing import BilledModel, list_ledger_rows, sum_ledger_cost

CONVERSATION = Conversation(PromptContent("Go"))
OWNER_CHAT = Attribution(OWNER.id, "chat")


@pytest.fixture
def run_with_services(lab, monkeypatch):
    """A function that awaits `scenario(services)` in a second application on the lab's database."""
    monkeypatch.setenv("ABREAST_EMBEDDER__KIND", "off")

    async def run_scenario(scenario):
        config = load_config(lab.data_dir)
        async with (
            open_database(config, lab.data_dir) as database,
            open_application(config, database, lab.data_dir, uuid4().hex, ephemeral=True) as app,
        ):
            return await scenario(app.engine.services)

    with ThreadPoolExecutor(1) as executor:  # Playwright may own this thread's event loop.
        yield lambda scenario: executor.submit(asyncio.run, run_scenario(scenario)).result()


@pytest.fixture
def create_capped_experiment(lab, api, echo_model):
    def create_instance(cap_usd):
        experiment = run_experiment(api, build_numbered_cases(1), echo_model)
        lab.run_sql("update experiments set cap_usd = $2 where id = $1", experiment.id, cap_usd)
        return experiment, Attribution(OWNER.id, "experiment", UUID(experiment.id))

    return create_instance


def test_agents_are_never_billed_past_the_experiments_cap(
    lab, api, mock_provider, run_with_services, create_capped_experiment
):
    experiment, attribution = create_capped_experiment(0.25)
    agent = BilledModel(mock_provider, tool_call=ToolCall("repeat", {"text": "word " * 400}))
    setup = Setup(**build_tool_chat(agent.set_prices(api, 3e-6, 15e-6), max_tokens=50, max_steps=9))

    async def generate_answers(services):
        answers = await asyncio.gather(
            *(
                generate_answer(services.generation, setup, CONVERSATION, attribution)
                for _ in range(30)
            )
        )
        entries = [entry for answer in answers for entry in answer.usage_entries]
        for _ in range(2):  # A lost commit acknowledgement repeats the transaction.
            await services.database.run_with_retry(
                OWNER.id, lambda db: ledger.settle_entries(db, entries)
            )
        return answers

    failed_answers = [answer for answer in run_with_services(generate_answers) if answer.failure]

    assert 0.2 < agent.billed_usd <= 0.25
    assert {(answer.failure.scope, answer.is_model_failure) for answer in failed_answers} == {
        ("experiment", False)
    }
    assert experiment.get_state()["spent_usd"] == pytest.approx(agent.billed_usd)
    assert [row["experiment_id"] for row in list_ledger_rows(lab, agent)] == [
        attribution.experiment_id
    ] * len(agent.bills)


def test_cancelled_and_abandoned_requests_are_charged_their_bound_until_corrected(
    lab, api, mock_provider, run_with_services, create_capped_experiment
):
    experiment, attribution = create_capped_experiment(10)
    model = BilledModel(mock_provider, gate := Gate(), output_tokens=3).set_prices(api)
    setup = Setup(model_name=model.name, settings={"max_tokens": 4})

    async def cancel_one_and_abandon_another(services):
        answers = Answer(), Answer()
        cancelled_task, stalled_task = (
            asyncio.create_task(
                generate_answer(
                    services.generation, setup, CONVERSATION, attribution, answer=answer
                )
            )
            for answer in answers
        )
        while len(model.bills) < 2:  # noqa: ASYNC110 - the mock provider runs in another thread
            await asyncio.sleep(0.01)
        cancelled_task.cancel()
        await asyncio.wait([cancelled_task])
        await services.generation.reservations.settle_entries(answers[0].usage_entries)
        await services.database.call_function(
            "abreast.settle_abandoned_reservations($1)", services.leases.runner_name
        )
        assert (answers[0].status, experiment.get_state()["spent_usd"]) == ("interrupted", 8)
        gate.set()
        await stalled_task  # Its entry is never saved here, and still reaches the ledger.

    run_with_services(cancel_one_and_abandon_another)

    assert experiment.get_state()["spent_usd"] == sum_ledger_cost(lab, model) == 4 + 3


def test_judge_is_charged_to_its_experiment_and_needs_an_output_limit(
    api, mock_provider, run_with_services, create_capped_experiment
):
    experiment, attribution = create_capped_experiment(2.5)
    judge = BilledModel(mock_provider).set_prices(api)

    async def request_until_capped(services):
        unbounded_client, client = (
            JudgeClient(
                services, OWNER.id, judge.name, max_tokens, experiment_id=attribution.experiment_id
            )
            for max_tokens in (None, 1)
        )
        with pytest.raises(Exception, match="A cap needs max tokens"):
            await unbounded_client.request_text("Grade", [])
        assert [await client.request_text("Grade", []) for _ in range(2)] == ["Done"] * 2
        with pytest.raises(CapReachedError):
            await client.request_text("Grade", [])

    run_with_services(request_until_capped)

    assert experiment.get_state()["spent_usd"] == judge.billed_usd == 2


def test_defaults_deny_writes_and_an_answer_is_history_for_the_next_turn(
    mock_provider, notebook, run_with_services
):
    model = add_agent_model(mock_provider, ["Adding.", notebook.build_add_call("milk")])
    setup, failing_model = (
        Setup(**build_tool_chat(model)),
        mock_provider.add_model(ErrorResponse(400, "No")),
    )

    async def generate_turns(services):
        first = await generate_answer(services.generation, setup, CONVERSATION, OWNER_CHAT)
        history = [HistoryTurn(CONVERSATION.prompt, first.reply, model.name)]
        conversation = Conversation(PromptContent("Next"), history)
        return first, *[
            await generate_answer(services.generation, next_setup, conversation, OWNER_CHAT)
            for next_setup in (setup, Setup(model_name=failing_model.name))
        ]

    first, second, failed = run_with_services(generate_turns)

    assert (first.status, first.content, first.text) == ("complete", "Adding.\n\nDone", "Done")
    assert ([call.state for call in first.tool_calls], notebook.calls) == (["denied"], [])
    assert (second.text, second.telemetry.sent_turns) == ("Done", 1)
    assert "denied" in get_tool_results(model)[0]
    assert (failed.status, failed.is_model_failure) == ("error", True)


def test_tool_definitions_count_against_the_context_window(api, mock_provider):
    model = mock_provider.add_model("Hi")
    settings = {"context_window": 400, "max_tokens": 10}
    chats = build_tool_chat(model, **settings), {"model_name": model.name, "settings": settings}
    session = api.create_session(*chats)
    for _ in range(2):
        api.run_prompt(session, "word " * 140)

    answers = map(api.get_last_message, session["chats"])
    assert [answer["telemetry"]["sent_turns"] for answer in answers] == [0, 1]


@pytest.mark.parametrize("outcome", ["complete", "stopped", "error", "disconnected"])
def test_request_is_freed_without_the_cycle_collector(
    api, mock_provider, run_with_services, monkeypatch, outcome
):
    steps = {
        "complete": ["Hi"],
        "stopped": ["Hi", Gate()],
        "error": [ErrorResponse(400, "Invalid request")],
        "disconnected": ["Hi", Disconnect()],
    }
    model, live_objects = mock_provider.add_model(*steps[outcome]), weakref.WeakSet()
    original_init = Exchange.__init__

    def track_exchange(exchange, *arguments):
        original_init(exchange, *arguments)
        if not exchange.is_dry_run:
            live_objects.add(exchange)

    monkeypatch.setattr(Exchange, "__init__", track_exchange)

    async def generate_and_release(services):
        conversation = Conversation(PromptContent("word " * 100_000))
        live_objects.add(conversation.prompt)
        setup, answer = Setup(model_name=model.name), Answer()
        task = asyncio.create_task(
            generate_answer(services.generation, setup, conversation, OWNER_CHAT, answer=answer)
        )
        while not (task.done() or (outcome == "stopped" and answer.content)):  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        task.cancel()
        await asyncio.wait([task])
        del task, conversation
        await asyncio.sleep(0.05)
        return [type(item).__name__ for item in live_objects]

    gc.disable()
    try:
        assert run_with_services(generate_and_release) == []
    finally:
        gc.enable()
