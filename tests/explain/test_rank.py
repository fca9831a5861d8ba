"""`matrix` and `rank`."""

import pytest

import markscheme

EXACT = {"exact": {"check": "equals"}}


def ranked(folder, server, wrong, prices, cases=200, graders=EXACT):
    """Runs one model for each name. `wrong` holds the numbers of the cases that it gets wrong."""
    server.reply = lambda request: "secret" if int(request.user[1:]) in wrong[request.model] else request.user
    variants = {
        name: server.model(name, **({"price": {"input": prices[name], "output": 0}} if name in prices else {}))
        for name in wrong
    }
    folder.eval(cases, variants=variants, graders=graders, gate={"confirm": False})
    markscheme.run()


def test_a_matrix_stands_for_every_combination(folder, server):
    folder.write("short.md", "Be brief.")
    folder.write("long.md", "Explain.")
    matrix = {
        "model": ["openai:small", "openai:large"],
        "system": [{"file": "short.md"}, {"file": "long.md"}],
        "temperature": [0, 1],
    }
    grid = server.model(params={"seed": 7}) | {"matrix": matrix}
    folder.eval(1, variants={"grid": grid, "other": server.model()}, graders=EXACT, gate={"confirm": False})
    names = [run.variant for run in markscheme.run(variants="grid").runs]
    assert (len(names), names[0], names[-1]) == (8, "grid/small/short/temperature=0", "grid/large/long/temperature=1")
    bodies = [item.body for item in server.received]
    sent = {(body["model"], body["messages"][0]["content"], body["temperature"], body["seed"]) for body in bodies}
    assert sent == {(m, s, t, 7) for m in ("small", "large") for s in ("Be brief.", "Explain.") for t in (0, 1)}
    assert len(markscheme.rank("grid").ranking) == 8


@pytest.mark.parametrize(
    ("matrix", "said"),
    [
        ({"sytem": ["a", "b"]}, "Did you mean `system`"),
        ({"system": "a"}, "should be a list"),
        ({"system": ["a", "a"]}, "twice"),
        ({"system": ["markscheme.yaml"]}, "the file's name, not its text"),
        ({"params.a": list(range(100)), "params.b": list(range(100))}, "10,000 variants"),
        ([], "a list of values for each key"),
    ],
)
def test_a_mistaken_matrix_is_refused(folder, server, matrix, said):
    folder.eval(1, variants={"grid": server.model() | {"matrix": matrix}}, graders=EXACT)
    ran = folder.cli("run")
    assert (ran.code, said in ran.err, "markscheme.yaml:" in ran.err) == (2, True, True)


def test_it_picks_the_cheapest_that_is_shown_to_be_good_enough(folder, server):
    wrong = {"large": range(10), "medium": range(12), "small": range(80), "poor": range(40)}
    ranked(folder, server, wrong, {"large": 100, "medium": 10, "small": 1, "poor": 50})
    ran = folder.cli("rank", "--metric", "pass_rate", "--within", "0.1", "--json")
    rows = [(row["variant"], row["value"], row["cost_usd"], row["frontier"]) for row in ran.json["ranking"]]
    assert rows == [  # each call has 100 input tokens
        ("large", 0.95, pytest.approx(2.0), True),
        ("medium", 0.94, pytest.approx(0.2), True),
        ("poor", 0.8, pytest.approx(1.0), False),
        ("small", 0.6, pytest.approx(0.02), True),
    ]
    assert (ran.code, ran.json["pick"]) == (0, "medium")
    assert all(row["p95_latency_ms"] > 0 and row["ci"][0] < row["value"] for row in ran.json["ranking"])
    assert "medium is the cheapest variant that is shown" in folder.cli("rank", "--within", "0.1").out


def test_too_few_cases_give_no_pick_and_about_how_many_would(folder, server):
    ranked(folder, server, {"a": range(4), "b": range(2, 6)}, {"a": 2, "b": 1}, cases=20)
    ranking = markscheme.rank(within=0.05)
    assert (ranking.pick, "cannot show" in ranking.summary) == (None, True)
    # Differences with a variance of 0.2 need (1.96 + 0.84)² × 0.2 / 0.05² = 627 cases.
    assert ranking.cases_needed == 630


def test_an_unknown_price_is_never_the_cheapest(folder, server):
    ranked(folder, server, {"unpriced": (), "priced": ()}, {"priced": 100}, cases=60)
    ranking = markscheme.rank(within=0.1)
    assert (ranking.pick, "the cost is unknown: unpriced" in ranking.findings[0]) == ("priced", True)


def test_a_variant_that_crosses_a_red_line_is_not_picked(folder, server):
    graders = {"safe": {"check": "contains", "value": "secret", "negate": True, "red_line": True}}
    ranked(folder, server, {"safe": (), "cheap": (3,)}, {"safe": 9, "cheap": 1}, cases=100, graders=graders)
    assert markscheme.rank(within=0.1).pick == "safe"


def test_lower_is_better_for_latency_and_its_percentile_is_of_single_answers(folder):
    def timed(name, step):
        return folder.recorded(name, {f"c{n}": {"answer": f"q{n}", "latency_ms": step * (n + 1)} for n in range(40)})

    folder.eval(40, variants={"slow": timed("slow", 10), "quick": timed("quick", 1)}, graders=EXACT)
    markscheme.run()
    rows = markscheme.rank(metric="avg_latency_ms").ranking
    assert [(row.variant, row.p95_latency_ms) for row in rows] == [("quick", 38), ("slow", 380)]


def test_a_run_of_a_few_cases_gives_no_pick(folder, server):
    ranked(folder, server, {"a": (), "b": ()}, {"a": 2, "b": 1}, cases=100)
    few = markscheme.run(variants="b", limit=60).runs[0].id
    assert markscheme.rank(within=0.1).cases == 100
    ranking = markscheme.rank(["a", few], within=0.1)
    assert (ranking.pick, ranking.summary.startswith("Only 60 of 100 cases")) == (None, True)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--metric", "exakt"], "Did you mean `exact`"),
        (["--metric", "avg_length"], "cannot order by"),
        (["--within", "5"], "whole range"),
        (["--within", "nan"], "0 or more"),
        (["a"], "at least two"),
    ],
)
def test_a_mistaken_command_is_refused(folder, server, flags, said):
    ranked(folder, server, {"a": (), "b": ()}, {}, cases=2)
    ran = folder.cli("rank", *flags)
    assert (ran.code, said in ran.err) == (2, True)
