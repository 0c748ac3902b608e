"""Real Ollama from conda-forge, on loopback. Set TEST_REAL_ENGINES=1 to run it.

It serves all-MiniLM-L6-v2 under the name `nomic-embed-text`, so requests use nomic's prefixes.
"""

import json
import shutil
import subprocess

import pytest

from abreast.core.programs import ensure_installed
from tests.library.support import ITEMS_PATH, add_item, search_when_indexed
from tests.providers import test_real_engines as engines
from tests.support.lab import get_clean_environment
from tests.support.programs import find_free_port
from tests.support.waiting import wait_until

pytestmark = engines.pytestmark


@pytest.fixture
def ollama(tmp_path):
    executable, url = ensure_installed([engines.OLLAMA]) / "ollama", f"127.0.0.1:{find_free_port()}"
    env = get_clean_environment() | {
        "HOME": str(tmp_path),
        "OLLAMA_HOST": url,
        "OLLAMA_NO_CLOUD": "1",
    }
    with (tmp_path / "ollama.log").open("w") as log:
        process = subprocess.Popen([executable, "serve"], env=env, stdout=log, stderr=log)
    wait_until(lambda: engines.is_reachable(f"http://{url}"))

    def create_model():
        from huggingface_hub import snapshot_download

        file_patterns = ["*.json", "model.safetensors"]
        snapshot_path = snapshot_download(
            "sentence-transformers/all-MiniLM-L6-v2", allow_patterns=file_patterns
        )
        model_directory = shutil.copytree(snapshot_path, tmp_path / "model")
        # `ollama create` flattens subdirectories, so merge the pooling settings into config.json.
        shutil.rmtree(model_directory / "1_Pooling")
        config_path, modules_path = (
            model_directory / "config.json",
            model_directory / "modules.json",
        )
        pooling = {"pooling_mode_mean_tokens": True}
        config_path.write_text(json.dumps(json.loads(config_path.read_text()) | pooling))
        modules_path.write_text(modules_path.read_text().replace("1_Pooling", "."))
        (model_directory / "Modelfile").write_text("FROM .")
        subprocess.run(
            [executable, "create", "nomic-embed-text"], cwd=model_directory, env=env, check=True
        )

    yield f"http://{url}", create_model
    engines.kill_process_tree(process)


def test_items_are_embedded_through_the_native_and_openai_compatible_apis(ollama, create_lab):
    url, create_model = ollama
    lab = create_lab(settings=f'[embedder]\nkind = "ollama"\nbase_url = "{url}"').start_server()
    add_item(lab.api, "Returns", "Customers get their money back within thirty days.")
    add_item(lab.api, "Bread", "Knead the dough, let it rise, and bake it.")
    assert "ollama pull nomic-embed-text" in lab.run_command("doctor").stdout

    create_model()
    assert search_when_indexed(lab.api, ITEMS_PATH, q="refund policy")[0]["title"] == "Returns"
    lab.stop_server()

    settings = f'kind = "openai-compatible"\nbase_url = "{url}/v1"\nmodel = "nomic-embed-text"'
    lab = create_lab(settings=f"[embedder]\n{settings}").start_server()
    assert search_when_indexed(lab.api, ITEMS_PATH, q="a loaf in the oven")[0]["title"] == "Bread"
