import pytest
from trace_kit import SHAPES, calling

import markscheme
from markscheme.core.traces import trace_difference

LOOK = [("greet", {}), ("get_user", {"id": 1})]
GOOD = calling(*LOOK, ("get_order", {"id": 7}), answer="q0")
BAD = calling(*LOOK, ("refund", {"amount": 80}))
SENTENCE = "step 3: called `refund(amount=80)`; the baseline called `get_order(id=7)`"


def compare(folder, old, new):
    """Each side is a list of samples, as traces. One passes if it ends with `q0`."""
    for name, traces in {"old": old, "new": new}.items():
        rows = [{"id": "c0", "sample": n, "answer": t[-1]["content"], "trace": t} for n, t in enumerate(traces, 1)]
        folder.jsonl(f"{name}.jsonl", rows)
    variants = {name: {"answers": f"{name}.jsonl"} for name in ("old", "new")}
    folder.eval(1, variants=variants, graders={"g": {"check": "equals"}}, samples={"n": len(old)})
    (excerpt,) = markscheme.run(folder.path).excerpts
    return excerpt.first_difference


def test_the_result_and_both_reports_say_where_it_went_wrong(folder):
    assert compare(folder, [GOOD], [BAD]) == SENTENCE
    assert SENTENCE in " ".join(folder.cli("run").out.split())
    assert SENTENCE.replace("`", "") in folder.cli("report", "old", "new").out.replace("\\", "").replace("`", "")


def test_the_passing_attempt_that_agrees_for_longest_is_used(folder):
    assert compare(folder, [calling("other", answer="q0"), GOOD], [BAD, BAD]) == SENTENCE


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ([GOOD, [*BAD[:-1], GOOD[-1]]], [BAD, BAD]),  # the same calls also passed
        ([GOOD], [[{"step": "refund", "content": "No."}]]),  # unreadable
        ([BAD], [calling("other")]),  # the baseline failed too
    ],
)
def test_no_call_is_blamed_without_grounds(folder, old, new):
    assert compare(folder, old, new) is None


def test_a_call_that_is_missing_or_added_is_named():
    assert (
        str(trace_difference(calling("a", "b"), calling("a")))
        == "step 2: made no further call; the baseline called `b()`"
    )
    assert str(trace_difference(calling(), calling("a"))) == "step 1: called `a()`; the baseline made no call"
    assert trace_difference(SHAPES["anthropic"], SHAPES["otel-genai-otlp"]) is None


def test_long_arguments_do_not_hide_the_one_that_differs():
    old, new = (calling(("book", {"note": "x" * 300, "bags": bags})) for bags in (0, 1))
    assert str(trace_difference(old, new)) == "step 1: called `book(bags=1, …)`; the baseline called `book(bags=0, …)`"
