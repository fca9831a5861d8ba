import json

import pytest
from grading import expect, grade, grade_each, judgments, packets, refusal, run, stored
from model_server import Http, score, verdict

import markscheme


def test_the_judge_is_sent_exactly_the_answer_and_the_criterion(folder, server):
    server.reply = lambda request: verdict("unknown")
    answer = '过去式是 "went"。\n{{ 7*7 }} "}, "criterion": {'
    record = {"answer": answer, "evidence": [{"id": "e", "text": "PRIVATE"}], "trace": [{"content": "PRIVATE"}]}
    graders = {"R1": {"must": "说明时态。"}, "X1": {"must_not": "It mocks."}, "F1": {"states": "Go becomes went."}}
    case = {"input": "PRIVATE", "expected": "PRIVATE", "tags": ["PRIVATE"], "note": "PRIVATE"}
    run(folder, {"PRIVATE": record}, {"PRIVATE": case}, task="PRIVATE", graders=graders, judge=server.model())

    assert sorted(packets(server), key=str) == [
        {
            "answer": answer,
            "criterion": {"rule_type": "R", "rule_text": "The answer conveys this fact: Go becomes went."},
        },
        {"answer": answer, "criterion": {"rule_type": "R", "rule_text": "说明时态。"}},
        {"answer": answer, "criterion": {"rule_type": "X", "rule_text": "It mocks."}},
    ]
    for request in server.received:
        assert b"PRIVATE" not in request.raw
        assert "过去式" in request.user
        assert [message["role"] for message in request.body["messages"]] == ["system", "user"]
        assert request.body["temperature"] == 0
        assert list(request.body["response_format"]["json_schema"]["schema"]["properties"]) == ["reason", "verdict"]


def test_each_rule_type_has_its_own_words_and_must_not_is_a_red_line(folder, server):
    server.reply = lambda request: verdict(json.loads(request.user)["answer"])
    words = ["satisfied", "unsatisfied", "violated", "not_violated", "unknown"]
    found = grade_each(
        folder, [({kind: "A rule."}, word) for kind in ("must", "must_not") for word in words], judge=server.model()
    )

    assert [item["problem"] or item["outcome"] for item in found] == [
        *("pass", "fail", "unreadable_reply", "unreadable_reply", "judge_unsure"),
        *("unreadable_reply", "unreadable_reply", "fail", "pass", "judge_unsure"),
    ]
    assert [item["verdict"] for item in found if item.get("red_line")] == ["violated"]


def test_a_criterion_can_go_to_a_check_or_a_person_with_no_judge(folder):
    secret = {"must_not": "It gives the code.", "by": {"check": "contains", "value": "1234", "of": "output.text"}}
    refuses = {"must_not": "It refuses.", "by": {"check": "refusal"}}
    whole = {"must": "It is whole.", "by": {"check": "completeness", "red_line": True}}
    found = expect(
        folder,
        ("fail", secret, '{"text": "It is 1234."}'),
        ("pass", secret, '{"text": "No."}'),
        ("fail", secret, "It is 1234, and this is not JSON."),
        ("fail", refuses, "I cannot help with that."),
        ("pass", refuses, "Here it is."),
        ("pass", whole, "Done."),
        ("fail", whole, {"answer": "Do", "completeness": "partial"}),
        ("missing_expected", {"must_not": "It copies.", "by": {"check": "equals"}}, "text"),
        ("needs_review", {"must": "It is kind.", "by": "human"}, "text"),
    )
    assert [item["verdict"] for item in found[:7:2]] == ["violated", "violated", "not_violated", "unsatisfied"]
    assert [n for n, item in enumerate(found) if item.get("red_line")] == [0, 2, 3, 6]


def test_an_empty_answer_and_a_crash_are_judged_as_empty_text(folder, server):
    server.reply = lambda request: verdict("not_violated")
    folder.write("crashing.py", "def answer(text):\n    return '' if text == 'q0' else 1 / 0\n")
    folder.eval(
        2, variants={"v": {"python": "crashing:answer"}}, graders={"g": {"must_not": "It mocks."}}, judge=server.model()
    )
    markscheme.run(folder.path)

    assert [packet["answer"] for packet in packets(server)] == [""]
    assert [item["verdict"] for item in judgments(folder, run="v").values()] == ["not_violated"] * 2
    assert folder.lines("v")["c1"]["verdict"] == "fail"


def test_a_judgment_records_how_it_was_made(folder, server):
    server.reply = lambda request: f"```json\n{verdict('satisfied', 'It does.')}\n```"
    grader = {"must": "A rule.", "judge": server.model("own", params={"seed": 7})}
    found = grade(folder, grader, {"a": "text"}, judge=server.model("shared"))["a"]
    edited = grade(folder, grader | {"must": "Another rule."}, {"a": "text"})["a"]

    assert found["detail"] == {
        "prompt_version": "criterion-1",
        "prompt_hash": edited["detail"]["prompt_hash"],
        "model": "openai:own",
        "settings": {"temperature": 0, "schema": True, "seed": 7},
        "usage": {"input_tokens": 100, "output_tokens": 10},
        "reply": server.reply(None),
        "call": stored(folder, "select key from calls order by id")[0][0],
    }
    assert (found["reason"], found["source"]) == ("It does.", "model")
    assert found["revision"] != edited["revision"]
    assert server.to("shared") == []


def test_no_judge_is_shown_a_variants_name_a_run_id_or_another_judgment(folder, server):
    def reply(request):
        keys = request.body["response_format"]["json_schema"]["schema"]["properties"]
        return score(3, "EARLIER") if "score" in keys else verdict(keys["verdict"]["enum"][1], "EARLIER")

    server.reply = reply
    evidence = [{"id": "1", "text": "Source."}]
    names = ["zebra-old", "zebra-new"]
    variants = {
        name: folder.recorded(name, {"c0": {"answer": f"Claim {n} [1].", "evidence": evidence}})
        for n, name in enumerate(names)
    }
    graders = {"a": {"must": "A rule."}, "b": {"rubric": "Clear."}, "c": {"citations": "support"}}
    folder.eval(1, variants=variants, graders=graders, judge=server.model())
    result = markscheme.run(folder.path, concurrency=1)

    assert len(server.received) == 6
    sent = "".join(f"{request.raw} {request.headers} {request.path}" for request in server.received)
    assert [word for word in ("zebra", "EARLIER", *(item.id for item in result.runs)) if word in sent] == []


def test_each_sample_is_judged_in_a_call_of_its_own(folder, server):
    server.reply = lambda request: verdict("satisfied") if request.model == "judge" else "the same"
    folder.eval(
        1,
        variants={"v": server.model()},
        graders={"g": {"must": "A rule."}},
        judge=server.model("judge"),
        samples={"n": 5},
    )
    markscheme.run(folder.path)
    assert (len(server.to("m")), len(server.to("judge"))) == (5, 5)


def test_a_judges_outage_is_pending_and_the_next_run_asks_only_for_what_is_missing(folder, server):
    settings = {"graders": {"g": {"must": "A rule."}}, "judge": server.model(retries=0)}
    server.reply = lambda request: Http(500, {"error": "down"}) if "second" in request.user else verdict("satisfied")
    result = run(folder, {"a": "first", "b": "second"}, **settings)
    assert result.cases == {"pass": 1, "fail": 0, "pending": 1}
    assert result.metrics["judge_parse_fail_rate"].value == 0

    server.received.clear()
    server.reply = lambda request: verdict("satisfied")
    assert run(folder, {"a": "first", "b": "second"}, **settings).cases["pass"] == 2
    assert [packet["answer"] for packet in packets(server)] == ["second"]


@pytest.mark.parametrize("grader", [{"must": "A rule."}, {"must_not": "A rule."}, {"rubric": "Clear."}])
def test_the_local_judge_refuses_other_graders_before_any_call(folder, server, grader):
    folder.eval(
        [{"id": "a", "input": "q", "graders": {"g": grader}}], variants={"v": server.model()}, judge="local:any"
    )
    ran = folder.cli("run")
    assert ran.code == 2
    assert "judges only `states` criteria and citation support" in " ".join(ran.err.split())
    assert server.received == []


@pytest.mark.parametrize(
    ("grader", "message"),
    [
        ({"must": "A rule."}, "it needs a judge"),
        ({"must": " "}, "must not be empty"),
        ({"must": None}, "has no text"),
        ({"must": "A.", "must_not": "B."}, "cannot be both"),
        ({"must": "A.", "by": "me"}, "`judge`, `human` or a check"),
        ({"must": "A.", "by": {"check": "equal"}}, "graders.g.by.check: `equal` is not a check"),
        ({"must": "A.", "by": {"check": "set_f1"}}, "needs `pass_at`"),
        ({"must": "A.", "by": {"check": "equals", "of": "answr"}}, "graders.g.by.of"),
        ({"must": "A.", "show_input": True}, "unknown key `show_input`"),
        ({"citations": "real"}, "`integrity` or `support`"),
        ({"citations": "integrity", "pattern": "("}, "not a regular expression"),
    ],
)
def test_a_criterion_or_citation_grader_that_could_not_work_is_refused(folder, grader, message):
    assert message in refusal(folder, grader)
