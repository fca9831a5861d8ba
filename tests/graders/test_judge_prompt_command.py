import json

import pytest
from grading import run, stored
from model_server import Http, score, verdict

import markscheme

RUBRIC = {"rubric": "Is 清楚.", "reference": True}


def write_eval(folder, server, grader=RUBRIC):
    answer = {"answer": "答案 </model_response> [1].", "evidence": [{"id": "1", "text": "Source."}]}
    variants = {"logged": folder.recorded("logged", {"c0": answer})}
    folder.eval(1, task="A task.", variants=variants, graders={"g": grader}, judge=server.model(params={"seed": 1}))


def everything_stored(folder):
    tables = stored(folder, "select name from sqlite_master where type = 'table'")
    return {name: stored(folder, f'select * from "{name}"') for (name,) in tables}


def test_without_a_case_it_prints_the_template(folder, server):
    write_eval(folder, server)
    ran, found = folder.cli("judge-prompt", "g"), folder.cli("judge-prompt", "g", "--json").json

    assert (ran.code, ran.out) == (0, found["judge_prompt"])
    assert "<model_response>\n{{ final_message }}\n</model_response>" in ran.out
    assert found["reference_keys"] == ["reference_answer"]
    assert server.received == []


@pytest.mark.parametrize(
    ("grader", "reply"),
    [
        (RUBRIC, score(4)),
        (RUBRIC | {"algorithm": "g_eval"}, score(4)),
        ({"judge_prompt": "{{ answer }}", "system_prompt": ""}, score(4)),
        ({"must": "A rule."}, verdict("satisfied")),
        ({"citations": "support"}, verdict("unsupported")),
    ],
)
def test_a_test_sends_the_very_bytes_of_a_run_and_saves_nothing(folder, server, grader, reply):
    server.reply = lambda request: reply
    write_eval(folder, server, grader)
    markscheme.run(folder.path)
    of_the_run, before = [request.raw for request in server.received], everything_stored(folder)
    server.received.clear()

    shown = folder.cli("judge-prompt", "g", "--case", "c0")
    messages = json.loads(of_the_run[0])["messages"]
    assert shown.out == "".join(f"--- {item['role']} ---\n{item['content']}\n\n" for item in messages)
    assert server.received == []

    tested = folder.cli("judge-prompt", "g", "--case", "c0", "--test", "--json")
    assert [request.raw for request in server.received] == of_the_run
    assert everything_stored(folder) == before
    assert tested.json["judgments"][0]["score"] == folder.lines("logged")["c0"]["judgments"]["g"]["score"]


def test_it_can_be_tried_before_any_run_and_leaves_no_store(folder, server):
    server.reply = lambda request: score(2, "Too short.")
    write_eval(folder, server)
    unanswered = folder.cli("judge-prompt", "g", "--case", "c0", "--test")
    tested = folder.cli("judge-prompt", "g", "--case", "c0", "--test", "--answer", "Mine.")

    assert (unanswered.code, tested.code) == (2, 0)
    assert "--answer" in unanswered.err
    assert "<model_response>\nMine.\n" in server.received[0].user
    assert tested.out.endswith("g: score 2\nToo short.\n")
    assert not (folder.path / ".markscheme").exists()


def test_it_takes_the_answer_of_the_latest_run_or_of_the_one_named(folder, server):
    server.reply = lambda request: verdict("satisfied")
    cases = {"a": {"graders": {"own": {"must": "A rule."}}}}
    first, _ = (run(folder, {"a": text}, cases, judge=server.model()) for text in ("first", "second"))

    def answer(**options):
        (messages,) = markscheme.judge_prompt("own", case="a", **options).requests
        return json.loads(messages[1]["content"])["answer"]

    assert (answer(), answer(run=first.id)) == ("second", "first")


def test_a_test_on_missing_data_makes_no_call(folder, server):
    write_eval(folder, server, {"rubric": "A.", "reference": ["year"]})
    ran = folder.cli("judge-prompt", "g", "--case", "c0", "--test", "--answer", "x")
    assert (ran.code, server.received) == (3, [])
    assert "pending (missing_reference_key)" in ran.out


@pytest.mark.parametrize(
    ("grader", "args", "message"),
    [
        (RUBRIC, ["h"], "There is no grader `h`"),
        (RUBRIC, ["g", "--case", "c00"], "Did you mean `c0`?"),
        (RUBRIC, ["g", "--test"], "--case ID"),
        (RUBRIC, ["g", "--case", "c0", "--test", "--answer", "x"], "bad key"),
        ({"check": "equals"}, ["g"], "No model judges `g`"),
        ({"states": "A fact.", "judge": "local:any"}, ["g"], "takes no prompt"),
    ],
)
def test_a_mistake_is_explained(folder, server, grader, args, message):
    server.reply = lambda request: Http(401, {"error": {"message": "bad key"}})
    write_eval(folder, server, grader)
    ran = folder.cli("judge-prompt", *args)
    assert ran.code == 2
    assert message in " ".join(ran.err.split())
