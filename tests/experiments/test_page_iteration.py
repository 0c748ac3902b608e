"""Tests the draft, copies, the list of experiments and derived sets on the page."""

from playwright.sync_api import expect

from tests.experiments.test_page import add_pane, choose_file
from tests.library.support import add_item

PROMPT_SET_CSV = "prompt,expected,other\nred,red,x\ntwo,2,y\n"
COLLECT_GARBAGE_AFTER_CLICK = """() => {
    HTMLInputElement.prototype.click = function () {
        HTMLElement.prototype.click.call(this);
        gc({ type: "major", execution: "async" });
    };
}"""


def test_draft_is_kept_and_a_copy_is_listed_with_its_result_and_changes(api, echo_model, open_tab):
    name = f"{echo_model.id}.csv"
    add_item(api, echo_model.id, "Be brief.")
    tab = open_tab("/experiments/new")
    page, start_panel = tab.page, tab.page.locator(".experiment-start")
    template = page.get_by_label("Template for turn 1")

    def count_sets():
        return [
            item["name"] for item in api.request_json("GET", "/api/prompt-sets")["items"]
        ].count(name)

    def start_and_list():
        tab.get_button("Start").click()
        expect(page.locator(".progress")).to_contain_text("Finished")
        experiment = api.request_json("GET", "/api/experiments")["items"][0]
        page.goto(f"/experiments?set={experiment['set_id']}")
        return experiment

    page.evaluate(COLLECT_GARBAGE_AFTER_CLICK)
    choose_file(tab, f"unused-{name}", "prompt\nA\n")
    tab.get_button("Ask from a template instead").click()
    template.fill("{{prompt}}")
    choose_file(tab, name, PROMPT_SET_CSV)
    for column, expected_preview in (("other", "→ x"), ("expected", "→ red")):
        page.get_by_label("Expected answer from").select_option(column)
        expect(page.get_by_role("list", name="The first cases")).to_contain_text(expected_preview)
    assert count_sets() == 1
    tab.get_button("An earlier set").click()
    tab.get_button(f"Delete unused-{name}").click()
    tab.get_button("Delete").click()
    expect(tab.dialog).not_to_contain_text(f"unused-{name}")
    tab.get_button("Close").click()
    add_pane(tab, echo_model)
    tab.get_button("Duplicate pane 1").click()
    tab.get_button("Set up").last.click()
    tab.get_button("Attach context").click()
    tab.dialog.get_by_role("checkbox", name=echo_model.id).check()
    tab.get_button("Attach").click()
    expect(page.get_by_label("System prompt", exact=True)).to_have_value("Be brief.")
    tab.get_button("Done").click()
    page.get_by_label("Kind").select_option("Equals")
    page.get_by_text("Baseline and goal").click()
    page.get_by_label("Margin in points").fill("3")

    page.reload()
    expect(template).to_have_value("{{prompt}}")
    expect(start_panel).to_contain_text("2 cases, 4 cells")
    expect(page.get_by_role("region", name="Run").locator(".notice")).to_contain_text("detect")
    assert tab.find_accessibility_violations() == []
    original = start_and_list()
    assert [column["context_text"] for column in original["design"]["columns"]] == ["", "Be brief."]

    page.goto(f"/experiments/new?from={original['id']}")
    template.fill("Say {{prompt}}")
    copy = start_and_list()
    assert copy["parent_id"] == copy["decision"]["against"] == original["id"]
    assert copy["decision"]["margin"] == original["decision"]["margin"] == 0.03
    expect(page.locator(".history-results b")).to_have_text(["0%", "0%", "50%", "50%"])
    expect(page.locator(".history-changes")).to_have_text("Template: {{prompt}} Say {{prompt}}")
    expect(page.get_by_role("img", name=f"{echo_model.id}: 50%, 0%")).to_be_visible()
    assert tab.find_accessibility_violations() == []

    page.locator(".history-item").last.click()
    tab.select_menu_item(tab.get_button("Experiment actions"), "Make a set from the failures")
    expect(page.locator(".chosen-set h3")).to_have_text(f"Failures of {name} 1 case")
    expect(page.get_by_label("Reuse earlier answers")).not_to_be_checked()
