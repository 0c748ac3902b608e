"""Mock judge models, and helpers that request opinions."""

import json
import re

from tests.support.waiting import wait_until


def parse_delimited_texts(request):
    """Return the delimited texts of a judge request by label, parsed as its prompt specifies."""
    instructions, content = (message["content"] for message in request["messages"])
    delimiter = re.search(r"carry the mark (\w+)", instructions)[1]
    return dict(
        re.findall(rf"=== ([\w ]+) {delimiter} ===\n(.*?)\n=== End {delimiter} ===", content, re.S)
    )


def encode_scores(score_a, score_b, reasons="As the rubric says."):
    return json.dumps({"reasons": reasons, "score_a": score_a, "score_b": score_b})


def add_judge_model(mock_provider, score_answer, *first_steps, **options):
    """Add a judge without position bias, which scores each answer with `score_answer`."""

    def build_steps(request):
        texts = parse_delimited_texts(request)
        return [
            *first_steps,
            encode_scores(score_answer(texts["Answer A"]), score_answer(texts["Answer B"])),
        ]

    return mock_provider.add_model(build_steps, **options)


def create_answered_session(api, mock_provider, *texts, prompt="Which?"):
    """Create a session with one prompt, and one pane that answers with each of `texts`."""
    session = api.create_session(*(mock_provider.add_model(text) for text in texts))
    session["prompt_id"] = api.run_prompt(session, prompt)[0].data["prompt_id"]
    return session


def request_opinions(api, model, **fields):
    return api.request_json("POST", "/api/opinions", {"model_name": model.name, **fields})


def list_opinions(api, session):
    return api.request_json("GET", f"/api/sessions/{session['id']}/opinions")["items"]


def wait_for_opinions(api, session):
    wait_until(
        lambda: all(opinion["status"] != "pending" for opinion in list_opinions(api, session))
    )
    return list_opinions(api, session)


def generate_opinion(api, session, model, **fields):
    request_opinions(api, model, session_ids=[session["id"]], **fields)
    return wait_for_opinions(api, session)[-1]
