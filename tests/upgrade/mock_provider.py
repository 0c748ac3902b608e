"""A deterministic OpenAI-compatible provider, shared by `create_fixtures.py` and the tests.

A response depends only on its request, so a restored lab gets the same answers as the original.
"""

import json
import re
import threading
import zlib
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

NOTE_ARGUMENTS = {"book": "upgrade", "text": "Buy a map"}
EMBEDDING_DIMENSIONS = 768
ANSWERS = {
    "Capital of France?": {"alpha": "Paris", "beta": "Paris, surely", "gamma": "Lyon"},
    "Capital of Peru?": {"alpha": "Lima", "beta": "Cusco", "gamma": "Lima, surely"},
    "And of Chile?": {"alpha": "Santiago, surely", "beta": "Santiago", "gamma": "Arica"},
    "Capital of Kenya?": {"alpha": "Nairobi", "beta": "Mombasa", "gamma": "Nairobi"},
}
JUDGE_SCORES = {"alpha": 9, "beta": 4, "gamma": 6}


class ChatRequest(NamedTuple):
    model: str
    texts: tuple[str, ...]
    """The content of each message other than the system prompt."""


class MockProvider(ThreadingHTTPServer):
    """Serves the models `alpha`, `beta`, `gamma` and `judge`, and embeddings.

    Until `unblocked` is set, `beta` and `judge` stall in mid-stream if the last message contains
    "[slow]". `gamma` rejects the first request for "Capital of Kenya?".
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _RequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests = []
        self.unblocked = threading.Event()
        self.single_failure = threading.Semaphore(1)
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def server_close(self):
        self.unblocked.set()
        self.shutdown()
        super().server_close()

    def get_embedder_settings(self):
        return (
            f'\n[embedder]\nkind = "openai-compatible"\nmodel = "words"\nbase_url = "{self.url}"\n'
        )


class _RequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        models = [
            {"id": model, "object": "model", "created": 1, "owned_by": "test"}
            for model in [*JUDGE_SCORES, "judge"]
        ]
        self._send_json(200, {"object": "list", "data": models})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        with suppress(ConnectionError):  # The lab was killed, or cancelled the request.
            if self.path.endswith("/embeddings"):
                vectors = enumerate(map(_embed_text, body["input"]))
                data = [{"index": index, "embedding": vector} for index, vector in vectors]
                self._send_json(200, {"data": data})
            else:
                self._stream_completion(body)

    def log_message(self, *_):
        pass

    def _send_json(self, status, body):
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def _send_chunk(self, delta, finish_reason=None, **fields):
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        chunk = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m"}
        self.wfile.write(f"data: {json.dumps(chunk | {'choices': [choice]} | fields)}\n\n".encode())

    def _stream_completion(self, body):
        model, provider = body["model"], self.server
        texts = tuple(_get_text(each) for each in body["messages"] if each["role"] != "system")
        provider.requests.append(ChatRequest(model, texts))
        may_fail = (model, texts[-1]) == ("gamma", "Capital of Kenya?")
        if may_fail and provider.single_failure.acquire(blocking=False):
            self._send_json(400, {"error": {"message": "Mock failure"}})
            return
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        first_delta, *other_deltas = _build_deltas(body, texts)
        self._send_chunk(first_delta)
        if model in ("beta", "judge") and "[slow]" in texts[-1]:
            provider.unblocked.wait()
        for delta in other_deltas:
            self._send_chunk(delta)
        usage = {"prompt_tokens": 10 * len(texts), "completion_tokens": 2 + len(other_deltas)}
        self._send_chunk({}, "stop", usage=usage | {"total_tokens": sum(usage.values())})
        self.wfile.write(b"data: [DONE]\n\n")


def _get_text(message):
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(p.get("text", "") for p in content)


def _embed_text(text):
    vector = [0.0] * EMBEDDING_DIMENSIONS
    for word in re.findall(r"\w+", text.lower()) or [""]:
        vector[zlib.crc32(word.encode()) % EMBEDDING_DIMENSIONS] += 1
    return vector


def _build_deltas(body, texts):
    model = body["model"]
    if model == "judge":
        text = _build_opinion(*map(_get_text, body["messages"]))
        return [{"content": text[:1]}, {"content": text[1:]}]
    if body.get("tools") and body["messages"][-1]["role"] == "user":
        function = {"name": "repeat", "arguments": json.dumps({"text": "atlas"})}
        if texts[-1] == "Add a note":
            function = {"name": "add_note", "arguments": json.dumps(NOTE_ARGUMENTS)}
        call = {"index": 0, "id": f"call_{len(texts)}", "type": "function", "function": function}
        return [{"tool_calls": [call]}]
    prompt = [_get_text(each) for each in body["messages"] if each["role"] == "user"][-1]
    answer = ANSWERS[prompt][model] if prompt in ANSWERS else f"Re: {prompt[-40:]}"
    reasoning = [{"reasoning_content": "Let me think."}] if model == "alpha" else []
    return [*reasoning, {"content": f"{model}: "}, {"content": answer}]


def _build_opinion(task, material):
    quoted = dict(re.findall(r"=== ([\w ]+) \w+ ===\n(.*?)\n=== End \w+ ===", material, re.S))
    if "score_a" in task:
        score_a, score_b = (
            10 if "surely" in answer else JUDGE_SCORES[answer.partition(":")[0]]
            for answer in (quoted["Answer A"], quoted["Answer B"])
        )
        return json.dumps({"reasons": "By the rubric.", "score_a": score_a, "score_b": score_b})
    if "You grade" in task:
        score = 2 if quoted["Answer"].startswith("beta") else 5
        return json.dumps({"reasons": "By the rubric.", "score": score})
    if "agreements" in task:
        quotes = [{"answer": letter, "text": quoted[f"Answer {letter}"]} for letter in "AB"]
        point = {"claim": "They name a city.", "quotes": quotes}
        unique = {"claim": "One is first.", "quotes": quotes[:1]}
        return json.dumps({"agreements": [point], "conflicts": [], "unique": [unique]})
    return "The merged answer is Paris."
