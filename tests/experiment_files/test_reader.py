import json
import re
from pathlib import Path

import jsonschema
import pytest

from abreast.core.errors import InvalidInputError
from abreast.experiment_files.json_schema import build_json_schema
from abreast.experiment_files.reader import is_experiment_file, load_experiment_file
from abreast.experiment_files.yaml_nodes import load_yaml_file, parse_yaml

ROOT = Path(__file__).parents[2]


def load_text(directory, text):
    (path := directory / "experiment.yaml").write_text(text)
    return load_experiment_file(path).definition


def test_published_schema_is_current_and_accepts_examples():
    schema = json.loads((ROOT / "docs/experiment-file.schema.json").read_text())
    blocks = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/experiment-files.md").read_text(), re.S)
    paths = list(ROOT.glob("examples/*/experiment.yaml"))

    assert schema == build_json_schema(), "Regenerate it as docs/experiment-files.md says."
    for node in [*map(load_yaml_file, paths), *(parse_yaml(block, ROOT) for block in blocks)]:
        jsonschema.Draft202012Validator(schema).validate(node.to_value())
    assert all(load_experiment_file(path).definition.columns for path in paths)


def test_paths_are_relative_to_file_and_scalars_keep_their_spelling(tmp_path):
    (tmp_path / "system.txt").write_bytes("\ufeffBe brief.\r\nBe kind.\r\n".encode())
    (tmp_path / "schema.yaml").write_text("type: number\nminimum: 0.50")

    definition = load_text(
        tmp_path,
        """
x-base: &base {model: "a:b", settings: {temperature: 0.70}}
title: 1.10
set:
  cases: [{prompt: no, expected: [010, 1.10, 7, 12:30], call: {amount: 1.50}}]
  prompt_column: prompt
columns:
  - {<<: *base, name: 010, system: "file://system.txt", prompt: '\\file://literal'}
  - logged
checks: [not-contains=no, {kind: equals, value: 1.10}, json-schema=schema.yaml,
  {kind: not-tool-call}]
out: results.csv
""",
    )

    column = definition.columns[0]
    assert (definition.title, column.name, column.settings.temperature) == ("1.10", "010", 0.7)
    assert (column.system, column.prompt) == ("Be brief.\nBe kind.", ["file://literal"])
    assert definition.set.cases == [
        {"prompt": "no", "expected": ["010", "1.10", 7, "12:30"], "call": {"amount": 1.5}}
    ]
    assert [(check.label, check.value) for check in definition.checks] == [
        ("not-contains", "no"),
        ("equals", "1.10"),
        ("json-schema", None),
        ("not-tool-call", None),
    ]
    assert definition.checks[2].json_schema == {"type": "number", "minimum": 0.5}
    assert definition.out == [str(tmp_path / "results.csv")]


ALIAS_BOMB = "x-0: &a0 [aaaaaaaaaa]\n" + "".join(
    f"x-{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]\n" for n in range(1, 12)
)


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        (
            "columns:\n  - model: a:b\n    settings:\n      temprature: 1",
            "line 5, columns[0].settings.temprature: There is no field temprature here. "
            "Did you mean temperature?",
        ),
        ("columns: [gpt]", "line 2, columns[0]: A model is named provider:model"),
        ("columns:\n  - name: a", "line 3, columns[0]: Give either `model` or `http`"),
        ("checks:\n  - auto\n  - contian", "line 4, checks[1]: There is no check named contian"),
        ("prompt: file://missing.txt", "line 2, prompt: Cannot read"),
        ("prompt: {{text}}", "line 2, prompt: A value that starts with {{ must be in quotes"),
        ("limit: 1\nlimit: 2", "line 3: The field limit is given twice"),
        ("gates:\n  min_pass_rate: 90", "line 3, gates.min_pass_rate: Input should be less"),
        ("title: a: b", "line 2: Invalid YAML"),
        ("title: !!python/name:os.getcwd x", "line 2, title: The YAML tag"),
        ("title: *missing", "line 2, title: The anchor &missing"),
        ("title: " + "[" * 500, "line 2: Values may nest 64 deep"),
        ("---\nset: b.csv", "line 3: The file may hold only one"),
        (ALIAS_BOMB, "The aliases expand to more than 32 MB"),
    ],
    ids=lambda value: value[:20],
)
def test_error_names_file_line_and_field(tmp_path, text, expected_message):
    with pytest.raises(InvalidInputError) as error:
        load_text(tmp_path, f"set: a.csv\n{text}")

    assert str(error.value).startswith(f"{tmp_path / 'experiment.yaml'}, line ")
    assert expected_message in str(error.value)


def test_json_is_experiment_file_only_with_its_fields(tmp_path):
    documents = [{"set": "a.csv", "columns": []}, {"data": [{"prompt": "a"}]}, [{"prompt": "a"}]]
    for index, document in enumerate(documents):
        (path := tmp_path / "file.json").write_text(json.dumps(document))
        assert is_experiment_file(path) == (index == 0)
