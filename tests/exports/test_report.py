import json
import re
from html.parser import HTMLParser

import pytest

from abreast.cases.checks import Check
from abreast.core import limits
from abreast.experiments.models import Design
from abreast.exports.report import charts
from abreast.exports.report.as_html import diff_words
from abreast.exports.report.setups import SetupSource, describe_check, describe_setups
from tests.support.experiments import get_last_prompt, run_experiment
from tests.usage.support import set_model_price

MARKUP = '<script>alert(1)</script><img src="https://example.com/a.png">'


class ParsedReport(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.texts = [], set(), []
        self.feed(html.partition("</head>")[2])
        self.text = " ".join("".join(self.texts).split())

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes.update(name for name, _ in attrs)

    def handle_data(self, data):
        self.texts.append(data)


def build_logged_case(number):
    call = {"id": "a", "type": "function", "function": {"name": "get_order", "arguments": "{}"}}
    messages = [
        {"role": "system", "content": "Logged instructions"},
        {"role": "user", "content": "Where is it?"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "a", "content": "Customer address"},
        {"role": "assistant", "content": "It is late."},
        {"role": "user", "content": f"Question {number}"},
    ]
    return {"messages": messages, "expected": "yes", "tags": [f"<i>tag {number % 2}"]}


def test_report_is_self_contained_bounded_and_omits_requested_parts(api, mock_provider):
    case_count = limits.REPORT_CASES + 3
    long_answer = f"**No** {MARKUP} ![image](https://example.com/b.png) " + "word " * 1000
    long_answer += "The final result"
    old_model = mock_provider.add_model("yes")
    new_model = mock_provider.add_model(
        lambda body: ["yes" if get_last_prompt(body) == "Question 0" else long_answer]
    )
    for model in (old_model, new_model):
        set_model_price(api, model)
    experiment = run_experiment(
        api,
        [build_logged_case(number) for number in range(case_count)],
        {"model_name": old_model.name, "title": "old", "context_text": "Column instructions"},
        {"model_name": new_model.name, "title": "<u>new"},
        title=MARKUP,
        checks=[{"kind": "contains"}],
        decision={"gate": {"fail_on_regression": True}},
    )

    def export_report(**params):
        path = f"/api/experiments/{experiment.id}/export"
        response = api.get(path, params={"format": "html", **params})
        assert response.is_success, response.text
        assert "default-src 'none'" in response.text
        return ParsedReport(response.text)

    report = export_report(margin=0.03)
    comparison = experiment.request_json("GET", "/comparison", margin=0.03)
    assert report.text.index(comparison["recommendation"]) < report.text.index("Difference from")
    assert not {"script", "img", "link", "iframe", "u", "i"} & {*report.tags}
    assert not {"src", "style"} & report.attributes
    assert report.tags.count("article") == limits.REPORT_CASES
    assert "strong" in report.tags
    private_texts = ("Column instructions", "Logged instructions", "Customer address")
    for text in (
        *private_texts,
        MARKUP,
        f"{100 * comparison['items'][0]['difference']:.1f}".replace("-", "−"),
        comparison["gate"]["text"],
        "The final result",
        "Higher and further left is better",
        "<i>tag 1",
        "the other 2 left out",
        f"{len(long_answer) - limits.REPORT_TEXT_LENGTH:,} more characters left out",
        comparison["method"],
    ):
        assert text in report.text

    redacted = export_report(omit=["system_prompts", "tool_results"], baseline=1)
    assert not re.search("|".join(private_texts), redacted.text)
    assert "get_order" in redacted.text
    assert f"Fixed {case_count - 1}" in redacted.text
    assert "Question" not in export_report(omit="cases").text


def test_setups_mark_differences_and_hide_url_credentials():
    design = Design(
        columns=[
            {"model_name": "https://user:secret@example.com/chat?key=secret", "context_text": "A"},
            {"model_name": "openai:mini", "context_text": "A", "settings": {"temperature": 0}},
        ]
    )
    sources = [SetupSource(str(column), design, column, True, not column) for column in (0, 1)]
    setups = describe_setups(sources, ())
    assert [(field.label, field.value.text, field.is_shared) for field in setups[0].fields] == [
        ("Model", "https://example.com/chat", False),
        ("Temperature", "", False),
        ("System prompt", "A", True),
    ]
    assert "secret" not in json.dumps([setup.model_dump() for setup in setups])
    assert diff_words("Be very brief now", "Be very kind now") == [
        ("span", "Be very "),
        ("del", "brief "),
        ("ins", "kind "),
        ("span", "now"),
    ]
    check = Check(kind="contains", value="{x}", negate=True, ignore_case=True)
    assert describe_check(check) == "An answer fails if it contains “{x}” (ignore case)."


@pytest.mark.parametrize("values", [[0], [-1, 1], [-0.077, 0], [0.31, 0.995], [0, 3e-7], [-950, 4]])
def test_axis_spans_its_values_with_few_ticks(values):
    axis = charts.create_linear_axis(values)
    assert axis.ticks[0] <= min(values) <= max(values) <= axis.ticks[-1] + 1e-12
    assert 2 <= len(axis.ticks) <= 7
    assert (axis.to_offset(axis.ticks[0]), axis.to_offset(axis.ticks[-1])) == ("0.00%", "100.00%")
