"""What a call costs. An unknown price is None, never 0."""

import contextlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, NamedTuple

from markscheme.core.jsontext import as_text
from markscheme.core.media import media_in
from markscheme.models.model import Model, Price
from markscheme.models.request import Reply, Request

# A guess: providers count an image by its size, and a PDF by its pages.
_MEDIA_TOKENS = 1500
_ENCODED_MEDIA = re.compile(r"[A-Za-z0-9+/=_-]{2000,}")
_FREE = Price(input=0, output=0)
_USUAL_FEES = {"web_searches": 0.01, "storage_searches": 0.0025}  # OpenAI's, where a model's own are not listed


class _Tokens(NamedTuple):
    input: int  # with those that were read from the cache, and those that were written to it
    output: int
    cached: int
    written: int
    written_for_an_hour: int


@dataclass(frozen=True)
class Rate:
    """One model's price: the user's, or else the one under its name in a list of genai-prices."""

    name: str
    price: Price | None = None
    price_list: str | None = None

    @property
    def is_known(self) -> bool:
        return self.cost(1, 1) is not None

    def cost(self, input_tokens: int, output_tokens: int) -> float | None:
        return self.cost_of(Reply("", input_tokens=input_tokens, output_tokens=output_tokens))

    def cost_of(self, reply: Reply) -> float | None:
        """A price that the user wrote is for tokens, at whichever tier they ask for."""
        price = self.price
        if price and not (price.input or price.output or price.cache_read or price.cache_write):
            return 0.0
        if reply.input_tokens is None or reply.output_tokens is None:
            return None
        cached = min(reply.cached_tokens, reply.input_tokens)
        written = min(reply.cache_write_tokens or 0, reply.input_tokens - cached)
        for_an_hour = min(reply.cache_write_1h_tokens or 0, written)
        tokens = _Tokens(reply.input_tokens, reply.output_tokens, cached, written, for_an_hour)
        if price:
            return _set_price(price, tokens) + self._fees(reply)
        if not self.price_list or not _is_listed(self.price_list, self.name):
            return None
        return _list_price(self.price_list, self.name, tokens, reply.service_tier) + self._fees(reply)

    def _fees(self, reply: Reply) -> float:
        """For the tools that the provider ran."""
        counts = {"web_searches": reply.web_searches, "storage_searches": reply.file_searches}
        return sum(count * _fee(self.price_list, self.name, tool) for tool, count in counts.items() if count)


class Prices:
    """The eval's `prices`, by a model's name with or without its provider."""

    def __init__(self, written: Mapping[str, Price] | None = None) -> None:
        self._written = dict(written or {})
        for name, price in list(self._written.items()):
            self._written.setdefault(name.partition(":")[2] or name, price)

    def of(self, model: Model) -> Rate:
        provider = model.provider_class
        price = model.price or self._written.get(model.model) or self._written.get(model.name)
        return Rate(model.name, _FREE if provider.free else price, provider.price_list)

    def at_address(self, url: str, name: str) -> Rate:
        """For a call of the user's own code, which names no provider."""
        price = self._written.get(name)
        return Rate(name, price, None if price else _list_with(url.partition("?")[0], name))


@lru_cache(1024)
def _list_with(url: str, name: str) -> str | None:
    """The list of the server's owner. Behind a gateway or a proxy, that of the model's maker."""
    from genai_prices import Usage, calc_price

    usage = Usage(input_tokens=1)
    with contextlib.suppress(LookupError):
        return calc_price(usage, name, provider_api_url=url).provider.id
    with contextlib.suppress(LookupError):
        return calc_price(usage, name).provider.id
    return None


def estimate_tokens(request: Request) -> int:
    """About four bytes a token, which is near enough for English and for Chinese."""
    texts = [as_text(tool.to_json()) for tool in request.tools]
    tokens = 0
    for message in request.messages:
        texts += [message.text, *(call.name + as_text(call.arguments) for call in message.tool_calls)]
        tokens += 4 + _MEDIA_TOKENS * len(media_in((message.original or {}).get("content")))
    return tokens + len("".join(texts).encode("utf-8", "replace")) // 4


def estimate_body_tokens(body: Mapping[str, Any]) -> int:
    """For a request in any provider's form."""
    text, media = _ENCODED_MEDIA.subn("", as_text(body))
    return media * _MEDIA_TOKENS + len(text.encode("utf-8", "replace")) // 4


def _set_price(price: Price, tokens: _Tokens) -> float:
    total = tokens.input * price.input + tokens.output * price.output
    for count, rate in ((tokens.cached, price.cache_read), (tokens.written, price.cache_write)):
        if rate is not None:
            total += count * (rate - price.input)
    return total / 1e6


@cache
def _is_listed(provider: str, name: str) -> bool:
    try:
        _list_price(provider, name, _Tokens(1, 1, 0, 0, 0), None)
    except LookupError:
        return False
    return True


@lru_cache(4096)
def _list_price(provider: str, name: str, tokens: _Tokens, tier: str | None) -> float:
    from genai_prices import Usage, calc_price

    usage = Usage(
        input_tokens=tokens.input,
        output_tokens=tokens.output,
        cache_read_tokens=tokens.cached,
        cache_write_tokens=tokens.written,
        cache_write_1h_tokens=tokens.written_for_an_hour,
    )
    found = calc_price(usage, name, provider_id=provider, price_context={"service_tier": tier} if tier else None)
    listed_tiers = [variant.when.get("service_tier") for variant in found.model.price_variants or ()]
    # Where the list lacks it, priority is taken to cost double. At Anthropic it is capacity that was paid for before.
    is_doubled = tier == "priority" and tier not in listed_tiers and provider != "anthropic"
    return float(found.total_price) * (2 if is_doubled else 1)


@cache
def _fee(provider: str | None, name: str, tool: str) -> float:
    """Dollars for one use."""
    from genai_prices import Usage, calc_price

    listed = None
    if provider and _is_listed(provider, name):
        listed = calc_price(Usage(**{tool: 1}), name, provider_id=provider).total_price
    return float(listed or _USUAL_FEES[tool])
