"""What a model call costs, by the price list that genai-prices ships. Nothing is fetched."""

from datetime import datetime

import genai_prices
import genai_prices.data  # the library would load its list during the first request that needs a price

from lifecycle.core.events import TokensUsed

# These run on the operator's own machines, where a hosted model of the same name says nothing of the price.
_SELF_HOSTED = {"ollama", "lmstudio", "lm-studio", "vllm", "sglang", "llamacpp", "llama-cpp", "llama.cpp", "local"}


def cost_of(usage: TokensUsed, at: datetime) -> float | None:
    """The call's cost in dollars: the sender's own figure, or else the list price. None if the model has none."""
    if usage.cost is not None:
        return usage.cost
    # A long prompt can have a higher rate, so a sum is priced as that many calls of the average size.
    tokens = genai_prices.Usage(
        input_tokens=usage.input_tokens // usage.calls,
        output_tokens=usage.output_tokens // usage.calls,
        cache_read_tokens=usage.cache_read_tokens // usage.calls,
        cache_write_tokens=usage.cache_write_tokens // usage.calls,
    )
    for provider, model in _lookups(usage.provider.lower(), usage.model):
        try:
            price = genai_prices.calc_price(tokens, model, provider_id=provider or None, genai_request_timestamp=at)
        except LookupError:
            continue
        # The list also gives 0 for a model that is billed by the page, the minute or the seat.
        is_free = model.endswith(":free") or not (usage.input_tokens or usage.output_tokens)
        return float(price.total_price * usage.calls) if price.total_price or is_free else None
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
