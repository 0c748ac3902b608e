"""Runs Schemathesis on the lab's OpenAPI document. Any 5xx response is a failure."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

_CHECKS = "not_a_server_error,response_schema_conformance"


def run_fuzz_scenario(scenario):
    """Fuzz the API, with generated URLs and HTTP proxies all pointing to the mock provider."""
    mock_origin = scenario.mock_provider.url.removesuffix("/v1")
    isolation_env = {"HF_HUB_OFFLINE": "1", "no_proxy": "127.0.0.1", "NO_PROXY": "127.0.0.1"}
    for name in ("http_proxy", "https_proxy"):
        isolation_env |= {name: mock_origin, name.upper(): mock_origin}
    with scenario.create_lab(
        settings=f'[github]\nbase_url = "{mock_origin}"', env=isolation_env
    ) as lab:
        lab.start_server()
        model = scenario.mock_provider.add_model("An ", "answer")
        overrides = {
            "url": lab.url,
            "token": lab.token,
            "model_name": model.name,
            "seed": scenario.seed,
        }
        phase_arguments = (
            ["fuzzing", "--max-examples=1"] if scenario.short else ["coverage,fuzzing"]
        )
        result = subprocess.run(
            [
                *(sys.executable, "-m", "schemathesis.cli", "run", f"{lab.url}/openapi.json"),
                *(f"--header=Authorization: Bearer {lab.token}", f"--seed={scenario.seed}"),
                *(f"--checks={_CHECKS}", "--max-redirects=0", "--request-timeout=120"),
                *("--suppress-health-check=all", "--generation-database=none", "--warnings=off"),
                *("--no-shrink", "--no-color", "--max-examples=25", "--phases", *phase_arguments),
            ],
            env=os.environ
            | {
                "PYTHONPATH": str(Path(__file__).parents[2]),
                "SCHEMATHESIS_HOOKS": f"{__package__}.fuzz_hooks",
                "DRILL_OVERRIDES": json.dumps(overrides | {"base_url": scenario.mock_provider.url}),
            },
            cwd=scenario.directory,
            capture_output=True,
            text=True,
        )
    scenario.check_condition(result.returncode == 0, result.stdout + result.stderr)
    scenario.check_condition(model.requests, "No generated request reached a model")
    scenario.notes += re.findall(r"(?m)^ +(Tested: \d+|\d+ generated.*)", result.stdout)
