"""Converts promptfoo's providers to models, endpoints and functions."""

import hashlib
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from abreast.core.errors import InvalidInputError
from abreast.experiment_files.loaded import ProviderAddress
from abreast.experiment_files.promptfoo import references
from abreast.experiment_files.promptfoo.nunjucks import render_nunjucks
from abreast.experiment_files.yaml_nodes import Node

_PROVIDER_NAMES = {
    "openai:chat": "openai",
    "openai:responses": "openai",
    "openai": "openai",
    "anthropic:messages": "anthropic",
    "anthropic": "anthropic",
    "google": "gemini",
    "mistral:chat": "mistral",
    "mistral": "mistral",
    "azure:chat": "azure",
    "azure:responses": "azure",
    "azureopenai:chat": "azure",
    "ollama:chat": "ollama",
    "huggingface:chat": "huggingface",
    "openrouter": "openrouter",
    "groq": "groq",
    "deepseek": "deepseek",
}
_OTHER_API_PATTERN = re.compile(
    r"(agents?|assistant|chatkit|claude-(agent-sdk|code)|codex(-sdk|-app-server|-desktop)?"
    r"|completion|embeddings?|image|live|moderation|realtime|responses|transcription|tts|speech"
    r"|video)(:|$)"
)
_SETTING_NAMES = {
    **{name: name for name in ("temperature", "top_p", "max_tokens", "seed", "reasoning_effort")},
    **dict.fromkeys(
        ("max_completion_tokens", "max_output_tokens", "maxOutputTokens", "num_predict"),
        "max_tokens",
    ),
    "topP": "top_p",
    "num_ctx": "context_window",
}
_VARIABLE_PREFIXES = {"gemini": "GOOGLE"}
_NATIVE_URL_VARIABLES = {"openai": "OPENAI_BASE_URL", "anthropic": "ANTHROPIC_BASE_URL"}
_ADDRESS_FIELDS = ("apiBaseUrl", "apiHost", "apiKey", "apiKeyEnvar")
_IGNORED_FIELDS = ("maxRetries", "omitDefaults", "apiKeyRequired", "stream")
# promptfoo sends a temperature of 0 and a limit of 1,024 tokens to these, unless they are set.
_PROVIDERS_WITH_DEFAULTS = ("openai", "anthropic", "azure", "openrouter", "groq", "deepseek")
_REASONING_MODEL_PATTERN = re.compile(r"(^|/)(ft:)?(o[134]|gpt-[5-9])")
_RESPONSE_PATH_PATTERN = re.compile(r"\s*json((?:\.\w+|\[\d+\])+)\s*")
_ENDPOINT_VARIABLE_PATTERN = re.compile(r"\{\{\s*([A-Za-z_][\w.]*)\s*\}\}")


@dataclass(frozen=True)
class Provider:
    node: Node
    id: str
    label: str | None
    config: dict[str, Node]
    prompt_references: list[str] | None
    """The labels of the prompts that this provider runs, or None for all."""

    @property
    def is_http(self) -> bool:
        return self.id in ("http", "https") or self.id.startswith(("http://", "https://"))

    @property
    def is_python(self) -> bool:
        return bool(re.fullmatch(r"(file://|python:).*\.py(:[\w.]+)?", self.id))


def iter_providers(node: Node, directory: Path, *, may_load: bool = True) -> Iterator[Provider]:
    for entry in node.list_items():
        if isinstance(entry.content, str):
            if may_load and entry.content.endswith(references.DATA_SUFFIXES):
                document = references.load_data_node(entry, directory)
                yield from iter_providers(document, directory, may_load=False)
            else:
                yield Provider(entry, entry.content, None, {}, None)
            continue
        if id_node := entry.get("id"):
            provider_id, label = id_node.require_text(), None
        elif len(entry.content) == 1:
            [(provider_id, entry)] = entry.content.items()
            label = entry.get("id")
        else:
            raise entry.create_error("The field id is required.")
        entry.reject_other_fields("id", "label", "config", "prompts", "delay")
        label = entry.get("label") or label
        config = references.load_data_node(entry.get("config") or entry.wrap_value({}), directory)
        prompts = entry.get("prompts")
        yield Provider(
            entry,
            provider_id,
            label and str(label.content),
            {name: item for name, item in config.require_mapping().items() if config.get(name)},
            [item.require_text() for item in prompts.list_items()] if prompts else None,
        )


@dataclass
class ModelConverter:
    """Converts providers to model names and settings, and collects the addresses that they name."""

    directory: Path
    config_environment: Mapping[str, str]
    addresses: dict[str, ProviderAddress] = field(default_factory=dict)
    needs_prices: bool = False
    """Whether a model at another address gets OpenAI's list price, as it does in promptfoo."""

    def convert_model(
        self, provider: Provider, overrides: Node | None = None
    ) -> tuple[str, dict[str, Any]]:
        """Return the model name and the settings of `provider`, with a prompt's `overrides`."""
        with provider.node.locate_errors():
            name, model_id = _split_provider_id(self.render_environment(provider.id))
        config = provider.config | (overrides.require_mapping() if overrides else {})
        if nested := config.pop("generationConfig", None):
            config |= nested.require_mapping()
        settings: dict[str, Any] = {}
        is_reasoning_model = _REASONING_MODEL_PATTERN.search(model_id)
        omits_defaults = "omitDefaults" in config and config["omitDefaults"].content
        if name in _PROVIDERS_WITH_DEFAULTS and not is_reasoning_model and not omits_defaults:
            settings = {"temperature": 0, "max_tokens": 1024}
        for key, value in config.items():
            if is_reasoning_model and key in ("temperature", "max_tokens"):
                continue  # promptfoo does not send these to a reasoning model.
            if key in _SETTING_NAMES:
                settings[_SETTING_NAMES[key]] = value
            elif key == "reasoning" and value.require_mapping().keys() == {"effort"}:
                settings["reasoning_effort"] = value.require_field("effort")
            elif key == "response_format":
                settings["output_schema"] = self._load_output_schema(value)
            elif key not in (*_ADDRESS_FIELDS, *_IGNORED_FIELDS):
                raise value.create_error(f"The provider setting {key} has no equivalent.")
        with provider.node.locate_errors():
            connection = self._register_address(name, "responses" in provider.id.split(":"), config)
        if self.needs_prices and name == "openai" and connection in self.addresses:
            self.addresses[connection].list_priced_models.add(model_id)
        return f"{connection}:{model_id}", settings

    def render_environment(self, text: str) -> str:
        environment = {**os.environ, **self.config_environment}
        for name in re.findall(r"\{\{\s*env\.(\w+)\s*\}\}", text):
            if name not in environment:
                raise InvalidInputError(f"The environment variable {name} is not set.")
        return render_nunjucks(text, {"env": environment})

    def _load_output_schema(self, node: Node) -> object:
        response_format = references.load_data_node(node, self.directory)
        if (format_type := response_format.require_field("type").content) != "json_schema":
            raise node.create_error(f"The response_format {format_type} has no equivalent.")
        schema = (response_format.get("json_schema") or response_format).require_field("schema")
        return references.load_data_node(schema, self.directory).to_value()

    def _register_address(self, name: str, uses_responses: bool, config: dict[str, Node]) -> str:
        """Return the name of the provider that has the address and the key in `config`."""
        fields = {
            key: self.render_environment(str(config[key].content))
            for key in _ADDRESS_FIELDS
            if key in config
        }
        base_url = _build_base_url(name, fields.get("apiHost"), fields.get("apiBaseUrl"))
        key_variable = f"{_VARIABLE_PREFIXES.get(name, name.upper())}_API_KEY"
        api_key = fields.get("apiKey") or self.config_environment.get(key_variable)
        base_url = base_url or _find_base_url(name, self.config_environment)
        if not base_url and (base_url := _find_base_url(name, os.environ)):
            is_connected = base_url == os.environ.get(_NATIVE_URL_VARIABLES.get(name, ""))
            if is_connected and not api_key and not (self.needs_prices and name == "openai"):
                return name
            api_key = api_key or os.environ.get(key_variable)
        if variable := fields.get("apiKeyEnvar"):
            api_key = fields.get("apiKey") or self.render_environment(f"{{{{env.{variable}}}}}")
        if not base_url:
            if api_key and api_key not in os.environ.values():
                raise InvalidInputError(
                    f"An apiKey without apiBaseUrl has no equivalent. Connect the provider {name} "
                    "with that key, and remove it here."
                )
            return name
        if name == "azure":
            raise InvalidInputError("Set AZURE_OPENAI_ENDPOINT in place of an address here.")
        kind = "openai-compatible" if name == "openai" and not uses_responses else name
        address = ProviderAddress(kind, base_url.rstrip("/"), api_key)
        host = re.sub(r"[^A-Za-z0-9]+", "-", urlsplit(base_url).netloc.rpartition("@")[2])
        digest = hashlib.sha256(f"{kind} {address.base_url}".encode()).hexdigest()[:4]
        provider_name = f"{host[:30].strip('-') or name}-{digest}"
        while self.addresses.setdefault(provider_name, address) != address:
            provider_name += "x"  # The same address with another key.
        return provider_name


def _build_base_url(name: str, host: str | None, base_url: str | None) -> str | None:
    return f"https://{host}{'' if name in ('anthropic', 'gemini') else '/v1'}" if host else base_url


def _find_base_url(name: str, variables: Mapping[str, str]) -> str | None:
    """Return the address that promptfoo's environment `variables` give the provider `name`."""
    prefix = _VARIABLE_PREFIXES.get(name, name.upper())
    base_url = variables.get(f"{prefix}_API_BASE_URL") or variables.get(f"{prefix}_BASE_URL")
    return _build_base_url(name, variables.get(f"{prefix}_API_HOST"), base_url)


def _split_provider_id(provider_id: str) -> tuple[str, str]:
    for prefix, name in _PROVIDER_NAMES.items():
        if provider_id.startswith(f"{prefix}:"):
            model_id = provider_id.removeprefix(f"{prefix}:")
            if model_id and not _OTHER_API_PATTERN.match(model_id):
                return name, model_id
            break
    raise InvalidInputError(
        f"The provider {provider_id[:200]} has no equivalent. For an OpenAI-compatible server, "
        "write openai:chat:MODEL with apiBaseUrl."
    )


def convert_endpoint(provider: Provider, variables_field: str) -> dict[str, Any]:
    """Return the `http` field of a column for an HTTP `provider`."""
    config = provider.node.wrap_value(provider.config)
    config.reject_other_fields(
        "url", "method", "headers", "body", "transformResponse", "responseParser", "maxRetries"
    )
    transform = config.get("transformResponse") or config.get("responseParser")
    if not transform or not (path := _RESPONSE_PATH_PATTERN.fullmatch(str(transform.content))):
        raise (transform or provider.node).create_error(
            "Only a transformResponse that is a path, such as json.answer, has an equivalent."
        )

    def convert_variable(match: re.Match[str]) -> str:
        is_built_in = match[1] == "prompt" or match[1].startswith("env.")
        return match[0] if is_built_in else f"{{{{{variables_field}.{match[1]}}}}}"

    def convert_node(node: Node) -> object:
        if isinstance(node.content, dict):
            return {name: convert_node(item) for name, item in node.content.items()}
        if isinstance(node.content, list):
            return [*map(convert_node, node.content)]
        if not isinstance(node.content, str):
            return node
        if re.search(r"\{[{%]|^file://", _ENDPOINT_VARIABLE_PATTERN.sub("", node.content)):
            raise node.create_error("In a request, only plain {{variables}} have an equivalent.")
        return _ENDPOINT_VARIABLE_PATTERN.sub(convert_variable, node.content)

    if (body := config.get("body")) and isinstance(body.content, str):
        raise body.create_error("A body that is a string has no equivalent. Write it as a mapping.")
    fields = {"url": provider.node.wrap_value(provider.id), "method": config.wrap_value("GET")}
    fields |= {
        name: node for name in ("url", "method", "headers", "body") if (node := config.get(name))
    }
    return {name: convert_node(node) for name, node in fields.items()} | {
        "text_path": path[1].lstrip(".")
    }
