"""Calls Python providers and assertions with the arguments that promptfoo passes to them."""

import asyncio
import importlib.util
import inspect
import json
import math
import sys
import textwrap
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path
from typing import Any

from abreast.cases.models import Case
from abreast.core.errors import InvalidInputError
from abreast.experiment_files.local_files import FILE_SCHEME, resolve_path
from abreast.experiment_files.promptfoo.javascript_values import dump_json
from abreast.experiment_files.promptfoo.prompts import Messages
from abreast.user_code.models import SavedAnswer

VARIABLES_FIELD = "variables"
"""The field of a converted case that holds the test's `vars`."""
ASSERTIONS_FIELD = "python_assertions"


def echo_prompt(messages: Messages) -> str:
    return str(messages[-1]["content"])


def compile_assertion(source: str) -> Any:
    """Compile an inline assertion: one expression, or the body of a function."""
    body = textwrap.indent(source, "    ") if "\n" in source else f"    return {source}"
    try:
        return compile(f"def get_assert(output, context):\n{body}", "<assertion>", "exec")
    except (SyntaxError, ValueError) as error:
        raise InvalidInputError(f"The python assertion is invalid: {error}") from None


@dataclass
class PythonRunner:
    """Imports each file on first use, so that reading a configuration runs none of its code."""

    directory: Path
    _modules: dict[Path, object] = field(default_factory=dict)
    _import_lock: threading.Lock = field(default_factory=threading.Lock)

    def resolve_reference(self, reference: str) -> tuple[Path, str]:
        """Return the existing file and the function's name, which may be empty, of `reference`."""
        file_name, _, function_name = reference.removeprefix("python:").rpartition(".py")
        if not (path := resolve_path(f"{file_name}.py", self.directory)).is_file():
            raise InvalidInputError(f"The file {path} does not exist.")
        return path.absolute(), function_name.removeprefix(":")

    def create_provider(self, reference: str, config: dict[str, Any]) -> Callable[..., object]:
        self.resolve_reference(reference)
        options = {"id": reference, "config": {"basePath": str(self.directory), **config}}

        def call_provider(messages: Messages, case: Case) -> object:
            function = self._load_function(reference, "call_api")
            context = {"vars": case.values.get(VARIABLES_FIELD) or {}}
            result = _call_function(function, echo_prompt(messages), options, context)
            if not isinstance(result, dict) or result.get("error") or "output" not in result:
                error = result.get("error") if isinstance(result, dict) else None
                raise InvalidInputError(error or "The provider must return a dict with `output`.")
            output, usage = result["output"], result.get("tokenUsage") or {}
            return {
                "text": output if isinstance(output, str) else dump_json(output),
                "metadata": result.get("metadata") or {},
                "usage": {
                    "input_tokens": usage.get("prompt"),
                    "output_tokens": usage.get("completion"),
                },
                "cost_usd": result.get("cost"),
            }

        return call_provider

    def run_assertions(self, answer: SavedAnswer, case: Case) -> dict[str, object]:
        """Return whether all the Python assertions of `case` pass, and the reason of each."""
        assertions: Any = case.values.get(ASSERTIONS_FIELD) or []
        variables = case.values.get(VARIABLES_FIELD) or {}
        results = []
        for assertion in assertions:
            context = {
                "vars": variables,
                "test": {"vars": variables},
                "prompt": case.turns[-1],
                "config": assertion.get("config") or {},
                "providerResponse": {"output": answer.text, "metadata": answer.metadata},
            }
            try:
                result = _call_function(
                    self._load_assertion(assertion["value"]), answer.text, context
                )
                passed, reason = _interpret_result(result, assertion.get("threshold"))
                results.append((passed != assertion["type"].startswith("not-"), reason))
            except Exception as error:  # In promptfoo, an exception fails the assertion.
                results.append((False, f"The assertion raised {type(error).__name__}: {error}"))
        reasons = [reason for passed, reason in results if not passed] or [r for _, r in results]
        return {
            "passed": all(passed for passed, _ in results),
            "reason": "\n".join(reasons) or "The test has no python assertion.",
        }

    def _load_assertion(self, source: str) -> Any:
        if source.startswith(FILE_SCHEME):
            return self._load_function(source, "get_assert")
        namespace: dict[str, Any] = {"json": json, "math": math}
        exec(compile_assertion(source), namespace)  # noqa: S102 - The user's own configuration.
        return namespace["get_assert"]

    def _load_function(self, reference: str, default_name: str) -> Any:
        path, function_name = self.resolve_reference(reference)
        with self._import_lock:
            if path not in self._modules:
                name = f"promptfoo_module_{len(self._modules)}"
                spec = importlib.util.spec_from_file_location(name, path)
                assert spec  # noqa: S101
                assert spec.loader  # noqa: S101
                sys.path.append(str(path.parent))
                module = sys.modules[name] = importlib.util.module_from_spec(spec)
                spec.loader.exec_module(module)
                self._modules[path] = module
        return reduce(getattr, (function_name or default_name).split("."), self._modules[path])


def _call_function(function: Any, *arguments: object) -> object:
    result = function(*arguments)
    return asyncio.run(result) if inspect.iscoroutine(result) else result


def _interpret_result(result: Any, threshold: float | None) -> tuple[bool, str]:
    reason = f"The assertion returned {str(result)[:200]}."
    if isinstance(result, str):
        result = json.loads(result.lower() if result.lower() in ("true", "false") else result)
    if isinstance(result, bool):
        return result, reason
    if not isinstance(result, dict):
        score = float(result)
        return score > 0 if threshold is None else score >= threshold, reason
    passed = result["pass"] if "pass" in result else result["pass_"]
    meets_threshold = threshold is None or result["score"] >= threshold
    return bool(passed and meets_threshold), str(result.get("reason") or reason)
