"""Loads promptfoo's prompts, and renders them to the messages that it would send."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from abreast.core.errors import InvalidInputError
from abreast.experiment_files.local_files import FILE_SCHEME, read_text_file
from abreast.experiment_files.promptfoo import references
from abreast.experiment_files.promptfoo.javascript_values import WHITESPACE, dump_json
from abreast.experiment_files.promptfoo.nunjucks import map_strings, render_nunjucks
from abreast.experiment_files.yaml_nodes import Node, parse_yaml

Messages = list[dict[str, Any]]
MessageParser = Callable[[str], Messages]
_PATH_PATTERN = re.compile(r".*\.(j2|jsonl?|md|txt|ya?ml|csv|py|[cm]?[jt]s|sh|rb)(:[\w.]+)?")
_REMOTE_PREFIXES = ("exec:", "portkey://", "langfuse://", "helicone://")
_UNCLOSED_TAG_PATTERN = re.compile(r"\{%[^%]*$|\{\{[^}]*$|\{#[^#]*$", re.MULTILINE)
_ROOT_NAME_PATTERN = re.compile(r"\{\{\s*([A-Za-z_]\w*)[^{}\s|]*\s*(?:\|[^}]+)?\}\}")
_JSON_START_PATTERN = re.compile(r'\{.*\}|\[\s*(["{\[\d-]|true|false|null).*\]', re.DOTALL)


@dataclass(frozen=True)
class Prompt:
    template: str
    node: Node
    label: str | None = None
    id: str | None = None
    config: Node | None = None
    """Provider settings that apply to this prompt only."""

    def matches_reference(self, reference: str) -> bool:
        """Return whether an item of a provider's `prompts` selects this prompt."""
        return any(
            name == reference
            or name.startswith(reference[:-1] if reference.endswith("*") else f"{reference}:")
            for name in filter(None, (self.label or self.template, self.id))
        )


def load_prompts(node: Node, directory: Path) -> list[Prompt]:
    if isinstance(node.content, dict):
        entries = [
            label.wrap_value({"raw": source, "label": label.content})
            for source, label in node.content.items()
        ]
    else:
        entries = node.list_items()
    prompts = []
    for entry in entries:
        fields = (
            entry if isinstance(entry.content, dict) else entry.wrap_value({"raw": entry.content})
        )
        fields.reject_other_fields("raw", "id", "label", "display", "config")
        source = (fields.get("raw") or fields.require_field("id")).require_text()
        label, prompt_id = (
            (child := fields.get(name)) and str(child.content) for name in ("label", "id")
        )
        with entry.locate_errors():
            if not (templates := list(_iter_templates(source, directory))):
                raise InvalidInputError(f"There are no prompts in {source}.")
        prompts += [
            Prompt(template, entry, own_label or label, prompt_id, fields.get("config"))
            for template, own_label in templates
        ]
    if not prompts:
        raise node.create_error("Expected at least one prompt.")
    return prompts


def _iter_templates(source: str, directory: Path) -> Iterator[tuple[str, str | None]]:
    """Yield the templates that `source` is or names, each with its label if the file has one."""
    if source.startswith(_REMOTE_PREFIXES):
        raise InvalidInputError(f"A prompt from {source[:200]} has no equivalent.")
    is_reference = source.startswith(FILE_SCHEME)
    if "\n" in source or not (is_reference or _PATH_PATTERN.fullmatch(source)):
        yield source, None
        return
    # As in promptfoo, a sentence that only ends like a file name is a prompt.
    paths = references.expand_glob(source, directory)
    if (
        not is_reference
        and " " in source
        and not (paths and len(source) < 255 and paths[0].exists())
    ):
        yield source, None
        return
    for path in references.require_files(source, directory):
        text = read_text_file(path)
        match path.suffix:
            case ".txt":
                sections = re.split(r"(?m)^[ \t]*---[ \t]*$", text.replace("\r\n", "\n"))
                yield from ((section.strip(), None) for section in sections if section.strip())
            case ".md" | ".j2":
                yield text, None
            case ".jsonl":
                yield from ((line, None) for line in re.split(r"\r?\n", text) if line)
            case ".csv":
                yield from _iter_csv_templates(text)
            case ".json" | ".yaml" | ".yml":
                yield _convert_data_template(text, path, directory), None
            case _:
                raise InvalidInputError(f"The prompt file {path} has an unsupported extension.")


def _iter_csv_templates(text: str) -> Iterator[tuple[str, str | None]]:
    if "," not in text:
        lines = [line for line in re.split(r"\r?\n", text) if line.strip()]
        has_header = bool(lines) and lines[0].strip().lower() == "prompt"
        yield from ((line, None) for line in lines[has_header:])
        return
    for row in csv.DictReader(io.StringIO(text, newline=""), skipinitialspace=True):
        if template := (row.get("prompt") or "").strip():
            yield template, row.get("label")


def _convert_data_template(text: str, path: Path, directory: Path) -> str:
    """Return the document `text` as JSON, or unchanged if it is valid only after rendering."""

    def load_reference(value: str) -> object:
        if not references.is_file_reference(value):
            return value
        [file] = references.require_files(value, directory)[:1]
        if file.suffix in references.DATA_SUFFIXES:
            return references.load_file_value(value, directory)
        return read_text_file(file)

    try:
        data = json.loads(text) if path.suffix == ".json" else parse_yaml(text, path).to_value()
    except ValueError, RecursionError, InvalidInputError:
        return text
    return dump_json(map_strings(data, load_reference))


def render_prompt(template: str, variables: Mapping[str, object]) -> str:
    """Render `template`. In JSON, each string is rendered, so values need no escaping."""
    try:
        data = json.loads(template)
    except ValueError, RecursionError:
        rendered_variables = {
            name: _render_text(value, variables)
            if isinstance(value, str)
            and all(root in variables for root in _ROOT_NAME_PATTERN.findall(value))
            else value
            for name, value in variables.items()
        }
        return _render_text(template, rendered_variables)
    return dump_json(map_strings(data, lambda text: render_nunjucks(text, variables)), indent=2)


def _render_text(template: str, variables: Mapping[str, object]) -> str:
    if _UNCLOSED_TAG_PATTERN.search(template) and not re.search(r"\{%\s*raw\s*%\}", template):
        return template
    return render_nunjucks(template, variables)


def parse_messages(prompt: str) -> Messages:
    """Return the chat messages in the rendered `prompt`, or else `prompt` as one user message."""
    trimmed = prompt.strip(WHITESPACE)
    try:
        if trimmed.startswith("- role:"):
            messages = parse_yaml(prompt, Path("The rendered prompt")).to_value()
        elif _JSON_START_PATTERN.fullmatch(trimmed):
            messages = json.loads(prompt)
        else:
            return wrap_as_message(prompt)
    except (ValueError, RecursionError) as error:
        raise InvalidInputError(f"The rendered prompt is not valid JSON: {error}") from None
    if not isinstance(messages, list) or not all(
        isinstance(message, dict) and "role" in message and "parts" not in message
        for message in messages
    ):
        raise InvalidInputError("A JSON prompt must be a list of OpenAI-style chat messages.")
    if not messages or messages[-1]["role"] == "assistant":
        raise InvalidInputError("A prompt that ends in an assistant message has no equivalent.")
    return messages


def wrap_as_message(prompt: str) -> Messages:
    """Return `prompt` as one user message, for a provider that takes text."""
    return [{"role": "user", "content": prompt}]


def parse_anthropic_messages(prompt: str) -> Messages:
    """Parse `prompt` as promptfoo's Anthropic provider does.

    Text loses its blank lines and indentation, and a line such as `user: …` starts a message.
    """
    if prompt.lstrip().startswith("[") and _JSON_START_PATTERN.fullmatch(prompt.strip()):
        return parse_messages(prompt)
    system_messages: Messages = []
    messages: Messages = []
    for line in filter(None, (line.strip(WHITESPACE) for line in prompt.split("\n"))):
        role, has_role, text = line.partition(":")
        message = {"role": role, "content": text.strip(WHITESPACE)}
        if has_role and role == "thinking":
            raise InvalidInputError("A prompt's `thinking:` line has no equivalent.")
        if has_role and role == "system":
            system_messages = [message]
        elif has_role and role in ("user", "assistant"):
            messages.append(message)
        elif messages:
            messages[-1]["content"] += f"\n{line}"
        else:
            messages = wrap_as_message(line)
    return parse_messages(json.dumps(system_messages + messages))
