"""What a call costs. An unknown price is None, never 0."""

from functools import cache, lru_cache

from markscheme.llm.model import Model
from markscheme.llm.types import Request


def cost(model: Model, input_tokens: int | None, output_tokens: int | None, cached: int = 0) -> float | None:
    if model.provider == "local" or (model.price and not (model.price.input or model.price.output)):
        return 0.0
    if input_tokens is None or output_tokens is None:
        return None
    if model.price:
        return (input_tokens * model.price.input + output_tokens * model.price.output) / 1e6
    provider = model.preset.prices
    if not provider or not _is_listed(provider, model.name):
        return None
    return _list_price(provider, model.name, input_tokens, output_tokens, min(cached, input_tokens))


def estimate_tokens(request: Request) -> int:
    """About four bytes a token, which is near enough for English and for Chinese."""
    text = "".join(message.text for message in request.messages)
    return len(text.encode("utf-8", "replace")) // 4 + 4 * len(request.messages)


@cache
def _is_listed(provider: str, name: str) -> bool:
    try:
        _list_price(provider, name, 1, 1, 0)
    except LookupError:
        return False
    return True


@lru_cache(4096)
def _list_price(provider: str, name: str, input_tokens: int, output_tokens: int, cached: int) -> float:
    from genai_prices import Usage, calc_price

    usage = Usage(input_tokens=input_tokens, output_tokens=output_tokens, cache_read_tokens=cached)
    return float(calc_price(usage, name, provider_id=provider).total_price)
