"""Sign-in, account and team pages in Chromium, with a real OpenID provider."""

from uuid import uuid4

import pytest
from playwright.sync_api import expect

from tests.support.lab import Api


@pytest.fixture
def sign_in(team_lab, create_profile):
    def sign_in_with_provider(email, verified=True):
        tab = create_profile(team_lab, signed_in=False).open_tab("/")
        tab.page.get_by_role("link", name="Continue with Acme").click()
        fields = {"Subject": email, "Email": email, "Name": "Ada Byron", "Picture": "ada.png"}
        for label, value in fields.items():
            tab.page.get_by_label(label).fill(value)
        tab.page.get_by_label("Verified").set_checked(verified)
        tab.get_button("Continue").click()
        return tab

    return sign_in_with_provider


def test_allowlisted_user_signs_in_creates_and_revokes_token_and_signs_out(team_lab, sign_in):
    email = f"{uuid4().hex}@example.com"
    tab = sign_in(email)
    tab.select_menu_item(tab.get_button("More"), "Account")
    expect(tab.page.get_by_role("region", name="Profile")).to_contain_text(f"Ada Byron{email}")
    assert (
        team_lab.run_sql("select avatar_url from profiles where email = $1", email)[0][0]
        == "ada.png"
    )

    tab.get_button("New token").click()
    tab.page.get_by_label("Name").fill("Notebook")
    tab.get_button("Create").click()
    token_api = Api(team_lab.url, tab.page.get_by_role("status").locator("code").inner_text())
    assert token_api.request_json("GET", "/api/account")["email"] == email
    expect(tab.dialog).to_have_count(0)
    assert tab.find_accessibility_violations() == []
    tab.get_button("Revoke Notebook").click()
    tab.get_button("Revoke").click()
    expect(tab.page.get_by_text("You have no tokens")).to_be_visible()
    assert token_api.get("/api/account").status_code == 401

    tab.get_button("Sign out").click()
    expect(tab.page.get_by_role("heading", name="Sign in to Abreast")).to_be_visible()
    assert tab.page.request.get("/api/account").status == 401


@pytest.mark.parametrize(
    ("email", "verified", "expected_message"),
    [("a@other.example", True, "not on this lab's list"), ("a@example.com", False, "not verified")],
)
def test_unlisted_or_unverified_email_is_rejected(
    team_lab, sign_in, email, verified, expected_message
):
    tab = sign_in(email, verified)

    expect(tab.page.get_by_role("alert")).to_contain_text(expected_message)
    assert tab.page.request.get("/api/account").status == 401
    assert team_lab.run_sql("select from auth.users where email = $1", email) == []


def test_user_allowlisted_by_owner_can_be_promoted_and_delete_own_account(
    team_lab, create_profile, sign_in
):
    email = f"{uuid4().hex}@guest.example"
    owner_tab = create_profile(team_lab).open_tab("/team")
    owner_tab.page.get_by_label("Address or domain").fill(email)
    owner_tab.get_button("Add").click()
    expect(owner_tab.get_button(f"Remove {email}")).to_be_visible()
    guest_tab = sign_in(email)
    expect(guest_tab.get_button("More")).to_be_visible()

    owner_tab.page.reload()
    with owner_tab.page.expect_response("**/api/users/*"):
        owner_tab.page.get_by_label(f"Role of {email}").select_option("Admin")
    assert owner_tab.find_accessibility_violations() == []
    guest_tab.page.goto("/account")
    expect(guest_tab.page.get_by_role("region", name="Profile")).to_contain_text("Admin")
    guest_tab.get_button("Delete account").click()
    guest_tab.page.get_by_label("Type delete to confirm").fill("delete")
    guest_tab.get_button("Delete").click()

    expect(guest_tab.page.get_by_role("heading", name="Sign in to Abreast")).to_be_visible()
    assert email not in team_lab.api.get("/api/users").text + team_lab.api.get("/api/allowed").text
