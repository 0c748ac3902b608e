import hashlib
import json
import re
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import uuid4

from abreast.auth.users import OWNER
from tests.support.lab import Api
from tests.support.waiting import wait_until

ITEMS_PATH = "/api/context-items"


def create_user(lab):
    """Create a non-admin user through SQL. Return an API client with the user's `id`."""
    token, email = uuid4().hex, f"{uuid4().hex}@example.com"
    digest = hashlib.sha256(token.encode()).digest()
    lab.run_sql("select abreast.add_user($1, $2)", email, digest, role="postgres", user_id=OWNER.id)
    api = Api(lab.url, token)
    [[api.id]] = lab.run_sql("select id from profiles where email = $1", email)
    return api


def add_item(api, title, content=None, **fields):
    return api.request_json(
        "POST", ITEMS_PATH, {"title": title, "content": content or title, **fields}
    )


def list_item_titles(api, q="", **params):
    return [item["title"] for item in api.request_json("GET", ITEMS_PATH, q=q, **params)["items"]]


def search_when_indexed(api, path, **params):
    """Wait until indexing is complete, then return the search results at `path`."""
    wait_until(lambda: not api.request_json("GET", "/api/search", q="anything")["notice"], 150)
    wait_until(lambda: not api.request_json("GET", "/api/library/embedder")["waiting_items"], 150)
    return wait_until(
        lambda: (response := api.request_json("GET", path, **params))["notice"] is None and response
    )["items"]


def get_highlights(result):
    excerpt = result["excerpt"]
    return [excerpt["text"][mark["start"] : mark["end"]] for mark in excerpt["marks"]]


def upload_file(api, name, data, path="/api/library/import", **params):
    return api.post(path, params={"name": name, **params}, content=data)


def import_file(api, name, data, **params):
    """Import a file. Return the last progress record, with the `skipped` rows of all records."""
    response = upload_file(api, name, data, **params)
    assert response.status_code == 200, response.text
    lines = [json.loads(line) for line in response.text.splitlines()]
    return lines[-1] | {"skipped": [row for line in lines for row in line["skipped"]]}


def build_pdf(*pages):
    """Build a minimal PDF with one line of text on each page."""
    objects = ["<</Type/Catalog/Pages 2 0 R>>", "", "<</Type/Font/Subtype/Type1/BaseFont/Courier>>"]
    for text in pages:
        stream = f"BT /F 10 Tf 20 700 Td ({text}) Tj ET"
        objects += [
            "<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Resources<</Font<</F 3 0 R>>>>"
            f"/Contents {len(objects) + 2} 0 R>>",
            f"<</Length {len(stream)}>>stream\n{stream}\nendstream",
        ]
    kids = " ".join(f"{4 + 2 * page} 0 R" for page in range(len(pages)))
    objects[1] = f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>"
    body = "".join(
        f"{number} 0 obj\n{pdf_object}\nendobj\n" for number, pdf_object in enumerate(objects, 1)
    )
    return f"%PDF-1.4\n{body}trailer<</Root 1 0 R>>\n%%EOF".encode()


class MockEmbeddingServer(ThreadingHTTPServer):
    """A mock of the Ollama and OpenAI embedding APIs, which returns bag-of-words vectors."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _EmbeddingHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.dimensions, self.supports_dimensions, self.status = 64, True, 200
        self.max_input_length = 10_000
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def list_inputs(self, model):
        return [text for body in self.requests if body["model"] == model for text in body["input"]]

    def build_response(self, path, body):
        dimensions = (
            body.get("dimensions", self.dimensions) if self.supports_dimensions else self.dimensions
        )
        vectors = [[0.01] * dimensions for _ in body["input"]]
        for vector, text in zip(vectors, body["input"], strict=True):
            for word in re.findall(r"\w+", text.lower()):
                vector[zlib.crc32((word + body["model"]).encode()) % dimensions] += 1
        if path == "/api/embed":
            return {"model": body["model"], "embeddings": vectors}
        assert path == "/v1/embeddings"
        return {
            "data": [{"index": index, "embedding": vector} for index, vector in enumerate(vectors)][
                ::-1
            ]
        }


class _EmbeddingHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.requests.append(body)
        self.server.authorization = self.headers["authorization"]
        is_too_long = max(map(len, body["input"])) > self.server.max_input_length
        status = 413 if is_too_long else self.server.status
        error_body = {"error": f"Refused {self.server.authorization}"}
        self.send_response(status)
        self.end_headers()
        response = self.server.build_response(self.path, body) if status == 200 else error_body
        self.wfile.write(json.dumps(response).encode())

    def do_HEAD(self):
        self.send_error(self.server.status)

    def log_message(self, *_):
        pass
