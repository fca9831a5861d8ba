"""A `model` variant that is given tools."""

import pytest
from model_server import Turn, script
from repositories import Repository

import markscheme as ms

SHOP = """
from __future__ import annotations
import datetime
from typing import Literal

def refund(id: int, amount: float, state: dict, reason: Literal["broken", "late"] = "late"):
    "Pays money back."
    state["paid"][str(id)] -= amount
    return {"left": state["paid"][str(id)]}

async def weekday(day: datetime.date, json: bool = False):
    return day.strftime("%A")
"""
TOOLS = {
    "refund": {"python": "tool_shop:refund"},
    "weekday": {"python": "tool_shop:weekday"},
    "policy": {"description": "Reads it.", "parameters": {"required": ["topic"]}, "returns": "五天"},
}
CASE = {"id": "a", "input": "Refund me.", "shop": {"paid": {"7": 100}}}
LEFT = {"left": {"check": "equals", "of": "final_state.paid['7']", "value": 70}}
REFUNDS = script(
    Turn(("refund", {"id": 7, "amount": 10}), ("refund", {"id": "7", "amount": 20}), thinking="Twice."),
    Turn(("weekday", {"day": "2026-12-25"}), ("policy", {"topic": "refunds"})),
    Turn(text="Done."),
)


def write(folder, server, provider="openai", samples=1, **settings):
    folder.write("tool_shop.py", SHOP)
    variants = {"v": server.model("m", provider, tools=TOOLS, state_from="shop", **settings)}
    folder.eval([CASE], variants=variants, graders=LEFT, samples={"n": samples})


@pytest.mark.parametrize("provider", ["openai", "openai-responses", "anthropic"])
def test_parallel_calls_change_a_copy_of_the_state_for_each_attempt(folder, server, provider):
    server.reply = REFUNDS
    write(folder, server, provider, samples=3)
    (run,) = ms.run().runs
    line = folder.lines("v")["a"]
    assert (run.cases["pass"], run.usage.calls, line["answer"], line["ended"], line["tokens"]) == (
        1,
        9,
        "Done.",
        "done",
        330,
    )
    assert list(server.received[-1].tool_results.values()) == ['{"left": 90.0}', '{"left": 70.0}', "Friday", "五天"]
    assert (ms.run().runs[0].cases["pass"], len(server.received)) == (1, 9)


def test_a_schema_comes_from_the_signature_without_the_state(folder, server):
    write(folder, server)
    ms.run()
    assert server.received[0].body["tools"][0]["function"] == {
        "name": "refund",
        "description": "Pays money back.",
        "parameters": {
            "type": "object",
            "additionalProperties": False,
            "properties": {
                "id": {"type": "integer"},
                "amount": {"type": "number"},
                "reason": {"default": "late", "enum": ["broken", "late"], "type": "string"},
            },
            "required": ["id", "amount"],
        },
    }


@pytest.mark.parametrize(
    ("call", "told"),
    [
        (("refund", {"id": 7}), "amount: Field required"),
        (("refund", {"id": 7, "amount": "all"}), "amount: Input should be a valid number"),
        (("refund", {"id": 7, "amount": 1, "state": {}}), "state: Extra inputs"),
        (("refund", '{"id": 7,'), "should be a JSON object"),
        (("refund", {"id": 8, "amount": 1}), "KeyError: '8'"),
        (("refnd", {}), "Did you mean `refund`?"),
        (("policy", {}), "'topic' is a required property"),
    ],
)
def test_bad_arguments_and_exceptions_go_back_to_the_model(folder, server, call, told):
    server.reply = script(Turn(call), Turn(("refund", {"id": 7, "amount": 30})), Turn(text="Done."))
    write(folder, server)
    assert ms.run().runs[0].cases["pass"] == 1
    assert told in server.received[-1].tool_results["call_1"]


def test_the_step_limit_ends_a_model_that_never_stops(folder, server):
    server.reply = lambda request: Turn(("policy", {"topic": "a"}))
    write(folder, server, max_steps=4)
    ms.run()
    line = folder.lines("v")["a"]
    assert (len(server.received), line["ended"], line["completeness"]) == (4, "max_steps", "partial")


def test_callables_are_tools_in_python(folder, server):
    def count(word: str, state):
        state[word] = len(word)

    server.reply = script(Turn(("count", {"word": "cat"})), Turn(text="Done."))
    graders = {"g": {"check": "equals", "of": "final_state.cat", "value": 3}}
    assert (
        ms.run(ms.Eval(cases=[CASE], variants={"v": server.model(tools=[count])}, graders=graders))
        .runs[0]
        .cases["pass"]
        == 1
    )


def test_a_git_baseline_uses_its_own_tools(folder, server):
    server.reply = REFUNDS
    write(repository := Repository(folder.path), server)
    repository.commit()
    folder.write("tool_shop.py", SHOP.replace("-= amount", "+= amount"))
    result = ms.run(baseline="git:main")
    assert (result.verdict, [run.cases["pass"] for run in result.runs]) == ("regressed", [1, 0])


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"tools": {"a": {}}}, "give `python` or `returns`"),
        ({"tools": {"退款": {"returns": "x"}}}, "ASCII letters"),
        ({"tools": {"a": {"python": "json:nothing"}}}, "`json` has no `nothing`"),
        ({"tools": {"a": {"returns": "x", "parameters": {"type": "text"}}}}, "not a JSON schema"),
        ({"tools": {"a": {"returns": "x"}}, "state_from": "shops"}, "'shops' is undefined"),
    ],
)
def test_a_tool_that_cannot_work_is_refused_before_any_call(folder, server, settings, said):
    folder.eval([CASE], variants={"v": server.model(**settings)}, graders=LEFT)
    ran = folder.cli("run")
    assert (ran.code, said in ran.err, server.received) == (2, True, []), ran.err
