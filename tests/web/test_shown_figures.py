"""The figures that pages show: G-Eval, cost, a spent budget, the trend, confusion matrices and field accuracy."""

import json
import math
import re

from model_server import completion, score
from web_kit import words

import markscheme

# The test server reports 100 tokens in and 10 out, so a call costs 0.12 dollars.
PRICE = {"input": 1000, "output": 2000}
EQUALS = {"same": {"check": "equals"}}


def rows_of(page, table):
    body = re.search(rf"<table [^>]*{table}.*?<tbody>(.*?)</tbody>", page, re.DOTALL)[1]
    return [words(row) for row in body.split("</tr>")[:-1]]


def token(text, chance=1.0):
    return {"token": text, "bytes": list(text.encode()), "logprob": math.log(chance)}


def test_a_g_eval_score_is_shown_weighted_with_its_method(folder, server, serve):
    choices = [token("4", 0.75), token("5", 0.25)]
    tokens = [token('{"reason": "Fine.", "score": '), choices[0] | {"top_logprobs": choices}, token("}")]
    server.reply = lambda request: completion(score(4, "Fine."), logprobs={"content": tokens})
    graders = {"quality": {"rubric": "Is good.", "algorithm": "g_eval"}}
    folder.eval(1, variants={"v": folder.recorded("v", {"c0": "a"})}, judge=server.model(), graders=graders)
    app = serve()
    app.post("/api/job")
    assert app.job()["state"] == "finished"
    assert rows_of(app.get("/runs/v").text, "metrics")[0].startswith("quality 4.250")
    assert re.search("weighted by logprobs (4 )?4.25", words(app.get("/runs/v/case", id="c0").text))
    (tested,) = app.post("/api/judges/test", name="quality", trial={"run": "v", "case": "c0"}).json["judgments"]
    assert (round(tested["score"], 9), tested["method"]) == (4.25, "logprobs")


def test_cost_is_shown_for_a_run_and_an_answer_and_an_unknown_cost_is_not_zero(folder, server, serve):
    folder.eval(5, variants={"priced": server.model(price=PRICE), "unpriced": server.model("other")}, graders=EQUALS)
    markscheme.run()
    app = serve()
    unpriced, priced = rows_of(app.get("/").text, "runs")
    assert ("$0.60" in priced, "$" in unpriced) == (True, False)
    assert "$0.60" in words(app.get("/runs/priced").text)
    assert "cost unknown" in words(app.get("/runs/unpriced").text)
    assert "110 tokens · $0.12" in words(app.get("/runs/priced/case", id="c0").text)


def test_a_spent_budget_is_shown_and_resuming_pays_for_no_call_twice(folder, server, serve):
    folder.eval(6, variants={"v": server.model(price=PRICE)}, graders=EQUALS)
    app = serve()
    app.post("/api/job", budget=0.5, concurrency=1)
    (run,) = app.job()["progress"]["runs"]
    for page in (app.get("/").text, app.get(f"/runs/{run}").text):
        assert re.search(r"Stopped\. .*budget of \$0\.50", words(page))
        assert "spending at most $0.50 more" in page
    assert "Inconclusive." in words(app.get(f"/runs/{run}").text)
    assert len(server.received) < 6

    assert app.post("/api/job", resume_run=run, limit=1).status == 400
    app.post("/api/job", resume_run=run)
    assert (app.job()["verdict"], len(server.received)) == ("ok", 6)
    (row,) = rows_of(app.get("/").text, "runs")
    assert "$0.72" in row and "Resume" not in row
    assert app.post("/api/job", resume_run=run).status == 409


def test_the_trend_does_not_turn_to_error_rate_when_the_newest_run_is_pending(folder, server, serve):
    graders = {"quality": {"rubric": "Is good."}}
    folder.eval(2, variants={"v": folder.recorded("v", {"c0": "a", "c1": "b"})}, judge=server.model(), graders=graders)
    app = serve()
    for reply, metric, points in (("No score.", None, 0), (score(4), "quality", 1), ("No score.", "quality", 1)):
        server.reply = lambda request, reply=reply: reply
        markscheme.run(fresh=True)
        trend = app.get("/api/trend").json
        assert (trend["metric"], len(trend["points"])) == (metric, points)
        assert "0.000" not in words(app.get("/").text)


def classified(folder, expected, **given):
    cases = [{"id": f"c{n}", "input": f"q{n}", "expected": label} for n, label in enumerate(expected)]
    variants = {name: folder.recorded(name, {f"c{n}": x for n, x in enumerate(row)}) for name, row in given.items()}
    folder.eval(cases, variants=variants, graders={"intent": {"check": "label"}})
    markscheme.run()


def test_the_page_and_the_report_show_the_confusion_matrix_with_the_baselines_counts(folder, serve):
    expected = ["<b>", "<b>", "退款", "退款"]
    classified(folder, expected, old=expected, new=["<b>", "<b>", "<b>", ""])
    app = serve()
    for page in (app.get("/runs/new", baseline="old").text, markscheme.report(format="html")):
        assert rows_of(page, "confusion") == [
            "<b> 2 0 0 2 1.000 → 0.667 1.000 1.000 → 0.800",
            "退款 0 → 1 2 → 0 0 → 1 2 1.000 → none given 1.000 → 0.000 1.000 → 0.000",
        ]
    assert rows_of(app.get("/runs/old").text, "confusion")[1] == "退款 0 2 2 1.000 1.000 1.000"
    assert rows_of(app.get("/runs/old", baseline="new").text, "confusion")[1].startswith("退款 1 → 0 0 → 2 1 → 0")


def test_of_many_classes_the_worst_are_listed_with_what_was_given_instead(folder):
    names = [f"k{n}" for n in range(40)]
    classified(folder, names, v=[*names[:-1], "k0"])
    page = markscheme.report(format="html")
    rows = rows_of(page, "confusion")
    assert (len(rows), rows[0]) == (30, "k39 k0 (1) 1 none given 0.000 0.000")
    assert "30 of 40 classes" in page


def test_field_accuracy_is_shown_beside_the_baselines(folder):
    cases = [{"id": f"c{n}", "input": f"q{n}", "expected": {"总额": 5}} for n in range(4)]
    totals = {"old": [5, 5, 5, 5], "new": [5, 6, 6, 6]}
    variants = {
        name: folder.recorded(name, {f"c{n}": json.dumps({"总额": total}) for n, total in enumerate(row)})
        for name, row in totals.items()
    }
    folder.eval(cases, variants=variants, graders={"invoice": {"check": "fields"}})
    markscheme.run()
    assert rows_of(markscheme.report(format="html"), "accuracy") == ["总额 1.000 0.250 4/4 → 1/4"]
