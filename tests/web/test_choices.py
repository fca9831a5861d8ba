"""The ranking, preferences, and runs against a branch, as the app and the one-file report show them."""

import json
import re

import pytest
from folders import REPO
from jobs.test_prefer import counts, two_sides
from repositories import Repository
from web_kit import words

import markscheme


def priced(folder):
    """`small` is as good as `large` and cheaper, `tiny` is poor, and `own` has no price."""
    variants = {}
    for name, right, cost in (("large", 95, 0.01), ("small", 95, 0.001), ("tiny", 50, 0.0001), ("own", 60, None)):
        answers = {f"c{n}": {"answer": f"q{n}" if n < right else "no", "cost_usd": cost} for n in range(100)}
        variants[name] = folder.recorded(name, answers)
    folder.eval(100, variants=variants, graders={"right": {"check": "equals"}})
    markscheme.run()


def test_the_ranking_plots_quality_against_cost_in_the_app_and_the_report(folder, serve):
    priced(folder)
    app = serve()
    assert app.get("/api/ranking", within=0.1).json == json.loads(markscheme.rank(within=0.1).model_dump_json())
    for page in (app.get("/ranking").text, markscheme.report(format="html"), app.get("/api/runs/tiny/report").text):
        points = re.findall(r'<title>(\w+): .*?<circle cx="([\d.]+)%" cy="([\d.]+)%"', page.split("scatter")[-1], re.S)
        at = {name: (float(x), float(y)) for name, x, y in points}
        assert [at[name][0] for name in ("tiny", "small", "large")] == pytest.approx([4, 50, 96], abs=0.01)
        assert (at["small"][1] == at["large"][1] < at["tiny"][1], "own" in at) == (True, False)
        assert "Not plotted, as the cost is unknown: 1 variant." in words(page)
    assert "at least two variants" in words(app.get("/ranking", run="tiny").text)


def test_preferences_are_shown_with_the_cases_that_lost(folder, server, serve):
    two_sides(folder, server, wins=1, ties=2, losses=9)
    markscheme.run()
    for page in (serve().get("/runs/new", baseline="old").text, markscheme.report(format="html")):
        assert re.search(r"clearer 1 2 9 0 0\.167 .* regressed", words(page))
        assert words(page).count("The baseline's answer is preferred.") == 9


def test_a_pair_is_shown_blind_and_on_either_side(folder, server, serve):
    two_sides(folder, server, wins=20)
    markscheme.run()
    app, sides = serve(), []
    # The lists to choose the two runs from name every run, and say nothing of which answer is whose.
    page = re.sub(r"(?s)<select.*?</select>", "", app.get("/review/pairs").text)
    assert not re.search(r"\b(old|new|win|loss)\b", words(page))
    while pair := (queue := app.get("/api/pairs", reviewer="A").json)["pair"]:
        sides.append("a" if "poor" in pair["answer_a"] else "b")
        given = {key: queue[key] for key in ("run", "baseline", "grader")}
        assert app.post("/api/pairs", **given, case=pair["case"], label=sides[-1], reviewer="A").status == 201
    assert (len(sides), set(sides), counts(markscheme.compare("old", "new"))) == (20, {"a", "b"}, (0, 0, 20, 0))
    assert app.get("/api/runs/new", baseline="old").json["verdict"] == "regressed"
    assert app.get("/api/pairs", reviewer="B").json["done"] == 0
    assert app.get("/api/calibration").json[0]["agreement"]["statistics"]["accuracy"]["value"] == 0


@pytest.mark.parametrize("shape", sorted((REPO / "tests/core/shapes").iterdir()), ids=lambda path: path.stem)
def test_a_trace_of_any_shape_is_shown_as_a_conversation(folder, shape):
    answer = {"answer": "a", "trace": json.loads(shape.read_text("utf-8"))["trace"]}
    folder.eval(
        1, variants={"v": folder.recorded("v", {"c0": answer})}, graders={"g": {"must": "Kind.", "by": "human"}}
    )
    markscheme.run()
    page = markscheme.report(format="html")
    assert re.findall(r"<code><b>(\w+)</b>", page) == ["find_order", "refund", "notify"]
    assert markscheme.review("v", "c0", "g", "pass", reviewer="A").outcome == "pass"
    (folder.path / "markscheme.yaml").write_text(
        (folder.path / "markscheme.yaml").read_text()[:-1] + ', "labels": "l.jsonl"}'
    )
    assert markscheme.save_labels() == 1


def broken_since_main(folder):
    repository = Repository(folder.path)
    folder.write("agent.py", "def answer(text): return text\n")
    folder.eval(8, variants={"v": {"python": "agent:answer"}}, graders={"right": {"check": "equals"}})
    commit = repository.commit()
    repository.git("tag", "v1")
    folder.write("agent.py", "def answer(text): return 'broken'\n")
    return commit


def test_a_run_can_be_started_only_against_a_local_branch_or_tag(folder, serve):
    commit, app = broken_since_main(folder), serve()
    assert [app.post("/api/job", against=name).status for name in (commit, "HEAD", "--all", "main...")] == [400] * 4
    assert app.post("/api/job", against="v1").status == 202
    assert app.job()["verdict"] == "regressed"


@pytest.mark.browser
def test_choosing_a_branch_leads_to_the_comparison_with_it(folder, serve, page, expect):
    broken_since_main(folder)
    page.goto(serve().url)
    page.select_option("[name=against]", "main")
    page.click("#start button")
    page.click("text=See the result")
    expect(page.locator("h1")).to_have_text("v@main → v")
    expect(page.locator("[aria-label=Verdict]")).to_contain_text("Regressed")


@pytest.mark.browser
def test_labelling_pairs_by_keyboard_changes_the_comparison_that_one_goes_back_to(folder, server, serve, page, expect):
    two_sides(folder, server, wins=2)
    markscheme.run()
    page.goto(f"{serve().url}/runs/new?baseline=old")
    page.click("text=Label pairs blind")
    page.fill("#reviewer", "审核员")
    page.keyboard.press("Enter")
    for said in ("1 labelled", "Every pair is labelled"):
        page.keyboard.press("2")
        expect(page.locator("#item")).to_contain_text(said)
        expect(page.locator("#last")).to_contain_text("Labelled tie.")
    page.reload()
    expect(page.locator("#item")).to_contain_text("2 pairs labelled")
    page.go_back()
    expect(page.locator("table.preferences tbody")).to_contain_text(re.compile(r"clearer\s*0200"))


@pytest.mark.browser
def test_the_rankings_margin_is_in_its_address(folder, serve, page, expect):
    priced(folder)
    page.goto(f"{serve().url}/ranking")
    page.get_by_label("Within").fill("0.7")
    page.click("button:text('Rank')")
    page.click("#ranking a:text('large')")
    page.go_back()
    expect(page.locator("#ranking tr", has_text="pick")).to_contain_text("tiny")
    page.click("#run-picker summary")
    page.click("text=Show these runs")
    page.click("nav a:text('Judges')")
    page.click("nav a:text('Ranking')")
    expect(page.get_by_label("Within")).to_have_value("0.7")


def test_blame_starts_from_a_comparison_with_a_branch_and_refuses_other_revisions(folder, serve):
    broken_since_main(folder)
    old, new = (run.id for run in markscheme.run(baseline="git:main").runs)
    app = serve()
    assert app.post("/api/blame", run="v", against="HEAD").status == 400
    assert app.post("/api/blame", run=new, baseline=old).status == 202
    job = app.job()
    assert [(cause["commit"], len(cause["cases"])) for cause in job["result"]["causes"]] == [("working tree", 8)]
    assert "It broke 8 cases" in app.get(job["page"]).text


def test_blame_starts_from_a_comparison_of_two_prompts(folder, server, serve):
    server.reply = lambda request: request.user if "Echo." in request.messages[0]["content"] else "no"
    variants = {"old": server.model(system="Be kind.\nEcho."), "new": server.model(system="Be kind.")}
    folder.eval(1, variants=variants, graders={"right": {"check": "equals"}})
    old, new = (run.id for run in markscheme.run().runs)
    app = serve()
    app.post("/api/blame", run=new, baseline=old)
    assert "Echo." in app.job()["result"]["causes"][0]["edit"]
