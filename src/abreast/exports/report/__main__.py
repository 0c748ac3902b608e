"""Renders the JSON of a `Report` on stdin to HTML on stdout."""

import os
import sys

from abreast.exports.report.as_html import render_html
from abreast.exports.report.models import Report

# Lower the CPU priority, so that rendering does not delay streaming answers.
os.nice(10)
sys.stdout.buffer.write(render_html(Report.model_validate_json(sys.stdin.buffer.read())).encode())
