"""Turns series of numbers into shapes, in percent of a plot, so that a chart fits any width with no script."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

_BAR = 0.64  # of its slot


@dataclass(frozen=True, slots=True)
class Series:
    name: str
    tone: str
    values: Sequence[float | None]
    shape: str = "bar"


@dataclass
class Chart:
    labels: Sequence[str]
    series: Sequence[Series]
    top: float
    show: Callable[[float], str]
    bars: list[tuple[str, float, float, float, float]] = field(default_factory=list)  # tone, x, y, width, height
    lines: list[tuple[str, float, float, float, float]] = field(default_factory=list)  # tone, x and y of both ends
    dots: list[tuple[str, float, float]] = field(default_factory=list)

    @property
    def slot(self) -> float:
        return 100 / len(self.labels)

    def middle(self, place: int) -> float:
        return self.slot * (place + 0.5)

    def height(self, value: float) -> float:
        return value / self.top * 100

    @cached_property
    def table(self) -> list[tuple[str, list[str]]]:
        shown = [["–" if value is None else self.show(value) for value in series.values] for series in self.series]
        return [(label, list(values)) for label, *values in zip(self.labels, *shown, strict=True)]


def stacked(labels: Sequence[str], series: Sequence[Series], show: Callable[[float], str], top: float = 0) -> Chart:
    columns = list(zip(*(one.values for one in series), strict=True))
    chart = Chart(labels, series, top or round_up(max(sum(filter(None, column)) for column in columns)), show)
    for place, column in enumerate(columns):
        y, width = 100.0, chart.slot * _BAR
        for one, value in zip(series, column, strict=True):
            if value:
                y -= chart.height(value)
                chart.bars.append((one.tone, chart.middle(place) - width / 2, y, width, chart.height(value)))
    return chart


def lines(labels: Sequence[str], series: Sequence[Series], show: Callable[[float], str]) -> Chart:
    """For seconds, so the axis ends on a whole number of minutes where it is that long."""
    longest = max((value for one in series for value in one.values if value), default=0)
    unit = 1
    if longest > 7200:
        unit = 3600
    elif longest > 60:
        unit = 60
    chart = Chart(labels, series, round_up(longest / unit) * unit, show)
    for one in series:
        points = [(chart.middle(place), 100 - chart.height(v)) for place, v in enumerate(one.values) if v is not None]
        chart.dots += [(one.tone, *point) for point in points]
        chart.lines += [(one.tone, *start, *end) for start, end in pairwise(points)]
    return chart


def round_up(value: float) -> float:
    """To a number whose half is round as well."""
    power: int = 10 ** math.floor(math.log10(max(value, 1)))
    return next(step * power for step in (1, 2, 3, 4, 6, 8, 10) if step * power >= value and step * power % 2 == 0)
