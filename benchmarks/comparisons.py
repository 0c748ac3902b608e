"""Measures a comparison of many cells, whose results are written by SQL.

python -m benchmarks.comparisons [CELLS]
"""

import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import psutil

from tests.support.experiments import Experiment, run_experiment, upload_prompt_set
from tests.support.lab import Lab
from tests.support.mock_provider import MockProvider

# Copies the one row of the experiment $1 to every case of the set $2, with random outcomes.
FILL_STATEMENTS = (
    "update experiments set set_id = $2 where id = $1",
    """insert into cell_answers (
        user_id, experiment_id, row_index, column_index, turn, ballot_key, setup_id, status,
        content, text_offset, reasoning, tool_invocations, steps, telemetry
    )
    select a.user_id, $1, position, column_index, 0, gen_random_uuid(), setup_id, status,
        content, 0, reasoning, tool_invocations, steps, telemetry
    from cell_answers a, prompt_cases where experiment_id = $1 and set_id = $2 and position > 0""",
    """insert into experiment_cells
        (user_id, experiment_id, row_index, column_index, outcome, scored_checks, tags)
    select c.user_id, $1, position, column_index,
        case when random() < 0.8 then 'passed' else 'failed' end, 1, array[cells ->> 'tags']
    from experiment_cells c, prompt_cases
    where experiment_id = $1 and set_id = $2 and position > 0""",
    """insert into cell_scores
        (user_id, experiment_id, row_index, column_index, check_index, passed)
    select user_id, $1, row_index, column_index, 0, outcome = 'passed' from experiment_cells
    where experiment_id = $1 and row_index > 0 and $2::uuid is not null""",
)


def build_cases(count):
    return [
        {"prompt": f"What follows {number}? " * 8, "expected": "yes", "tags": f"tag{number % 20}"}
        for number in range(count)
    ]


def create_experiment(lab, model, cases, column_count):
    columns = [{"model_name": model.name, "title": f"c{index}"} for index in range(column_count)]
    experiment = run_experiment(lab.api, cases[:1], *columns, checks=[{"kind": "equals"}])
    set_id = upload_prompt_set(lab.api, cases).json()["id"]
    for statement in FILL_STATEMENTS:
        lab.run_sql(statement, experiment.id, set_id)
    return experiment


def get_cpu_seconds(lab):
    """Return the CPU time of the server and of its database."""
    postmaster = lab.postmaster.process
    groups = [psutil.Process(lab.process.pid)], [postmaster, *postmaster.children()]
    return [sum(sum(process.cpu_times()[:4]) for process in group) for group in groups]


def measure_comparison(lab, label, experiment: Experiment, path="/comparison", **query):
    samples = []
    for _ in range(3):
        start, start_cpu = time.perf_counter(), get_cpu_seconds(lab)
        experiment.request_json("GET", path, **query)
        cpu = [end - begin for begin, end in zip(start_cpu, get_cpu_seconds(lab), strict=True)]
        samples.append([time.perf_counter() - start, *cpu])
    elapsed, server, database = map(median, zip(*samples, strict=True))
    first_cpu = sum(samples[0][1:])
    print(
        f"| {label} | {elapsed:.2f} | {server:.2f} | {database:.2f} | {first_cpu:.2f} |", flush=True
    )


def main(cell_count=100_000):
    mock_provider = MockProvider()
    with TemporaryDirectory() as directory:
        lab = Lab(Path(directory) / "data", mock_provider, accelerated=False)
        lab.start_server()
        try:
            lab.run_sql("alter system set autovacuum = off")
            lab.run_sql("select pg_reload_conf()")
            model = mock_provider.add_model("yes. " * 60)
            prices = {"input_price": 1, "output_price": 2}
            lab.api.request_json("PUT", f"/api/models/{model.name}", prices)
            print("| Comparison | Elapsed, s | Server CPU, s | Database CPU, s | First CPU, s |")
            print("|---|--:|--:|--:|--:|")
            cases = build_cases(cell_count // 2)
            for column_count in (16, 2):
                experiment = create_experiment(
                    lab, model, cases[: cell_count // column_count], column_count
                )
                measure_comparison(lab, f"{column_count} columns", experiment)
            measure_comparison(lab, "20 changed cases", experiment, "/comparison/cases")
            earlier = create_experiment(lab, model, cases, 1)
            later = create_experiment(lab, model, [*cases[:-1], cases[-1] | {"expected": "no"}], 1)
            measure_comparison(lab, "Against an experiment", later, against=earlier.id)
            export = lab.api.get(f"/api/experiments/{earlier.id}/export", timeout=600).content
            start = time.perf_counter()
            file = lab.api.post("/api/results-files?name=main.json", content=export, timeout=600)
            upload_seconds = time.perf_counter() - start
            measure_comparison(lab, "Against a file", later, against=file.json()["id"])
            print(f"Uploading its {len(export) / 1e6:.0f} MB took {upload_seconds:.1f} s.")
        finally:
            lab.stop_server()
            mock_provider.close()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
