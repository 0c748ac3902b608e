"""The built-in provider kinds. They load through the same entry point group as any plugin."""

from functools import partial

from abreast.providers import listings, sdks
from abreast.providers.local.provider import LocalProvider
from abreast.providers.plugin import Kind, PrefixFormat
from abreast.providers.remote import OllamaProvider, Remote, RemoteKind
from abreast.providers.wire.anthropic import MessagesReader
from abreast.providers.wire.gemini import GeminiReader
from abreast.providers.wire.responses import ResponsesReader

_create_hosted_kind = partial(
    RemoteKind, provider=Remote, needs_key=True, prefix_format=PrefixFormat(accepts_image_urls=True)
)
_create_compatible_kind = partial(
    RemoteKind,
    provider=Remote,
    prefix_format=PrefixFormat(is_verbatim=True, accepts_image_urls=True),
)
_create_self_hosted_kind = partial(_create_compatible_kind, path="/v1")

KINDS = [
    Kind("local", "This machine", LocalProvider, max_concurrency=1),
    _create_hosted_kind(
        "openai",
        "OpenAI",
        base_url="https://api.openai.com/v1",
        key_variables=("OPENAI_API_KEY",),
        url_variable="OPENAI_BASE_URL",
        kind_elsewhere="openai-compatible",
        prices="openai",
        sdk=sdks.create_responses_factory,
        reader=ResponsesReader,
    ),
    _create_hosted_kind(
        "anthropic",
        "Anthropic",
        base_url="https://api.anthropic.com",
        key_variables=("ANTHROPIC_API_KEY",),
        url_variable="ANTHROPIC_BASE_URL",
        prices="anthropic",
        sdk=sdks.create_anthropic_factory,
        reader=MessagesReader,
        key_header=("x-api-key", "{}"),
        headers=sdks.ANTHROPIC_VERSION_HEADER,
        list_path="/v1/models?limit=1000",
        listing=listings.parse_anthropic_models,
    ),
    _create_hosted_kind(
        "gemini",
        "Google Gemini",
        base_url="https://generativelanguage.googleapis.com",
        key_variables=("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        url_variable="GOOGLE_GEMINI_BASE_URL",
        prices="google",
        sdk=sdks.create_gemini_factory,
        reader=GeminiReader,
        key_header=("x-goog-api-key", "{}"),
        list_path="/v1beta/models?pageSize=1000",
        listing=listings.parse_gemini_models,
        model_in_url=True,
        prefix_format=PrefixFormat(),
    ),
    _create_hosted_kind(
        "mistral",
        "Mistral",
        base_url="https://api.mistral.ai/v1",
        key_variables=("MISTRAL_API_KEY",),
        prices="mistral",
        renamed={"seed": "random_seed", "stream_options": None},
        answer_after_results="(No answer followed.)",
        prefix_format=PrefixFormat(accepts_image_urls=True, call_id_pattern="[A-Za-z0-9]{9}"),
    ),
    _create_hosted_kind(
        "huggingface",
        "Hugging Face",
        base_url="https://router.huggingface.co/v1",
        key_variables=("HF_TOKEN",),
        automatic=False,  # HF_TOKEN is usually set for downloads, not for paid inference.
    ),
    _create_hosted_kind(
        "openrouter",
        "OpenRouter",
        base_url="https://openrouter.ai/api/v1",
        key_variables=("OPENROUTER_API_KEY",),
        sdk=sdks.create_openrouter_factory,
        key_check_path="/key",
        added={"transforms": []},  # Otherwise OpenRouter may truncate the middle of a long prompt.
    ),
    _create_hosted_kind(
        "groq",
        "Groq",
        base_url="https://api.groq.com/openai/v1",
        key_variables=("GROQ_API_KEY",),
        prices="groq",
    ),
    _create_hosted_kind(
        "deepseek",
        "DeepSeek",
        base_url="https://api.deepseek.com",
        key_variables=("DEEPSEEK_API_KEY",),
        prices="deepseek",
        sdk=sdks.create_deepseek_factory,
        renamed={"seed": None},
    ),
    _create_hosted_kind(
        "azure",
        "Azure OpenAI",
        needs_url=True,
        key_variables=("AZURE_OPENAI_API_KEY",),
        url_variable="AZURE_OPENAI_ENDPOINT",
        prices="azure",
        sdk=sdks.create_responses_factory,
        reader=ResponsesReader,
        path="/openai/v1",
        key_header=("api-key", "{}"),
        list_path=None,  # Azure's endpoint lists deployable models, not deployments.
        key_check_path="/models",
    ),
    RemoteKind(
        "ollama",
        "Ollama",
        OllamaProvider,
        base_url="http://127.0.0.1:11434",
        url_variable="OLLAMA_HOST",
        max_concurrency=1,
        list_path="/api/tags",
        listing=listings.parse_ollama_models,
    ),
    _create_self_hosted_kind("llamacpp", "llama.cpp", base_url="http://127.0.0.1:8080/v1"),
    _create_self_hosted_kind("vllm", "vLLM", base_url="http://127.0.0.1:8000/v1"),
    _create_self_hosted_kind("lmstudio", "LM Studio", base_url="http://127.0.0.1:1234/v1"),
    _create_compatible_kind("openai-compatible", "OpenAI-compatible", needs_url=True),
]
