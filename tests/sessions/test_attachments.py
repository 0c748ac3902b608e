import base64

import pytest

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
)


def upload_attachment(api, name, data):
    return api.post("/api/attachments", params={"name": name}, content=data)


def test_attachments_are_sent_with_their_prompt_and_kept_in_history(api, mock_provider):
    model = mock_provider.add_model("Seen")
    session = api.create_session(model)
    attachments = [
        upload_attachment(api, "notes.md", "\ufeffনোট".encode()).json(),
        upload_attachment(api, "dot", PNG).json(),
    ]

    api.run_prompt(session, "Look", attachment_ids=[attachment["id"] for attachment in attachments])
    api.run_prompt(session, "Again")

    notes_part, image_part, prompt_part = model.get_request_messages()[0][1]
    assert (notes_part["text"], prompt_part["text"]) == ("notes.md:\nনোট", "Look")
    assert (
        image_part["image_url"]["url"] == "data:image/png;base64," + base64.b64encode(PNG).decode()
    )
    rows = api.request_json("GET", f"/api/sessions/{session['id']}/rows")["items"]
    assert rows[0]["prompt"]["attachments"] == attachments


def test_attachment_is_deleted_with_the_last_session_that_references_it(api, mock_provider):
    session, attachment = (
        api.create_session(mock_provider.add_model("Seen")),
        upload_attachment(api, "dot.png", PNG).json(),
    )
    api.run_prompt(session, "", attachment_ids=[attachment["id"]])
    fork = api.request_json(
        "POST", f"/api/prompts/{api.get_last_message(session['chats'][0])['prompt_id']}/fork"
    )

    api.request_json("DELETE", f"/api/sessions/{session['id']}")
    assert api.get(f"/api/attachments/{attachment['id']}").content == PNG
    api.request_json("DELETE", f"/api/sessions/{fork['id']}")
    assert api.get(f"/api/attachments/{attachment['id']}").status_code == 404


@pytest.mark.parametrize(
    ("data", "media_type"), [(b"GIFT,PRICE\n", "text/plain"), (b"%PDF-1.4\n", "application/pdf")]
)
def test_text_with_gif_prefix_is_detected_as_text_and_ascii_pdf_as_pdf(api, data, media_type):
    assert upload_attachment(api, "file", data).json()["media_type"] == media_type


def test_html_attachment_is_served_as_plain_text_download(api):
    attachment = upload_attachment(api, 'a"\r\nx: y.html', b"<script>alert(1)</script>").json()
    headers = api.get(f"/api/attachments/{attachment['id']}").headers
    assert headers["content-type"] == "text/plain; charset=utf-8"
    assert headers["content-disposition"] == "attachment; filename*=UTF-8''a%22%0D%0Ax%3A%20y.html"


@pytest.mark.parametrize(
    ("data", "expected_status", "expected_detail"),
    [(b"", 422, "empty"), (b"PK\3\4\0\0", 422, "UTF-8"), (b"a" * (20 * 2**20 + 1), 413, "20 MB")],
    ids=["empty", "archive", "large"],
)
def test_empty_binary_or_oversized_file_is_rejected_with_its_cause(
    api, data, expected_status, expected_detail
):
    response = upload_attachment(api, "file", data)
    assert response.status_code == expected_status
    assert expected_detail in response.json()["detail"]
