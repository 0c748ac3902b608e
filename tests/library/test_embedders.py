"""Embedder configuration, model changes and failures, against a mock embedding server."""

import asyncio
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from abreast.core.config import EmbedderConfig
from abreast.library.embedders import EmbedderError, create_embedder
from tests.library.support import (
    ITEMS_PATH,
    MockEmbeddingServer,
    add_item,
    list_item_titles,
    search_when_indexed,
)
from tests.support.waiting import wait_until


@pytest.fixture
def embedding_server():
    with MockEmbeddingServer() as server:
        yield server
        server.shutdown()


def embed_texts(*texts, **settings):
    async def run_embedder():
        embedder = create_embedder(EmbedderConfig(**settings))
        try:
            return await embedder.embed_documents(texts), await embedder.embed_query(texts[0])
        finally:
            await embedder.close_embedder()

    # Use a worker thread: Playwright's event loop may be running on the current thread.
    with ThreadPoolExecutor(1) as executor:
        return executor.submit(asyncio.run, run_embedder()).result()


def test_task_prefixes_are_added_only_for_nomic_models(embedding_server):
    embed_texts("A", "B", kind="ollama", base_url=embedding_server.url)
    embed_texts("A", kind="ollama", base_url=embedding_server.url, model="all-minilm")
    assert embedding_server.requests == [
        {"model": "nomic-embed-text", "input": ["search_document: A", "search_document: B"]},
        {"model": "nomic-embed-text", "input": ["search_query: A"]},
        {"model": "all-minilm", "input": ["A"]},
        {"model": "all-minilm", "input": ["A"]},
    ]


def test_model_over_768_dimensions_is_reduced_or_rejected(embedding_server):
    settings = {
        "kind": "openai-compatible",
        "base_url": f"{embedding_server.url}/v1",
        "model": "wide",
    }
    embedding_server.dimensions = 1536
    (first_vector, second_vector), query_vector = embed_texts(
        "one", "two", **settings, api_key="secret"
    )
    assert (first_vector.count(",") + 1, embedding_server.authorization) == (768, "Bearer secret")
    assert first_vector == query_vector != second_vector
    assert [body.get("dimensions") for body in embedding_server.requests] == [None, 768, 768]

    embedding_server.supports_dimensions = False
    with pytest.raises(
        EmbedderError, match="gives 1536 dimensions, and cannot be made to give 768"
    ):
        embed_texts("one", **settings)


def test_oversized_input_is_truncated_without_failing_the_batch(embedding_server):
    settings = {"kind": "ollama", "base_url": embedding_server.url, "model": "short"}
    embedding_server.max_input_length = 400
    long_text, short_text = "fox " * 150, "owl " * 99
    vectors, query_vector = embed_texts(long_text, "one", short_text, **settings)
    assert (vectors, query_vector) == embed_texts(long_text[:400], "one", short_text, **settings)

    embedding_server.max_input_length = 0
    with pytest.raises(EmbedderError, match="status 413"):
        embed_texts(long_text, **settings)


@pytest.mark.parametrize(
    ("status", "expected_hint"), [(404, "ollama pull nomic"), (401, "api_key")]
)
def test_http_error_suggests_a_fix_and_redacts_the_api_key(embedding_server, status, expected_hint):
    embedding_server.status = status
    with pytest.raises(EmbedderError, match=expected_hint) as exc_info:
        embed_texts("A", kind="ollama", base_url=embedding_server.url, api_key="secret")
    assert "secret" not in f"{exc_info.value} {exc_info.value.__notes__}"


def test_failed_model_download_suggests_checking_the_network(
    embedding_server, monkeypatch, tmp_path
):
    embedding_server.status = 404
    monkeypatch.setenv("HF_ENDPOINT", embedding_server.url)
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(EmbedderError, match=r"Could not download Xenova/.*Check the network"):
        embed_texts("A")


def test_indexing_recovers_from_errors_and_reindexes_after_a_model_change(
    embedding_server, create_lab, mock_provider
):
    def start_lab(model):
        settings = (
            f'[embedder]\nkind = "ollama"\nbase_url = "{embedding_server.url}"\nmodel = "{model}"'
        )
        return create_lab(settings=settings).start_server()

    def get_top_similarities():
        results_by_path = [
            search_when_indexed(lab.api, path, q="red fox", mode="meaning") for path in paths
        ]
        return [round(results[0]["similarity"], 2) for results in results_by_path]

    paths = ITEMS_PATH, "/api/search", "/api/suggestions"
    embedding_server.status = 500
    lab = start_lab("first")
    add_item(lab.api, "red fox")
    lab.api.run_prompt(lab.api.create_session(mock_provider.add_model("Hi")), "red fox")
    assert list_item_titles(lab.api, "fox") == ["red fox"]
    wait_until(lambda: "status 500" in lab.api.request_json("GET", ITEMS_PATH, q="fox")["notice"])
    assert (
        lab.api.request_json("GET", "/api/suggestions", q="fox red")["items"][0]["query"]
        == "red fox"
    )
    embedding_server.status = 200
    assert get_top_similarities() == [1, 1, 1]
    lab.stop_server()

    # Until the new model works, the old model's vectors are neither deleted nor searched.
    embedding_server.status = 404
    lab = start_lab("second")
    wait_until(lambda: lab.api.request_json("GET", "/api/library/embedder")["error"])
    assert lab.api.request_json("GET", "/api/library/embedder")["waiting_items"] == 0
    doctor_output = lab.run_command("doctor").stdout
    assert re.search(r"FAILED +embedder: .*`ollama pull second`.*Refused", doctor_output)
    assert list_item_titles(lab.api, "red vixen") == []
    embedding_server.status = 200
    assert get_top_similarities() == [1, 1, 1]
    assert lab.api.request_json("POST", "/api/library/embedder/test")["error"] is None
    assert lab.run_sql("select model from abreast.embedder")[0][0] == "ollama:second"

    # Simulate a second server with a different embedder model on the same database.
    lab.run_sql("update abreast.embedder set model = 'ollama:third'")
    assert list_item_titles(lab.api, "red vixen") == []
    add_item(lab.api, "grey wolf")
    wait_until(
        lambda: "Another server" in str(lab.api.request_json("GET", "/api/library/embedder"))
    )
    assert lab.api.request_json("GET", "/api/library/embedder")["waiting_items"] == 1
    assert "Another server" in lab.api.request_json("GET", ITEMS_PATH, q="wolf")["notice"]


@pytest.mark.timeout(600)
def test_built_in_embedder_returns_the_same_vectors_without_onnx_runtime(tmp_path, monkeypatch):
    expected = embed_texts("A cat on a mat")
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['onnxruntime'] = None")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert embed_texts("A cat on a mat") == expected
