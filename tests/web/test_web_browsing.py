import json
import re

import pytest
from folders import REPO
from model_server import verdict
from web_kit import MARKUP, capitals

import markscheme


def listed(app, **filters):
    return [row["case"] for row in app.get("/api/runs/new/cases", baseline="old", **filters).json["cases"]]


def test_runs_show_their_verdict_coverage_cost_and_trend(folder, serve):
    old, new = capitals(folder)
    app = serve()
    rows = app.get("/api/runs").json["runs"]
    assert [(row["id"], row["baseline"], row["coverage"], row["cost_usd"]) for row in rows] == [
        (new, old, 0.8, 0),
        (old, None, 1, 0),
    ]
    assert [row["verdict"] for row in rows] == ["regressed", "ok"]
    points = app.get("/api/trend", metric="right").json["points"]
    assert [(point["run"], point["metric"]["value"]) for point in points] == [(old, 0.8), (new, 0.5)]
    assert app.get("/api/trend", metric="rigth").status == 404


def test_the_result_is_what_the_command_line_prints(folder, serve):
    capitals(folder)
    assert serve().get("/api/runs/new", baseline="old").json == folder.cli("compare", "old", "new", "--json").json


def test_cases_come_worst_first_and_can_be_filtered(folder, serve):
    capitals(folder)
    app = serve()
    rows = app.get("/api/runs/new/cases", baseline="old").json["cases"]
    assert [(row["case"], row["kind"]) for row in rows] == [
        ("peru", "newly failing"),
        ("中国/1", "newly failing"),
        ("kenya", "pending"),
        ("japan", "newly passing"),
        ("france", "passing"),
    ]
    alone = app.get("/api/runs/new/cases").json["cases"]
    assert [row["kind"] for row in alone] == ["failing", "failing", "pending", "passing", "passing"]
    assert listed(app, tag="asia") == ["中国/1", "japan"]
    assert listed(app, tag="asia", kind="newly passing") == ["japan"]
    assert listed(app, grader="brief") == ["peru", "kenya"]
    for text, cases in {
        "CUSCO": ["peru"],
        "kyoto": ["japan"],
        "哪里": ["中国/1"],
        "国/1": ["中国/1"],
        '"Peru", 100%': ["peru"],
        "%": ["peru"],
        "_": [],
        "expected": [],
        "\x00": [],
    }.items():
        assert listed(app, text=text) == cases, text


def test_cases_are_paged_and_edited_ones_are_not_compared(folder, serve):
    answers = folder.recorded("same", {f"c{n}": f"q{n}" for n in range(45)})
    settings = {"variants": {"old": answers, "new": answers}, "graders": {"same": {"check": "equals"}}}
    folder.eval(45, **settings)
    markscheme.run(variants="old")
    folder.eval(
        [{"id": f"c{n}", "input": f"q{n}" if n else "edited", "expected": f"q{n}"} for n in range(45)], **settings
    )
    markscheme.run(variants="new")
    app = serve()
    assert [case for page in (1, 2, 3, 4) for case in listed(app, page=page)] == [f"c{n % 45}" for n in range(1, 46)]
    last = app.get("/api/runs/new/cases", baseline="old", page=3).json
    assert (last["counts"], last["more"]) == ({"passing": 44, "not compared": 1}, False)
    assert last["cases"][-1]["baseline"] is None


def test_a_drop_is_never_green_and_pending_is_named(folder, serve):
    capitals(folder)
    text = serve().get("/runs/new", baseline="old").text
    drops = [row for row in re.findall(r"<tr class=.*?</tr>", text, re.DOTALL) if re.search(r'change">-', row)]
    assert len(drops) >= 3
    assert not [row for row in drops if "good" in row]
    kenya = next(card for card in text.split("<article") if "Kenya" in card)
    assert re.findall(r'badge (\w+)">([\w ]+)', kenya) == [
        ("warning", "pending"),
        ("good", "pass"),
        ("warning", "pending"),
    ]


def test_a_score_that_decides_nothing_is_not_called_a_pass(folder, serve):
    capitals(folder, graders={"overlap": {"check": "set_f1", "of": "[answer]", "value_from": "[expected]"}})
    rows = serve().get("/api/runs/old/cases").json["cases"]
    assert {(row["kind"], row["candidate"]["verdict"]) for row in rows} == {("scored", "scored")}


def test_the_two_prompts_are_shown_with_their_difference(folder, server, serve):
    variants = {
        name: server.model(system=f"Answer {how} and stop.") for name, how in (("old", "fully"), ("new", "fast"))
    }
    folder.eval(2, variants=variants, graders={"same": {"check": "equals"}})
    markscheme.run()
    app = serve()
    text = app.get("/runs/new", baseline="old").text
    assert "Answer <del>fully</del> and stop." in text
    assert "Answer <ins>fast</ins> and stop." in text
    assert app.get("/api/runs/new/variant").json["system"] == "Answer fast and stop."


def test_a_case_has_every_sample_its_citations_and_the_exact_calls(folder, server, serve):
    server.reply = lambda request: verdict("unsatisfied" if "rude" in request.user else "satisfied")
    record = {"id": "a/../b", "evidence": [{"id": "d1", "text": "The evidence."}]}
    trace = [{"role": "assistant", "tool_calls": [{"function": {"name": "look_up", "arguments": "{}"}}]}]
    rows = [record | {"sample": n, "answer": f"Fine {n} [d1]."} for n in range(1, 12)]
    folder.jsonl("answers.jsonl", [*rows, record | {"sample": 12, "answer": "So rude [d1, d9].", "trace": trace}])
    settings = {"judge": server.model(), "graders": {"polite": {"must": "It is polite."}}, "samples": {"n": 12}}
    folder.eval([{"id": "a/../b", "input": "q"}], variants={"v": {"answers": "answers.jsonl"}}, **settings)
    markscheme.run()
    app = serve()
    detail = app.get("/api/runs/v/case", id="a/../b").json
    assert [item["verdict"] for item in detail["all_samples"]] == ["pass"] * 11 + ["fail"]
    assert (detail["chosen"], [item["attempt"]["sample"] for item in detail["samples"]]) == (12, [11, 12])
    worst = detail["samples"][1]
    assert worst["citations"][0]["cites"] == [{"id": "d1", "evidence": 0}, {"id": "d9", "evidence": None}]
    (call,) = worst["markings"][0]["calls"]
    assert call["request"] == next(request.body for request in server.received if "rude" in request.user)
    assert call["reply"]["text"] == verdict("unsatisfied")
    text = app.get("/runs/v/case", id="a/../b").text
    assert 'So rude [<a class="cite" href="#evidence-12-0">d1</a>, <span class="cite missing"' in text
    assert 'id="evidence-12-0"' in text
    assert "<b>look_up</b>" in text
    assert len(app.get("/api/runs/v/case", id="a/../b", sample=1).json["samples"]) == 10
    assert app.get("/api/runs/v/case", id="a/../b", sample=13).status == 404


def test_the_pin_is_the_one_that_the_command_line_uses(folder, serve):
    _, new = capitals(folder)
    app = serve()
    assert app.put("/api/baseline", run="new").json == {"run": new}
    assert markscheme.baseline().id == new
    assert [row["pinned"] for row in app.get("/api/runs").json["runs"]] == [True, False]
    app.put("/api/baseline", run=None)
    assert markscheme.baseline() is None


def test_runs_graded_differently_are_refused_with_a_way_out(folder, serve):
    old, _ = capitals(folder)
    _, new = capitals(folder, graders={"right": {"check": "equals"}})
    app = serve()
    refused = app.get(f"/api/runs/{new}", baseline=old)
    assert (refused.status, f"markscheme rejudge {old}" in refused.json["error"]) == (409, True)
    page = app.get(f"/runs/{new}", baseline=old).text
    assert old in re.search(r"<button([^>]*)>Grade again and compare", page)[1]
    assert [point["regraded"] for point in app.get("/api/trend").json["points"]] == [False, False, True, False]


@pytest.mark.parametrize("mistake", ["name: capitals\ngraders: [", "nme: capitals\ncases: cases.jsonl", "- a list"])
def test_stored_runs_stay_in_view_while_the_eval_file_is_wrong(folder, serve, mistake):
    _, new = capitals(folder)
    folder.write("markscheme.yaml", mistake)
    app = serve()
    runs = app.get("/")
    assert (runs.status, new in runs.text, "markscheme.yaml:" in runs.text) == (200, True, True)
    for path in ("/runs/new?baseline=old", "/runs/new/case?id=peru", "/review", "/review/blind", "/calibration"):
        assert app.get(path).status == 200, path
    assert app.get("/judges").status == 400


def test_a_project_with_no_runs_has_every_page(folder, serve):
    folder.eval(1)
    app = serve()
    for path in ("/", "/review", "/review/blind", "/calibration", "/judges", "/judges/edit"):
        assert app.get(path).status == 200, path
    assert app.post("/api/sample", size=5).status == 404


def test_bad_names_and_numbers_are_explained_on_pages_and_in_json(folder, serve):
    capitals(folder)
    app = serve()
    for path, status, words in [
        ("/runs/nwe", 404, "Did you mean"),
        ("/runs/new?baseline=%00", 404, "no run"),
        ("/runs/new/case?id=pero", 404, "peru"),
        ("/runs/new/case", 400, "id: it is missing"),
        ("/runs/new/case?id=peru&sample=0", 404, "no sample"),
        ("/nowhere", 404, "nothing at this address"),
    ]:
        for prefix in ("", "/api"):
            answered = app.get(prefix + path)
            assert (answered.status, words in answered.text) == (status, True), prefix + path
    for query, status in {"page=0": 400, f"page={10**30}": 400, "kind=odd": 400, "tag=x": 404, "grader=x": 404}.items():
        assert app.get(f"/api/runs/new/cases?{query}").status == status, query


def test_users_text_stays_text_on_every_page(folder, server, serve):
    name = "<i>x_y</i>"
    server.reply = lambda request: '{"reason": "<i>why</i>", "score": 3}'
    record = {"answer": MARKUP, "evidence": [{"id": name, "text": MARKUP}], "trace": [{"role": name, "tool_calls": 5}]}
    case = {"id": name, "input": MARKUP, "tags": [name], "note": "half \ud83d", name: MARKUP}
    folder.write("cases.jsonl", json.dumps(case | {"graders": {"own": {"must": MARKUP, "by": "human"}}}))
    variants = {"old": folder.recorded("old", {name: "plain"}), name: folder.recorded("new", {name: record})}
    folder.eval(name=name, variants=variants, judge=server.model(), graders={name: {"rubric": MARKUP}})
    old, new = (run.id for run in markscheme.run().runs)
    markscheme.review(new, name, name, 1, reviewer=name, reason=MARKUP)
    app = serve()
    pages = [
        *map(app.get, ("/", "/review?skip=1", "/calibration", "/judges")),
        app.get(f"/runs/{new}", baseline=old, text=MARKUP[:40]),
        app.get(f"/runs/{new}/case", id=name, baseline=old),
        app.get("/judges/view", name=name),
        app.get("/judges/edit", name=name, case=MARKUP),
        app.get(f"/api/runs/{new}/report", baseline=old),
    ]
    assert [page.status for page in pages] == [200] * len(pages)
    for page in (*pages, app.get("/judges/view", name=f"`{MARKUP}`")):
        assert "&lt;i&gt;" in page.text
        assert not re.search("<i>|<img src=x|<script>", page.text)
    assert app.get(f"/api/runs/{new}/case", id=name).json["case"]["input"] == MARKUP


def test_every_json_route_is_in_the_openapi_document(folder, serve):
    folder.eval(1)
    app = serve()
    paths = app.get("/api/openapi.json").json["paths"]
    assert all(path.startswith("/api/") for path in paths)
    bodies = [paths["/api/judges"]["post"]["requestBody"], paths["/api/judges/test"]["post"]["requestBody"]]
    assert bodies[0] == bodies[1]
    documented = re.findall(r"`(GET|POST|PUT|DELETE) (/api/[^`?]+)", (REPO / "docs" / "web.md").read_text("utf-8"))
    routes = {(method.upper(), path) for path, methods in paths.items() for method in methods}
    assert set(documented) - {("GET", "/api/openapi.json")} == routes
    assert (app.get("/docs").status, app.get("/redoc").status) == (404, 404)
