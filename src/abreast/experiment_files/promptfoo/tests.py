"""Loads promptfoo's tests, merges `defaultTest` and scenarios, and expands array variables."""

import base64
import csv
import io
import itertools
import mimetypes
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from abreast.cases.promptfoo_assertions import parse_assertion_text
from abreast.core import limits
from abreast.core.errors import InvalidInputError
from abreast.experiment_files.local_files import (
    FILE_SCHEME,
    read_binary_file,
    read_text_file,
    resolve_path,
)
from abreast.experiment_files.promptfoo import references
from abreast.experiment_files.promptfoo.javascript_values import (
    WHITESPACE,
    convert_to_string,
    dump_json,
)
from abreast.experiment_files.yaml_nodes import Node, load_yaml_file, parse_yaml

_TEST_FIELDS = ("description", "vars", "assert", "options", "metadata")
_OPTION_FIELDS = (
    *("prefix", "suffix", "provider"),
    *("disableVarExpansion", "disableDefaultAsserts", "runSerially"),
)
_PLACEHOLDER_PATTERN = re.compile(r"\{\{\s*(\w+)\s*\}\}", re.ASCII)
_MAX_VARIABLE_DEPTH = 5


@dataclass(frozen=True)
class ExpandedTest:
    """One combination of a test's variables."""

    node: Node
    variables: dict[str, Any]
    assertions: list[Node]
    options: dict[str, Node]
    description: str | None
    metadata: dict[str, Any]
    variable_templates: tuple[str, ...] = ()
    """The variables' values that had template syntax before they were resolved."""

    def get_option(self, name: str) -> Any:
        return self.options[name].to_value() if name in self.options else None


def iter_tests(config: Node, directory: Path) -> Iterator[ExpandedTest]:
    """Yield the tests of `config` in promptfoo's order."""
    default_node = config.get("defaultTest")
    default = _parse_test(
        references.load_data_node(default_node or config.wrap_value({}), directory), directory
    )
    scenarios = config.get("scenarios")
    tests = _load_tests(config.get("tests"), directory)
    if not tests and not scenarios:
        tests = [_parse_test(config.wrap_value({}), directory)]
    scenario_tests = _iter_scenario_tests(scenarios, directory) if scenarios else ()
    count = 0
    for own_test in itertools.chain(tests, scenario_tests):
        test = _merge_tests(default, own_test)
        if test.get_option("disableDefaultAsserts"):
            test = replace(test, assertions=own_test.assertions)
        with test.node.locate_errors():
            for variables in _iter_combinations(test, directory):
                if (count := count + 1) > limits.EXPERIMENT_ROWS:
                    raise InvalidInputError(f"The limit is {limits.EXPERIMENT_ROWS:,} cases.")
                yield replace(
                    test,
                    variables=_resolve_variables(variables, directory),
                    variable_templates=tuple(
                        text
                        for text in variables.values()
                        if isinstance(text, str) and "{{" in text
                    ),
                )


def _merge_tests(default: ExpandedTest, test: ExpandedTest) -> ExpandedTest:
    return replace(
        test,
        variables=default.variables | test.variables,
        assertions=default.assertions + test.assertions,
        options=default.options | test.options,
        metadata=default.metadata | test.metadata,
    )


def _iter_scenario_tests(scenarios: Node, directory: Path) -> Iterator[ExpandedTest]:
    for entry in scenarios.list_items():
        for scenario in references.load_data_node(entry, directory).list_items():
            scenario.reject_other_fields("description", "config", "tests")
            tests = _load_tests(scenario.get("tests") or scenario.wrap_value([{}]), directory)
            for shared in _load_tests(scenario.require_field("config"), directory):
                yield from (_merge_tests(shared, test) for test in tests)


def _load_tests(node: Node | None, directory: Path) -> list[ExpandedTest]:
    tests = []
    for entry in node.list_items() if node else ():
        if not isinstance(entry.content, str):
            tests.append(_parse_test(entry, directory))
            continue
        with entry.locate_errors():
            for path in references.require_files(entry.content, directory):
                tests += [_parse_test(test, path.parent) for test in _iter_file_tests(path)]
    return tests


def _iter_file_tests(path: Path) -> Iterator[Node]:
    if path.suffix in references.DATA_SUFFIXES:
        yield from references.resolve_pointers(load_yaml_file(path)).list_items()
    elif path.suffix == ".jsonl":
        for number, line in enumerate(read_text_file(path).split("\n"), 1):
            if line.strip():
                location = Node(None, path, number)
                try:
                    yield location.wrap_value(parse_yaml(line, path).to_value())
                except InvalidInputError:
                    raise location.create_error("The line is not valid JSON.") from None
    elif path.suffix == ".csv":
        csv.field_size_limit(max(csv.field_size_limit(), limits.PROMPT_BYTES))
        reader = csv.DictReader(io.StringIO(read_text_file(path), newline=""))
        try:
            for row in reader:
                location = Node(None, path, reader.line_num)
                with location.locate_errors():
                    yield location.wrap_value(_convert_csv_row(row))
        except csv.Error as error:
            raise Node(None, path, reader.line_num).create_error(error) from None
    else:
        raise InvalidInputError(f"Tests in {path.name} have no equivalent. Save them as CSV.")


def _convert_csv_row(row: Mapping[str, str]) -> dict[str, Any]:
    if None in row or None in row.values():
        raise InvalidInputError("The row and the header have different numbers of cells.")
    test: dict[str, Any] = {"vars": {}, "assert": [], "options": {}, "metadata": {}}
    cells = {name.strip(): value for name, value in row.items()}
    for name, value in cells.items():
        if not name.startswith("__"):
            test["vars"][name] = value
        elif not value.strip() or name == "__metric" or name.startswith("__config:"):
            continue
        elif name.startswith("__expected"):
            assertion = parse_assertion_text(value.strip())
            test["assert"].append(assertion | {"metric": cells.get("__metric")})
        elif name in ("__prefix", "__suffix"):
            test["options"][name[2:]] = value
        elif name.startswith("__metadata"):
            test["metadata"][name.partition(":")[2].removesuffix("[]")] = value
        else:
            test[name[2:]] = value
    for name, value in cells.items():
        if name.startswith("__config:") and value.strip():
            match = re.fullmatch(r"__config:__expected([1-9][0-9]*)?:threshold", name)
            if not match or not re.fullmatch(r"\s*[0-9]*\.?[0-9]+\s*", value):
                raise InvalidInputError(f"The column {name} has no equivalent for {value[:50]}.")
            for assertion in test["assert"][int(match[1] or 1) - 1 :][:1]:
                assertion["threshold"] = float(value)
    return test


def _parse_test(node: Node, directory: Path) -> ExpandedTest:
    if generator := node.get("path"):
        raise generator.create_error(f"The test generator {generator.content} has no equivalent.")
    node.reject_other_fields(*_TEST_FIELDS)
    empty = node.wrap_value({})
    options = node.get("options") or empty
    options.reject_other_fields(*_OPTION_FIELDS)
    variables: dict[str, Any] = {}
    for source in (node.get("vars") or empty).list_items():
        documents = [source]
        if isinstance(source.content, str):
            with source.locate_errors():
                documents = [
                    *map(load_yaml_file, references.require_files(source.content, directory))
                ]
        for document in documents:
            variables |= {
                name: item.to_value() for name, item in document.require_mapping().items()
            }
    assertions = [
        assertion
        for entry in (node.get("assert") or node.wrap_value([])).list_items()
        for assertion in references.load_data_node(entry, directory).list_items()
    ]
    metadata = (node.get("metadata") or empty).require_mapping()
    return ExpandedTest(
        node,
        variables,
        assertions,
        {name: value for name, value in options.content.items() if value.content is not None},
        description=str(text.content) if (text := node.get("description")) else None,
        metadata={name: value.to_value() for name, value in metadata.items()},
    )


def _iter_combinations(test: ExpandedTest, directory: Path) -> Iterator[dict[str, Any]]:
    """Yield a combination for each item of a list of strings, and for each file of a glob."""
    if test.get_option("disableVarExpansion"):
        yield test.variables
        return
    choices: list[list[Any]] = []
    for value in test.variables.values():
        if references.is_file_reference(value):
            paths = references.require_files(value, directory)
            choices.append([f"{FILE_SCHEME}{path.absolute()}" for path in paths])
        else:
            is_expanded = isinstance(value, list) and value and isinstance(value[0], str)
            choices.append(value if is_expanded else [value])
    for combination in itertools.product(*choices):
        yield dict(zip(test.variables, combination, strict=True))


def _resolve_variables(variables: dict[str, Any], directory: Path) -> dict[str, Any]:
    """Load the files that `variables` name, and substitute the variables in each other."""
    resolved = {
        name: _load_variable(value, directory) if isinstance(value, str) else value
        for name, value in variables.items()
    }
    names = [name for name, value in resolved.items() if isinstance(value, str) and "{{" in value]
    for name in names * _MAX_VARIABLE_DEPTH:
        if (match := _PLACEHOLDER_PATTERN.search(resolved[name])) and match[1] in resolved:
            value = convert_to_string(resolved[match[1]])
            resolved[name] = resolved[name].replace(match[0], value, 1)
            if len(resolved[name]) > limits.PROMPT_BYTES:
                raise InvalidInputError(limits.PROMPT_TOO_LARGE_MESSAGE)
    return resolved


def _load_variable(value: str, directory: Path) -> str:
    if not value.startswith((FILE_SCHEME, "package:")):
        return value.removesuffix("\n")
    references.reject_script(value)
    path = resolve_path(value, directory)
    media_type = mimetypes.guess_file_type(path)[0] or ""
    if path.suffix in (".yaml", ".yml"):
        return dump_json(load_yaml_file(path).to_value())
    if media_type.startswith("image/"):
        return f"data:{media_type};base64,{base64.b64encode(read_binary_file(path)).decode()}"
    if media_type.startswith(("audio/", "video/", "application/pdf")):
        raise InvalidInputError(f"A variable from the {media_type} file {value} has no equivalent.")
    return read_text_file(path).strip(WHITESPACE)
