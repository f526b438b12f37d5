"""Our sum of a model's rates is the one that the price list's own library makes."""

from datetime import UTC, datetime

import genai_prices
import pytest
from genai_prices.data import providers

from lifecycle.core import prices
from lifecycle.core.events import TokensUsed

AT = datetime(2027, 1, 4, 12, tzinfo=UTC)


@pytest.mark.parametrize(("read", "written", "size"), [(0, 0, 1_234), (700, 300, 1_234), (90_000, 7, 900_000)])
def test_every_listed_model(read, written, size):
    counts = {"input_tokens": size, "output_tokens": 56, "cache_read_tokens": read, "cache_write_tokens": written}
    used = TokensUsed(model="any", **counts)
    for rates in (model.get_prices(AT) for provider in providers for model in provider.models):
        assert prices._list_price(used, rates) == rates.calc_price(genai_prices.Usage(**counts))["total_price"], rates
