"""What a call costs. An unknown price is None, never 0."""

import contextlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

from markscheme.core.jsontext import as_text
from markscheme.core.media import media_in
from markscheme.models.model import Model, Price
from markscheme.models.types import Reply, Request

# A guess: providers count an image by its size, and a PDF by its pages.
_MEDIA_TOKENS = 1500
_ENCODED_MEDIA = re.compile(r"[A-Za-z0-9+/=_-]{2000,}")
_FREE = Price(input=0, output=0)


@dataclass(frozen=True)
class Rate:
    """One model's price: the user's, or else the one under its name in a list of genai-prices."""

    name: str
    price: Price | None = None
    price_list: str | None = None

    @property
    def is_known(self) -> bool:
        return self.cost(1, 1) is not None

    def cost_of(self, reply: Reply) -> float | None:
        written = reply.cache_write_tokens or 0
        for_an_hour = reply.cache_write_1h_tokens or 0
        return self.cost(reply.input_tokens, reply.output_tokens, reply.cached_tokens, written, for_an_hour)

    def cost(
        self,
        input_tokens: int | None,
        output_tokens: int | None,
        cached: int = 0,
        written: int = 0,
        written_for_an_hour: int = 0,
    ) -> float | None:
        """`input_tokens` includes the tokens that were read from the cache and those that were written to it."""
        price = self.price
        if price and not (price.input or price.output or price.cache_read or price.cache_write):
            return 0.0
        if input_tokens is None or output_tokens is None:
            return None
        cached = min(cached, input_tokens)
        written = min(written, input_tokens - cached)
        if price:
            return _set_price(price, input_tokens, output_tokens, cached, written)
        if not self.price_list or not _is_listed(self.price_list, self.name):
            return None
        for_an_hour = min(written_for_an_hour, written)
        return _list_price(self.price_list, self.name, input_tokens, output_tokens, cached, written, for_an_hour)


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


def _set_price(price: Price, input_tokens: int, output_tokens: int, cached: int, written: int) -> float:
    total = input_tokens * price.input + output_tokens * price.output
    for tokens, rate in ((cached, price.cache_read), (written, price.cache_write)):
        if rate is not None:
            total += tokens * (rate - price.input)
    return total / 1e6


@cache
def _is_listed(provider: str, name: str) -> bool:
    try:
        _list_price(provider, name, 1, 1, 0, 0, 0)
    except LookupError:
        return False
    return True


@lru_cache(4096)
def _list_price(
    provider: str, name: str, input_tokens: int, output_tokens: int, cached: int, written: int, for_an_hour: int
) -> float:
    from genai_prices import Usage, calc_price

    usage = Usage(
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        cache_read_tokens=cached,
        cache_write_tokens=written,
        cache_write_1h_tokens=for_an_hour,
    )
    return float(calc_price(usage, name, provider_id=provider).total_price)
