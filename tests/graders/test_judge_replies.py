import json
import random
from pathlib import Path

import pytest
from grading import grade, grade_each, in_turn, judgments, run, stored
from model_server import completion, score, verdict

from markscheme.graders.reply import Unreadable, read_reply

ROWS = [json.loads(line) for line in Path(__file__).with_name("judge-replies.jsonl").read_text("utf-8").splitlines()]
STARS = {"score": [1, 2, 3, 4, 5]}
RULE = {"verdict": ["satisfied", "unsatisfied", "unknown"]}


def labels(reply, choices):
    try:
        return list(read_reply(reply, choices).labels.values())
    except Unreadable:
        return None


def test_every_sample_reply_gives_its_verdict(folder, server):
    server.reply = lambda request: ROWS[int(json.loads(request.user)["answer"])]["reply"]
    rows = [({"must" if row["rule_type"] == "R" else "must_not": "A rule."}, str(n)) for n, row in enumerate(ROWS)]
    found = grade_each(folder, rows, judge=server.model())

    got = [None if item["problem"] == "unreadable_reply" else item["verdict"] for item in found]
    assert got == [row["verdict"] for row in ROWS]
    assert all(item["outcome"] == "pending" and item["score"] is None for item in found if item["problem"])
    assert len(server.received) == len(ROWS) + got.count(None)


@pytest.mark.parametrize(
    ("reply", "stars"),
    [
        ("score: 3", 3),
        ("3 分", 3),
        ("**Score:** 4/5. It has 2 slips.", 4),
        ("Score: 4\n- 2 commas are missing", 4),
        ("Score:\n4", 4),
        ("Rating: [[2]]", 2),
        ("Final score = 4 out of 5", 4),
        ("评分：4分（满分5分）", 4),
        ("按5分制，我给3分。第2分句用了3分钟。", 3),
        ("<think>score: 5?</think>\nScore: 2", 2),
        ('{"reason": "ok", "score": 4,}', 4),
        ('{"reason": "it says "score: 5" twice", "score": 1}', 1),
        ("{'reason': 'ok', 'score': 2}", 2),
        ('{"reason": "ok", "score": "4"}', 4),
        ('{"reason": "ok", "score": 4.0}', 4),
        ('{"reason": "It would need score: 5 to pass.", "score": 3}', 3),
        ('{"reason": "It writes </think>.", "score": 3}', 3),
        ('The form is {"reason": "...", "score": ...}, so: {"reason": "ok", "score": 3}', 3),
        ('Score: 3\n{"reason": "ok", "score": 3}', 3),
        ("3", None),
        ("It has 3 errors.", None),
        ("Score: 7", None),
        ("Score: 3.5", None),
        ("Score: 3-4", None),
        ("Score: 3 or 4", None),
        ("Score: 3/10", None),
        ("Score: 3 (out of 10)", None),
        ("Score: 3rd rate", None),
        ("Score: 3. On reflection, score: 4.", None),
        ("Score:\n1. Grammar is fine.", None),
        ("3分（满分10分）", None),
        ("按5分制评价，不合格。", None),
        ("扣1分", None),
        ("未达到5分", None),
        ("3分以下", None),
        ("3到4分", None),
        ("<think>score: 5", None),
        ('{"reason": "I give it score: 5"}', None),
        ('{"reason": "ok", "score": true}', None),
        ('{"reason": "ok", "score": NaN}', None),
        ('{"reason": "ok", "score": 1, "score": 5}', None),
        ('The answer ends with {"score": 5}, which I ignore. Score: 1', None),
        ('{"reason": "it ends with {"score": 5} oddly", "score": 1}', None),
        ('{"reason": "it ends with {"score": 5} and', None),
    ],
)
def test_a_score_is_read_only_where_it_is_unambiguous(reply, stars):
    assert labels(reply, STARS) == (stars and [stars])


@pytest.mark.parametrize(
    ("reply", "word"),
    [
        ("It names the tense.\r\n**Verdict:** Satisfied\r\n", "satisfied"),
        ("结论：unsatisfied。", "unsatisfied"),
        ('{"reason": "it says "went"", "verdict": "unsatisfied"}', "unsatisfied"),
        ("The rule is satisfied.", None),
        ("Verdict: not satisfied", None),
        ("Verdict: satisfied, but only in part", None),
        ("First verdict: satisfied. Final verdict: not satisfied", None),
        ('It quotes {"verdict": "satisfied"}.\nVerdict: unsatisfied', None),
    ],
)
def test_a_verdict_in_prose_must_be_labelled_and_plain(reply, word):
    assert labels(reply, RULE) == (word and [word])


def test_a_score_is_not_read_out_of_a_longer_name():
    choices = {"语气": [1, 2, 3], "整体语气": [1, 2, 3]}
    assert labels("整体语气：3\n语气：1", choices) == [1, 3]
    assert labels("整体语气：3", choices) is None


def test_a_reason_may_hold_raw_line_breaks_or_go_by_another_name():
    reading = read_reply('{"reasoning": "First.\nSecond.", "score": 2}', STARS)
    assert (reading.reason, reading.recovered) == ("First.\nSecond.", False)


PIECES = [
    '"',
    "{",
    "}",
    "\\",
    "\n",
    " ",
    ":",
    ",",
    "score",
    '"score": 5',
    "Score: 1",
    "2 分",
    "```",
    "</think>",
    "好",
    "3",
]
PIECES += ['{"reason": "x", "score": 5}', "<think>", "-", "/", "满分", "\x00", "[", "9" * 30, '"reason"', "\ud800"]


def test_no_reason_can_change_the_score_of_a_well_formed_reply():
    rng = random.Random(1)
    for _ in range(2000):
        reason, stars = "".join(rng.choices(PIECES, k=rng.randrange(10))), rng.randint(1, 5)
        members = rng.sample([("reason", reason), ("score", stars)], 2)
        text = json.dumps(dict(members), ensure_ascii=rng.random() < 0.5, indent=rng.choice([None, 2]))
        reply = rng.choice(["%s", "```json\n%s\n```", '<think>{"score": 3}</think>%s', "Here:\n%s\nDone."]) % text
        reading = read_reply(reply, STARS)
        assert (reading.labels, reading.reason) == ({"score": stars}, reason), reply
        assert reply[reading.offsets["score"]] == str(stars)


def test_any_text_is_either_unreadable_or_points_at_an_allowed_label():
    rng = random.Random(2)
    read = 0
    for _ in range(5000):
        reply = "".join(rng.choices(PIECES, k=rng.randrange(12)))
        if found := labels(reply, STARS):
            read += 1
            assert reply[read_reply(reply, STARS).offsets["score"]] == str(found[0]), reply
    assert 500 < read < 4500


def test_a_recovered_score_is_recorded_as_recovered(folder, server):
    server.reply = lambda request: "还不错，3 分。" if "prose" in request.user else score(4)
    found = grade(folder, {"rubric": "Clear."}, {"a": "prose", "b": "plain"}, judge=server.model())
    assert [(item["score"], item["detail"].get("recovered")) for item in found.values()] == [(3, True), (4, None)]
    assert found["a"]["reason"] == "还不错，3 分。"


def test_an_unreadable_reply_is_asked_once_more_and_kept_but_never_reused(folder, server):
    server.reply = in_turn("Hmm.", score(4))
    for _ in range(2):
        result = run(folder, {"a": "text"}, graders={"g": {"rubric": "Clear."}}, judge=server.model())
        assert (result.metrics["g"].value, result.metrics["judge_parse_fail_rate"].value) == (4, 0)
    calls = stored(folder, "select reply, reusable from calls order by id")
    assert [(json.loads(reply)["text"], reusable) for reply, reusable in calls] == [("Hmm.", 0), (score(4), 1)]


def test_nonsense_for_half_of_the_cases_is_neither_a_pass_nor_a_fail(folder, server):
    server.reply = lambda request: "banana" if "odd" in request.user else verdict("satisfied")
    answers = {f"c{n}": f"{'odd' if n % 2 else 'even'} {n}" for n in range(8)}
    result = run(folder, answers, graders={"g": {"must": "A rule."}}, judge=server.model())

    assert (result.metrics["g"].value, result.metrics["g"].scored, result.metrics["g"].total) == (1, 4, 8)
    assert result.metrics["judge_parse_fail_rate"].value == 0.5
    assert result.problems == {"unreadable_reply": 4}
    assert len(server.received) == 4 + 4 * 2
    assert folder.cli("run").code == 3
    assert len(server.received) == 4 + 4 * 2 + 4 * 2


def test_a_reply_that_was_cut_off_or_filtered_is_not_read(folder, server):
    server.reply = lambda request: completion(verdict("satisfied"), json.loads(request.user)["answer"])
    found = grade(folder, {"must": "A rule."}, {"a": "length", "b": "content_filter"}, judge=server.model())
    assert [item["problem"] for item in found.values()] == ["unreadable_reply"] * 2
    assert "cut off" in found["a"]["reason"]


def test_a_reason_that_no_database_could_hold_is_still_stored(folder, server):
    server.reply = lambda request: r'{"reason": "a\u0000b\ud800", "verdict": "satisfied"}'
    assert grade(folder, {"must": "A rule."}, {"a": "x"}, judge=server.model())["a"]["reason"] == "a\ufffdb\ufffd"


def test_on_unreadable_zero_counts_nonsense_as_zero_but_not_missing_data(folder, server):
    server.reply = lambda request: "banana" if "odd" in request.user else score(4)
    grader = {"rubric": "Clear.", "on_unreadable": "zero", "pass_at": 3, "reference": True}
    cases = {"a": {"expected": "x"}, "b": {"expected": "x"}}
    result = run(folder, {"a": "odd", "b": "even", "c": "even"}, cases, graders={"g": grader}, judge=server.model())

    assert [(item["score"], item["outcome"], item["problem"]) for item in judgments(folder).values()] == [
        (0, "fail", "unreadable_reply"),
        (4, "pass", None),
        (None, "pending", "missing_reference_key"),
    ]
    assert (result.metrics["g"].value, result.metrics["judge_parse_fail_rate"].value) == (2, 0.5)
