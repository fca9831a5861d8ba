"""The providers that offer OpenAI's chat completions."""

import re
from typing import Any
from urllib.parse import urlsplit

from markscheme.core.errors import Pending
from markscheme.core.messages import text_in
from markscheme.models.http_provider import HttpProvider, header_lines
from markscheme.models.model import Model
from markscheme.models.openai_chat import ChatCompletions
from markscheme.models.request import Reply

_OLLAMA_BYTES = 6000  # a prompt of fewer fits the smallest default context, of 4,096 tokens
_WORD = re.compile(r"[A-Za-z]+|[\u4e00-\u9fff]{1,4}")  # each takes at least one token


class OpenAIAccount(HttpProvider):
    """What OpenAI's two APIs share."""

    key_env = "OPENAI_API_KEY"
    url = "https://api.openai.com/v1"
    url_env = "OPENAI_BASE_URL"
    hosts = r"(\w+\.)?api\.openai\.com"
    price_list = "openai"

    @classmethod
    def headers(cls, model: Model) -> dict[str, str]:
        """`openai:` also names other companies' servers, which must not get the account's details."""
        headers = super().headers(model)
        if re.fullmatch(cls.hosts, urlsplit(cls.address(model)).hostname or ""):
            ids = {"openai-organization": model.env("OPENAI_ORG_ID"), "openai-project": model.env("OPENAI_PROJECT_ID")}
            headers |= {name: value.strip() for name, value in ids.items() if value.strip()}
            headers |= header_lines(model.env("OPENAI_CUSTOM_HEADERS"))
        return headers


class OpenAI(OpenAIAccount, ChatCompletions):
    pass


class Azure(ChatCompletions):
    key_env = "AZURE_OPENAI_API_KEY"
    url_env = "AZURE_OPENAI_ENDPOINT"
    hosts = r"[\w-]+\.(openai|cognitiveservices|services\.ai)\.azure\.(com|us|cn)|\w+\.api\.cognitive\.microsoft\.com"
    price_list = "azure"

    @classmethod
    def full_url(cls, url: str) -> str:
        return url.rstrip("/") if "/openai/" in url else url.rstrip("/").removesuffix("/openai") + "/openai/v1"


class DeepSeek(ChatCompletions):
    key_env = "DEEPSEEK_API_KEY"
    url = "https://api.deepseek.com"
    price_list = "deepseek"
    json_mode_only = True


class Qwen(ChatCompletions):
    key_env = "DASHSCOPE_API_KEY"
    url = "https://dashscope.aliyuncs.com/compatible-mode/v1"
    hosts = r"([\w-]+\.)?dashscope(-\w+)?\.aliyuncs\.com|[\w.-]+\.maas\.aliyuncs\.com"
    quota_is_per_minute = True


class Gemini(ChatCompletions):
    key_env = "GEMINI_API_KEY"
    url = "https://generativelanguage.googleapis.com/v1beta/openai"
    price_list = "google"


class OpenRouter(ChatCompletions):
    key_env = "OPENROUTER_API_KEY"
    url = "https://openrouter.ai/api/v1"
    hosts = r"\w+\.openrouter\.ai"
    price_list = "openrouter"


class Ollama(ChatCompletions):
    """Its chat completions cut a prompt that is longer than the model's context, and do not say so."""

    url = "http://127.0.0.1:11434/v1"

    async def send(self, body: dict[str, Any]) -> Reply:
        reply = await super().send(body)
        if "messages" in body and await self._was_cut(body, reply):
            raise Pending(
                "request_rejected",
                "The prompt is longer than the model's context in Ollama, which would cut it. "
                "Start Ollama with a larger OLLAMA_CONTEXT_LENGTH.",
            )
        return reply

    async def _was_cut(self, body: dict[str, Any], reply: Reply) -> bool:
        messages = [{"role": item["role"], "content": text_in(item.get("content"))} for item in body["messages"]]
        text = " ".join(message["content"] for message in messages)
        if reply.input_tokens and reply.input_tokens >= 1000 and reply.input_tokens < len(_WORD.findall(text)):
            return True
        if len(text.encode(errors="replace")) < _OLLAMA_BYTES:
            return False
        # Its own API can be told to refuse instead. The prompt is in its cache by now, so this is quick.
        probe = {"model": body["model"], "messages": messages, "tools": body.get("tools", []), "stream": False}
        probe |= {"truncate": False, "shift": False, "options": {"num_predict": 1}}
        root = urlsplit(str(self.model.url())).path.removesuffix("/v1")
        status, _, content = await self.post(probe, f"{root}/api/chat")
        return status >= 400 and b"context" in content


class Mistral(ChatCompletions):
    key_env = "MISTRAL_API_KEY"
    url = "https://api.mistral.ai/v1"
    price_list = "mistral"


class Groq(ChatCompletions):
    key_env = "GROQ_API_KEY"
    url = "https://api.groq.com/openai/v1"
    price_list = "groq"
    unsupported = ("logprobs",)


class XAI(ChatCompletions):
    key_env = "XAI_API_KEY"
    url = "https://api.x.ai/v1"
    hosts = r"[\w-]+\.api\.x\.ai"
    price_list = "x-ai"


class Together(ChatCompletions):
    key_env = "TOGETHER_API_KEY"
    url = "https://api.together.ai/v1"
    hosts = r"api\.together\.xyz"
    price_list = "together"


class Moonshot(ChatCompletions):
    key_env = "MOONSHOT_API_KEY"
    url = "https://api.moonshot.cn/v1"
    hosts = r"api\.moonshot\.ai"
    price_list = "moonshotai"


class Zhipu(ChatCompletions):
    key_env = "ZAI_API_KEY"
    url = "https://open.bigmodel.cn/api/paas/v4"
    hosts = r"api\.z\.ai"
    price_list = "zhipuai"
    json_mode_only = True
