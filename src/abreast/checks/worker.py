"""Runs scoring functions in a subprocess, because their running time is unbounded.

Each request is one JSON line on stdin, `[function, cpu_seconds, *arguments]`, where `function` is
`module.name` in `abreast.checks.scoring`. Each response is a `Verdict` as one JSON line on stdout.
"""

import json
import signal
import sys
from importlib import import_module

_MAX_TEXT_LENGTH = 1000


def main() -> None:
    """Handle requests until stdin closes.

    `SIGPROF` terminates the process when a request exceeds its CPU time. Unlike a signal handler,
    that also interrupts native code.
    """
    for line in sys.stdin.buffer:
        path, cpu_seconds, *arguments = json.loads(line)
        module_name, _, name = path.partition(".")
        function = getattr(import_module(f"abreast.checks.scoring.{module_name}"), name)
        signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
        try:
            passed, *texts = function(*arguments)
        except Exception as error:
            passed, texts = None, [f"The check could not be made: {error}", None]
        signal.setitimer(signal.ITIMER_PROF, 0)
        print(
            json.dumps([passed, *(text and text[:_MAX_TEXT_LENGTH] for text in texts)]), flush=True
        )


if __name__ == "__main__":
    main()
