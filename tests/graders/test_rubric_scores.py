"""What becomes of a rubric judge's reply."""

import json
import math
import re

import pytest
from grading import grade, grade_each, in_turn, judgments, run
from model_server import Http, completion, score

import markscheme

G_EVAL = {"rubric": "Clear.", "algorithm": "g_eval"}


def answer_in(request):
    return re.search(r"<model_response>\n(.*)\n", request.user)[1]


def test_each_scale_has_its_own_labels_and_values(folder, server):
    server.reply = lambda request: score(json.loads(answer_in(request)))
    levels = {0: "无", 1: "Some.", 10: "All."}
    rows = [
        ({}, 5, (5, None)),
        ({}, 0, (None, "pending")),
        ({"pass_at": 4}, 4, (4, "pass")),
        ({"pass_at": 4}, 3, (3, "fail")),
        ({"scale": "pass_fail"}, "PASS", (1, "pass")),
        ({"scale": "pass_fail"}, "fail", (0, "fail")),
        ({"scale": "pass_fail"}, "critical", (None, "pending")),
        ({"scale": "pass_fail"}, 1, (None, "pending")),
        ({"scale": "pass_fail_critical"}, "fail", (0, "fail")),
        ({"scale": "pass_fail_critical"}, "critical", (-1, "fail")),
        ({"scale": levels}, 10, (10, None)),
        ({"scale": levels}, 0, (0, None)),
        ({"scale": levels}, 2, (None, "pending")),
    ]
    found = grade_each(
        folder, [({"rubric": "A.", **more}, json.dumps(said)) for more, said, _ in rows], judge=server.model()
    )

    assert [(item["score"], item["outcome"]) for item in found] == [row[2] for row in rows]
    assert [item["verdict"] for item in found if item.get("red_line")] == ["critical"]
    assert any("\n  0: 无\n  1: Some.\n  10: All.\n" in request.user for request in server.received)


def test_several_scores_in_any_script_come_from_one_call(folder, server):
    said = {"语气": 4, 'a "b".c': "fail", "Точность": 2}
    server.reply = lambda request: json.dumps(
        {"reason": "ok", **(said if answer_in(request) == "all" else {"语气": 4})}
    )
    scores = [{"name": "语气"}, {"name": 'a "b".c', "scale": "pass_fail"}, {"name": "Точность", "pass_at": 2}]
    result = run(folder, {"a": "all", "b": "some"}, graders={"质量": {"scores": scores}}, judge=server.model())

    assert [result.metrics[f"质量.{name}"].value for name in said] == [4, 0, 2]
    assert {item["problem"] for item in folder.lines("logged")["b"]["judgments"].values()} == {"unreadable_reply"}
    (request,) = [request for request in server.received if answer_in(request) == "all"]
    assert request.body["response_format"]["json_schema"]["schema"]["required"] == ["reason", *said]


@pytest.mark.parametrize(
    "edit",
    [
        {"graders": {"g": {"rubric": "Short."}}},
        {"task": "New."},
        {"graders": {"g": {"rubric": "Clear.", "system_prompt": ""}}},
    ],
)
def test_runs_on_either_side_of_an_edit_are_not_compared(folder, server, edit):
    server.reply = lambda request: score(4)
    settings = {"graders": {"g": {"rubric": "Clear."}}, "judge": server.model()}
    before, after = run(folder, {"a": "x"}, **settings), run(folder, {"a": "x"}, **settings | edit)
    with pytest.raises(markscheme.NotComparable, match=f"markscheme rejudge {before.id}"):
        markscheme.compare(before.id, after.id)


def tokens(*pieces, with_bytes=True):
    """A piece is text, bytes, or alternatives with their probabilities, of which the first was written."""
    found = []
    for piece in pieces:
        offered = piece if isinstance(piece, list) else [(piece, 1)]
        top = [
            {
                "token": text if isinstance(text, str) else text.decode(errors="replace"),
                "bytes": list(text.encode() if isinstance(text, str) else text) if with_bytes else None,
                "logprob": math.log(probability),
            }
            for text, probability in offered
        ]
        found.append(top[0] | {"top_logprobs": top})
    return found


def weighted(*pieces, before=(), **options):
    text = b"".join(bytes(token["bytes"]) for token in tokens(*pieces)).decode()
    return completion(text, logprobs={"content": tokens(*before, *pieces, **options)})


OPEN, KEY = '{"reason": "', '", "score": '
HAO = ["好".encode()[:2], "好".encode()[2:]]
THREE = [("3", 0.5), ("4", 0.5)]
DECOY = [("3", 0.1), ("1", 0.9)]


def test_g_eval_weighs_the_alternatives_of_the_scores_own_token(folder, server):
    critical = {"scale": "pass_fail_critical"}
    rows = [
        ({}, weighted(OPEN, KEY, [("4", 0.5), (" 4", 0.1), ("5", 0.2), ("The", 0.2)], "}"), 4.25, 0.2),
        ({}, weighted(OPEN, "score: ", DECOY, KEY, THREE, "}"), 3.5, 0),
        ({}, weighted('{"score": ', THREE, ', "reason": "', DECOY, '"}'), 3.5, 0),
        ({}, weighted(OPEN, *HAO, DECOY, *HAO, KEY, THREE, "}"), 3.5, 0),
        ({}, weighted(OPEN, *HAO, DECOY, KEY, THREE, "}", with_bytes=False), 3.5, 0),
        ({}, weighted(OPEN, KEY, THREE, "}", before=["<think>", DECOY, "}</think>"]), 3.5, 0),
        ({}, weighted(OPEN, '", "score', [('":3', 0.25), ('":5', 0.25), ('":', 0.5)], "}"), 4, 0.5),
        ({}, weighted(OPEN, KEY, [("4", 0.25), ("4", 0.25), ("1", 0.25), ("10", 0.25)], "}"), 3, 0.25),
        ({}, weighted("还行。评分：", THREE, "分"), 3.5, 0),
        ({"scale": "pass_fail"}, weighted(OPEN, KEY, '"', [("fail", 0.8), ("5", 0.2)], '"}'), 0, 0.2),
        (critical, weighted(OPEN, KEY, '"', [("pass", 0.6), ("crit", 0.4)], '"}'), 0.2, 0),
        (critical, weighted(OPEN, KEY, [('"crit', 0.6), ('"Pass', 0.4)], 'ical"}'), -0.2, 0),
    ]
    server.reply = lambda request: rows[int(answer_in(request))][1]
    found = grade_each(folder, [(G_EVAL | row[0], str(n)) for n, row in enumerate(rows)], judge=server.model())

    assert [item["score"] for item in found] == pytest.approx([row[2] for row in rows])
    assert [item["detail"]["discarded"] for item in found] == pytest.approx([row[3] for row in rows])
    assert found[0]["detail"]["distribution"] == pytest.approx({"4": 0.75, "5": 0.25})
    assert {item["method"] for item in found} == {"logprobs"}
    assert [(item["outcome"], item.get("red_line")) for item in found[-2:]] == [("pass", None), ("fail", True)]


def test_g_eval_does_not_take_a_digit_in_a_scores_name_for_its_value(folder, server):
    name = [("1", 0.5), ("2", 0.5)]
    server.reply = lambda request: weighted(
        OPEN, '", "rule_', name, '": ', [("1", 0.9), ("5", 0.1)], ', "语气": ', THREE, "}"
    )
    grader = {"scores": [{"name": "rule_1"}, {"name": "语气"}], "algorithm": "g_eval"}
    result = run(folder, {"a": "x"}, graders={"g": grader}, judge=server.model())
    assert [result.metrics[name].value for name in ("g.rule_1", "g.语气")] == pytest.approx([1.4, 3.5])


def test_g_eval_shares_the_plain_judges_prompt(folder, server):
    server.reply = lambda request: weighted(OPEN, KEY, THREE, "}")
    rows = [(grader, "x", {"input": "q"}) for grader in ({"rubric": "Clear."}, G_EVAL)]
    found = grade_each(folder, rows, judge=server.model())

    assert [item["score"] for item in found] == [3, 3.5]
    plain, g_eval = sorted((request.body for request in server.received), key=len)
    assert g_eval == plain | {"logprobs": True, "top_logprobs": 5}


def test_probabilities_of_some_other_text_give_no_score(folder, server):
    server.reply = lambda request: completion(score(4), logprobs={"content": tokens("Something", THREE)})
    found = grade(folder, G_EVAL | {"on_unreadable": "zero"}, {"a": "x"}, judge=server.model())["a"]
    assert (found["score"], found["problem"]) == (None, "unusable_logprobs")


@pytest.mark.parametrize("refuses", [False, True])
def test_without_logprobs_g_eval_says_so_and_averages_samples(folder, server, refuses):
    draws = in_turn(*map(score, (5, 4, 4, 3, 2)))
    refused = Http(
        400, {"error": {"message": "logprobs is not supported", "param": "logprobs", "code": "unsupported_parameter"}}
    )

    def reply(request):
        if refuses and "logprobs" in request.body:
            return refused
        return draws(request) if request.body["temperature"] == 1 else score(1)

    server.reply = reply
    for _ in range(2):
        result = run(folder, {"a": "x"}, graders={"g": G_EVAL}, judge=server.model())
        found = judgments(folder)["a"]
        assert (found["score"], found["method"]) == (3.6, "sampling")
        assert found["detail"]["distribution"] == {"2": 0.2, "3": 0.2, "4": 0.4, "5": 0.2}
        assert [note for note in result.notes if "no token probabilities" in note]
    assert sum(request.body["temperature"] == 1 for request in server.received) == 5


def test_one_unreadable_sample_leaves_the_score_pending_and_the_others_paid_for(folder, server):
    server.reply = in_turn(score(4), *[score(4)] * 4, "banana")
    assert grade(folder, G_EVAL, {"a": "x"}, judge=server.model())["a"]["problem"] == "unreadable_reply"

    server.received.clear()
    server.reply = lambda request: score(5)
    assert grade(folder, G_EVAL, {"a": "x"}, judge=server.model())["a"]["score"] == 4.2
    assert len(server.received) == 1


def test_scores_weighted_in_different_ways_are_not_compared(folder, server):
    server.reply = lambda request: weighted(OPEN, KEY, THREE, "}") if answer_in(request) == "old" else score(3)
    before, after = (run(folder, {"a": text}, graders={"g": G_EVAL}, judge=server.model()) for text in ("old", "new"))
    with pytest.raises(markscheme.NotComparable, match="weighted by logprobs, then by sampling"):
        markscheme.compare(before.id, after.id)
