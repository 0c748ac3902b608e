"""Renders the snapshot on stdin to stdout, in the format named by the first argument."""

import os
import sys
from importlib import import_module

from abreast.exports.documents.source import read_document

# Lower the CPU priority, so that rendering does not delay streaming answers.
os.nice(10)
renderer = import_module(f"abreast.exports.documents.as_{sys.argv[1]}")
with os.fdopen(
    sys.stdout.fileno(), "w", buffering=2**16, encoding="utf-8", newline=""
) as output_file:
    renderer.write_document(read_document(sys.stdin.buffer), output_file)
