"""The limits and the isolation that prompt sets and the library's import share."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection

import psutil
import pytest

from abreast.core import limits
from abreast.core.limits import MEGABYTE
from tests.files.support import encode_csv, encode_shared_string_xlsx, encode_xlsx
from tests.library.support import create_user, upload_file
from tests.support.processes import has_exited
from tests.support.waiting import wait_until

SETS_PATH, LIBRARY_PATH = "/api/prompt-sets", "/api/library/import"


def build_header(column_count):
    return ["prompt", *(f"c{index}" for index in range(1, column_count))]


def encode_table(suffix, column_count):
    header = build_header(column_count)
    if suffix == "jsonl":
        return json.dumps(dict.fromkeys(header, "x"))
    rows = [header, ["x"] * column_count]
    return encode_xlsx(Sheet=rows) if suffix == "xlsx" else encode_csv(rows)


def find_parser_processes(lab):
    processes = []
    for child in psutil.Process(lab.process.pid).children():
        with suppress(psutil.Error):
            if "abreast.files.parser_process" in child.cmdline():
                processes.append(child)
    return processes


def suspend_parser_process(lab):
    [process] = wait_until(lambda: find_parser_processes(lab))
    process.suspend()
    return process


@pytest.mark.parametrize("path", [SETS_PATH, LIBRARY_PATH])
@pytest.mark.parametrize("suffix", ["csv", "xlsx", "jsonl"])
def test_column_limit_is_the_same_for_every_format(lab, path, suffix):
    api = create_user(lab)
    accepted, rejected = (
        upload_file(api, f"a.{suffix}", encode_table(suffix, column_count), path)
        for column_count in (1000, 1001)
    )
    assert (accepted.is_success, rejected.status_code) == (True, 413)
    assert "more than 1,000 columns" in rejected.json()["detail"]


OVERSIZED_FILES = {
    "unpacks to more than 200 MB": lambda: (
        "a.xlsx",
        encode_shared_string_xlsx("prompt", "x" * MEGABYTE, 300),
    ),
    "On line 2: It holds more than 100,000 values": lambda: (
        "a.jsonl",
        '{"prompt": "A"}\n{"prompt": [' + "[]," * 5_000_000 + "[]]}",
    ),
    "On line 2: A row may hold 25 MB": lambda: ("a.csv", "prompt\n" + "x" * 26 * MEGABYTE),
    "On line 62: It has more than 1,000 columns": lambda: (
        "a.csv",
        "prompt,x\n" + "A,B\n" * 60 + "," * 2 * MEGABYTE + "C",
    ),
    "It has more than 1,000 columns": lambda: ("a.csv", encode_table("csv", 20_000)),
}


@pytest.mark.parametrize("path", [SETS_PATH, LIBRARY_PATH])
@pytest.mark.parametrize("expected_message", OVERSIZED_FILES)
def test_oversized_table_is_rejected_with_413(lab, path, expected_message):
    response = upload_file(create_user(lab), *OVERSIZED_FILES[expected_message](), path)
    assert response.status_code == 413
    assert expected_message in response.json()["detail"]


def test_trailing_empty_cells_do_not_count_as_columns(lab):
    padding = "," * 2 * MEGABYTE
    content = f"prompt,expected{padding}\n{padding}\nA,B{padding}\n"
    prompt_set = upload_file(create_user(lab), "a.csv", content, SETS_PATH).json()
    assert (prompt_set["layout"]["columns"], prompt_set["cases"]) == (["prompt", "expected"], 1)


def test_column_names_count_once_for_each_row_of_a_prompt_set(lab):
    content = f"prompt,{'n' * MEGABYTE}\n" + "A,B\n" * 300
    response = upload_file(create_user(lab), "a.csv", content, SETS_PATH)
    assert response.status_code == 413
    assert "column names" in response.json()["detail"]


def test_concurrent_uploads_of_one_user_hold_no_connection_and_do_not_block_others(lab):
    uploader, other_user = create_user(lab), create_user(lab)
    workbook, content = encode_shared_string_xlsx("prompt", "A", 5000), "prompt\nA\n"
    with ThreadPoolExecutor(10) as executor:
        first_upload = executor.submit(upload_file, uploader, "a.xlsx", workbook, SETS_PATH)
        process = suspend_parser_process(lab)
        try:
            queued_uploads = [
                executor.submit(upload_file, uploader, f"{index}.csv", content, SETS_PATH)
                for index in range(9)
            ]
            assert upload_file(other_user, "a.csv", content, SETS_PATH).status_code == 201
            assert uploader.request_json("GET", SETS_PATH)["items"] == []
            assert find_parser_processes(lab) == [process]
        finally:
            process.resume()
    assert {upload.result().status_code for upload in [first_upload, *queued_uploads]} == {201}


def start_partial_upload(lab, token):
    connection = HTTPConnection("127.0.0.1", lab.port, timeout=120)
    headers = {"authorization": f"Bearer {token}", "content-length": "1000"}
    connection.request("POST", f"{LIBRARY_PATH}?name=a.csv", b"prompt\n", headers)
    return closing(connection)


def test_upload_past_the_per_user_limit_is_rejected_with_429(lab):
    api = create_user(lab)
    with ExitStack() as stack:
        for _ in range(limits.UPLOADS_PER_USER):
            stack.enter_context(start_partial_upload(lab, api.token))
            api.get("/api/account")  # The upload has been admitted before the next request.
        wait_until(lambda: upload_file(api, "a.txt", "Text").status_code == 429)
        assert upload_file(create_user(lab), "a.txt", "Text").is_success
    wait_until(lambda: upload_file(api, "a.txt", "Text").is_success)


def test_killed_server_leaves_no_temporary_file_or_parser(create_lab, tmp_path):
    (temporary_directory := tmp_path / "tmp").mkdir()
    lab = create_lab(env={"TMPDIR": str(temporary_directory)}).start_server()
    workbook = encode_shared_string_xlsx("prompt", "A", 20_000)
    with ThreadPoolExecutor(1) as executor:
        executor.submit(upload_file, lab.api, "a.xlsx", workbook)
        process = suspend_parser_process(lab)
        lab.kill_server()
    process.resume()
    wait_until(lambda: has_exited(process))
    assert list(temporary_directory.iterdir()) == []
    assert "Traceback" not in lab.log_path.read_text()
