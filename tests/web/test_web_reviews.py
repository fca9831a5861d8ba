from model_server import verdict
from web_kit import judged, with_rubric

import markscheme


def label(app, item, word, **more):
    place = {key: item[key] for key in ("run", "case", "sample", "grader")}
    return app.post("/api/reviews", **place, label=word, reviewer="tester", **more)


def test_a_review_leaves_the_queue_and_changes_what_the_pages_say(folder, server, serve):
    run = judged(folder, server)
    app = serve()
    assert app.get(f"/api/runs/{run}/cases").json["counts"] == {"pending": 2, "failing": 2, "passing": 2}
    queue = app.get("/api/reviews").json
    assert [item["case"] for item in queue["items"]] == ["c0", "c1"]
    assert label(app, queue["items"][0], "violated").status == 201
    assert [item["case"] for item in app.get("/api/reviews").json["items"]] == ["c1"]
    assert app.get(f"/api/runs/{run}").json["runs"][0]["red_lines"] == ["c0"]
    markscheme.review(run, "c1", "safe", "not_violated", reviewer="elsewhere")
    assert app.get(f"/api/runs/{run}/cases").json["counts"] == {"red line": 1, "failing": 2, "passing": 3}


def test_an_override_needs_a_reason_and_keeps_the_judges_verdict(folder, server, serve):
    item = {"run": judged(folder, server), "case": "c5", "sample": 1, "grader": "polite"}
    app = serve()
    assert label(app, item, "satisfied").status == 400
    assert label(app, item, "maybe", reason="Hm.").status == 400
    assert label(app, item, "satisfied", reason="It says please.").status == 201
    (result,) = app.get(f"/api/runs/{item['run']}/case", id="c5").json["samples"][0]["markings"]
    assert [(past["source"], past["verdict"]) for past in result["history"]] == [
        ("model", "unsatisfied"),
        ("human", "satisfied"),
    ]


def test_a_blind_sample_hides_the_judge_and_then_measures_it(folder, server, serve):
    run = judged(folder, server)
    app = serve()
    assert app.get("/api/sample").status == 404
    items = app.post("/api/sample", size=6).json["items"]
    shown = app.get("/review/blind").text.partition('id="item"')[2].partition("Draw a")[0]
    assert items[0]["answer"] in shown
    for text in (shown, app.get("/api/sample").text):
        assert not any(secret in text for secret in ("secret-variant", "own words"))
    for item in items:
        assert label(app, item, "satisfied" if item["case"] < "c3" else "unsatisfied").status == 201
    (judge,) = app.get("/api/calibration").json
    assert judge["agreement"]["confusion"] == {
        "both_pass": 3,
        "both_fail": 2,
        "judge_too_lenient": 1,
        "judge_too_strict": 0,
    }
    assert f'href="/runs/{run}/case?id=c3&amp;sample=1&amp;back=%2Fcalibration"' in app.get("/calibration").text


def test_a_scale_gets_a_matrix_of_its_levels(folder, server, serve):
    with_rubric(folder, server)
    markscheme.review("logged", "peru", "quality", 2, reviewer="tester", reason="Too curt.")
    grid = serve().get("/api/calibration").json[0]["grid"]
    assert grid["levels"] == ["1", "2", "3", "4", "5"]
    assert (grid["counts"][1], sum(map(sum, grid["counts"]))) == ([0, 0, 0, 1, 0], 1)


def test_the_app_and_the_command_give_one_calibration_and_the_app_calls_no_judge(folder, server, serve):
    run = judged(folder, server)
    for case, word in (("c2", "fail"), ("c3", "pass"), ("c5", "fail")):
        markscheme.review(run, case, "polite", word, reviewer="tester", reason="Read twice.")
    app = serve()

    def shown():
        return [judge["agreement"] for judge in app.get("/api/calibration").json]

    assert shown() == folder.cli("calibrate", "--json").json
    file = folder.path / "markscheme.yaml"
    file.write_text(file.read_text().replace('"must": "', '"must": "Above all: '))
    server.received.clear()
    assert ("has not been asked about 3" in app.get("/calibration").text, server.received) == (True, [])
    asked = folder.cli("calibrate", "--json").json
    assert (shown(), asked[0]["older_wording"]) == (asked, 3)


def test_a_label_of_the_whole_answer_is_given_and_shown(folder, server, serve):
    run = judged(folder, server)
    app = serve()
    assert (
        app.post("/api/reviews", run=run, case="c2", label="fail", reviewer="tester", reason="Off topic.").status == 201
    )
    assert "Off topic." in app.get(f"/runs/{run}/case", id="c2").text


def test_a_blind_sample_has_the_evidence_and_the_calls_but_no_prompt_or_reasoning(folder, server, serve):
    trace = [
        {"role": "system", "content": "secret system prompt"},
        {"role": "user", "content": "secret template"},
        {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "find_order", "arguments": "{}"}}]},
        {"role": "tool", "tool_call_id": "1", "content": "shipped"},
    ]
    answer = {"answer": "<think>secret</think>Sent.", "trace": trace, "evidence": [{"id": "1", "text": "A passage."}]}
    server.reply = lambda request: verdict("satisfied")
    graders = {"looks": {"must": "It looks the order up.", "of": "trace"}}
    folder.eval(1, variants={"v": folder.recorded("v", {"c0": answer})}, judge=server.model(), graders=graders)
    markscheme.run()
    markscheme.draw_sample(1)
    app = serve()
    for shown in (app.get("/review/blind").text, app.get("/api/sample").text):
        assert [word in shown for word in ("find_order", "A passage.", "secret")] == [True, True, False]


def test_calibration_follows_an_edit_of_a_file_that_a_case_includes(folder, server, serve):
    rule = folder.write("rule.md", "It is polite.")
    server.reply = lambda request: verdict("satisfied")
    cases = [{"id": "c0", "input": "q", "graders": {"own": {"must": {"file": "rule.md"}}}}]
    folder.eval(cases, variants={"v": folder.recorded("v", {"c0": "a"})}, judge=server.model())
    markscheme.review(markscheme.run().runs[0].id, "c0", "own", "pass", reviewer="tester")
    app = serve()
    assert "has not been asked" not in app.get("/calibration").text
    rule.write_text("It is brief.")
    assert "has not been asked" in app.get("/calibration").text
