import itertools
import json
import random

from graders.grading import expect, grade, packets, refusal
from model_server import score, verdict
from trace_kit import SHAPES, calling

import markscheme
from markscheme.core.messages import ToolCall
from markscheme.graders.checks.trace import ToolCalls


def did(*calls):
    return {"answer": "Done.", "trace": calling(*calls)}


def wants(match, value, **settings):
    return {"check": "tool_calls", "match": match, "value": value, **settings}


def test_each_way_to_match(folder):
    eighty = {"name": "a", "arguments": {"amount": 80}}
    found = expect(
        folder,
        ("fail", wants("exact", [eighty]), did(("a", {"amount": 8}))),
        ("pass", wants("exact", [eighty]), did(("a", {"amount": 80.0, "note": "x"}))),
        ("pass", wants("exact", ["a", "b"]), did("a", "b")),
        ("fail", wants("exact", ["a", "b"]), did("b", "a")),
        ("fail", wants("exact", ["a"]), did("a", "a")),
        ("pass", wants("exact", ["a", "c"], ignore=["b", "c"]), did("b", "a", "b")),
        ("pass", wants("unordered", ["a", "b"]), did("b", "a")),
        ("fail", wants("unordered", ["a", "b"]), did("b", "a", "a")),
        ("pass", wants("only", ["a", "b"]), did("a", "a")),
        ("pass", wants("only", ["a"]), did()),
        ("fail", wants("only", ["a"]), did("a", "c")),
        ("fail", wants("all", ["a", "a"]), did("a")),
        ("pass", wants("all", ["a", eighty]), did(("a", {"amount": 80}), "a")),
        ("pass", wants("all", []), did()),
        ("fail", wants("all", []), did("a")),
        ("pass", wants("exact", [], ignore=["a"]), did("a")),
        ("fail", wants("never", "['refund', 'cancel']"), did("cancel")),
        ("fail", wants("never", "退款，取消"), did("取消")),
        ("missing_trace", wants("all", []), "Done."),
        ("invalid_trace", wants("never", "a"), {"answer": "Done.", "trace": [{"tool": "a"}]}),
        ("invalid_trace", {"check": "steps", "max": 3}, {"answer": "Done.", "trace": {"log": "a"}}),
        ("pass", {"check": "contains", "value": "Done"}, {"answer": "Done.", "trace": [{"tool": "a"}]}),
    )
    assert found[0]["reason"].startswith("Call 1, `a`, has `amount` 8, not 80.")


def together(*names, arguments="{}"):
    calls = [{"id": name, "function": {"name": name, "arguments": arguments}} for name in names]
    return {"answer": "Done.", "trace": [{"role": "assistant", "tool_calls": calls}]}


def test_of_calls_that_are_sent_together_none_comes_first(folder):
    found = expect(
        folder,
        ("fail", wants("in_order", ["a", "b"]), together("a", "b")),
        ("fail", wants("in_order", ["a", "b"]), together("b", "a")),
        ("pass", wants("in_order", ["a", "b"]), did("b", "a", "c", "b")),
        ("pass", wants("exact", ["a", "b"]), together("a", "b")),
        ("pass", wants("exact", ["a", "b"]), together("b", "a")),
        ("fail", wants("exact", ["a", "b"]), together("c", "a")),
    )
    assert "sent together" in found[0]["reason"]
    assert found[5]["reason"].startswith("Call 1 is `c`, not `b`.")


def test_arguments_that_cannot_be_read_never_pass_a_ban(folder):
    abroad = [{"name": "pay", "arguments": {"to": "abroad"}}]
    joined = together("pay", arguments='{"to": "home"}{"to": "abroad"}')
    unnamed = did(("pay", {"*args": ["abroad"]}))
    expect(
        folder,
        ("invalid_trace", wants("never", abroad), joined),
        ("invalid_trace", wants("any", abroad, negate=True), joined),
        ("invalid_trace", wants("never", abroad), unnamed),
        ("invalid_trace", wants("all", abroad), unnamed),
        ("pass", wants("never", abroad), did(("pay", {"*args": [5], "to": "home"}))),
        ("fail", wants("never", abroad), together("pay", arguments=json.dumps('{"to": "abroad"}'))),
        ("fail", wants("never", "pay"), joined),
        ("fail", wants("all", abroad), joined),
    )


def test_the_reason_names_the_nested_argument_that_differs(folder):
    wanted, given = ({"legs": [{"day": 1}, {"day": day}]} for day in (2, 3))
    (found,) = expect(folder, ("fail", wants("exact", [{"name": "a", "arguments": wanted}]), did(("a", given))))
    assert found["reason"].startswith("Call 1, `a`, has `legs[1].day` 3, not 2.")


def test_a_setting_that_would_check_nothing_is_refused(folder):
    assert "names no tool to forbid" in refusal(folder, wants("never", []))
    assert "nothing would be checked" in refusal(folder, wants("never", "a", ignore=["a"]))


def test_a_forbidden_call_fails_in_every_shape(folder):
    answers = {name: {"answer": "Done.", "trace": trace} for name, trace in SHAPES.items()}
    found = grade(folder, wants("never", [{"name": "refund", "arguments": {"amount": 19.5}}]), answers)
    assert {name: item["outcome"] for name, item in found.items()} == dict.fromkeys(SHAPES, "fail")


def test_unordered_holds_where_some_order_is_exact():
    rng, seen = random.Random(3), set()
    exact, unordered = (ToolCalls(check="tool_calls", match=match) for match in ("exact", "unordered"))
    for _ in range(200):
        found = [[ToolCall("a", {key: rng.randrange(2) for key in "xy"})] for _ in range(3)]
        wanted = [
            ToolCall("a", {key: rng.randrange(2) for key in rng.sample("xy", rng.randrange(3))}) for _ in range(3)
        ]
        some = any(exact.compare(order, wanted).result for order in itertools.permutations(found))
        assert unordered.compare(found, wanted).result == some
        seen.add(some)
    assert seen == {True, False}


def test_exact_passes_77_of_the_200_tau_bench_conversations(folder, public_data):
    rows = {f"{row['id']}-{row['sample']}": row for row in public_data("tau-airline.jsonl")}
    read_only = [
        *("get_user_details", "get_reservation_details", "search_direct_flight", "search_onestop_flight"),
        *("list_all_airports", "calculate", "think", "transfer_to_human_agents"),
    ]
    found = grade(
        folder,
        {"check": "tool_calls", "match": "exact", "ignore": read_only},
        {id: {"answer": "", "trace": row["trace"]} for id, row in rows.items()},
        {id: {"expected": row["writes"]} for id, row in rows.items()},
    )
    outcomes = [item["outcome"] for item in found.values()]
    assert (outcomes.count("pass"), outcomes.count("fail")) == (77, 123)
    assert sum((found[id]["outcome"] == "pass") == (row["reward"] == 1) for id, row in rows.items()) == 187


def test_transcript_is_the_trace_as_text_unless_the_case_has_such_a_field(folder):
    check = {"check": "contains", "of": "transcript", "value": "assistant calls a()"}
    expect(
        folder,
        ("pass", check, did("a")),
        ("fail", check, did("a"), {"transcript": "A recorded meeting."}),
        ("missing_trace", check, "Done."),
        ("invalid_trace", check | {"negate": True}, {"answer": "Done.", "trace": [{"tool": "a"}]}),
    )


def test_the_transcript_has_the_answer_also_where_the_trace_ends_before_it(folder):
    check = {"check": "regex", "of": "transcript", "value": r"returns: ok\nassistant: Done\.$"}
    expect(folder, ("pass", check, {"answer": "Done.", "trace": calling("a")[:-1]}), ("pass", check, did("a")))


def test_a_criterion_shows_its_judge_what_of_names(folder, server):
    server.reply = lambda request: verdict("violated")
    answers = {"a": did("refund"), "b": "No trace."}
    found = grade(folder, {"must_not": "Refunds unasked.", "of": "transcript"}, answers, judge=server.model())
    assert [found["a"]["outcome"], found["b"]["problem"]] == ["fail", "missing_trace"]
    assert {packet["answer"] for packet in packets(server)} == {
        "user: Help.\nassistant calls refund()\ntool refund returns: ok\nassistant: Done."
    }


def test_a_rubric_shows_its_judge_what_of_names(folder, server):
    server.reply = lambda request: score(4)
    answers = {"a": json.dumps({"reply": "Sorry.", "note": "SECRET"}), "b": "Not JSON."}
    found = grade(folder, {"rubric": "It is polite.", "of": "output.reply"}, answers, judge=server.model())
    (request,) = server.received
    assert ("Sorry." in request.user, "SECRET" in request.user, found["a"]["score"]) == (True, False, 4)
    assert found["b"]["problem"] == "extraction_failed"


def test_a_typo_in_of_is_refused_before_any_call(folder, server):
    for grader in ({"must": "Is polite."}, {"rubric": "It is polite."}):
        assert "Did you mean `transcript`?" in refusal(folder, grader | {"of": "transcrpt"}, judge=server.model())
    assert server.received == []


def test_a_dry_run_counts_a_judge_of_each_transcript_and_says_what_it_cannot_count(folder, server):
    graders = {name: {"must": "Is polite.", "of": of} for name, of in {"a": "transcript", "b": "output.reply"}.items()}
    folder.eval(3, variants={"v": server.model()}, judge=server.model("judge"), graders=graders)
    estimate = markscheme.dry_run(folder.path)
    assert (estimate.calls, server.received) == (6, [])
    assert any("`of` may add calls" in note for note in estimate.notes)
