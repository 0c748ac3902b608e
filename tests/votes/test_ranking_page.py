import itertools
import random
import re

from playwright.sync_api import expect

from tests.support.browser import PHONE
from tests.support.vote_seeding import build_setup, build_vote, generate_votes, insert_votes


def get_rating_rows(tab):
    return tab.page.get_by_role("table", name="Ratings").locator("tbody tr")


def get_chart(tab, metric_name):
    return tab.page.get_by_role("figure", name=f"Rating against {metric_name}")


def test_ranking_page_shows_empty_state_then_applies_filters(lab, create_profile):
    user = lab.add_user()
    tab = create_profile(lab, token=user.token, timezone_id="Asia/Tokyo").open_tab("/usage")
    page, heading = tab.page, tab.page.locator(".ranked h2")
    page.get_by_role("link", name="Ranking").click()
    expect(heading).to_have_text("No votes yet")

    low_temperature, high_temperature = (
        build_setup("a", settings={"temperature": temperature, "seed": 1}) for temperature in (0, 1)
    )
    setup_b = build_setup("<i>b")
    insert_votes(
        lab,
        user,
        [build_vote(low_temperature, high_temperature, setup_b, day="2026-03-01T20:00Z")] * 20,
        "work",
    )
    insert_votes(
        lab,
        user,
        [
            build_vote(high_temperature, setup_b, blind=True),
            build_vote(setup_b, high_temperature, judge="test:judge"),
        ],
        "play",
    )
    page.goto("/usage")
    page.get_by_role("link", name="Ranking").wait_for()
    tab.run_command("Ranking")
    expect(heading).to_have_text("A a, temp 0 is clearly ahead")
    expect(get_rating_rows(tab)).to_contain_text(["temp 0", "temp 1", "<i>b"])
    expect(page.get_by_role("table", name="Head to head")).to_contain_text("100%20–0–0")

    page.get_by_label("Rank", exact=True).select_option("Models")
    expect(get_rating_rows(tab)).to_have_count(2)
    page.get_by_label("Blind votes only").check()
    expect(heading).to_have_text("Too close to call between A a and B <i>b")
    page.get_by_label("Tag").select_option("work")
    page.reload()
    tab.get_button("Clear the filters").click()
    page.get_by_label("To", exact=True).fill("2026-03-01")
    expect(heading).to_have_text("No votes match")
    page.get_by_label("To", exact=True).fill("2026-03-02")
    expect(page.get_by_text("From 20 votes on 20 prompts")).to_be_visible()
    page.get_by_label("To", exact=True).fill("")
    page.get_by_label("By", exact=True).select_option("test:judge")
    expect(page.get_by_text("Model-labelled, by test:judge")).to_be_visible()
    expect(get_rating_rows(tab).first).to_contain_text("<i>b")


def test_charts_highlight_pareto_front_and_omit_unknown_cost(lab, api, open_tab):
    setups_by_strength = [
        build_setup("dear", cost=0.1, speed=10),
        build_setup("unpriced", speed=90),
        build_setup("wasteful", cost=0.2, speed=50),
        build_setup("free", cost=0, speed=20),
    ]
    votes = [build_vote(*pair) for pair in itertools.combinations(setups_by_strength, 2)] * 9
    tag = insert_votes(
        lab, api, [*votes, build_vote(build_setup("free", settings={"seed": 7}), build_setup("y"))]
    )
    tab = open_tab(f"/ranking?tag={tag}")
    expect(get_chart(tab, "cost").locator(".best text")).to_have_text(["D · free", "A · dear"])
    expect(get_chart(tab, "cost").locator(".point")).to_have_count(3)
    expect(get_chart(tab, "cost")).to_contain_text("Left out, with unknown cost: B.")
    expect(get_chart(tab, "speed").locator(".best text")).to_have_text(["B · unpriced", "A · dear"])
    expect(get_rating_rows(tab).nth(1).locator("[data-name=Cost]")).to_have_text("unknown")
    assert tab.find_accessibility_violations() == []

    expect(tab.page.get_by_text("2 groups that never met")).to_be_visible()
    expect(tab.page.get_by_label("Group")).to_contain_text("2 set-ups: free, seed 7 · y")
    tab.page.get_by_label("Group").select_option(index=1)
    expect(get_rating_rows(tab)).to_have_text([re.compile("^1=Afree.*seed 7"), re.compile("^1=By")])


def test_chart_of_30_setups_fits_phone_viewport_without_overlapping_labels(
    lab, api, create_profile
):
    rng = random.Random(2)
    setups = [
        build_setup(
            f"a-long-name-{index}", strength=rng.gauss(0, 1), cost=index % 4 / 100, speed=50 + index
        )
        for index in range(30)
    ]
    tag = insert_votes(lab, api, list(generate_votes(rng, setups, 600)))
    tab = create_profile(lab, viewport=PHONE, color_scheme="dark").open_tab(f"/ranking?tag={tag}")
    labels = get_chart(tab, "speed").locator(".point text")
    labels.first.wait_for()
    boxes = labels.evaluate_all(
        "all => all.map(one => one.getBBox()).map(b => [b.x, b.y, b.x + b.width, b.y + b.height])"
    )
    assert len(boxes) > 20
    for box_a, box_b in itertools.combinations(boxes, 2):
        assert (
            box_a[2] <= box_b[0]
            or box_b[2] <= box_a[0]
            or box_a[3] <= box_b[1]
            or box_b[3] <= box_a[1]
        )
    assert tab.page.locator(".ranking").evaluate("page => page.scrollWidth <= page.clientWidth")
