"""What a model call costs, by the price list that genai-prices ships. Nothing is fetched."""

from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from functools import lru_cache

import genai_prices
import genai_prices.data  # the library would load its list during the first request that needs a price
from genai_prices.types import ModelInfo, ModelPrice, TieredPrices

from lifecycle.core.events import TokensUsed

MILLION = 1_000_000
# These run on the operator's own machines, where a hosted model of the same name says nothing of the price.
_SELF_HOSTED = {"ollama", "lmstudio", "lm-studio", "vllm", "sglang", "llamacpp", "llama-cpp", "llama.cpp", "local"}


def cost_of(usage: TokensUsed, at: datetime) -> float | None:
    """The call's cost in dollars: the sender's own figure, or else the list price. None if the model has none."""
    if usage.cost is not None:
        return usage.cost
    if not (model := _listed_model(usage.provider.lower(), usage.model)):
        return None
    cost = _list_price(usage, model.get_prices(at))
    # The list also gives 0 for a model that is billed by the page, the minute or the seat.
    is_free = usage.model.endswith(":free") or not (usage.input_tokens or usage.output_tokens)
    return float(cost) if cost or is_free else None


def _list_price(usage: TokensUsed, rates: ModelPrice) -> Decimal:
    """Make the same sum as the library's `calc_price`, which is slow because it checks the rates on every call."""
    uncached = usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens
    listed = {name: rate for name, rate in vars(rates).items() if rate is not None}
    input_rate = listed.get("input_mtok")
    items = (
        (input_rate, uncached, MILLION),
        (listed.get("cache_read_mtok", input_rate), usage.cache_read_tokens, MILLION),
        (listed.get("cache_write_mtok", input_rate), usage.cache_write_tokens, MILLION),
        (listed.get("output_mtok"), usage.output_tokens, MILLION),
        (listed.get("requests_kcount"), usage.calls, 1000),
    )
    # A long prompt can have a higher rate, so a sum is priced as that many calls of the average size.
    prompt_tokens = usage.input_tokens // usage.calls
    return sum((_rate_for(prompt_tokens, rate) * count / per for rate, count, per in items if rate), Decimal(0))


def _rate_for(prompt_tokens: int, rate: Decimal | TieredPrices) -> Decimal:
    if isinstance(rate, TieredPrices):
        return next((tier.price for tier in reversed(rate.tiers) if prompt_tokens > tier.start), rate.base)
    return rate


@lru_cache(maxsize=1000)
def _listed_model(provider: str, model: str) -> ModelInfo | None:
    for provider_id, name in _lookups(provider, model):
        with suppress(LookupError):
            return genai_prices.calc_price(genai_prices.Usage(), name, provider_id=provider_id or None).model
    return None


def _lookups(provider: str, model: str) -> list[tuple[str, str]]:
    """The pairs of provider and model to look up, the most exact first. Routers write `provider/model`."""
    prefixes = model.lower().split("/")[:-1]
    if _SELF_HOSTED & {provider, *prefixes}:
        return []
    name = model.rpartition("/")[2]
    lookups = [(provider, model)] if provider else []
    if prefixes:
        lookups.append((prefixes[0], model.partition("/")[2]))
    return [*lookups, ("", name)]
