from abreast.exports.sections import SECTIONS, TABLES_LEFT_OUT

FAILURE_HINT = "Export these, or list them as excluded, in src/abreast/exports/sections.py"
COLUMNS_QUERY = """
select c.oid::regclass::text as table, array_agg(a.attname::text) as columns
from pg_class c join pg_attribute a on a.attrelid = c.oid and a.attnum > 0 and not a.attisdropped
where c.relkind in ('r', 'p') and c.relnamespace::regnamespace::text in ('public', 'abreast')
group by c.oid
"""


def test_every_user_table_is_exported_or_explicitly_excluded(lab):
    user_tables = {table for table, columns in lab.run_sql(COLUMNS_QUERY) if "user_id" in columns}
    assert user_tables - {section.table for section in SECTIONS} == set(TABLES_LEFT_OUT), (
        FAILURE_HINT
    )


def test_every_column_is_exported_or_explicitly_excluded(lab):
    columns = dict(lab.run_sql(COLUMNS_QUERY))
    for section in SECTIONS:
        unexported_columns = set(columns[section.table]) - {
            "user_id",
            *section.record_type.model_fields,
        }
        assert unexported_columns == set(section.left_out), f"{section.table}: {FAILURE_HINT}"
