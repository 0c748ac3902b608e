import gzip
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from abreast.core import limits
from abreast.core.errors import InvalidInputError, TooLargeError
from abreast.files import json_stream
from abreast.files.tables import read_table
from tests.files.support import encode_csv, encode_xlsx, read_rows

HEADER = ["title", "content", "category", "tags"]


@given(
    rows=st.lists(st.lists(st.text('ab,;|\t"\n é', max_size=8), min_size=2, max_size=2)),
    separator=st.sampled_from(",;\t|"),
)
def test_csv_cells_round_trip_with_any_separator(tmp_path, rows, separator):
    path = tmp_path / "table"
    path.write_bytes(encode_csv([HEADER[:2], *rows], delimiter=separator))
    with path.open("rb") as file:
        table = read_table(file, "a.csv", HEADER)
        parsed_rows = [list(row.cells.values()) for row in table.iter_rows()]
    expected_rows = [[cell.strip() for cell in row] for row in rows]
    assert [[cell.strip() for cell in row] for row in parsed_rows] == list(
        filter(any, expected_rows)
    )


ROWS = [["question", "answer"], ["Wie groß ist Köln?", "405 km²"], ["Preis?", "3,50 €"]]
RECORDS = [dict(zip(ROWS[0], row, strict=True)) for row in ROWS[1:]]
JSON_LINES = "\n".join(map(json.dumps, RECORDS))
MESSAGES = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": None}]


def encode_parquet(**arrays):
    from arro3.core import Table
    from arro3.io import write_parquet

    write_parquet(Table.from_pydict(arrays), file := io.BytesIO(), compression="snappy")
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("tabs.txt", encode_csv(ROWS, delimiter="\t")),
        ("unicode.txt", encode_csv(ROWS, delimiter="\t").decode().encode("utf-16")),
        ("commas.txt", encode_csv(ROWS)),
        ("lines.txt", JSON_LINES),
        ("lines.json", JSON_LINES),
        ("fenced.jsonl", f"```json\n{JSON_LINES}\n```\n"),
        ("indented.jsonl", "\n".join(json.dumps(record, indent=1) for record in RECORDS)),
        ("array.json", json.dumps(RECORDS, indent=1)),
        ("array.jsonl", json.dumps(RECORDS)),
        ("wrapped.json", json.dumps({"version": 1.5, "tags": ["a"], "data": RECORDS})),
        ("renamed.csv", encode_xlsx(Sheet=ROWS)),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "bytes",
)
def test_every_format_has_the_same_rows_with_and_without_gzip(name, data):
    assert read_rows(name, data) == RECORDS
    compressed_data = gzip.compress(data.encode() if isinstance(data, str) else data)
    assert read_rows(f"{name}.GZ", compressed_data) == RECORDS


def test_gzip_is_limited_by_its_unpacked_size(monkeypatch):
    monkeypatch.setattr(limits, "LIBRARY_FILE_BYTES", limits.MEGABYTE)
    with pytest.raises(TooLargeError, match="unpacks to more than 1 MB"):
        read_rows("a.csv.gz", gzip.compress(b"prompt\n" * limits.MEGABYTE, 1))


def test_parquet_values_become_json_values():
    from arro3.core import Array, DataType, fixed_size_list_array, struct_array
    from arro3.core import Field as ArrowField

    text = Array(["a", "b"], DataType.string())
    data = encode_parquet(
        question=text,
        score=Array([0.1, float("nan")], DataType.float32()),
        numbers=fixed_size_list_array(Array([1, 2, 3, 4], DataType.int64()), 2),
        metadata=struct_array([text], fields=[ArrowField("id", DataType.string())]),
        file=Array([b"%PDF-", b"text"], DataType.binary()),
    )
    expected_values = [
        ["a", 0.1, [1, 2], {"id": "a"}, "data:application/pdf;base64,JVBERi0="],
        ["b", None, [3, 4], {"id": "b"}, "text"],
    ]
    for rows in (read_rows("a.parquet", data), read_rows("a.parquet.gz", gzip.compress(data))):
        assert [list(row.values()) for row in rows] == expected_values


JSON_STRATEGY = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e9, 1e9) | st.text('a"\\\n]`é😀'),
    lambda values: (
        st.lists(values, max_size=3) | st.dictionaries(st.text("ab"), values, max_size=2)
    ),
    max_leaves=5,
)


@given(values=st.lists(JSON_STRATEGY, min_size=1, max_size=8), indent=st.sampled_from([None, 1]))
def test_json_array_round_trips_across_buffer_boundaries(values, indent):
    records = [{"prompt": value} for value in values]
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(json_stream, "_CHUNK_LENGTH", 7)
        assert read_rows("a.json", json.dumps({"rows": records}, indent=indent)) == records


def test_json_rows_may_be_strings_conversations_or_one_object():
    assert read_rows("a.json", '["A", "B"]') == [{"prompt": "A"}, {"prompt": "B"}]
    assert read_rows("a.jsonl", f"{json.dumps(MESSAGES)}\n" * 2) == [{"messages": MESSAGES}] * 2
    for record in (
        {"messages": MESSAGES, "tools": [{"type": "function"}]},
        {"question": "Which?", "choices": [{"label": "A"}]},
    ):
        assert read_rows("a.json", json.dumps(record)) == [record]
    splits = json.dumps({"train": RECORDS[:1], "test": RECORDS[1:]})
    assert read_rows("a.json", splits, sheet="test") == RECORDS[1:]


def test_text_file_has_one_prompt_in_each_line():
    prompts = ['"Hi" in French, please', "Name a tree"]
    for text in ("\r\n".join(prompts), "\n\n".join(prompts) + "\n"):
        assert read_rows("a.txt", text) == [{"prompt": prompt} for prompt in prompts]
    assert read_rows("a.txt", "Before\0after") == [{"prompt": "Before\ufffdafter"}]
    assert read_rows("a.txt", "Question\nA, or B?") == [{"Question": "A, or B?"}]


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
def test_header_is_distinguished_from_titles_and_data(name):
    def read_grid(rows, **options):
        data = encode_csv(rows) if name == "a.csv" else encode_xlsx(Sheet=rows)
        return read_rows(name, data, **options)

    rows = [["Capital of Peru?", "Lima"], ["Capital of Chile?", "Santiago"], ["2+2", "4"]]
    for leading_rows, columns in [
        ([["Prompts", ""], ["Frage", "Antwort"]], ["Frage", "Antwort"]),
        ([["prompt", ""]], ["prompt", "Column 2"]),
        ([["Original English text", "Preis (EUR)"]], ["Original English text", "Preis (EUR)"]),
    ]:
        expected_rows = [dict(zip(columns, row, strict=True)) for row in rows]
        assert read_grid([*leading_rows, *rows]) == expected_rows

    assert read_grid([["Prompts"], [], ["prompt"], ["A"]]) == [{"prompt": "A"}]

    with pytest.raises(InvalidInputError, match=r"Peru\? \| Lima\) looks like data.* header_row"):
        read_grid(rows)
    assert read_grid(rows, header_row=0) == [{"Column 1": a, "Column 2": b} for a, b in rows]
    assert read_grid(rows, header_row=2) == [{"Capital of Chile?": "2+2", "Santiago": "4"}]
    assert read_grid([["A"], ["B"]], header_row=0) == [{"prompt": "A"}, {"prompt": "B"}]
    with pytest.raises(InvalidInputError, match="header_row is 9, but that row is empty"):
        read_grid(rows, header_row=9)


INVALID_FILES = {
    "line 3: It is not valid JSON": ("a.json", '[\n{"prompt": "A"}\n{"prompt": "B"}]'),
    "not valid JSON .Expecting ',' or ']'": ("a.json", '[{"prompt": "A"}'),
    "not valid JSON .Unterminated": ("a.json", '[{"prompt": "A'),
    "orient='records'": ("a.json", '{"prompt": {"0": "A"}, "answer": {"0": "B"}}'),
    "the rows: train, test": ("a.json", json.dumps({"train": RECORDS, "test": RECORDS})),
    "line 4: Blank lines separate groups": ("a.txt", "Summarize this:\nA text.\n\nName a tree."),
    "damaged or incomplete": ("a.csv.gz", gzip.compress(encode_csv(ROWS))[:-9]),
    "not a Parquet file": ("a.parquet", "prompt\nA"),
    "ends in one of": ("a.tar.gz", gzip.compress(b"prompt\nA")),
}


@pytest.mark.parametrize("expected_message", INVALID_FILES)
def test_malformed_or_ambiguous_file_is_rejected_with_its_cause(expected_message):
    with pytest.raises(InvalidInputError, match=expected_message):
        read_rows(*INVALID_FILES[expected_message])
