"""What a call costs. An unknown price is None, never 0."""

from functools import cache, lru_cache

from markscheme.core.jsontext import as_text
from markscheme.core.media import media_in
from markscheme.models.model import Model, Price
from markscheme.models.types import Reply, Request

# A guess: providers count an image by its size, and a PDF by its pages.
_MEDIA_TOKENS = 1500


def cost_of(model: Model, reply: Reply) -> float | None:
    written, for_an_hour = reply.cache_write_tokens or 0, reply.cache_write_1h_tokens or 0
    return cost(model, reply.input_tokens, reply.output_tokens, reply.cached_tokens, written, for_an_hour)


def cost(
    model: Model,
    input_tokens: int | None,
    output_tokens: int | None,
    cached: int = 0,
    written: int = 0,
    written_for_an_hour: int = 0,
) -> float | None:
    """`input_tokens` includes the tokens that were read from the cache and those that were written to it."""
    provider, price = model.provider_class, model.price
    if provider.free or (price and not (price.input or price.output or price.cache_read or price.cache_write)):
        return 0.0
    if input_tokens is None or output_tokens is None:
        return None
    cached = min(cached, input_tokens)
    written = min(written, input_tokens - cached)
    if price:
        return _set_price(price, input_tokens, output_tokens, cached, written)
    if not provider.price_list or not _is_listed(provider.price_list, model.name):
        return None
    for_an_hour = min(written_for_an_hour, written)
    return _list_price(provider.price_list, model.name, input_tokens, output_tokens, cached, written, for_an_hour)


def estimate_tokens(request: Request) -> int:
    """About four bytes a token, which is near enough for English and for Chinese."""
    texts = [as_text(tool.to_json()) for tool in request.tools]
    tokens = 0
    for message in request.messages:
        texts += [message.text, *(call.name + as_text(call.arguments) for call in message.tool_calls)]
        tokens += 4 + _MEDIA_TOKENS * len(media_in((message.original or {}).get("content")))
    return tokens + len("".join(texts).encode("utf-8", "replace")) // 4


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
