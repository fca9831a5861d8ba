"""Tasks that start from the list of runs and span several pages, in Chromium."""

import re

import pytest
from model_server import score
from web_kit import capitals

import markscheme

pytestmark = pytest.mark.browser

PRICE = {"input": 1, "output": 1}
EQUALS = {"check": "equals"}
WAITING_AGENT = """\
import os, time

def answer(q):
    while q != "q0" and not os.path.exists("go.log"):
        time.sleep(0.02)
    return q
"""


def two_prompts(folder, server, rubric):
    """`lenient` is wrong in every case."""
    server.reply = lambda request: score(1 if "bad answer" in request.user else 5)
    answers = {"strict": "good answer", "lenient": "bad answer"}
    variants = {name: folder.recorded(name, {f"c{n}": text for n in range(8)}) for name, text in answers.items()}
    folder.eval(8, variants=variants, judge=server.model(), graders={"quality": {"rubric": rubric, "pass_at": 4}})


def compare(page, *ids):
    for id in ids:
        page.get_by_label(re.compile(f"Pick .* {id}")).check()
    page.get_by_role("button", name="Compare").click()


def test_regrading_returns_to_the_comparison_with_the_same_sides(folder, server, serve, page, expect):
    two_prompts(folder, server, "Is right.")
    strict = markscheme.run(variants="strict").runs[0].id
    two_prompts(folder, server, "Is right and clear.")
    lenient = markscheme.run(variants="lenient").runs[0].id
    app = serve()
    page.goto(app.url)
    compare(page, lenient, strict)
    page.get_by_role("button", name="Grade again and compare").click()
    expect(page.get_by_label("Verdict")).to_contain_text("Regressed.")
    expect(page.locator("h1")).to_have_text("strict → lenient")

    page.goto(app.url)
    (copy,) = [run.id for run in markscheme.runs() if run.variant == "strict" and run.id != strict]
    compare(page, copy, lenient)
    expect(page.locator("h1")).to_have_text("strict → lenient")
    expect(page.get_by_label("Verdict")).to_contain_text("Regressed.")


def test_runs_with_other_samples_lead_to_a_new_run_and_a_mistyped_form_is_kept(folder, server, serve, page, expect):
    settings = {"variants": {name: server.model(name, price=PRICE) for name in "ab"}, "graders": {"same": EQUALS}}
    folder.eval(2, **settings)
    old = markscheme.run(variants="a").runs[0].id
    folder.eval(2, samples={"n": 2}, **settings)
    new = markscheme.run(variants="b").runs[0].id
    page.goto(f"{serve().url}/runs/{new}?baseline={old}")
    page.get_by_role("button", name="Run a again").click()
    page.get_by_role("link", name="Compare with the newer run of a").click()
    expect(page.locator("h1")).to_have_text("a → b")

    page.get_by_role("link", name="Runs", exact=True).click()
    page.get_by_role("button", name="New run").click()
    page.get_by_label("Only these tags").fill("退宽")
    page.get_by_label("Budget").fill("2.5")
    page.get_by_role("button", name="Start").click()
    expect(page.locator("#job")).to_contain_text("The run failed.")
    expect(page.get_by_label("Budget")).to_be_visible()
    expect(page.get_by_label("Budget")).to_have_value("2.5")


def test_a_new_run_regrades_the_pinned_baseline(folder, server, serve, page, expect):
    two_prompts(folder, server, "Is right.")
    markscheme.run(variants="strict")
    page.goto(serve().url)
    page.get_by_role("button", name="Pin").click()
    expect(page.get_by_role("button", name="Unpin")).to_be_visible()
    two_prompts(folder, server, "Is right and clear.")
    page.get_by_role("button", name="New run").click()
    page.get_by_label("strict", exact=True).uncheck()
    page.get_by_role("button", name="Start").click()
    page.get_by_role("link", name="See the result").click()
    expect(page.locator("h1")).to_have_text("strict → lenient")
    expect(page.get_by_label("Verdict")).to_contain_text("Regressed.")


def test_a_point_of_the_trend_opens_its_comparison_and_a_partial_run_is_marked(folder, server, serve, page, expect):
    two_prompts(folder, server, "Is right.")
    markscheme.run()
    markscheme.run(variants="strict", limit=3)
    page.goto(serve().url)
    expect(page.locator("#trend a.partial title")).to_have_text([re.compile("partial run: 3 of 8 cases")])
    expect(page.locator("#runs tbody tr").first).to_contain_text("3 of 8")
    row = page.locator("#runs").get_by_role("link", name="lenient").get_attribute("href")
    page.locator("#trend a", has_text="lenient").locator("circle").click()
    expect(page.get_by_label("Verdict")).to_contain_text("Regressed.")
    assert page.url.endswith(row)


def test_a_stopped_run_is_resumed_with_its_options_after_a_restart(folder, serve, page, expect):
    folder.write("agent.py", WAITING_AGENT)
    cases = [{"id": f"c{n}", "input": f"q{n}", "expected": f"q{n}", "tags": ["ab"[n % 2]]} for n in range(6)]
    variants = {name: {"python": "agent:answer"} for name in ("one", "two")}
    folder.eval(cases, variants=variants, graders={"same": {"check": "equals"}})
    app = serve()
    page.goto(app.url)
    page.get_by_label("one", exact=True).uncheck()
    page.get_by_label("Only these tags").fill("a")
    page.get_by_label("Budget").fill("2.5")
    page.get_by_role("button", name="Start").click()
    expect(page.locator("#job")).to_contain_text("1 of 3")
    page.reload()
    page.get_by_role("button", name="Stop").click()
    expect(page.locator("#job")).to_contain_text("Stopped.")
    (stopped,) = markscheme.runs()

    app.stop()
    app = serve(port=app.port)
    folder.write("go.log", "")
    page.reload()
    page.get_by_role("button", name="Resume").click()
    expect(page.locator("#job")).to_contain_text("OK. 3 of 3 cases passed.")
    (row,) = app.get("/api/runs").json["runs"]
    assert (row["id"], row["variant"], row["status"]) == (stopped.id, "two", "finished")
    assert (row["options"]["tags"], row["options"]["budget"]) == (["a"], 2.5)


def test_a_page_that_watches_a_run_outlives_a_restart(folder, serve, page, expect):
    folder.write("agent.py", WAITING_AGENT.replace("while q", "if q").replace("0.02", "1"))
    folder.eval(400, variants={"v": {"python": "agent:answer"}}, graders={"same": {"check": "equals"}})
    app = serve()
    page.goto(app.url)
    page.get_by_role("button", name="Start").click()
    expect(page.locator("#job")).to_contain_text("of 400")
    page.route("**/api/job", lambda route: route.abort())
    app.stop()
    expect(page.get_by_role("alert")).to_contain_text("The server does not answer")
    serve(port=app.port)
    page.unroute("**/api/job")
    expect(page.get_by_role("button", name="Resume")).to_be_visible()
    expect(page.locator("#job")).to_have_count(0)


def test_filters_survive_a_case_back_a_reload_and_swapping_sides(folder, serve, page, expect):
    old, new = capitals(folder)
    page.goto(f"{serve().url}/runs/{new}?baseline={old}")
    page.get_by_label("Tag", exact=True).select_option("asia")
    cases = page.locator("article h3")
    expect(cases).to_have_text(["中国/1", "japan"])
    for go_back in (page.go_back, page.get_by_role("link", name="The comparison").click):
        page.get_by_role("link", name="japan").click()
        expect(page.locator("h1")).to_have_text("japan pass")
        page.reload()
        go_back()
        expect(cases).to_have_text(["中国/1", "japan"])
    page.get_by_role("link", name="Swap sides").click()
    expect(page.locator("h1")).to_have_text("new → old")
    expect(cases).to_have_text(["japan", "中国/1"])


def test_runs_are_filtered_by_variant_and_verdict(folder, serve, page, expect):
    capitals(folder)
    markscheme.run(variants="new", tags="europe")
    page.goto(serve().url)
    rows = page.locator("#runs tbody .badge")
    page.get_by_label("Filter by variant").select_option("new")
    expect(rows).to_have_text(["ok", "regressed"])
    page.wait_for_load_state()
    page.get_by_label("Filter by verdict").select_option("regressed")
    expect(rows).to_have_text(["regressed"])
    page.locator("#runs").get_by_role("link", name="new").click()
    expect(page.locator("h1")).to_have_text("old → new")
    page.go_back()
    expect(page.get_by_label("Filter by variant")).to_have_value("new")
    expect(rows).to_have_text(["regressed"])
