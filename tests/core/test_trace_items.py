"""Every kind of item and block in the installed SDKs' types is read, and so are the providers' whole bodies."""

import typing

import pytest

from markscheme.core.messages import Message, ToolCall
from markscheme.core.traces import InvalidTrace, added_by_turn, calls_in, read_messages, read_side, transcript

FILLED = {"id": "msg_1", "call_id": "c", "name": "look", "tool_name": "look", "role": "assistant", "content": "Hi."}


def members(union):
    if typing.get_origin(union) is typing.Annotated:
        return members(typing.get_args(union)[0])
    inner = typing.get_args(getattr(union, "__value__", union))
    return [member for item in inner for member in members(item)] if inner else [union]


def samples(*unions):
    """For each member, its `type` with the few fields that a reader needs."""
    found = {}
    for member in (member for union in unions for member in members(union)):
        if member is str:
            continue
        if hasattr(member, "model_fields"):
            fields = {name: field.annotation for name, field in member.model_fields.items()}
        else:
            fields = typing.get_type_hints(member)
        for kind in members(fields["type"]):
            if isinstance(kind, str):
                found[kind] = {"type": kind} | {name: FILLED[name] for name in fields if name in FILLED}
    return found


def names(messages):
    return [call.name for call in calls_in(messages)]


def test_every_item_of_the_responses_api_is_read():
    from openai.types import beta, responses

    items = samples(responses.ResponseOutputItem, responses.ResponseInputItemParam, beta.BetaResponseInputItemParam)
    assert len(items) > 35
    with_a_call = {kind for kind, item in items.items() if calls_in(read_messages([item]))}
    assert with_a_call == {kind for kind in items if kind.endswith("_call")} | {"program", "mcp_approval_request"}


def test_every_block_of_anthropics_api_is_read():
    from anthropic import types
    from anthropic.types import beta

    blocks = samples(types.ContentBlock, types.ContentBlockParam, beta.BetaContentBlock, beta.BetaContentBlockParam)
    assert len(blocks) > 20
    with_a_call = {kind for kind, block in blocks.items() if calls_in(read_side([block], "assistant"))}
    assert with_a_call == {"tool_use", "server_tool_use", "mcp_tool_use"}


@pytest.mark.frameworks
def test_every_block_of_bedrock_langchain_and_pydantic_ai_is_read():
    import botocore.session
    from langchain_core.messages.content import ContentBlock
    from pydantic_ai import messages

    shape = botocore.session.get_session().get_service_model("bedrock-runtime").shape_for("ContentBlock")
    parts = [{key: {"name": "look"}} for key in shape.members]
    parts += [block | {"value": {"text": "Hi."}} for block in samples(ContentBlock).values()]
    for member in members(messages.ModelRequestPart) + members(messages.ModelResponsePart):
        parts.append({"part_kind": member.part_kind, "tool_name": "look", "content": "Hi."})
    with_a_call = [part for part in parts if calls_in(read_messages([{"role": "assistant", "content": [part]}]))]
    assert {part.get("type") or part.get("part_kind") or next(iter(part)) for part in with_a_call} == {
        *("toolUse", "tool-call", "builtin-tool-call", "tool_call", "tool_call_chunk", "invalid_tool_call"),
        *("server_tool_call", "server_tool_call_chunk"),
    }


def test_a_converse_request_and_its_reply_are_read():
    use = {"toolUse": {"toolUseId": "a", "name": "look", "input": {"id": 7}}}
    request = {
        "system": [{"text": "Be brief."}, {"cachePoint": {"type": "default"}}],
        "messages": [
            {"role": "user", "content": [{"text": "Where is 7?"}]},
            {"role": "assistant", "content": [{"reasoningContent": {"reasoningText": {"text": "Hm."}}}, use]},
            {"role": "user", "content": [{"toolResult": {"toolUseId": "a", "content": [{"text": "shipped"}]}}]},
        ],
    }
    reply = {"output": {"message": {"role": "assistant", "content": [{"text": "Shipped."}]}}, "stopReason": "end_turn"}
    assert transcript(read_side(request, "user") + read_side(reply, "assistant")).splitlines() == [
        *("system: Be brief.", "user: Where is 7?", "assistant calls look(id=7)", "tool look returns: shipped"),
        "assistant: Shipped.",
    ]


def test_geminis_system_instruction_and_its_own_tools_are_read():
    request = {"systemInstruction": {"parts": [{"text": "Be brief."}]}, "contents": [{"parts": [{"text": "News?"}]}]}
    assert transcript(read_side(request, "user")) == "system: Be brief.\nuser: News?"
    listed = [{"toolCall": {"id": "a", "toolType": "GOOGLE_SEARCH_WEB"}}, {"toolResponse": {"id": "a"}}]
    for parts in ([], listed):
        content = {"role": "model", "parts": [*parts, {"text": "None."}]}
        reply = {"candidates": [{"content": content, "groundingMetadata": {"webSearchQueries": ["news"]}}]}
        assert names(read_side(reply, "assistant")) == ["google_search_web"]


def test_a_tool_that_the_provider_ran_comes_before_the_rest_of_its_reply():
    blocks = [
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}},
        {"type": "web_search_tool_result", "tool_use_id": "s", "content": "found"},
        {"type": "tool_use", "id": "a", "name": "save", "input": {}},
    ]
    items = [{"type": "web_search_call", "id": "s"}, {"type": "function_call", "call_id": "a", "name": "save"}]
    for trace in ([{"role": "assistant", "content": blocks}], items):
        assert [names([message]) for message in read_messages(trace)] == [["web_search"], [], ["save"]]


def test_a_call_that_was_approved_is_one_call():
    asked = {"type": "mcp_approval_request", "id": "a", "name": "drop", "arguments": "{}"}
    made = {"type": "mcp_call", "id": "b", "approval_request_id": "a", "name": "drop", "output": "ok"}
    trace = [asked, {"type": "mcp_approval_response", "approve": True}, made]
    assert transcript(read_messages(trace)) == "assistant calls drop()\ntool drop returns: ok"


def test_a_reference_to_a_stored_call_cannot_be_read():
    with pytest.raises(InvalidTrace):
        read_messages([{"type": "item_reference", "id": "fc_1"}])


@pytest.mark.parametrize("repeats", ["nothing", "the question", "a reworded question", "the history"])
def test_a_turn_keeps_the_calls_before_the_agents_own_user_message(repeats):
    def did(name):
        return [Message("assistant", tool_calls=(ToolCall(name, id=name),)), Message("tool", "ok", tool_call_id=name)]

    history = [Message("user", "Hello"), *did("greet"), Message("assistant", "Hi."), Message("user", "Tidy up")]
    before = {
        "nothing": [],
        "the question": history[-1:],
        "a reworded question": [*history[:-1], Message("user", "Task: tidy up")],
        "the history": history,
    }[repeats]
    trace = [*before, *did("purge"), Message("user", "Say what you did."), Message("assistant", "Tidy.")]
    assert added_by_turn(history, trace) == [*did("purge"), Message("assistant", "Tidy.")]
