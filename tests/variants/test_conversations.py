"""Scripted and simulated conversations, with each kind of variant."""

import json

import pytest
from dialects import error
from model_server import Http, Turn, verdict
from repositories import Repository

import markscheme as ms

SCRIPT = {"turns_from": "follow_ups"}
CASES = [
    {"id": id, "input": f"{id}1", "follow_ups": [f"{id}2", f"{id}3"], "expected": f"{id}1 {id}2 {id}3"} for id in "ab"
]
EQUALS = {"right": {"check": "equals"}}
PRICE = {"input": 1e4, "output": 0}  # one dollar for each of the server's replies


def said(messages):
    return " ".join(message["content"] for message in messages if message["role"] == "user")


def says(message, done=False):
    return json.dumps({"message": message, "done": done})


def simulated(folder, server, user, **conversation):
    """`user` gets the visible messages. The agent repeats all that the user has said."""

    def reply(request):
        return (
            user(json.loads(request.user)["messages"]) if request.model.startswith("user") else said(request.messages)
        )

    server.reply = reply
    conversation = {"user": server.model("user", price=PRICE, retries=0), **conversation}
    variants = {"v": server.model("agent", price=PRICE, system="SECRET RULES")}
    folder.eval(
        [{"id": "a", "input": "Get a refund.", "goal": "G", "expected": "one two"}],
        conversation=conversation,
        variants=variants,
        graders=EQUALS,
    )


def one_then_two(messages):
    return says("two", True) if messages else says("one")


def test_a_model_is_sent_the_whole_conversation_and_its_prompt_wraps_the_first_message(folder, server):
    server.reply = lambda request: said(request.messages).replace("Q: ", "")
    variants = {"v": server.model(system="Be kind.", prompt="Q: {{ input }}")}
    folder.eval(
        CASES[:1],
        conversation=SCRIPT,
        variants=variants,
        graders=EQUALS | {"e": {"check": "equals", "of": "ended", "value": "script"}},
    )
    assert ms.run().runs[0].cases["pass"] == 1
    assert [message["content"] for message in server.received[-1].messages] == [
        "Be kind.",
        "Q: a1",
        "a1",
        "a2",
        "a1 a2",
        "a3",
    ]
    line = folder.lines("v")["a"]
    assert ([message["role"] for message in line["trace"]], line["tokens"]) == (["user", "assistant"] * 3, 330)


def test_attempts_share_no_session_and_cannot_change_the_history(folder):
    def agent(messages, session):
        session.setdefault("heard", []).append(messages[-1]["content"])
        messages[0]["content"] = "changed"
        return " ".join(session["heard"])

    made = ms.Eval(cases=CASES, conversation=SCRIPT, variants={"v": agent}, graders=EQUALS, samples={"n": 3})
    assert ms.run(made).runs[0].cases["pass"] == 2
    assert next(ms.export("v", project=made))["trace"][0]["content"] == "a1"


@pytest.mark.parametrize("whole_history", [True, False])
def test_the_calls_of_each_turn_are_counted_once(folder, whole_history):
    def agent(messages):
        id = f"c{len(messages)}"
        call = {"role": "assistant", "content": [{"type": "tool_use", "id": id, "name": "find", "input": {}}]}
        result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": "found"}]}
        return {"answer": "Done.", "trace": messages * whole_history + [call, result], "final_state": len(messages)}

    graders = {"calls": {"check": "tool_calls", "match": "exact", "value": ["find"] * 3}}
    graders["state"] = {"check": "equals", "of": "final_state", "value": 9}
    assert (
        ms.run(ms.Eval(cases=CASES, conversation=SCRIPT, variants={"v": agent}, graders=graders)).runs[0].cases["pass"]
        == 2
    )


def test_an_unreadable_trace_in_one_turn_is_not_read_as_free_of_calls(folder):
    def agent(messages):
        return {"answer": "Done.", "trace": [{"action": "delete"}] if len(messages) == 1 else None}

    graders = {"never": {"check": "tool_calls", "match": "never", "value": "delete"}}
    (run,) = ms.run(ms.Eval(cases=CASES, conversation=SCRIPT, variants={"v": agent}, graders=graders)).runs
    assert run.problems == {"invalid_trace": 2}


def test_a_crash_in_a_later_turn_fails_the_attempt_and_keeps_the_turns_before_it(folder):
    made = ms.Eval(
        cases=CASES[:1], conversation=SCRIPT, variants={"v": lambda messages: ["ok"][len(messages) - 1]}, graders=EQUALS
    )
    ms.run(made)
    (line,) = ms.export("v", project=made)
    assert (line["verdict"], line["error"][:10], [m["content"] for m in line["trace"]]) == (
        "fail",
        "IndexError",
        ["a1", "ok", "a2"],
    )


def test_a_service_gets_each_message_and_one_session_id_for_each_attempt(folder, server):
    sessions = {}

    def reply(request):
        sessions.setdefault(request.body["id"], []).append(request.body["text"])
        return Http(body={"answer": " ".join(sessions[request.body["id"]])})

    server.reply = reply
    variants = {"v": {"http": {"url": server.url, "body": {"id": "{{ session_id }}", "text": "{{ message }}"}}}}
    folder.eval(CASES, conversation=SCRIPT, variants=variants, graders=EQUALS, samples={"n": 2})
    assert (ms.run().runs[0].cases["pass"], len(sessions)) == (2, 4)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"conversation": {"turns_from": "followups"}}, "Did you mean `follow_ups`?"),
        ({"conversation": {}}, "give `turns_from` for a script or `user`"),
        ({"conversation": SCRIPT | {"max_turns": 2}}, "it is for a simulated `user`"),
        ({"conversation": {"user": "python:json:dumps", "goal_from": "aim"}}, "'aim' is undefined"),
        ({"variants": {"v": {"http": {"url": "http://127.0.0.1:1", "body": "{{ input }}"}}}}, "the same request"),
    ],
)
def test_a_conversation_that_cannot_work_is_refused(folder, settings, message):
    folder.eval(
        CASES, **{"conversation": SCRIPT, "variants": {"v": {"python": "json:dumps"}}, "graders": EQUALS} | settings
    )
    ran = folder.cli("run", "--dry-run")
    assert (ran.code, message in ran.err) == (2, True), ran.err


def test_the_last_message_of_a_simulated_user_is_delivered_and_its_cost_is_shown_apart(folder, server):
    simulated(folder, server, one_then_two)
    ran = folder.cli("run")
    line = folder.lines("v")["a"]
    assert (line["verdict"], line["ended"], line["cost"]) == ("pass", "done", 2)
    assert "cost $4.00. The simulated user's part: 2 calls, cost $2.00." in ran.out
    assert json.loads(server.to("user")[0].user) == {"goal": "Get a refund.", "messages": []}
    assert not any(b"SECRET" in request.raw for request in server.to("user"))
    assert not any(b"Get a refund" in request.raw for request in server.to("agent"))


def test_with_a_goal_of_its_own_the_input_opens_and_max_turns_ends_the_conversation(folder, server):
    simulated(folder, server, lambda messages: f"```json\n{says('more')}\n```", goal_from="goal", max_turns=3)
    assert ms.dry_run().calls == 5
    assert ms.run().runs[0].usage.calls == 5
    line = folder.lines("v")["a"]
    assert (line["answer"], line["ended"]) == ("Get a refund. more more", "max_turns")


@pytest.mark.parametrize("failure", ["Hello!", says(""), error(500, "Down"), error(400, "Too long")])
def test_a_simulator_that_fails_leaves_the_attempt_pending_and_resuming_pays_for_no_call_twice(folder, server, failure):
    simulated(folder, server, lambda messages: failure if messages else says("one"))
    (run,) = ms.run().runs
    assert (run.cases["pending"], run.problems) == (1, {"simulator_failed": 1})
    simulated(folder, server, one_then_two)
    server.received.clear()
    assert (ms.run(resume=True).runs[0].cases["pass"], len(server.received)) == (1, 2)


@pytest.mark.parametrize(
    ("change", "named"), [({"model": "openai:user2"}, "model"), ({"prompt": "Be rude."}, "prompt")]
)
def test_runs_with_different_simulated_users_are_not_compared(folder, server, change, named):
    simulated(folder, server, one_then_two)
    ms.baseline(first := ms.run().runs[0].id)
    simulated(folder, server, one_then_two)
    settings = json.loads((folder.path / "markscheme.yaml").read_text())
    settings["conversation"]["user"] |= change
    folder.eval(**settings | {"cases": None})
    with pytest.raises(ms.NotComparable, match=f"the simulated user's {named}"):
        ms.run()
    ms.unpin()
    with pytest.raises(ms.NotComparable):
        ms.compare(ms.run().runs[0].id, ms.rejudge(first).runs[0].id)


def test_a_case_whose_script_was_edited_is_left_out_of_the_comparison(folder):
    def made(cases):
        return ms.Eval(cases=cases, conversation=SCRIPT, variants={"v": said}, graders=EQUALS)

    ms.baseline(ms.run(made(CASES)).runs[0].id, project=made(CASES))
    assert ms.run(made([CASES[0], CASES[1] | {"follow_ups": []}])).comparisons[0].edited == ["b"]


def test_a_judge_sees_the_transcript_and_the_simulator_sees_no_tool_call(folder, server):
    def reply(request):
        if request.model == "agent":
            return "It takes 5 days." if request.tool_results else Turn(("policy", {}))
        return (
            verdict("satisfied")
            if request.model == "judge"
            else says("", True)
            if "days" in request.user
            else says("When?")
        )

    server.reply = reply
    variants = {"v": server.model("agent", tools={"policy": {"returns": "Hidden rule."}})}
    graders = {"kind": {"must": "It is kind.", "of": "transcript"}}
    folder.eval(
        1, conversation={"user": server.model("user")}, variants=variants, graders=graders, judge=server.model("judge")
    )
    ms.run()
    assert json.loads(server.to("judge")[0].user)["answer"].splitlines() == [
        "user: When?", "assistant calls policy()", "tool policy returns: Hidden rule.", "assistant: It takes 5 days.",
    ]  # fmt: skip
    assert "Hidden" not in server.to("user")[-1].user


def test_an_old_revision_keeps_any_object_in_its_session(folder):
    code = """
import threading

def agent(messages, session):
    with session.setdefault("lock", threading.Lock()):
        session.setdefault("heard", []).append(messages[-1]["content"])
    return " ".join(session["heard"])
"""
    repository = Repository(folder.path)
    repository.write("chat_agent.py", code)
    repository.eval(CASES, conversation=SCRIPT, variants={"v": {"python": "chat_agent:agent"}}, graders=EQUALS)
    repository.commit()
    repository.write("chat_agent.py", code.replace('["heard"])', '["heard"][-2:])'))
    result = ms.run(baseline="git:main")
    assert (result.verdict, [run.cases["pass"] for run in result.runs]) == ("regressed", [2, 0])
