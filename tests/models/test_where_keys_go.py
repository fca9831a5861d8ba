"""A provider's key goes only to that provider. The requests are built, and nothing is sent."""

import pytest

from markscheme.models.model import Model

KEY = "sk-test-0123456789abcdefghij"


def is_sent(model, **settings):
    model = Model(model=model, **settings)
    return KEY in str(model.provider_class.headers(model))


@pytest.mark.parametrize(
    ("model", "base_url", "sent"),
    [
        ("openai:m", None, True),
        ("openai:m", "https://eu.api.openai.com/v1", True),
        ("openai:m", "http://localhost:8080/v1", True),
        ("openai:m", "https://gateway.example/team/v1", True),
        ("openai:m", "https://gateway.example:8443/v1", False),
        ("openai:m", "http://api.openai.com/v1", False),
        ("openai:m", "https://api.openai.com.other.example/v1", False),
        ("openai:m", "https://api.deepseek.com", False),
        ("openai-responses:m", "https://other.example/v1", False),
        ("anthropic:m", "https://gateway.example/v1", False),
        ("moonshot:m", "https://api.moonshot.ai/v1", True),
        ("zhipu:m", "https://api.z.ai/api/paas/v4", True),
        ("qwen:m", "https://dashscope-intl.aliyuncs.com/compatible-mode/v1", True),
        ("azure:m", "https://team.openai.azure.com", True),
        ("azure:m", "https://other.example", False),
        ("bedrock:claude", "https://bedrock-mantle.us-east-1.api.aws/anthropic", True),
        ("bedrock:claude", "https://other.example", False),
        ("foundry:claude", "https://other.example", False),
    ],
)
def test_a_key_goes_to_its_own_hosts_to_loopback_and_to_its_own_variables_address(monkeypatch, model, base_url, sent):
    monkeypatch.setenv(Model(model=model).provider_class.key_env, KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", "https://gateway.example/v1")
    assert is_sent(model, base_url=base_url) == sent


def test_a_key_that_is_named_goes_anywhere(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assert is_sent("openai:m", base_url="https://other.example/v1", api_key_env="OPENAI_API_KEY")


@pytest.mark.parametrize("model", ["bedrock:claude", "bedrock:m", "vertex:claude", "vertex:m", "foundry:claude"])
def test_a_clouds_credentials_are_not_used_for_another_host(model):
    assert not Model(model=model, base_url="https://other.example").uses_credentials()
    assert Model(model=model, base_url="http://127.0.0.1:9").uses_credentials()
