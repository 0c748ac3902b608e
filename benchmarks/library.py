"""Benchmarks the library over HTTP, as non-owner users, with the built-in embedder.

    python -m benchmarks.library [--keep DIR]

Seeding takes about ten minutes. With `--keep`, later runs reuse the data in DIR.
Delete DIR after editing a migration.
The texts are sentences from the comments and docstrings of the installed Python code.
"""

import argparse
import json
import random
import re
import statistics
import sys
import sysconfig
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil

from abreast.library.embedder_process import OnnxEmbeddingModel
from tests.support.lab import Api, Lab

QUERY_COUNT = 200
SMALL_ITEM_COUNT = 250
MEDIUM_ITEM_COUNT = 2000
HISTORY_PROMPT_COUNT = 2000
IMPORT_ITEM_COUNT = 5000
SENTENCE_PATTERN = re.compile(r"\b[A-Za-z][\w'-]*(?:,? [\w'()`-]+){5,24}[.?]?")


def read_sentences(sentence_count):
    sentences = {}
    for directory in [sysconfig.get_path(name) for name in ("stdlib", "purelib")]:
        for file in sorted(Path(directory).rglob("*.py")):
            if len(sentences) > 2 * sentence_count:
                break
            source = file.read_text(errors="replace")
            for prose in re.findall(r'(?s:""".*?""")|(?:#.*\n\s*)+', source):
                for sentence in SENTENCE_PATTERN.findall(" ".join(prose.replace("#", " ").split())):
                    sentences[sentence.lower()] = sentence
    if len(sentences) < sentence_count:
        sys.exit(f"Found only {len(sentences)} sentences. Reduce --items.")
    return random.Random(0).sample(sorted(sentences.values()), sentence_count)


def add_user(lab):
    api = lab.add_user()
    [[api.user_id]] = lab.run_sql("select id from profiles order by created_at desc limit 1")
    return api


def import_texts(api, texts):
    body = "".join(json.dumps({"content": text}) + "\n" for text in texts)
    response = api.post("/api/library/import", params={"name": "b.jsonl"}, content=body)
    assert json.loads(response.text.splitlines()[-1])["added"] == len(texts), response.text[-300:]


def wait_for_embeddings(api):
    while (status := api.request_json("GET", "/api/library/embedder"))["waiting_items"]:
        assert not status["error"], status["error"]
        time.sleep(0.25)


@contextmanager
def defer_index_build(lab, index_name):
    """Drop `index_name` and rebuild it after the block. For setup and cleanup, not measurement."""
    [[definition]] = lab.run_sql("select pg_get_indexdef($1::text::regclass)", index_name)
    lab.run_sql(f"drop index {index_name}")
    yield
    lab.run_sql(definition, url=lab.get_database_url() + "?maintenance_work_mem=1GB")


def seed_history(lab, user_id, texts, prompt_count, pane_count):
    """Insert sessions of 25 prompts. Each prompt is one sentence, and each answer is five."""
    lab.run_sql(
        """
        with sentence as (
            select i - 1 as i, text from unnest($2::text[]) with ordinality s (text, i)
        ), session as (
            insert into sessions (user_id) select $1 from generate_series(1, $3 / 25) returning id
        ), chat as (
            insert into chats (user_id, session_id, position, model_name)
            select $1, id, p, 'test:m' from session, generate_series(0, $4 - 1) p
            returning id, session_id
        ), prompt as (
            insert into session_prompts (user_id, session_id, position, content)
            select $1, id, p, text from (
                select id, p, floor(random() * cardinality($2))::bigint as i
                from session, generate_series(0, 24) p
            ) sampled join sentence using (i)
            returning id, session_id, position, content
        ), answer as (
            select chat_id, prompt_id, position, question, string_agg(text, ' ') as content from (
                select c.id as chat_id, p.id as prompt_id, p.position, p.content as question,
                    floor(random() * cardinality($2))::bigint as i
                from chat c join prompt p using (session_id), generate_series(1, 5) offset 0
            ) sampled join sentence using (i) group by 1, 2, 3, 4
        )
        insert into messages (user_id, chat_id, prompt_id, position, turn, role, content)
        select $1, chat_id, prompt_id, position * 2 + step, position, role, m.content
        from answer, lateral (values (0, 'user', question), (1, 'assistant', content))
            m (step, role, content)
        """,
        *(user_id, texts, prompt_count, pane_count),
        url=lab.get_database_url() + "?work_mem=512MB",
    )


def seed_data(lab, item_count, message_count):
    texts = read_sentences(item_count + QUERY_COUNT + IMPORT_ITEM_COUNT)
    held_out_texts, texts = texts[item_count:], texts[:item_count]
    users = {name: add_user(lab) for name in ("large", "small", "medium", "remainder", "history")}
    print(f"Embedding {item_count:,} items", file=sys.stderr)
    with defer_index_build(lab, "context_items_narrow"):
        import_texts(users["large"], texts[: item_count // 2])
        import_texts(users["small"], texts[item_count // 2 :][:SMALL_ITEM_COUNT])
        import_texts(
            users["medium"], texts[item_count // 2 :][SMALL_ITEM_COUNT:][:MEDIUM_ITEM_COUNT]
        )
        import_texts(
            users["remainder"], texts[item_count // 2 :][SMALL_ITEM_COUNT + MEDIUM_ITEM_COUNT :]
        )
        for api in users.values():
            wait_for_embeddings(api)
    seed_history(lab, users["large"].user_id, texts, HISTORY_PROMPT_COUNT, pane_count=0)
    while users["large"].request_json("GET", "/api/search", q="anything")["notice"]:
        time.sleep(1)

    print(f"Building the keyword index for {message_count:,} messages", file=sys.stderr)
    with defer_index_build(lab, "abreast.history_grams"):
        seed_history(lab, users["history"].user_id, texts, message_count // 8, pane_count=4)
        # Only keyword search is measured for this user, so skip embedding, which takes hours.
        lab.run_sql(
            """
            with pending as (
                update abreast.history set has_words = true, has_meaning = true
                where not has_words returning id
            )
            insert into abreast.history_words (entry_id, user_id, is_prompt, start, folded)
            select id, user_id, prompt_id is not null, start, folded
            from abreast.history_texts join pending using (id), abreast.slices(content)
            order by sequence_number
            """,
            # Disable triggers: one of them maintains the index that is currently dropped.
            url=lab.get_database_url() + "?session_replication_role=replica",
        )
        lab.run_sql("update abreast.history set has_meaning = true where not has_meaning")
    lab.run_sql("vacuum analyze")
    word_counts = Counter(re.findall(r"[a-z]{4,}", " ".join(texts).lower()))
    return {
        "tokens": {name: api.token for name, api in users.items()},
        "queries": held_out_texts[:QUERY_COUNT],
        "to_import": held_out_texts[QUERY_COUNT:],
        "vocabulary": [word for word, _ in word_counts.most_common()],
    }


def measure_search(name, api, path, queries, **params):
    for query in queries[-10:]:
        api.request_json("GET", path, q=query, **params)
    durations_ms, responses = [], []
    for query in queries:
        start = time.perf_counter()
        responses.append(api.request_json("GET", path, q=query, **params))
        durations_ms.append((time.perf_counter() - start) * 1000)
        assert responses[-1]["notice"] is None, responses[-1]["notice"]
    median, p95 = statistics.median(durations_ms), statistics.quantiles(durations_ms, n=20)[-1]
    print(f"{name:<50}median {median:6.1f} ms, p95 {p95:6.1f} ms")
    return [response["items"] for response in responses]


def compute_exact_top_ten(lab, owner, queries):
    """Return each query's 10 nearest item IDs by brute force, independent of the search SQL."""
    rows = lab.run_sql(
        "select id::text, extensions.vector_send(embedding) from context_items where owner = $1",
        owner,
    )
    vectors = np.array([np.frombuffer(row[1], ">f4", offset=4) for row in rows], "f4")
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    model = OnnxEmbeddingModel("Xenova/all-MiniLM-L6-v2")
    query_vectors = np.array([model.embed_texts([query])[0] for query in queries], "f4")
    scores = query_vectors @ vectors[:, : query_vectors.shape[1]].T
    return [{rows[row_index][0] for row_index in np.argsort(-row)[:10]} for row in scores]


def measure_recall(lab, label, api, queries):
    search_arguments = api, "/api/context-items", queries
    results = measure_search(
        f"Semantic search, {label}", *search_arguments, mode="meaning", limit=10
    )
    expected_ids = compute_exact_top_ten(lab, results[0][0]["owner"], queries)
    match_count = sum(
        item["id"] in ids
        for items, ids in zip(results, expected_ids, strict=True)
        for item in items
    )
    print(f"  recall@10: {match_count / len(queries) / 10:.1%}")


def measure_semantic_search(lab, users, queries):
    while users["large"].request_json("GET", "/api/context-items", q="warm")["notice"]:
        time.sleep(0.5)
    labels = {
        "large": "half of the items",
        "medium": f"{MEDIUM_ITEM_COUNT:,} items",
        "small": f"{SMALL_ITEM_COUNT} items",
    }
    for name, label in labels.items():
        measure_recall(lab, f"owning {label}", users[name], queries)
        search_arguments = users[name], "/api/context-items", queries
        measure_search(f"Hybrid search, owning {label}", *search_arguments, limit=10)
    # Worst case for HNSW: the default suggested prompts are unrelated to every item.
    unrelated_queries = [
        item["query"] for item in users["large"].request_json("GET", "/api/query-items")["items"]
    ]
    measure_recall(lab, "owning half, unrelated queries", users["large"], unrelated_queries)
    query_prefixes = [query[:40] for query in queries]
    name = f"Suggestions, with {HISTORY_PROMPT_COUNT:,} history prompts"
    measure_search(name, users["large"], "/api/suggestions", query_prefixes)


def measure_keyword_search(users, vocabulary):
    sample = random.Random(0).sample
    common, mid_frequency, rare = vocabulary[:60], vocabulary[200:3000], vocabulary[-5000:]
    queries_by_kind = {
        "a common word": common,
        "a mid-frequency word": sample(mid_frequency, 60),
        "a rare word": sample(rare, 60),
        "a substring": [word[1:5] for word in sample(mid_frequency, 60)],
        "two words": [" ".join(sample(mid_frequency, 2)) for _ in range(60)],
        "no match": [word + "qz" for word in sample(mid_frequency, 60)],
    }
    for kind, queries in queries_by_kind.items():
        measure_search(
            f"History keyword search: {kind}",
            users["history"],
            "/api/search",
            queries,
            mode="words",
        )


def measure_import(lab, texts):
    api, server = add_user(lab), psutil.Process(lab.process.pid)
    initial_rss, start = server.memory_info().rss, time.perf_counter()
    import_texts(api, texts)
    save_seconds = time.perf_counter() - start
    wait_for_embeddings(api)
    embedding_seconds = time.perf_counter() - start
    print(
        f"Import of {len(texts):,} items: "
        f"{len(texts) / save_seconds:,.0f} items/s with keyword indexing, "
        f"{len(texts) / embedding_seconds:,.0f} items/s with embeddings; server RSS grew by "
        f"{(server.memory_info().rss - initial_rss) / 2**20:.0f} MB"
    )
    # Rebuild the HNSW index: it retains deleted vectors, which would speed up the next import.
    with defer_index_build(lab, "context_items_narrow"):
        lab.run_sql("delete from auth.users where id = $1", api.user_id)
        lab.run_sql("vacuum analyze context_items, abreast.item_words")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--keep", type=Path, metavar="DIR", help="store and reuse seeded data in DIR"
    )
    parser.add_argument("--items", type=int, default=100_000)
    parser.add_argument("--messages", type=int, default=1_000_000)
    parser.add_argument("--only", choices=["meaning", "words", "import"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        lab = Lab(options.keep or Path(temporary_directory), settings="[embedder]").start_server()
        try:
            seed_path = lab.data_dir / "seeded.json"
            if not seed_path.exists():
                seed_path.write_text(json.dumps(seed_data(lab, options.items, options.messages)))
            seed_metadata = json.loads(seed_path.read_text())
            users = {name: Api(lab.url, token) for name, token in seed_metadata["tokens"].items()}
            [[item_count, message_count]] = lab.run_sql(
                "select (select count(*) from context_items), (select count(*) from messages)"
            )
            print(f"{item_count:,} items and {message_count:,} messages")
            if options.only in (None, "meaning"):
                measure_semantic_search(lab, users, seed_metadata["queries"])
            if options.only in (None, "words"):
                measure_keyword_search(users, seed_metadata["vocabulary"])
            if options.only in (None, "import"):
                measure_import(lab, seed_metadata["to_import"])
        finally:
            lab.stop_server()


if __name__ == "__main__":
    main()
