"""A suite's providers, as models and services."""

import json
import re
from collections.abc import Callable
from typing import Any

from markscheme.core.secrets import could_be_secret
from markscheme.core.settings import REQUEST_SETTINGS
from markscheme.importers.promptfoo.nunjucks import as_jinja
from markscheme.importers.promptfoo.suite_files import CannotConvert, Node, Source, mapping
from markscheme.models.model import Model
from markscheme.models.provider import PROVIDERS
from markscheme.variants.http import map_strings

_RENAMED = {
    "azureopenai": "azure",
    "google": "gemini",
    "togetherai": "together",
    "alibaba": "qwen",
    "dashscope": "qwen",
}
_CHAT_APIS = ("chat", "messages", "responses", "converse")
_EMBEDDING_APIS = ("embedding", "embeddings")
_OTHER_APIS = ("completion", *_EMBEDDING_APIS, "assistant", "image", "realtime", "moderation", "live")
_PARAMS = (
    *REQUEST_SETTINGS, "top_k", "presence_penalty", "frequency_penalty", "response_format", "tools", "tool_choice",
    "thinking", "reasoning", "max_output_tokens", "stop_sequences", "verbosity",
)  # fmt: skip
_CONNECTION = {"apiBaseUrl", "apiHost", "apiKey", "apiKeyEnvar", "passthrough", "maxRetries"}
_REASONS_FIRST = re.compile(r"o\d|gpt-[5-9]")  # such a model takes no temperature
_VARIABLE = re.compile(r"\{\{\s*env\.(\w+)\s*\}\}|\$\{(\w+)\}")
_SECRET_NAME = re.compile("auth|key|token|secret|cookie|passw|signature", re.IGNORECASE)
_PLAIN_HEADERS = ("content-type", "accept", "user-agent")
_PATH = re.compile(r"(?:json|data)((?:\??\.[A-Za-z_]\w*|\[\d+\])*);?")
_PARSER = """\
const text = output; let json; try { json = JSON.parse(text); } catch {}
const data = json, code = (CODE);
const found = typeof code === 'function' ? code(json, text) : code;
return found?.output || found;"""


def id_and_settings(node: Node) -> tuple[str, Node]:
    """From `id`, `{id, config}` or `{ID: {config}}`."""
    if not isinstance(node.value, dict):
        return str(node.value), node.holding({})
    if "id" not in node.value and len(node.value) == 1:
        return (id := next(iter(node.value))), node.child(id)
    return str(node.value.get("id")), node


def model_settings(source: Source, id: str, config: Node, embeddings: bool = False) -> dict[str, Any]:
    vendor, _, name = id.partition(":")
    api, colon, rest = name.partition(":")
    provider = "openai-responses" if (vendor, api) == ("openai", "responses") else _RENAMED.get(vendor, vendor)
    name = rest if colon and api in (_EMBEDDING_APIS if embeddings else _CHAT_APIS) else name
    if (
        provider not in PROVIDERS.built_in
        or PROVIDERS.load(provider).in_process
        or (provider == "bedrock" and not re.search("anthropic|openai", name))
        or not name
        or (colon and api in _OTHER_APIS and not embeddings)
    ):
        raise CannotConvert(
            f"markscheme has no provider like `{id.partition('?')[0]}`. Call it from a `python` variant."
        )
    given = mapping(config)
    settings: dict[str, Any] = {"model": f"{provider}:{name}"}
    url = given.get("apiBaseUrl") or (
        given.get("apiHost") and f"https://{given['apiHost']}" + "/v1" * (vendor == "openai")
    )
    if url:
        if re.search(r"[@?{]", str(url)):
            raise CannotConvert(
                "Its address has a login, a query or a template. Add the variant with a plain `base_url`."
            )
        settings["base_url"] = url
    named = _VARIABLE.fullmatch(str(given.get("apiKey")))
    variable = given.get("apiKeyEnvar") or (named and (named[1] or named[2]))
    if variable:
        settings["api_key_env"] = variable
    elif given.get("apiKey"):
        variable = PROVIDERS.load(provider).key_env or "a variable named by `api_key_env`"
        source.remark(config.child("apiKey"), f"The key was not copied. Set {variable} in the environment or in .env.")
    if url and "api_key_env" not in settings and not Model.read(settings).is_providers_server():
        source.remark(config, "No key is sent to this address unless you name its variable in `api_key_env`.")
    params = {key: source.loaded(config.child(key)) for key in given if key in _PARAMS} | (
        given.get("passthrough") or {}
    )
    if provider == "openai" and not embeddings and not _REASONS_FIRST.match(name):
        params.setdefault("temperature", 0)  # promptfoo's default
    source.remark_on_others(config, {*_PARAMS, *_CONNECTION}, "provider's setting")
    return settings | ({"params": params} if params else {})


def http_settings(
    source: Source, id: str, config: Node, fill: Callable[[str], str]
) -> tuple[dict[str, Any], str | None]:
    """`fill` converts a template. Also gives JavaScript that finds the answer in the reply's text.

    The settings have `answer` only where an expression of ours finds the same answer, as text.
    """
    given = mapping(config)
    url = str(given.get("url") or id)
    if "request" in given or "transformRequest" in given or "://" not in url:
        raise CannotConvert("Only a service with a `url` and a `body` is converted. Add an `http` variant by hand.")
    query = "&".join(f"{key}={value}" for key, value in mapping(config.child("queryParams")).items())
    url += ("&" if "?" in url else "?") + query if query else ""
    pairs = re.findall(r"[?&]([^=&]+)=([^&]*)", url)
    if (
        re.search("://[^/]*@", url)
        or holds_a_key(dict(pairs))
        or holds_a_key(body := source.loaded(config.child("body")))
    ):
        raise CannotConvert("Its address or body holds a key. Add an `http` variant that sends the key in a header.")
    settings: dict[str, Any] = {"url": fill(as_jinja(url)), "method": str(given.get("method", "GET")).upper()}
    headers = {name: _header(source, config.child("headers").child(name)) for name in mapping(config.child("headers"))}
    if headers:
        settings["headers"] = headers
    if body is not None:
        settings["body"] = map_strings(_as_json(body), lambda text: fill(as_jinja(text)))
    source.remark_on_others(
        config,
        {"url", "method", "headers", "body", "queryParams", "transformResponse", "responseParser"},
        "provider's setting",
    )
    code = str(given.get("transformResponse") or given.get("responseParser") or "").strip()
    if code.startswith("file://"):
        raise CannotConvert("Its `transformResponse` is in a file. Add an `http` variant with an `answer` expression.")
    path = _PATH.fullmatch(code)
    if code in ("", "text"):
        settings["answer"] = "text"
    elif path and path[1]:
        settings["answer"] = "body" + path[1].replace("?.", ".")
    return settings, None if code == "text" else _PARSER.replace("CODE", code.rstrip(";") or "{output: json || text}")


def _header(source: Source, node: Node) -> str:
    name = str(node.path[-1])
    value = str(node.value)
    outside = _VARIABLE.sub("", value)
    if name.lower() not in _PLAIN_HEADERS and (
        any(map(could_be_secret, outside.split())) or (_SECRET_NAME.search(name) and outside == value)
    ):
        variable = re.sub(r"\W", "_", name).upper()
        scheme = re.match(r"(Bearer|Basic|Token) ", value)
        source.remark(node, f"The header's value was not copied. Set {variable} in the environment or in .env.")
        return f"{scheme[0] if scheme else ''}${{{variable}}}"
    if "{{" in outside:
        raise CannotConvert(f"Its header `{name}` is a template, and ours are the same for every case.")
    return _VARIABLE.sub(lambda found: f"${{{found[1] or found[2]}}}", re.sub(r"\$(?!\{)", "$$", value))


def holds_a_key(value: Any) -> bool:
    if isinstance(value, list):
        return any(map(holds_a_key, value))
    if isinstance(value, str) and value.lstrip().startswith("{"):
        value = _as_json(value)
    return isinstance(value, dict) and any(
        (_SECRET_NAME.search(key) and isinstance(item, str) and "{{" not in item and len(item) >= 8)
        or (not isinstance(item, str) and holds_a_key(item))
        for key, item in value.items()
    )


def _as_json(body: Any) -> Any:
    try:
        return json.loads(body) if isinstance(body, str) else body
    except ValueError:
        raise CannotConvert("Its body is not JSON. Call the service from a `python` variant.") from None
