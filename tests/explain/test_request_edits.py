"""Changing the requests of the user's own code, in each API's form."""

import json

import pytest

from markscheme.explain.request_edits import RequestEdits, SentCall, prompt_of, removing
from markscheme.models.shapes import recognise

HOST = "http://127.0.0.1:1"
APIS = ["chat", "responses", "messages", "gemini", "converse"]


def request(api, system="Be kind. Be brief.", user="Question: hi", model="m1", tools=None, heat=0):
    """`tools` maps names to descriptions."""
    declared = [{"name": name, "description": text} for name, text in (tools or {}).items()]
    blocks = [{"text": system}]
    path, body = {
        "chat": (
            "/v1/chat/completions",
            {
                "model": model,
                "messages": [{"role": "system", "content": system}] * bool(system)
                + [{"role": "user", "content": user}],
                "tools": [{"type": "function", "function": tool} for tool in declared],
                "temperature": heat,
            },
        ),
        "responses": (
            "/v1/responses",
            {"model": model, "instructions": system, "input": user, "tools": declared, "temperature": heat},
        ),
        "messages": (
            "/v1/messages",
            {
                "model": model,
                "system": system,
                "messages": [{"role": "user", "content": [{"type": "text", "text": user}]}],
                "tools": declared,
                "temperature": heat,
            },
        ),
        "gemini": (
            f"/v1beta/models/{model}:generateContent",
            {
                "systemInstruction": system and {"parts": blocks},
                "contents": [{"role": "user", "parts": [{"text": user}]}],
                "tools": declared and [{"functionDeclarations": declared}],
                "generationConfig": {"temperature": heat},
            },
        ),
        "converse": (
            f"/model/{model}/converse",
            {
                "system": system and blocks,
                "messages": [{"role": "user", "content": [{"text": user}]}],
                "toolConfig": declared and {"tools": [{"toolSpec": tool} for tool in declared]},
                "inferenceConfig": {"temperature": heat},
            },
        ),
    }[api]
    body = {name: value for name, value in body.items() if value not in ("", [])}
    return recognise(HOST + path, {}, json.dumps(body))


def between(old, new):
    edits = RequestEdits()
    edits.add("c", "hi", [SentCall(old.stored(), "")], [SentCall(new.stored(), "")])
    return edits


@pytest.mark.parametrize("api", APIS)
def test_an_instruction_is_removed_and_an_emptied_prompt_is_not_sent(api):
    whole = request(api)
    assert prompt_of(whole.stored()) == "Be kind. Be brief."
    assert removing({"Be kind."})(whole) == request(api, system="Be brief.")
    assert removing({"Be kind.", "Be brief."})(whole) == request(api, system="")
    assert whole == request(api)


@pytest.mark.parametrize("api", APIS)
def test_each_edit_is_kept_or_taken_back_by_itself(api):
    before = {"tools": {"find": "Finds an order."}}
    changes = {
        "model: m1 → m2": {"model": "m2"},
        'system: added "Never refund."': {"system": "Be kind. Never refund. Be brief."},
        'message: changed "Question: {{input}}" to "Short question: {{input}}"': {"user": "Short question: hi"},
        'tools.find.description: added "Seldom use it."': {"tools": {"find": "Finds an order. Seldom use it."}},
        {"gemini": "generationConfig.", "converse": "inferenceConfig."}.get(api, "") + "temperature: 0 → 1": {
            "heat": 1
        },
    }
    new = request(api, **{key: value for change in changes.values() for key, value in change.items()})
    edits = between(request(api, **before), new)
    assert edits.of_case == {"c": list(changes)}
    assert (edits.keeping([])(new), edits.keeping(changes)(new)) == (request(api, **before), new)
    for edit, change in changes.items():
        assert edits.keeping([edit])(new) == request(api, **before | change)


@pytest.mark.parametrize("api", APIS)
def test_a_whole_prompt_or_tool_that_was_added_or_removed_is_taken_back(api):
    bare = request(api, system="")
    full = request(api, tools={"find": "Finds."})
    assert between(bare, full).keeping([])(full) == bare
    assert between(full, bare).keeping([])(bare) == full


def test_a_date_that_differs_in_each_request_stays_while_an_edit_is_taken_back():
    edits = between(request("chat", "It is 10:01.\nBe kind."), request("chat", "It is 10:02.\nBe kind.\nNever refund."))
    later = request("chat", "It is 10:03.\nBe kind.\nNever refund.")
    assert edits.keeping([])(later) == request("chat", "It is 10:03.\nBe kind.")


def test_a_reply_that_is_passed_to_the_next_call_is_no_edit():
    def attempt(rule, topic):
        first = SentCall(request("chat", f"Name the topic.{rule}").stored(), json.dumps({"topic": topic}))
        return [first, SentCall(request("chat", "Write the answer.", f"Topic: {topic}\nhi").stored(), "Hello.")]

    edits = RequestEdits()
    edits.add("c", "hi", attempt("", "refund"), attempt(" Prefer billing.", "billing"))
    assert edits.of_case == {"c": ['system: added "Prefer billing."']}


def test_a_request_is_never_sent_to_the_other_sides_server():
    new = request("messages", model="m2", heat=1)
    edits = between(request("chat", system="Be kind."), new)
    assert (edits.of_case, edits.with_another_server) == ({"c": ['system: added "Be brief."']}, {"c"})
    assert edits.keeping([])(new) == request("messages", "Be kind.", model="m2", heat=1)
