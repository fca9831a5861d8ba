"""A call that an earlier release stored has the same key now, or it would be paid for again."""

from pathlib import Path

import pytest

from markscheme.core.messages import Message
from markscheme.models.endpoint import Endpoints
from markscheme.models.model import Model
from markscheme.models.request import Request

IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
CALL = {"id": "t1", "type": "function", "function": {"name": "find", "arguments": '{"q": 1}'}}
CHAT = [
    {"role": "user", "name": "li", "content": [{"type": "text", "text": "猫?"}, IMAGE]},
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "t1", "content": "Found."},
]
SETTINGS = {"base_url": "http://127.0.0.1:8080/v1/", "params": {"max_tokens": 9}, "price": {"input": 1, "output": 2}}


# The keys were computed by release 0.1.0. Never change them.
@pytest.mark.parametrize(
    ("model", "settings", "of_chat", "of_judgment"),
    [
        ("openai:m", {}, "8b38d80a8e43753b36acb346", "c1ab63e5e26ef089c098db67"),
        ("openai:m", SETTINGS, "f0ca0aa7a14b0124f44bb54a", "f1ac961d36c6f002fdfa62a3"),
        ("anthropic:m", {}, "a8b02cdb42fb5d8c381544b5", "417f841e27b9d52584a607bc"),
        ("azure:m", {"base_url": "http://127.0.0.1:8080/"}, "68ee36da0915573711c3f43a", "ec9728195420ef7a95fe60c1"),
        ("deepseek:m", {}, "0ba931e3934a9b9a3a5a2acb", "417d30f24d788d442a3e56f6"),
        ("qwen:m", {}, "aed768722ffa55189b831c89", "b57558b232f9331102b40517"),
        ("gemini:m", {}, "a4fbe53f9b962ee2935bbf72", "6f2793d3a5aaa4b6154ebe83"),
        ("openrouter:m", {}, "31feb2b411ba28ac26e753be", "6b0fea580100127d811df3a2"),
        ("ollama:m", {}, "837b2ca1f3f0d65c29f3b549", "226a06ed22910719b42a79da"),
        ("local", {}, "c91cee3949449da7d05851e9", "5ca0d90a242e94a789ce2ad4"),
    ],
)
def test_a_request_has_the_key_that_it_had_in_the_first_release(model, settings, of_chat, of_judgment):
    endpoint = Endpoints(Path(), None, 1).of(Model(model=model, **settings))
    judgment = Request([Message("system", "S"), Message("user", "U")], 0, {"type": "object"}, logprobs=True, draw=2)
    assert endpoint.key(Request(list(map(Message.from_json, CHAT))), 1) == of_chat
    assert endpoint.key(judgment, 3) == of_judgment
