"""The providers that offer OpenAI's chat completions."""

from urllib.parse import urlsplit

from markscheme.models.http_provider import HttpProvider, header_lines
from markscheme.models.model import Model
from markscheme.models.openai_chat import ChatCompletions


class OpenAIAccount(HttpProvider):
    """What OpenAI's two APIs share."""

    key_env = "OPENAI_API_KEY"
    url = "https://api.openai.com/v1"
    url_env = "OPENAI_BASE_URL"
    price_list = "openai"

    @classmethod
    def headers(cls, model: Model) -> dict[str, str]:
        """`openai:` also names other companies' servers, which must not get the account's details."""
        headers = super().headers(model)
        if f".{urlsplit(cls.address(model)).hostname}".endswith(".api.openai.com"):
            ids = {"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"}
            headers |= {name: value for name, variable in ids.items() if (value := model.env(variable).strip())}
            headers |= header_lines(model.env("OPENAI_CUSTOM_HEADERS"))
        return headers


class OpenAI(OpenAIAccount, ChatCompletions):
    pass


class Azure(ChatCompletions):
    key_env = "AZURE_OPENAI_API_KEY"
    url_env = "AZURE_OPENAI_ENDPOINT"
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
    quota_is_per_minute = True


class Gemini(ChatCompletions):
    key_env = "GEMINI_API_KEY"
    url = "https://generativelanguage.googleapis.com/v1beta/openai"
    price_list = "google"


class OpenRouter(ChatCompletions):
    key_env = "OPENROUTER_API_KEY"
    url = "https://openrouter.ai/api/v1"
    price_list = "openrouter"


class Ollama(ChatCompletions):
    url = "http://127.0.0.1:11434/v1"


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
    price_list = "x-ai"


class Together(ChatCompletions):
    key_env = "TOGETHER_API_KEY"
    url = "https://api.together.ai/v1"
    price_list = "together"


class Moonshot(ChatCompletions):
    key_env = "MOONSHOT_API_KEY"
    url = "https://api.moonshot.cn/v1"
    price_list = "moonshotai"


class Zhipu(ChatCompletions):
    key_env = "ZAI_API_KEY"
    url = "https://open.bigmodel.cn/api/paas/v4"
    price_list = "zhipuai"
    json_mode_only = True
