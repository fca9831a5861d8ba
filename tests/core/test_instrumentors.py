"""Real instrumentors record real SDKs, whose model is a server on loopback."""

import json
import subprocess
import sys

import pytest
from model_server import Turn

from markscheme.core.traces import calls_in, last_answer, read_trace
from markscheme.core.traces.spans import read_spans

pytestmark = pytest.mark.frameworks

# In a process of its own, since an instrumentor changes the SDK for good.
AGENT = """
import importlib, json, sys
import anthropic, openai
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from markscheme.core.jsontext import plain_json

url, *instrumentors = sys.argv[1:]
exporter, provider = InMemorySpanExporter(), TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(exporter))
for module, name in (item.split(":") for item in instrumentors):
    getattr(importlib.import_module(module), name)().instrument(tracer_provider=provider)
client = openai.OpenAI(base_url=url, api_key="none")

def chat(sent):
    sent.append(client.chat.completions.create(model="m", messages=sent).choices[0].message.to_dict())
    sent += [{"role": "tool", "tool_call_id": call["id"], "content": "ok"} for call in sent[-1].get("tool_calls", [])]

def responses(sent):
    output = [item.to_dict() for item in client.responses.create(model="m", input=sent).output]
    ids = [item["call_id"] for item in output if "call_id" in item]
    sent += output + [{"type": "function_call_output", "call_id": id, "output": "ok"} for id in ids]

def messages(sent):
    claude = anthropic.Anthropic(base_url=url.removesuffix("/v1"), api_key="none")
    blocks = [block.to_dict() for block in claude.messages.create(model="m", max_tokens=9, messages=sent).content]
    results = [{"type": "tool_result", "tool_use_id": b["id"], "content": "ok"} for b in blocks if "id" in b]
    sent += [{"role": "assistant", "content": blocks}, {"role": "user", "content": results}]

traces = {}
for step in (chat, responses, messages):
    sent = [{"role": "user", "content": "Where are 7 and 8?"}]
    with provider.get_tracer("agent").start_as_current_span("agent"):
        step(sent)
        step(sent)
    traces[step.__name__] = plain_json(exporter.get_finished_spans())
    exporter.clear()
print(json.dumps(traces))
"""
OPENINFERENCE = "openinference.instrumentation.openai:OpenAIInstrumentor"
OPENLLMETRY = "opentelemetry.instrumentation.openai:OpenAIInstrumentor"
ANTHROPIC = "openinference.instrumentation.anthropic:AnthropicInstrumentor"


def scripted(request):
    turn = Turn(text="Shipped.", thinking="Hm.")
    if not request.tool_results:
        turn = Turn(("look", {"id": 7}), ("look", {"id": 8}), text="Looking.", thinking="Hm.")
    reply = turn.answering(request)
    kind = {"chat": "chat.completion", "responses": "response"}.get(request.api)
    reply.body |= {"id": f"r{len(request.raw)}", "model": "m", "object": kind, "created_at": 1}
    for number, item in enumerate(reply.body.get("output", [])):
        item.setdefault("id", f"fc_{number}")
    return reply


@pytest.mark.parametrize(
    ("instrumentors", "apis"),
    [
        ([OPENINFERENCE, ANTHROPIC], ["chat", "responses", "messages"]),
        ([OPENLLMETRY], ["chat", "responses"]),
        ([OPENINFERENCE, OPENLLMETRY], ["chat", "responses"]),
        ([OPENLLMETRY, OPENINFERENCE], ["chat", "responses"]),
    ],
)
def test_two_model_calls_and_two_tool_calls_are_read_whoever_records_them(server, instrumentors, apis):
    server.reply = scripted
    done = subprocess.run([sys.executable, "-c", AGENT, server.url, *instrumentors], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    traces = json.loads(done.stdout)
    for api in apis:
        messages = read_trace(traces[api])
        assert [message.role for message in messages] == ["user", "assistant", "tool", "tool", "assistant"], api
        assert [(call.name, call.arguments) for call in calls_in(messages)] == [("look", {"id": n}) for n in (7, 8)]
        assert last_answer(messages) == "Shipped."
        assert len(read_spans(traces[api])) == 2
