"""Spends up to every cap on two nodes, under cancellations, SIGKILL and lost acknowledgements."""

import json
import random
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, suppress
from uuid import uuid4

from abreast.auth.tokens import generate_token, hash_secret
from abreast.auth.users import OWNER
from abreast.db.embedded import EmbeddedPostgres
from benchmarks.drill.billing import (
    OUTPUT_TOKENS,
    REPO,
    ROUNDING_USD,
    MeteredModel,
    find_ledger_violations,
)
from benchmarks.drill.database_proxy import DatabaseProxy
from benchmarks.drill.load import CONNECTION_ERRORS, TIMEOUT_SECONDS
from tests.support.agents import build_tool_chat
from tests.support.experiments import build_numbered_cases, start_experiment
from tests.support.github import MockGitHub, Repo
from tests.support.lab import Api, Lab
from tests.support.waiting import wait_until

_MONTHLY_CAP_USD = 100
_FIRST_EXPERIMENT_CAP_USD = 0.1
_EXPERIMENT_TOKEN_USD = 0.0001
_DROP_PROBABILITY = 0.05
_MAX_UPTIME_SECONDS = 4
_SUSPENSION_STEP = 3
_GRADE = json.dumps({"reasons": "Correct.", "score": 5})


class _Member:
    """A user whose requests go to a random node, and are retried through any fault."""

    def __init__(self, nodes, database_url, seed):
        token, email = generate_token(), f"{uuid4().hex}@example.com"
        options = {"role": "postgres", "user_id": OWNER.id, "url": database_url}
        nodes[0].run_sql("select abreast.add_user($1, $2)", email, hash_secret(token), **options)
        self.api = Api(nodes[0].url, token)
        self.id = self.api.request_json("GET", "/api/account")["id"]
        self.rng = random.Random(seed)
        self._apis = [Api(node.url, self.api.token) for node in nodes]

    def send_request(self, method, path, body=None, allowed_statuses=()):
        """Return the response's JSON, or None if its status is in `allowed_statuses`."""

        def send_attempt():
            with suppress(*CONNECTION_ERRORS):
                response = self.rng.choice(self._apis).request(method, path, json=body)
                return response.status_code != 503 and response

        response = wait_until(send_attempt, TIMEOUT_SECONDS)
        if response.status_code in allowed_statuses:
            return None
        assert response.is_success, f"{method} {path}: {response.status_code} {response.text}"
        return response.json() if response.content else {}

    def submit_prompt(self, *chats):
        """Send a prompt in a new session. Return the session, or None if a cap rejects it."""
        session = self.send_request("POST", "/api/sessions", {"chats": chats})
        path, body = f"/api/sessions/{session['id']}/prompts", {"id": str(uuid4()), "content": "Go"}
        return self.send_request("POST", path, body, allowed_statuses=[402]) and session

    def wait_for_answers(self, session):
        def get_final_answer(chat):
            answer = self.send_request("GET", f"/api/chats/{chat['id']}/messages")["items"][-1]
            if answer["status"] != "streaming":
                return answer
            return time.sleep(0.1)

        return [
            wait_until(lambda chat=chat: get_final_answer(chat), TIMEOUT_SECONDS)
            for chat in session["chats"]
        ]


class _ExperimentWorkload:
    """Runs an experiment to its end. Each time that it reaches its cap, the cap is raised."""

    def __init__(self, scenario, nodes, member, label, *, step_count=1, cancel_count=0):
        self._scenario, self._member, self._label = scenario, member, label
        self._cancel_count, self._cap_usd = cancel_count, _FIRST_EXPERIMENT_CAP_USD
        self._reasoning_seconds = (0.2 if scenario.short else 2) if cancel_count else 0.02
        provider, token_usd = scenario.mock_provider, _EXPERIMENT_TOKEN_USD
        self.models = model, judge = [
            MeteredModel(provider, "experiment", token_usd, self._reasoning_seconds, step_count),
            MeteredModel(provider, "judge", token_usd / 100, build_text=lambda _: _GRADE),
        ]
        for metered_model in self.models:
            metered_model.set_prices(nodes)
        column = {"model_name": model.name, "settings": {"max_tokens": OUTPUT_TOKENS}}
        if step_count > 1:
            column = build_tool_chat(
                model, "github", max_tokens=OUTPUT_TOKENS, max_steps=step_count + 1
            )
        self._cases = build_numbered_cases(6 if scenario.short else 100)
        self._experiment = start_experiment(
            member.api,
            self._cases,
            column,
            checks=[{"kind": "judge", "model_name": judge.name}],
            cap_usd=self._cap_usd,
            concurrency=3 if scenario.short else 8,
        )

    def run_workload(self):
        member, path = self._member, f"/api/experiments/{self._experiment.id}"
        cancel_count, cap_shares = 0, []
        deadline = time.monotonic() + 3 * TIMEOUT_SECONDS
        while (state := member.send_request("GET", path))["status"] != "finished":
            assert state["status"] != "halted", f"The experiment halted: {state}"
            assert time.monotonic() < deadline, f"The experiment did not finish: {state}"
            if state["status"] == "capped":
                cap_shares.append(self._check_cap())
                self._cap_usd = round(self._cap_usd * 2, 2)
                member.send_request("PATCH", path, {"cap_usd": self._cap_usd})
            if state["status"] != "running":
                member.send_request("POST", f"{path}/resume", {}, allowed_statuses=[409])
            time.sleep(0.05)
            if cancel_count < self._cancel_count and self.models[0].mock.open_streams:
                time.sleep(member.rng.random() * self._reasoning_seconds)
                member.send_request("POST", f"{path}/cancel", allowed_statuses=[409])
                cancel_count += 1
        self._scenario.check_condition(cap_shares, f"{self._label}: no cap was reached")
        self._scenario.notes.append(
            f"{self._label}: {cancel_count} cancellations, {len(cap_shares)} caps reached, "
            f"billed at most {max(cap_shares, default=0):.0%} of a cap"
        )

    def check_results(self, ledger_rows):
        self._check_cap()
        experiment, check_condition = self._experiment, self._scenario.check_condition
        ledger_usd = _sum_costs(ledger_rows, "experiment_id", experiment.id)
        spent_usd, billed_usd = experiment.get_state()["spent_usd"], self._sum_bills()
        check_condition(
            abs(spent_usd - ledger_usd) < ROUNDING_USD and billed_usd < spent_usd + ROUNDING_USD,
            f"{self._label}: {spent_usd=}, {ledger_usd=}, {billed_usd=}",
        )
        cells = [
            (cell["outcome"], [answer["text"] for answer in cell["answers"]], len(cell["checks"]))
            for row in experiment.list_rows()
            for cell in row["cells"]
        ]
        check_condition(
            cells == [("passed", [case["prompt"]], 1) for case in self._cases],
            f"{self._label}: not every cell is saved once, with its answer and score: {cells}",
        )
        self._scenario.notes.append(
            f"{self._label}: {len(cells)} cells, ${billed_usd:.2f} billed, "
            f"${spent_usd:.2f} recorded"
        )

    def _sum_bills(self):
        return sum(model.billed_usd for model in self.models)

    def _check_cap(self):
        """Check the bill against the current cap, and return their ratio."""
        billed_usd = self._sum_bills()
        self._scenario.check_condition(
            billed_usd <= self._cap_usd + ROUNDING_USD,
            f"{self._label}: ${billed_usd} billed under a cap of ${self._cap_usd}",
        )
        return billed_usd / self._cap_usd


class _ChatWorkload:
    """Prompts agents in several sessions at once, until the monthly cap rejects them."""

    def __init__(self, scenario, nodes, member, max_tokens):
        self._scenario, self._member, self._max_tokens = scenario, member, max_tokens
        request_count, reasoning_seconds = (10.5, 0.02) if scenario.short else (100.5, 0.2)
        token_usd = round(_MONTHLY_CAP_USD / request_count / OUTPUT_TOKENS, 6)
        self.models = [
            MeteredModel(scenario.mock_provider, "chat", token_usd, reasoning_seconds, 3)
        ]
        self.models[0].set_prices(nodes)

    def run_workload(self):
        chat = build_tool_chat(self.models[0], "github", max_tokens=self._max_tokens)
        while True:
            sessions = [self._member.submit_prompt(chat, chat) for _ in range(2)]
            errors = [
                answer["error"] or ""
                for session in filter(None, sessions)
                for answer in self._member.wait_for_answers(session)
            ]
            if not all(sessions) or any("monthly spending cap" in error for error in errors):
                return

    def check_results(self, ledger_rows):
        [model], member = self.models, self._member
        label = f"a member {'with' if self._max_tokens else 'without'} max_tokens"
        request_usd = max(map(model.calculate_cost, model.requests))
        limit_usd = _MONTHLY_CAP_USD + ROUNDING_USD + (0 if self._max_tokens else request_usd)
        ledger_usd = _sum_costs(ledger_rows, "user_id", member.id)
        spent_usd = member.send_request("GET", "/api/usage")["caps"][0]["spent_usd"]
        self._scenario.check_condition(
            abs(spent_usd - ledger_usd) < ROUNDING_USD
            and model.billed_usd <= min(limit_usd, spent_usd + ROUNDING_USD)
            and (spent_usd <= limit_usd or not self._max_tokens),
            f"{label}: the limit is {limit_usd}, spent_usd {spent_usd}, the ledger {ledger_usd}, "
            f"the bill {model.billed_usd}",
        )
        self._scenario.notes.append(
            f"{label}: ${model.billed_usd:.2f} billed and ${spent_usd:.2f} recorded, "
            f"under a monthly cap of ${_MONTHLY_CAP_USD}"
        )


def _sum_costs(ledger_rows, column, value):
    return float(sum(row["cost_usd"] for row in ledger_rows if str(row[column]) == value))


def _suspend_member_in_mid_answer(scenario, nodes, member):
    """Suspend `member` while its agent runs, and return the model and its permitted requests."""
    agent = MeteredModel(scenario.mock_provider, "chat", _EXPERIMENT_TOKEN_USD, 0.1, 25)
    agent.set_prices(nodes)
    assert member.submit_prompt(build_tool_chat(agent, "github", max_steps=25))
    wait_until(lambda: len(agent.requests) >= _SUSPENSION_STEP, TIMEOUT_SECONDS)
    nodes[0].api.request_json("PATCH", f"/api/users/{member.id}", {"role": "suspended"})
    # One request may be admitted already, and not yet received.
    return agent, len(agent.requests) + 1


def _kill_nodes(scenario, nodes, proxies, futures):
    """Kill and restart a random node until `futures` are done. Return the number of kills."""
    rng, drop_rng = random.Random(scenario.seed), random.Random(f"{scenario.seed} drops")
    max_kills, max_uptime_seconds = (1, 0.5) if scenario.short else (20, _MAX_UPTIME_SECONDS)

    def set_drop_probability(proxy, probability):
        proxy.should_drop_acknowledgement = lambda: drop_rng.random() < probability

    for proxy in proxies:
        set_drop_probability(proxy, _DROP_PROBABILITY)
    kill_count = 0
    while kill_count < max_kills and wait(futures, rng.random() * max_uptime_seconds).not_done:
        node, proxy = rng.choice(list(zip(nodes, proxies, strict=True)))
        node.kill_server()
        kill_count += 1
        set_drop_probability(proxy, 0)  # A server exits if its database fails during startup.
        node.start_server()
        set_drop_probability(proxy, _DROP_PROBABILITY)
    wait(futures)
    for proxy in proxies:
        set_drop_probability(proxy, 0)
    return kill_count


def _start_nodes(scenario, stack):
    (directory := scenario.directory / "external").mkdir()
    if Lab.cluster_template:
        Lab.cluster_template.copy_if_missing(directory)
    database = EmbeddedPostgres(directory)
    stack.enter_context(database.hold_usage_lock())
    database_url = database.ensure_running()
    settings = f"prompts_per_minute = 0\n[monthly_cap]\nuser_usd = {_MONTHLY_CAP_USD}\n"
    github = stack.enter_context(closing(MockGitHub()))
    github.repos[REPO] = Repo(REPO)
    github.repos[REPO].add_issue("Checkout fails", "A stack frame. " * 100)
    settings += github.settings
    nodes, proxies = [], []
    for name in ("a", "b"):
        proxies.append(proxy := stack.enter_context(closing(DatabaseProxy(database_url))))
        env = {
            "ABREAST_DATABASE_URL": proxy.url,
            "ABREAST_OWNER_TOKEN": "t" * 32,
            "ABREAST_SECRET_KEY": "k" * 32,
        }
        nodes.append(stack.enter_context(scenario.create_lab(name, settings, env=env)))
        nodes[-1].start_server()
    return database_url, nodes, proxies


def run_spending_scenario(scenario):
    with ExitStack() as stack:
        database_url, nodes, proxies = _start_nodes(scenario, stack)
        members = [_Member(nodes, database_url, f"{scenario.seed} {index}") for index in range(5)]
        agent, max_requests = _suspend_member_in_mid_answer(scenario, nodes, members[0])
        step_count, cancel_count = (3, 2) if scenario.short else (9, 15)
        workloads = [
            _ChatWorkload(scenario, nodes, members[1], max_tokens=None),
            _ChatWorkload(scenario, nodes, members[2], max_tokens=OUTPUT_TOKENS),
            _ExperimentWorkload(scenario, nodes, members[3], "agent", step_count=step_count),
            _ExperimentWorkload(
                scenario, nodes, members[4], "reasoning", cancel_count=cancel_count
            ),
        ]
        with ThreadPoolExecutor(len(workloads)) as executor:
            futures = [executor.submit(workload.run_workload) for workload in workloads]
            kill_count = _kill_nodes(scenario, nodes, proxies, futures)
        scenario.failures += [repr(error) for future in futures if (error := future.exception())]

        def read_table(name):
            return nodes[0].run_sql(f"table abreast.{name}", url=database_url)

        with suppress(AssertionError):
            wait_until(lambda: not read_table("reservations"))
        reservations, ledger_rows = read_table("reservations"), read_table("usage")
        scenario.check_condition(not reservations, f"Reservations are left: {reservations}")
        scenario.check_condition(
            len(agent.requests) <= max_requests,
            f"A suspended member sent {len(agent.requests)} requests, not at most {max_requests}",
        )
        models = [agent, *(model for workload in workloads for model in workload.models)]
        for model in models:
            scenario.failures += find_ledger_violations(model, ledger_rows)
        for workload in workloads:
            workload.check_results(ledger_rows)
        scenario.notes.insert(
            0,
            f"{kill_count} kills, {sum(proxy.dropped_count for proxy in proxies)} acknowledgements "
            f"dropped; {sum(len(model.requests) for model in models):,} requests received, "
            f"{len(ledger_rows):,} in the ledger, "
            f"{sum(row['estimated'] for row in ledger_rows)} of them estimated",
        )
