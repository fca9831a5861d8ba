"""Labelling answers across pages and tabs, in Chromium."""

import pytest
from web_kit import judged

import markscheme

pytestmark = pytest.mark.browser


def open_as(page, address, name):
    page.goto(address)
    page.get_by_label("Your name").fill(name)
    page.keyboard.press("Enter")
    return page.locator("#question")


def label_of(folder, run, case, grader="safe"):
    return folder.lines(run)[case]["judgments"][grader]


def test_a_double_click_gives_one_label(folder, server, serve, page, expect):
    run = judged(folder, server)
    question = open_as(page, serve().url + "/review", "tester")
    page.locator("[data-label]").first.hover()
    for count in (1, 2):  # the second click comes after the next answer has loaded
        page.mouse.down(click_count=count)
        page.mouse.up(click_count=count)
        expect(question).to_have_attribute("data-case", "c1")
    page.get_by_role("button", name="Skip").click()
    expect(page.locator("#item")).to_contain_text("You have skipped the rest")
    assert [label_of(folder, run, case)["outcome"] for case in ("c0", "c1")] == ["pass", "pending"]


def test_a_number_key_gives_that_number_on_a_scale_of_0_to_10(folder, server, serve, page, expect):
    server.reply = lambda request: "No score."
    typed = {"7": 7, "0": 0, "9": 9, "10": 10, "1\n": 1}
    variants = {"v": folder.recorded("v", {f"c{n}": f"a{n}" for n in range(5)})}
    graders = {"quality": {"rubric": "Is good.", "scale": {n: f"Level {n}." for n in range(11)}}}
    folder.eval(5, variants=variants, judge=server.model(), graders=graders)
    run = markscheme.run().runs[0].id
    question = open_as(page, serve().url + "/review", "tester")
    for n, keys in enumerate(typed):
        expect(question).to_have_attribute("data-case", f"c{n}")
        page.keyboard.type(keys)
    expect(page.locator("#item")).to_contain_text("Nothing is waiting")
    assert [label_of(folder, run, f"c{n}", "quality")["score"] for n in range(5)] == list(typed.values())


def test_deciding_an_answer_shows_on_every_page_that_one_goes_back_to(folder, server, serve, page, expect):
    graders = {"safe": {"must_not": "It promises a refund.", "by": "human"}}
    folder.eval(1, variants={"v": folder.recorded("v", {"c0": "No refund."})}, graders=graders)
    page.goto(serve().url)
    page.get_by_role("button", name="Start").click()
    expect(page.locator("#job")).to_contain_text("Inconclusive.")
    page.get_by_role("link", name="See the result").click()
    page.get_by_role("main").get_by_role("link", name="Review").click()
    page.get_by_role("link", name="c0").click()
    page.get_by_text("Decide", exact=True).click()
    page.get_by_label("Your name").fill("tester")
    page.get_by_role("button", name="Save review").click()
    expect(page.locator("h1")).to_have_text("c0 pass")
    page.wait_for_load_state()
    page.go_back()
    expect(page.locator("#item")).to_contain_text("Nothing is waiting")
    page.go_back()
    expect(page.get_by_label("Verdict")).to_contain_text("OK.")
    page.go_back()
    expect(page.locator("#job")).to_contain_text("OK.")
    expect(page.locator("#runs .badge")).to_have_text(["ok"])


def test_review_and_calibration_cover_the_runs_before_the_newest(folder, server, serve, page, expect):
    first = judged(folder, server)
    markscheme.review(first, "c2", "polite", "fail", reviewer="tester", reason="Curt.")
    app = serve()
    assert app.put("/api/baseline", run=first).status == 200
    folder.recorded("answers", {f"c{n}": f"b{n}" for n in range(6)})
    second = markscheme.run().runs[-1].id
    for case in ("c0", "c1"):
        markscheme.review(second, case, "safe", "pass", reviewer="tester")

    page.goto(app.url + "/review")
    expect(page.locator("#question")).to_have_attribute("data-run", first)
    page.get_by_role("link", name="Calibration").click()
    expect(page.locator(".disagreements th[scope]")).to_have_text(["c2"])
    page.locator("#run-picker summary").click()
    page.get_by_label(first).uncheck()
    page.get_by_role("button", name="Show these runs").click()
    expect(page.locator("main")).to_contain_text("There are no labels in these runs")
    page.go_back()
    expect(page.locator(".disagreements th[scope]")).to_have_text(["c2"])
