"""Runs the short variants of the drill's fault injection scenarios."""

import sys

import pytest

from benchmarks.drill import disk, fuzz, kills, outages, providers, silence, spending, viewers
from benchmarks.drill.limit_probe import LimitProbe
from benchmarks.drill.meter import Meter
from benchmarks.drill.scenario import CannotRunError, Scenario


@pytest.fixture(scope="module")
def drill_lab(tmp_path_factory, mock_provider):
    scenario = Scenario(tmp_path_factory.mktemp("drill"), mock_provider)
    with scenario.create_lab(accelerated=False) as lab:
        yield lab.start_server()
    assert scenario.failures == []


@pytest.fixture
def scenario(tmp_path, mock_provider):
    return Scenario(tmp_path, mock_provider, short=True)


@pytest.mark.parametrize(
    "run_scenario",
    [
        providers.run_provider_scenario,
        viewers.run_viewer_scenario,
        outages.run_embedded_scenario,
        kills.run_kill_scenario,
    ],
)
def test_invariants_hold_under_load_with_injected_faults(run_scenario, scenario, drill_lab):
    run_scenario(scenario, drill_lab)
    assert scenario.failures == []


@pytest.mark.skipif(sys.platform != "linux", reason="Peak memory usage is read from /proc")
def test_large_attachment_is_not_copied_in_memory_for_each_chat(scenario, drill_lab):
    meter, megabytes = Meter(drill_lab), 10
    probe, image = (
        LimitProbe(scenario, drill_lab, meter),
        b"\x89PNG\r\n\x1a\n" * (megabytes * 2**17),
    )
    attachment = probe.api.post("/api/attachments?name=a.png", content=image).json()
    probe.expect_complete_answers(
        session := probe.create_session(8), "The first answer loads what the next needs"
    )
    with meter.measure_cost() as cost:
        probe.expect_complete_answers(session, "Look", attachment_ids=[attachment["id"]])
    assert scenario.failures == []
    assert cost.megabytes < 8 * megabytes


def test_full_disk_is_reported_without_data_loss(scenario):
    try:
        disk.run_disk_scenario(scenario)
    except CannotRunError as error:
        pytest.skip(str(error))
    assert scenario.failures == []


def test_chats_and_experiment_resume_after_database_connections_go_silent(scenario):
    silence.run_silence_scenario(scenario)
    assert scenario.failures == []


def test_caps_hold_and_ledger_matches_provider_bill_under_faults(scenario):
    spending.run_spending_scenario(scenario)
    assert scenario.failures == []


def test_fuzzed_requests_never_return_500(scenario):
    fuzz.run_fuzz_scenario(scenario)
    assert scenario.failures == []
