"""An agent on each SDK and framework, as its documentation would have it written, gated against a git revision."""

import json
import re
import textwrap

import pytest
from repositories import Repository
from wire_formats import answered

import markscheme as ms

KEY = "sk-planted-0123456789abcdef"
CASES = 6

COMMON = """
import json, os
URL, KEY = os.environ["MODEL_URL"], "{key}"
SYSTEM = "You help with orders.\\nAlways look the order up.\\nBe brief."
SCHEMA = {{"type": "object", "properties": {{"order": {{"type": "string"}}}}, "required": ["order"]}}
TOOLS = [{{"type": "function", "function": {{"name": "look_up", "description": "Finds it.", "parameters": SCHEMA}}}}]

def look_up(order: str) -> str:
    '''Finds an order.'''
    return "found " + order
"""

CHAT_LOOP = """
{kind} answer(question):
    messages = [{{"role": "system", "content": SYSTEM}}, {{"role": "user", "content": question}}]
    while True:
        reply = {create}(model="m", messages=messages, tools=TOOLS{more})
        message = reply.choices[0].message
        if not message.tool_calls:
            return reply
        messages.append(message.model_dump(exclude_none=True))
        for call in message.tool_calls:
            result = look_up(**json.loads(call.function.arguments))
            messages.append({{"role": "tool", "tool_call_id": call.id, "content": result}})
"""
OPENAI = "import openai\nclient = openai.{}(base_url=URL + '/v1', api_key=KEY)\n"
LITELLM = ", api_base=URL + '/v1', api_key=KEY, custom_llm_provider='{}'"

ANTHROPIC = """
import anthropic
client = anthropic.Anthropic(base_url=URL, api_key=KEY)
def create(streamed, **request):
    if not streamed:
        return client.messages.create(**request)
    with client.messages.stream(**request) as stream:
        return stream.get_final_message()
def answer(question):
    messages = [{{"role": "user", "content": question}}]
    tools = [{{"name": "look_up", "input_schema": SCHEMA}}]
    while True:
        reply = create({streamed}, model="m", max_tokens=100, system=SYSTEM, messages=messages, tools=tools)
        if reply.stop_reason != "tool_use":
            return reply
        use = reply.content[0]
        result = {{"type": "tool_result", "tool_use_id": use.id, "content": look_up(**use.input)}}
        messages += [{{"role": "assistant", "content": reply.content}}, {{"role": "user", "content": [result]}}]
"""

GENAI = """
from google import genai
client = genai.Client(api_key=KEY, http_options={"base_url": URL})
REQUEST = {"model": "m", "config": {"system_instruction": SYSTEM, "tools": [look_up]}}
"""

PYDANTIC_AI = """
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
model = OpenAIChatModel("m", provider=OpenAIProvider(base_url=URL + "/v1", api_key=KEY))
agent = Agent(model, instructions=SYSTEM, tools=[look_up])
"""

AGENTS_SDK = """
import agents, openai
agents.set_tracing_disabled(True)
agents.set_default_openai_client(openai.AsyncOpenAI(base_url=URL + "/v1", api_key=KEY), use_for_tracing=False)
agent = agents.Agent(name="Orders", instructions=SYSTEM, model="m", tools=[agents.function_tool(look_up)])
"""

LANGGRAPH = """
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
graph = create_agent(ChatOpenAI(model="m", base_url=URL + "/v1", api_key=KEY), [look_up], system_prompt=SYSTEM)
"""

BOTO3 = """
import boto3
client = boto3.client(
    "bedrock-runtime", "us-east-1", endpoint_url=URL, aws_access_key_id="AKIATEST", aws_secret_access_key=KEY
)
def converse(streamed, **request):
    if not streamed:
        return client.converse(**request)["output"]["message"]["content"][0]
    events = list(client.converse_stream(**request)["stream"])
    deltas = [event["contentBlockDelta"]["delta"] for event in events if "contentBlockDelta" in event]
    if "text" in deltas[0]:
        return {{"text": "".join(delta["text"] for delta in deltas)}}
    arguments = json.loads("".join(delta["toolUse"]["input"] for delta in deltas))
    return {{"toolUse": events[1]["contentBlockStart"]["start"]["toolUse"] | {{"input": arguments}}}}
def answer(question):
    messages = [{{"role": "user", "content": [{{"text": question}}]}}]
    tools = {{"tools": [{{"toolSpec": {{"name": "look_up", "inputSchema": {{"json": SCHEMA}}}}}}]}}
    while True:
        block = converse({streamed}, modelId="m", system=[{{"text": SYSTEM}}], messages=messages, toolConfig=tools)
        if "text" in block:
            return block["text"]
        use = block["toolUse"]
        result = {{"toolResult": {{"toolUseId": use["toolUseId"], "content": [{{"text": look_up(**use["input"])}}]}}}}
        messages += [{{"role": "assistant", "content": [block]}}, {{"role": "user", "content": [result]}}]
"""

LIGHT = {
    "openai": OPENAI.format("OpenAI") + CHAT_LOOP.format(kind="def", create="client.chat.completions.create", more=""),
    "openai-async": OPENAI.format("AsyncOpenAI")
    + CHAT_LOOP.format(kind="async def", create="await client.chat.completions.create", more=""),
    "openai-streamed": OPENAI.format("OpenAI")
    + """
def answer(question):
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": question}]
    while True:
        stream = client.chat.completions.create(model="m", messages=messages, tools=TOOLS, stream=True)
        deltas = [chunk.choices[0].delta for chunk in stream]
        pieces = [delta.tool_calls[0] for delta in deltas if delta.tool_calls]
        assert len(deltas) > 2
        if not pieces:
            return "".join(delta.content or "" for delta in deltas)
        function = {"name": "look_up", "arguments": "".join(piece.function.arguments for piece in pieces)}
        call = {"id": pieces[0].id, "type": "function", "function": function}
        result = look_up(**json.loads(function["arguments"]))
        messages.append({"role": "assistant", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
""",
    "anthropic-streamed": ANTHROPIC.format(streamed=True),
}
HEAVY = {
    "anthropic": ANTHROPIC.format(streamed=False),
    "genai": GENAI + "def answer(question):\n    return client.models.generate_content(contents=question, **REQUEST)",
    "genai-async-streamed": GENAI
    + """
async def answer(question):
    stream = await client.aio.models.generate_content_stream(contents=question, **REQUEST)
    return "".join([chunk.text or "" async for chunk in stream if not chunk.function_calls])
""",
    "pydantic-ai": PYDANTIC_AI + "async def answer(question):\n    return await agent.run(question)",
    "pydantic-ai-sync": PYDANTIC_AI + "def answer(question):\n    return agent.run_sync(question).output",
    "agents": AGENTS_SDK + "async def answer(question):\n    return await agents.Runner.run(agent, question)",
    "agents-streamed": AGENTS_SDK
    + """
async def answer(question):
    result = agents.Runner.run_streamed(agent, question)
    async for _ in result.stream_events():
        pass
    return result.final_output
""",
    "langgraph": LANGGRAPH
    + "def answer(question):\n    return graph.invoke({'messages': [('user', question)]})['messages'][-1]",
    "litellm": "import litellm\n"
    + CHAT_LOOP.format(kind="def", create="litellm.completion", more=LITELLM.format("openai")),
    "litellm-async": "import litellm\n"
    + CHAT_LOOP.format(kind="async def", create="await litellm.acompletion", more=LITELLM.format("openai")),
    "boto3": BOTO3.format(streamed=False),
    "boto3-streamed": BOTO3.format(streamed=True),
}
AGENTS = [
    *(pytest.param(code, id=name) for name, code in LIGHT.items()),
    *(pytest.param(code, id=name, marks=pytest.mark.sdks) for name, code in HEAVY.items()),
]


def order_desk(request):
    """Looks the order up if the prompt says so, and then answers."""
    text = json.dumps(request.body)
    order = re.search(r"A\d+", text)[0]
    if "Always look" in text and f"found {order}" not in text:
        return answered(request, call=("look_up", {"order": order}))
    return answered(request, f"订单 {order} is on its way.")


@pytest.mark.parametrize("code", AGENTS)
def test_an_unmodified_agent_is_counted_reused_and_gated(tmp_path, server, monkeypatch, code):
    monkeypatch.setenv("MODEL_URL", server.url.removesuffix("/v1"))
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")  # or it downloads its prices
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    server.reply = order_desk
    repository = Repository(tmp_path)
    agent = repository.write("agent.py", COMMON.format(key=KEY) + textwrap.dedent(code))
    repository.write(".gitignore", ".markscheme\n__pycache__\n")
    repository.eval(
        [{"id": f"c{n}", "input": f"Where is A{n}?", "expected": f"订单 A{n} is on its way."} for n in range(CASES)],
        variants={"agent": {"python": "agent:answer", "timeout": 60}},
        graders={
            "right": {"check": "equals"},
            "looks": {"check": "tool_calls", "value": ["look_up"], "match": "exact"},
        },
        prices={"m": {"input": 1000, "output": 2000}},
    )
    repository.commit()

    def run():
        before = len(server.received)
        process = repository.spawn("run", "--baseline", "git:HEAD", "--budget", "100")
        out, err = process.communicate(timeout=240)
        return process.returncode, len(server.received) - before, out + err

    status, paid, output = run()
    assert (status, paid) == (0, 2 * CASES), output
    summary = ms.runs(project=tmp_path)
    assert sum(item.usage.cost_usd for item in summary) == pytest.approx(2 * CASES * 0.12)
    for line in ms.export("agent", project=tmp_path):
        assert (line["verdict"], line["tokens"]) == ("pass", 220), line
        assert line["cost"] == pytest.approx(0.24)

    agent.write_text(agent.read_text(encoding="utf-8").replace("Always look the order up.", "Guess."), encoding="utf-8")
    status, _, output = run()
    assert status == 1, output
    assert "Always look the order up." in output and "Guess." in output
    for file in (tmp_path / ".markscheme").glob("*.db*"):
        assert KEY.encode() not in file.read_bytes()
