"""Benchmarks judging with a zero-latency mock: `python -m benchmarks.judge [ROWS]`."""

import sys
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from tests.judge.support import add_judge_model, request_opinions
from tests.support.experiments import build_numbered_cases, start_experiment
from tests.support.lab import Lab
from tests.support.mock_provider import MockProvider

COPY_JUDGE_VOTES_SQL = """with user_votes as (
    insert into votes (
        user_id, prompt_id, experiment_id, row_index, turn, cluster, prompt_hash, outcome
    )
    select user_id, prompt_id, experiment_id, row_index, turn, cluster, prompt_hash, outcome
    from votes returning *
)
insert into vote_answers (user_id, vote_id, message_id, won)
select a.user_id, user_votes.id, a.message_id, a.won
from user_votes join votes v using (subject_id) join vote_answers a on a.vote_id = v.id"""


@contextmanager
def measure_block(lab, label):
    def read_clocks():
        server, database = psutil.Process(lab.process.pid), lab.postmaster.process
        database_seconds = sum(sum(child.cpu_times()[:2]) for child in database.children())
        return time.perf_counter(), sum(server.cpu_times()[:2]), database_seconds

    initial_clocks = read_clocks()
    yield
    wall_seconds, server_seconds, database_seconds = (
        end - start for start, end in zip(initial_clocks, read_clocks(), strict=True)
    )
    print(
        f"{label}: {wall_seconds:.2f} s; CPU {server_seconds:.2f} s in the server, "
        f"{database_seconds:.2f} s in PostgreSQL"
    )


def main(row_count):
    mock_provider = MockProvider()
    with TemporaryDirectory() as directory:
        lab = Lab(Path(directory, "data"), mock_provider).start_server()
        try:
            api, judge = lab.api, add_judge_model(mock_provider, lambda text: len(text) // 500)
            columns = mock_provider.add_model("word " * 200), mock_provider.add_model("word " * 300)
            experiment = start_experiment(api, build_numbered_cases(row_count), *columns)
            experiment.wait_until_ended(timeout=3600)
            with measure_block(lab, f"Requesting {row_count:,} verdicts"):
                request_opinions(api, judge, experiment_id=experiment.id)
            with measure_block(lab, "Generating verdicts"):
                while api.request_json("GET", "/api/judge")["pending"]:
                    time.sleep(0.25)
            lab.run_sql(COPY_JUDGE_VOTES_SQL)
            with measure_block(lab, "Computing agreement"):
                [agreement] = api.request_json("GET", "/api/judge/agreement")["items"]
            assert agreement["overall"]["agreed"] == row_count
        finally:
            lab.stop_server()
            mock_provider.close()


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1000)
