"""Converts a promptfoo configuration: each provider with each prompt is a column."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from abreast.cases.models import SetOptions
from abreast.core import limits
from abreast.core.errors import InvalidInputError
from abreast.experiment_files.loaded import LoadedExperiment
from abreast.experiment_files.models import ExperimentFile
from abreast.experiment_files.promptfoo import references
from abreast.experiment_files.promptfoo.assertions import CHECKS_FIELD, AssertionConverter
from abreast.experiment_files.promptfoo.case_table import TAGS_FIELD, CaseTable
from abreast.experiment_files.promptfoo.nunjucks import render_nunjucks
from abreast.experiment_files.promptfoo.prompts import (
    Prompt,
    load_prompts,
    parse_anthropic_messages,
    parse_messages,
    wrap_as_message,
)
from abreast.experiment_files.promptfoo.providers import (
    ModelConverter,
    Provider,
    convert_endpoint,
    iter_providers,
)
from abreast.experiment_files.promptfoo.python_code import (
    VARIABLES_FIELD,
    PythonRunner,
    echo_prompt,
)
from abreast.experiment_files.promptfoo.tests import iter_tests
from abreast.experiment_files.validation import validate_node
from abreast.experiment_files.yaml_nodes import Node
from abreast.user_code.endpoint import remove_url_secrets

_CONVERTED_FIELDS = (
    *("description", "prompts", "providers", "targets", "tests", "defaultTest", "scenarios"),
    *("env", "evaluateOptions", "commandLineOptions", "assertionTemplates", "definitions"),
    *("$schema", "$defs"),
)
# These cannot change whether a cell passes.
_IGNORED_FIELDS = (
    *("outputPath", "sharing", "tags", "metadata", "derivedMetrics", "tracing"),
    *("writeLatestResults", "outputs"),
)
_CONVERTED_OPTIONS = {"repeat": "repeats", "maxConcurrency": "concurrency"}
_IGNORED_OPTIONS = ("cache", "delay", "showProgressBar", "progressBar", "share", "table", "verbose")
_SETTING_VARIABLE_PATTERN = re.compile(
    r"(OPENAI|ANTHROPIC)_(TEMPERATURE|MAX_(COMPLETION_)?TOKENS|TOP_P|STOP|\w+_PENALTY)"
    r"|PROMPTFOO_(DISABLE_(TEMPLAT\w+|VAR_EXPANSION|JSON_AUTOESCAPE|REF_PARSER|MULTIMEDIA\w+)"
    r"|CSV_DELIMITER|PROMPT_SEPARATOR|PASS_RATE_THRESHOLD|EVAL_TIMEOUT_MS|MAX_EVAL_TIME_MS|PYTHON)"
)
_TAG_PATTERN = re.compile(r"\{[{%][^{}]*")
_PYTHON_CHECK_NAME = "promptfoo:python"


def convert_config(document: Node, directory: Path) -> LoadedExperiment:
    """Return the experiment of the configuration `document`.

    Raises `InvalidInputError` for anything that has no equivalent and could change a result.
    """
    anchor_fields = [name for name in document.content if name.startswith("x-")]
    document.reject_other_fields(*_CONVERTED_FIELDS, *_IGNORED_FIELDS, *anchor_fields)
    config = references.resolve_pointers(document)
    ignored_names = [
        name for name in _IGNORED_FIELDS if (node := config.get(name)) and node.content
    ]
    fields: dict[str, Any] = {}
    for options in filter(None, map(config.get, ("evaluateOptions", "commandLineOptions"))):
        options.reject_other_fields(*_CONVERTED_OPTIONS, *_IGNORED_OPTIONS)
        ignored_names += filter(options.get, _IGNORED_OPTIONS)
        fields |= {
            new: node for old, new in _CONVERTED_OPTIONS.items() if (node := options.get(old))
        }
    models, python = ModelConverter(directory, _load_environment(config)), PythonRunner(directory)
    providers_node = config.get("targets") or config.require_field("providers")
    providers = list(iter_providers(providers_node, directory))
    prompts = load_prompts(config.get("prompts") or config.wrap_value("{{prompt}}"), directory)
    environment = {**os.environ, **models.config_environment}
    table = CaseTable(list(iter_tests(config, directory)), environment)
    assertions = AssertionConverter(models, python)
    for row, test, scope in zip(table.rows, table.tests, table.scopes, strict=True):
        row |= assertions.convert_test(test, scope)
    models.needs_prices = "cost" in assertions.kinds
    builder = _ColumnBuilder(models, python, table)
    columns = list(builder.iter_columns(providers, prompts))
    if not 0 < len(columns) <= limits.CHATS_PER_SESSION:
        raise providers_node.create_error(
            f"The providers and prompts make {len(columns)} columns. An experiment has from 1 to "
            f"{limits.CHATS_PER_SESSION}."
        )
    if "python" in assertions.kinds:
        builder.functions[_PYTHON_CHECK_NAME] = python.run_assertions
        fields["checks"] = [{"kind": "python", "value": _PYTHON_CHECK_NAME, "name": "python"}]
    if "judge" in assertions.kinds:
        model_names = (column.get("model") for column in columns if column.get("settings"))
        fields["judge"] = assertions.grader or next(model_names, None)
    if description := config.get("description"):
        fields["title"] = " ".join(str(description.content).split())[:200] or None
    fields |= {
        "set": {"name": document.file.name, "cases": [{}], **_build_set_options(table)},
        "columns": columns,
    }
    definition = validate_node(ExperimentFile, config.wrap_value(fields), {"directory": directory})
    definition.set.cases = table.rows
    ignored_names += ["delay"] * any(_has_delay(provider) for provider in providers)
    notes = list(_iter_notes(ignored_names, assertions.kinds, models))
    passes_variables = "python" in assertions.kinds or any(item.is_python for item in providers)
    unused_names = [] if passes_variables else _find_unused_variables(table, prompts, providers)
    return LoadedExperiment(
        definition, directory, notes, unused_names, models.addresses, builder.functions
    )


def _find_unused_variables(
    table: CaseTable, prompts: list[Prompt], providers: list[Provider]
) -> list[str]:
    """Return the variables whose names are in no template tag."""
    templates = {prompt.template for prompt in prompts}
    templates.update(str(provider.node.to_value()) for provider in providers)
    names: dict[str, None] = {}
    for test in table.tests:
        names |= dict.fromkeys(test.variables)
        templates.update(
            str(node.to_value()) for node in (*test.assertions, *test.options.values())
        )
        templates.update(test.variable_templates)
    tags = " ".join(tag for text in templates for tag in _TAG_PATTERN.findall(text))
    words = set(re.findall(r"\w+", tags))
    return [name for name in names if name not in words]


def _build_set_options(table: CaseTable) -> dict[str, str]:
    """Turn off the detection of roles, which would also look at the names of the variables."""
    options = {name: "" for name in SetOptions.model_fields if name.endswith("_column")}
    has_tags = any(TAGS_FIELD in row for row in table.rows)
    return options | {"check_column": CHECKS_FIELD, "tag_column": TAGS_FIELD if has_tags else ""}


def _has_delay(provider: Provider) -> bool:
    return isinstance(provider.node.content, dict) and bool(provider.node.get("delay"))


def _load_environment(config: Node) -> dict[str, str]:
    """Return the variables in `env`. One that would change promptfoo's results is rejected."""
    for name in filter(_SETTING_VARIABLE_PATTERN.fullmatch, os.environ):
        raise InvalidInputError(f"The environment variable {name} has no equivalent. Unset it.")
    variables = {}
    for name, node in (config.get("env") or config.wrap_value({})).require_mapping().items():
        if _SETTING_VARIABLE_PATTERN.fullmatch(name):
            raise node.create_error(f"The variable {name} has no equivalent.")
        with node.locate_errors():
            variables[name] = render_nunjucks(node.source, {"env": dict(os.environ)})
    return variables


@dataclass
class _ColumnBuilder:
    models: ModelConverter
    python: PythonRunner
    table: CaseTable
    functions: dict[str, Callable[..., Any]] = field(default_factory=dict)

    def iter_columns(self, providers: list[Provider], prompts: list[Prompt]) -> Iterator[Node]:
        names: list[str] = []
        for provider in providers:
            selected = provider.prompt_references
            for reference in selected or ():
                if not any(prompt.matches_reference(reference) for prompt in prompts):
                    raise provider.node.create_error(f"No prompt is labelled {reference}.")
            for number, prompt in enumerate(prompts, 1):
                if selected is not None and not any(map(prompt.matches_reference, selected)):
                    continue
                name = (provider.label or remove_url_secrets(provider.id))[:100]
                if prompts[1:]:
                    name += f", {(prompt.label or f'prompt {number}')[:90]}"
                names.append(name)
                suffix = f" ({count})" if (count := names.count(name)) > 1 else ""
                with provider.node.locate_errors():
                    fields = self._convert_column(provider, prompt)
                yield provider.node.wrap_value({"name": name + suffix} | fields)

    def _convert_column(self, provider: Provider, prompt: Prompt) -> dict[str, Any]:
        if not (provider.is_http or provider.is_python or provider.id == "echo"):
            model, settings = self.models.convert_model(provider, prompt.config)
            is_anthropic = provider.id.startswith("anthropic:")
            parser = parse_anthropic_messages if is_anthropic else parse_messages
            prompt_fields = self.table.add_prompt(prompt, parser)
            return {"model": model, "settings": settings, **prompt_fields}
        if prompt.config:
            raise prompt.config.create_error(f"It has no equivalent for {provider.id}.")
        prompt_fields = self.table.add_prompt(prompt, wrap_as_message)
        if provider.is_http:
            if prompt.template.lstrip().startswith(("[", '{"')):
                raise prompt.node.create_error("A JSON prompt for an endpoint has no equivalent.")
            return {"http": convert_endpoint(provider, VARIABLES_FIELD), **prompt_fields}
        name = "python:" + provider.id.removeprefix("file://").removeprefix("python:")
        if provider.is_python:
            if executable := provider.config.get("pythonExecutable"):
                raise executable.create_error("The setting pythonExecutable has no equivalent.")
            name += f"#{len(self.functions) + 1}" if name in self.functions else ""
            config = {key: node.to_value() for key, node in provider.config.items()}
            self.functions[name] = self.python.create_provider(provider.id, config)
        else:
            self.functions[name] = echo_prompt
        return {"model": name, **prompt_fields}


def _iter_notes(ignored_names: list[str], kinds: set[str], models: ModelConverter) -> Iterator[str]:
    if ignored_names:
        yield f"Ignored, as they change no result: {', '.join(dict.fromkeys(ignored_names))}."
    if "judge" in kinds:
        yield "Rubrics use Abreast's judge prompt, so grades may differ from promptfoo's."
    if "similarity" in kinds:
        yield "`similar` uses the library's embedder, so scores may differ from promptfoo's."
    for address in models.addresses.values():
        if names := [name for name, key in os.environ.items() if key and key == address.api_key]:
            yield f"The key in {names[0]} is for {address.base_url}, and a run sends it there."
        elif not address.api_key and os.environ.get("OPENAI_API_KEY"):
            yield (
                f"No key is sent to {address.base_url}. To send one, set apiKeyEnvar, such as "
                "OPENAI_API_KEY, beside apiBaseUrl."
            )
