"""Benchmarks GET /api/ranking, and the latency of concurrent requests.

python -m benchmarks.ranking [VOTES [SETUPS]]
Each vote compares two to four answers to a unique 300-character prompt. The server may still be
indexing those prompts for search during the measurement.
"""

import random
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.exports import measure_request
from tests.support.lab import Lab
from tests.support.vote_seeding import build_setup, generate_votes, insert_votes


def main(vote_count=100_000, setup_count=50):
    rng = random.Random(1)
    setups = [
        build_setup(n % 20, strength=rng.gauss(0, 1), cost=rng.random(), ttft=300, speed=80)
        for n in range(setup_count)
    ]
    with TemporaryDirectory() as directory:
        lab = Lab(Path(directory) / "data").start_server()
        try:
            for start in range(0, vote_count, 5000):
                votes = generate_votes(rng, setups, min(5000, vote_count - start))
                votes = [vote | {"prompt": rng.randbytes(150).hex()} for vote in votes]
                insert_votes(lab, lab.api, votes, "all")
            lab.run_sql("vacuum analyze")
            print(
                f"{vote_count:,} votes over {setup_count} set-ups (target 1 s for 100,000 over 50)"
            )
            measure_request(lab, "first", "GET", "/api/ranking")
            for _ in range(3):
                measure_request(lab, "repeat", "GET", "/api/ranking")
            measure_request(lab, "by model", "GET", "/api/ranking?by=model")
            measure_request(lab, "by tag", "GET", "/api/ranking?tag=all")
        finally:
            lab.stop_server()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
