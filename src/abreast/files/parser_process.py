"""Runs a file parser in a subprocess, where it cannot hold the server's GIL or exhaust its heap.

The parser reads the file once and writes its rows, as pickled batches, to a second file. The call
is pickled to the subprocess's stdin, and its result or exception to stdout.
"""

import asyncio
import gc
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import IO, Any

from abreast.core import limits
from abreast.core.errors import AbreastError, InvalidInputError, TooLargeError
from abreast.files import formats

type Parser[T] = Callable[[IO[bytes], Callable[[Any], None]], T]
"""A picklable function of the input file and a callback that receives each batch."""

_CPU_TIMEOUT_SECONDS, _PDF_CPU_TIMEOUT_SECONDS = 300, 50
_MAX_IN_PROCESS_BYTES = 16 * 1024
"""An uncompressed file up to this size is parsed faster than a subprocess starts."""


async def run_parser[T](
    parser: Parser[T], file_name: str, input_file: IO[bytes], batch_file: IO[bytes]
) -> T:
    """Run `parser` on `input_file`, write its batches to `batch_file`, and return its result."""
    descriptors = input_file.fileno(), batch_file.fileno()
    _, suffix = formats.split_file_name(file_name)
    is_small = os.fstat(input_file.fileno()).st_size <= _MAX_IN_PROCESS_BYTES
    is_compressed = formats.has_signature(
        input_file, formats.GZIP_SIGNATURE, formats.ZIP_SIGNATURE, formats.PARQUET_SIGNATURE
    )
    if is_small and not is_compressed and suffix not in (".xlsx", ".docx", ".parquet", ".pdf"):
        return await asyncio.to_thread(_call_parser, parser, input_file, batch_file)
    timeout = _PDF_CPU_TIMEOUT_SECONDS if suffix == ".pdf" else _CPU_TIMEOUT_SECONDS
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-Pm", __name__, *map(str, (timeout, *descriptors))),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        pass_fds=descriptors,
        start_new_session=True,
    )
    stdin, stdout, output = process.stdin, process.stdout, b""
    try:
        if stdin and stdout:
            stdin.write(pickle.dumps(parser))
            output = await stdout.read()
            await process.wait()
    finally:
        if stdin:
            stdin.close()  # This terminates the subprocess after a cancellation.
    if process.returncode == -signal.SIGPROF:
        raise TooLargeError(f"Parsing exceeded {timeout} seconds of CPU time. Split the file.")
    if process.returncode:
        raise InvalidInputError(
            f"It is damaged or too large: its parser exited with code {process.returncode}."
        )
    result: T | Exception = pickle.loads(output)  # noqa: S301 - written by `main`
    if isinstance(result, Exception):
        raise result
    return result


def read_batches(batch_file: IO[bytes]) -> Iterator[Any]:
    """Yield the batches that `run_parser` wrote to `batch_file`."""
    batch_file.seek(0)
    with suppress(EOFError):
        while True:
            yield pickle.load(batch_file)  # noqa: S301 - written by `_call_parser`


def split_into_batches[T](
    items: Iterable[T], max_count: int, get_size: Callable[[T], int]
) -> Iterator[list[T]]:
    """Yield lists of `max_count` items, or fewer once their total size exceeds one megabyte."""
    batch, size = [], 0
    for item in items:
        batch.append(item)
        size += get_size(item)
        if len(batch) == max_count or size > limits.MEGABYTE:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _call_parser[T](parser: Parser[T], input_file: IO[bytes], batch_file: IO[bytes]) -> T:
    result = parser(input_file, lambda batch: pickle.dump(batch, batch_file))
    batch_file.flush()
    return result


def _exit_when_stdin_closes() -> None:
    """Exit when the server cancels the call or is killed."""
    os.read(0, 1)
    os._exit(1)


def main(cpu_timeout_seconds: int, input_descriptor: int, batch_descriptor: int) -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Exit silently if the server has been killed.
    try:
        parser = pickle.load(sys.stdin.buffer)  # noqa: S301 - written by `run_parser`
    except EOFError:
        return
    gc.freeze()  # Otherwise each full collection, and the exit, scans the imported modules.
    threading.Thread(target=_exit_when_stdin_closes, daemon=True).start()
    # The default action of SIGPROF terminates the process, in native code too.
    signal.setitimer(signal.ITIMER_PROF, cpu_timeout_seconds)
    try:
        with os.fdopen(input_descriptor, "rb") as file, os.fdopen(batch_descriptor, "wb") as output:
            result = _call_parser(parser, file, output)
    except (AbreastError, OSError) as error:
        result = error
    pickle.dump(result, sys.stdout.buffer)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
