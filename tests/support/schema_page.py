"""Writes the generated part of docs/schema.md: `python -m tests.support.schema_page`."""

from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.lab import Lab

PAGE_PATH = Path(__file__).parents[2] / "docs" / "schema.md"
MARKER = "<!-- The rest is generated from the migrations. -->\n"

_COLUMNS_SQL = """
select t.oid::regclass::text as table_name, a.attname as name, not a.attnotnull as nullable,
    replace(format_type(a.atttypid, a.atttypmod), 'extensions.', '') as type,
    exists (
        select from pg_constraint
        where conrelid = t.oid and contype = 'p' and a.attnum = any(conkey)
    ) as is_key
from pg_class t join pg_attribute a on a.attrelid = t.oid and a.attnum > 0 and not a.attisdropped
where t.relkind = 'r' and t.relnamespace::regnamespace::text in ('public', 'abreast')
order by t.relnamespace::regnamespace::text desc, t.relname, a.attnum
"""
_FOREIGN_KEYS_SQL = """
select conrelid::regclass::text as child, confrelid::regclass::text as parent,
    confdeltype::text as on_delete, bool_and(a.attnotnull) as required,
    exists (
        select from pg_constraint u
        where u.conrelid = c.conrelid and u.contype in ('p', 'u') and u.conkey <@ c.conkey
    ) as is_unique,
    array_agg(a.attname::text order by array_position(conkey, a.attnum)) as columns
from pg_constraint c join pg_attribute a on a.attrelid = conrelid and a.attnum = any(conkey)
where contype = 'f' and connamespace::regnamespace::text in ('public', 'abreast')
group by c.oid, conrelid, conkey, confrelid, confdeltype order by parent, child, columns
"""
_ON_DELETE = {"c": "", "n": ", set to null on delete", "a": ", which it keeps from being deleted"}
_SHORT_TYPES = {"timestamp with time zone": "timestamptz", "double precision": "float8"}


def read_columns(lab):
    """Return the columns of each table in the lab's migrated database."""
    rows = lab.run_sql(_COLUMNS_SQL)
    return {table: list(columns) for table, columns in groupby(rows, lambda row: row[0])}


def render_generated_section(lab):
    foreign_keys = lab.run_sql(_FOREIGN_KEYS_SQL)
    edges = [
        _format_edge(foreign_key)
        for foreign_key in foreign_keys
        if foreign_key["parent"] != "profiles"
    ]
    lines = ["", "## Diagram", "", "```mermaid", "erDiagram", "    direction LR", *edges, "```"]
    lines += ["", "## Columns", "", "A primary key is bold, and `?` marks what may be null.", ""]
    lines += ["| Table | Columns | Foreign keys |", "|---|---|---|"]
    for table, columns in read_columns(lab).items():
        keys = "<br>".join(
            _format_foreign_key(foreign_key)
            for foreign_key in foreign_keys
            if foreign_key["child"] == table
        )
        lines.append(f"| `{table}` | {', '.join(map(_format_column, columns))} | {keys} |")
    return "\n".join(lines) + "\n"


def _format_edge(foreign_key):
    label = ", ".join(name for name in foreign_key["columns"] if name != "user_id") or "user_id"
    line = (
        ("||" if foreign_key["required"] else "|o")
        + "--"
        + ("o|" if foreign_key["is_unique"] else "o{")
    )
    return f'    "{foreign_key["parent"]}" {line} "{foreign_key["child"]}" : "{label}"'


def _format_column(column):
    name = f"**`{column['name']}`**" if column["is_key"] else f"`{column['name']}`"
    return f"{name} {_SHORT_TYPES.get(column['type'], column['type'])}{'?' * column['nullable']}"


def _format_foreign_key(foreign_key):
    columns, on_delete = ", ".join(foreign_key["columns"]), _ON_DELETE[foreign_key["on_delete"]]
    return f"`{columns}` → `{foreign_key['parent']}`{on_delete}"


if __name__ == "__main__":
    with TemporaryDirectory() as directory:
        schema_lab = Lab(Path(directory, "data")).start_server()
        try:
            PAGE_PATH.write_text(
                PAGE_PATH.read_text().partition(MARKER)[0]
                + MARKER
                + render_generated_section(schema_lab)
            )
        finally:
            schema_lab.stop_server()
