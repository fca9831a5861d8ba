"""A reply's tier and the provider's own tools change its price, for our calls and for those of the user's code."""

import json

import pytest
from dialects import EQUALS, claude
from model_server import Http, Turn, completion

import markscheme
from markscheme.models.prices import Rate
from markscheme.models.request import Reply

AGENT = """
import openai

def answer(question):
    client = openai.OpenAI(base_url=URL, api_key="none")
    messages = [{"role": "user", "content": question}]
    chunks = client.chat.completions.create(model="gpt-6.2-sol", messages=messages, stream=True)
    return "".join(chunk.choices[0].delta.content for chunk in chunks if chunk.choices)
"""


def cost(folder, variant):
    folder.eval(1, variants={"v": variant}, graders=EQUALS)
    return markscheme.run(fresh=True).runs[0].usage.cost_usd


@pytest.mark.parametrize("own_code", [False, True])
def test_the_tier_in_the_reply_sets_the_price(folder, server, own_code):
    def cost_at(tier):
        body = completion("q0").body | {"service_tier": tier}
        chunk = body | {"choices": [{"index": 0, "delta": {"content": "q0"}, "finish_reason": "stop"}]}
        stream = Http(
            200, f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode(), {"Content-Type": "text/event-stream"}
        )
        server.reply = lambda request: stream if own_code else Http(body=body)
        return cost(folder, {"python": "agent:answer"} if own_code else server.model("gpt-6.2-sol"))

    folder.write("agent.py", f"URL = {server.url!r}\n{AGENT}")
    assert cost_at("priority") == pytest.approx(2 * cost_at("default"))


def test_searches_are_billed_apart_from_tokens(folder, server):
    def searching(request):
        if request.api == "anthropic":
            return claude("q0", server_tool_use={"web_search_requests": 2})
        reply = Turn(text="q0").answering(request)
        actions = ("search", "open_page", "search")
        reply.body["output"][:0] = [
            {"type": "web_search_call", "id": "s", "action": {"type": kind}} for kind in actions
        ]
        return reply

    server.reply = searching
    price = {"input": 1, "output": 1}
    assert cost(folder, server.model("claude-sonnet-4-5", "anthropic")) == pytest.approx(0.02 + (7 * 3 + 3 * 15) / 1e6)
    assert cost(folder, server.model("m", "openai-responses", price=price)) == pytest.approx(0.02 + 110 / 1e6)


@pytest.mark.filterwarnings("error")
def test_a_list_that_lacks_the_tier_or_the_fee_gives_the_usual_ones():
    rate = Rate("openai.gpt-oss-120b-1:0", price_list="aws")
    reply = Reply("", input_tokens=1000, output_tokens=0, service_tier="priority", web_searches=1)
    assert rate.cost_of(reply) == pytest.approx(2 * rate.cost(1000, 0) + 0.01)
