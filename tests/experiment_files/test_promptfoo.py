"""The expected texts are those that Nunjucks 3.2 and promptfoo 0.126 give."""

import json

import pytest

from abreast.cases import parsing, set_files, templates
from abreast.cases.conversation import build_messages
from abreast.cases.models import SetOptions
from abreast.core.errors import InvalidInputError
from abreast.experiment_files.promptfoo.nunjucks import render_nunjucks
from abreast.experiment_files.promptfoo.prompts import parse_anthropic_messages
from abreast.experiment_files.reader import load_experiment_file

VARIABLES = {"n": 3, "text": "3", "empty": [], "list": ["a", True, None], "map": {"items": 2.0}}


def load_config(directory, config, **files):
    for name, text in files.items():
        (directory / name.replace("_", ".")).write_text(text)
    (path := directory / "promptfooconfig.yaml").write_text(config)
    return load_experiment_file(path)


def render_requests(directory, definition):
    """Return the cases, and each column's (role, content) pairs for each case."""
    path, batches = directory / "cases.jsonl", []
    path.write_text("".join(json.dumps(row) + "\n" for row in definition.set.cases))
    with path.open("rb") as file:
        options = SetOptions(name=path.name, **definition.set.get_upload_options())
        layout = set_files.parse_set_file(file, batches.append, options).layout
    rows = [json.loads(case.cells_json) for batch in batches for case in batch]
    requests = []
    for column in definition.columns:
        requests.append([])
        for cells in rows:
            case = parsing.parse_case(layout, cells, column.prompt)
            system = templates.render_template(column.system, case.variables, values=case.values)
            messages = build_messages(case, system)
            requests[-1].append([(message["role"], message["content"]) for message in messages])
    return [parsing.parse_case(layout, cells, ["prompt"]) for cells in rows], requests


def test_nunjucks_uses_javascript_values():
    expected_texts = {
        "{{list}} {{map}} {{map.items}}": "a,true, [object Object] 2",
        "{{missing.a}}|{{list.length}} {% if empty %}yes{% endif %}": "|3 yes",
        "{{ text == n }} {{ text + n }} {{ text * 2 }}": "true 33 6",
        "{% for key, item in map %}{{key}}={{item}}{{loop.last}}{% endfor %}": "items=2true",
        "{{ list | dump }} {{ missing | default('a') | upper }}": '["a",true,null] A',
        "a\r\n{% if not n %}{% elseif n > 2 %}b{% endif %}{# c #}\n": "a\r\nb\n",
        "{{ text.__class__ }}{{ map['keys'] }}": "",
    }
    assert {text: render_nunjucks(text, VARIABLES) for text in expected_texts} == expected_texts
    for source, name in {
        "{{ n | round }}": "filter round",
        "{{ text.trim() }}": "call",
        "{% include 'a' %}": "include",
        "{{ not n == 2 }}": "binds tighter",
        "{% for a in list %}{% set n = 1 %}{% endfor %}": "inside a loop",
    }.items():
        with pytest.raises(InvalidInputError, match=name):
            render_nunjucks(source, VARIABLES)


def test_anthropic_text_prompt_is_parsed_as_transcript():
    assert parse_anthropic_messages("system: Be brief.\nFirst\n\n  Note: second\n") == [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "First\nNote: second"},
    ]


def test_prompts_providers_and_tests_become_columns_and_cases(tmp_path):
    config = """
prompts: [file://prompts.txt, {id: file://chat.json, label: chat}]
providers:
  - id: openai:chat:small
    config: {apiBaseUrl: "http://127.0.0.1:9/v1", apiKey: made-up, top_p: 0.5}
  - {id: "anthropic:messages:large", prompts: [chat]}
defaultTest:
  vars: {system: file://system.md}
  assert: [{$ref: "#/assertionTemplates/named"}]
assertionTemplates:
  named: {type: icontains, value: "{{question}}{{ '{{' }}x}}"}
tests:
  - vars: {question: [no, 'say "{{system}}"'], spare: 1.10}
    assert: [{type: not-equals, value: a, weight: 0}]
  - file://tests.csv
outputPath: results.json
"""
    chat = [
        {"role": "system", "content": "{{system}}"},
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": "Hello"},
        {"role": "user", "content": "{{question}}"},
    ]
    experiment = load_config(
        tmp_path,
        config,
        prompts_txt="Q: {{ question }}\n---\n{{question | upper}}\n",
        chat_json=json.dumps(chat),
        system_md="Be brief.\n",
        tests_csv="question,__expected,__suffix\nwhy,starts-with:Because,\n",
    )

    cases, requests = render_requests(tmp_path, experiment.definition)

    [(provider_name, address)] = experiment.providers.items()
    columns, questions = experiment.definition.columns, ["no", 'say "Be brief."', "why"]
    assert (address.base_url, address.api_key) == ("http://127.0.0.1:9/v1", "made-up")
    assert [item.model for item in columns] == [f"{provider_name}:small"] * 3 + ["anthropic:large"]
    assert columns[0].settings.model_dump(exclude_none=True) == {
        "temperature": 0,
        "max_tokens": 1024,
        "top_p": 0.5,
    }
    assert columns[0].prompt == ["Q: {{variables.question}}"]
    assert requests[0] == [[("user", f"Q: {text}")] for text in questions]
    assert requests[1] == [[("user", text.upper())] for text in questions]
    prefix = [("system", "Be brief."), ("user", "Hi"), ("assistant", "Hello")]
    assert requests[2] == requests[3] == [[*prefix, ("user", text)] for text in questions]
    assert [[templates.render_template(c.value, {}) for c in case.checks] for case in cases] == [
        ["no{{x}}"],
        ['say "Be brief."{{x}}'],
        ["why{{x}}", "Because"],
    ]
    assert experiment.unused_variables == ["spare"]
    assert experiment.notes[0] == "Ignored, as they change no result: outputPath."


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("tests: [{assert: [{type: javascript, value: 'true'}]}]", "assertion javascript has no"),
        ("tests: [{assert: [{type: equals, value: a, transform: b}]}]", "`transform` of"),
        ("tests: [{threshold: 0.5}]", "tests[0].threshold: The field threshold has no"),
        ("defaultTest: {options: {transform: output.trim()}}", "The field transform has no"),
        ("tests: file://generate.py:create", "Loading from file://generate.py:create has no"),
        ("tests: huggingface://datasets/a/b", "Loading from huggingface://datasets/a/b has no"),
        ("tests: [{$ref: '#/tests'}]", "circular"),
        ("extensions: [hooks.js]", "The field extensions has no"),
        ("targets: ['openai:image:a']", "The provider openai:image:a has no"),
        ("targets: [{id: 'openai:a', config: {stop: [b]}}]", "The provider setting stop has no"),
    ],
)
def test_feature_without_equivalent_is_rejected_by_name(tmp_path, text, expected_message):
    with pytest.raises(InvalidInputError, match=r"promptfooconfig\.yaml, line 3") as error:
        load_config(tmp_path, f"prompts: [Hello]\nproviders: [echo]\n{text}")

    assert expected_message in str(error.value)
