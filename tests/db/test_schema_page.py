"""Checks that docs/schema.md matches the migrated schema."""

import re

from tests.support.schema_page import MARKER, PAGE_PATH, read_columns, render_generated_section


def test_generated_section_matches_current_schema(lab):
    generated_section = PAGE_PATH.read_text().partition(MARKER)[2]
    assert generated_section == render_generated_section(lab), (
        "Run `.venv/bin/python -m tests.support.schema_page`"
    )


def test_introduction_describes_every_table(lab):
    introduction = PAGE_PATH.read_text().partition(MARKER)[0]
    first_cells = re.findall(r"(?m)^\| (`.*?) \|", introduction)
    assert set(re.findall(r"`(.*?)`", " ".join(first_cells))) == set(read_columns(lab))
