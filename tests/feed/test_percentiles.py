import pytest

from feed.percentiles import percentile


@pytest.mark.parametrize(
    ("size", "rank", "expected"),
    [(0, 50, None), (1, 99, 1), (2, 50, 1), (3, 50, 2), (20, 95, 19), (21, 95, 20), (100, 7, 7), (100, 100, 100)],
)
def test_it_is_the_nearest_rank(size, rank, expected):
    assert percentile(range(1, size + 1), rank) == expected
