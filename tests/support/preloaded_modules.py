"""The modules that the fork server imports once, for all the commands that it forks."""

import gc
import importlib
import os
import pkgutil

from tests.support.lab import get_clean_environment

for name in os.environ.keys() - get_clean_environment().keys():  # An import could read them.
    del os.environ[name]

gc.disable()
for name in (
    "abreast.server.app",
    "abreast.cli.ask",
    "abreast.cli.backup",
    "abreast.cli.doctor",
    "abreast.cli.library",
    "abreast.cli.serve",
    "abreast.cli.users",
    "abreast.live.replicated_log",
    "abreast.providers.kinds",
    "abreast.providers.wire.chat_client",
    "abreast.tools.mcp_source",
    "genai_prices.data",
    "prometheus_client",
    "pydantic_ai.models.openai",
    "pydantic_ai.providers.openai_compatible",
    "uvicorn.protocols.http.auto",
):
    importlib.import_module(name)
run = importlib.import_module("abreast.cli.run")
for module in pkgutil.iter_modules(run.__path__, f"{run.__name__}."):
    importlib.import_module(module.name)
gc.freeze()  # A collection in a fork would copy every page that holds these objects.
gc.enable()
