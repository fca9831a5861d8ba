"""Agents written with real frameworks return their own messages. Their model is a server on loopback."""

import json

import pytest
from model_server import Http

import markscheme

pytestmark = pytest.mark.frameworks

TOOLS = '''
def find_order(order_id: str) -> dict:
    """Finds an order."""
    return {"total": 19.5}

def refund(order_id: str, amount: float) -> str:
    """Refunds an order."""
    return "refunded"
'''
PYDANTIC_AI = """
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

async def run(question):
    model = OpenAIChatModel("m", provider=OpenAIProvider(base_url=URL, api_key="none"))
    return await Agent(model, tools=[find_order, refund]).run(question)

async def messages(question):
    return (await run(question)).all_messages()

async def record(question):
    result = await run(question)
    usage = result.usage() if callable(result.usage) else result.usage
    return {"answer": result.output, "trace": result.all_messages(), "usage": usage}
"""
LANGCHAIN = """
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI

def messages(question):
    agent = create_agent(ChatOpenAI(model="m", base_url=URL, api_key="none"), [find_order, refund])
    return agent.invoke({"messages": [("user", question)]})

def record(question):
    trace = messages(question)["messages"]
    return {"answer": trace[-1].content, "trace": trace, "usage": trace[-1].usage_metadata}
"""
CALLS = [
    {"name": "find_order", "arguments": {"order_id": "4471"}},
    {"name": "refund", "arguments": {"order_id": "4471", "amount": 19.5}},
]


def scripted(request):
    step = sum(message["role"] == "tool" for message in request.body["messages"])
    message = {"role": "assistant", "content": "Refunded."}
    if step < len(CALLS):
        function = {"name": CALLS[step]["name"], "arguments": json.dumps(CALLS[step]["arguments"])}
        message |= {"content": None, "tool_calls": [{"id": f"c{step}", "type": "function", "function": function}]}
    choice = {"index": 0, "message": message, "finish_reason": "stop" if message["content"] else "tool_calls"}
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
    reply = {"id": f"r{step}", "object": "chat.completion", "created": 1, "model": "m"}
    return Http(body=reply | {"choices": [choice], "usage": usage})


@pytest.mark.parametrize("agent", [PYDANTIC_AI, LANGCHAIN], ids=["pydantic-ai", "langchain"])
def test_an_agent_is_evaluated_with_no_converter(folder, server, agent):
    server.reply = scripted
    folder.write("agent.py", f"URL = {server.url!r}\n{TOOLS}{agent}")
    graders = {
        "calls": {"check": "tool_calls", "match": "exact", "value": CALLS},
        "no_refund": {"check": "tool_calls", "match": "never", "value": "refund"},
        "result": {"check": "contains", "of": "transcript", "value": "tool refund returns: refunded"},
    }
    folder.eval(1, variants={name: {"python": f"agent:{name}"} for name in ("messages", "record")}, graders=graders)
    markscheme.run(folder.path)
    for name in ("messages", "record"):
        line = folder.lines(name)["c0"]
        assert (line.get("error"), line["answer"]) == (None, "Refunded.")
        assert [line["judgments"][grader]["outcome"] for grader in graders] == ["pass", "fail", "pass"]
    assert line["tokens"] == 330  # of the three calls that were seen, whatever the record says
