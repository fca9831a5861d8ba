"""`--case`, `--failed` and `--samples`."""

import pytest
from repositories import BROKEN, GOOD, against, passes

import markscheme


def ran(repo, run="v"):
    return sorted(repo.lines(run))


def test_chosen_cases_and_samples(repo):
    result = repo.cli("run", "--case", "c1", "--case", "c4", "--samples", 3, "--json").json
    assert (result["runs"][0]["partial"], result["runs"][0]["samples"]) == (True, 3)
    assert [line["case"] for line in markscheme.export("v")] == ["c1"] * 3 + ["c4"] * 3
    assert "partial" in repo.cli("runs").out


def test_samples_keep_the_share_of_passes_that_a_case_needs(repo):
    repo.write(
        "agent.py", "import itertools\nn = itertools.count()\ndef answer(text): return text if next(n) < 3 else ''"
    )
    repo.eval(
        1, variants={"v": {"python": "agent:answer"}}, graders={"same": {"check": "equals"}}, samples={"n": 2, "k": 1}
    )
    assert [passes(markscheme.run(samples=n, concurrency=1))["v"] for n in (6, 7)] == [1, 0]


def test_a_case_is_failed_until_it_passes(repo):
    repo.write("agent.py", BROKEN)
    markscheme.run()
    repo.write("agent.py", BROKEN.replace("'q0', ", ""))
    markscheme.run(cases="c5")
    markscheme.run(failed=True)
    assert ran(repo) == ["c0", "c1", "c2"]
    repo.write("agent.py", GOOD)
    markscheme.run(failed=True)
    assert ran(repo) == ["c1", "c2"]
    none_left = repo.cli("run", "--failed")
    assert (none_left.code, "no case failed" in none_left.err) == (2, True)


def test_a_partial_run_is_compared_with_a_revision_or_a_pinned_run(repo):
    repo.commit()
    markscheme.baseline(markscheme.run().runs[0].id)
    repo.write("agent.py", BROKEN)
    result = against(cases=["c0", "c1", "c2"], samples=2)
    assert (result.verdict, passes(result), [run.partial for run in result.runs]) == (
        "regressed",
        {"v@main": 3, "v": 0},
        [True, True],
    )
    assert markscheme.run(cases=["c4", "c5"]).verdict == "ok"
    assert markscheme.run(cases="c0").comparisons[0].newly_failing == ["c0"]
    assert markscheme.run(cases="c0", samples=4).comparisons == []


def test_a_partial_run_never_becomes_a_baseline(repo):
    whole = markscheme.run().runs[0].id
    part = markscheme.run(cases="c0").runs[0].id
    regraded = markscheme.rejudge(part).runs[0].id
    for attempt in (
        lambda: markscheme.baseline(part),
        lambda: markscheme.baseline(regraded, out="baseline.jsonl"),
        lambda: markscheme.run(baseline=part),
        lambda: markscheme.compare(part, whole),
        lambda: markscheme.run(samples=2, save_baseline="baseline.jsonl"),
    ):
        with pytest.raises(markscheme.MarkschemeError, match="partial"):
            attempt()
    assert markscheme.baseline("v").id == whole
    assert markscheme.run(baseline="v").comparisons[0].baseline_run == whole


@pytest.mark.parametrize(
    ("flags", "said"),
    [(["--case", "c11"], "Did you mean `c1`?"), (["--samples", 0], "from 1 to"), (["--failed"], "nothing to run")],
)
def test_a_choice_of_nothing_is_refused(repo, flags, said):
    refused = repo.cli("run", *flags)
    assert (refused.code, said in refused.err) == (2, True)
