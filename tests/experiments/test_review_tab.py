"""The owner's Review tab, in a browser."""

from playwright.sync_api import expect

from tests.experiments.test_pooled_review import add_model, create_voter
from tests.support.experiments import run_experiment
from tests.support.lab import Api
from tests.support.reviewers import Reviewer, invite_reviewer, review_queue


def test_owner_invites_reads_the_evidence_and_revokes(lab, api, mock_provider, open_tab):
    models = [add_model(mock_provider, text.format) for text in ("old {}", "new {}")]
    experiment = run_experiment(api, [{"prompt": str(n)} for n in range(3)], *models)
    tab = open_tab(f"/experiments/{experiment.id}?view=review")
    page = tab.page

    tab.get_button("Invite a reviewer").click()
    page.get_by_label("Name", exact=True).fill("Ada")
    tab.get_button("Create the link").click()
    expect(page.get_by_text("This link opens only on this computer")).to_be_visible()
    token = page.get_by_role("textbox", name="Link").input_value().partition("#")[2]
    ada = Reviewer(Api(lab.url, token), experiment.id, {})
    review_queue(ada, create_voter("new"))
    review_queue(invite_reviewer(experiment, "Bo"), create_voter("new"))
    review_queue(invite_reviewer(experiment, "Cy"), create_voter("old", note="<b>Shorter</b>"))
    page.reload()

    expect(page.get_by_role("row", name="Ada")).to_contain_text("3 of 3")
    ranking = page.get_by_role("table", name="Ranking by votes")
    expect(ranking.locator("[data-name=Won]")).to_have_text(["6", "3"])
    tab.get_button("Show splits 3").click()
    expect(page.get_by_role("article", name="Case 1")).to_contain_text("<b>Shorter</b>")
    assert not tab.find_accessibility_violations()
    tab.select_menu_item(tab.get_button("Actions for Ada"), "Revoke the link")
    expect(page.get_by_role("row", name="Ada")).to_contain_text("Revoked")
    assert ada.api.get("/api/invitation").status_code == 401
