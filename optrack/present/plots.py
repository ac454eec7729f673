"""A series as a plot: in one line of text, and as the points of a drawing. Every plot of a `Past` has the same runs."""

import math
from typing import NamedTuple

from optrack.compare.series import Past, Series
from optrack.model.measures import MEASURES, figure
from optrack.model.results import PASSING
from optrack.model.text import plural

_BLOCKS = "▁▂▃▄▅▆▇█"
#: The ratio of a plot's top to its bottom is at least this, or the least noise would look like a cliff.
_LEAST_SPAN = math.log(1.12)


class Scale(NamedTuple):
    """Logarithmic, so that the same ratio has the same height anywhere."""

    low: float
    high: float
    least: float

    def share(self, value: float) -> float:
        """From 0 at the bottom to 1 at the top."""
        return (math.log(max(value, self.least)) - self.low) / (self.high - self.low)


def scale_of(series: Series, *more: float) -> Scale:
    least = MEASURES[series.measure].least
    logs = [math.log(max(value, least)) for value in (*series.values, series.expected, *more) if value is not None]
    low, high = min(logs, default=0.0), max(logs, default=0.0)
    margin = max(0.0, max(_LEAST_SPAN, 2 * math.log1p(series.allowed / 100)) - (high - low)) / 2
    return Scale(low - margin, high + margin, least)


def figure_of(series: Series, value: float) -> str:
    return f"{value:.1f}%" if series.relative else figure(series.measure, value)


def title_of(series: Series) -> str:
    return MEASURES[series.measure].title + " against what is expected" * series.relative


def spark(series: Series) -> str:
    scale = scale_of(series)
    return "".join("·" if value is None else _BLOCKS[round(scale.share(value) * 7)] for value in series.values)


def mark_lines(past: Past) -> list[tuple[str, str]]:
    """To go under the sparks: for each layer, a mark at each run in which it changed, and what the marks mean."""
    return [
        (
            "".join("^" if n in places else "·" for n in range(len(past.runs))),
            f"{layer} changed{' last' * (len(places) > 1)} in {past.runs[max(places)].title}: {places[max(places)]}",
        )
        for layer, places in past.changes.items()
    ]


def span_of(past: Past) -> str:
    first, last = (run.started[:10] for run in (past.runs[0], past.runs[-1]))
    return f"{plural(len(past.runs), 'run')} " + (f"of {first}" if first == last else f"from {first} to {last}")


def extremes(series: Series) -> str:
    """Such as "latency: last 108 ms, least 99.8 ms, most 108 ms"."""
    values = [value for value in series.values if value is not None]
    last, low, high = (figure_of(series, value) for value in (values[-1], min(values), max(values)))
    return f"{title_of(series)}: " + (f"last {last}, least {low}, most {high}" if low != high else last)


def counts_of(past: Past) -> list[tuple[str, str, list[int]]]:
    """The failing and the passing cases of each run: a name, a sentence, and the counts."""
    failing = [run.bad_cases for run in past.runs]
    passing = [sum(run.counts.get(outcome, 0) for outcome in PASSING) for run in past.runs]
    return [
        (name, f"{counts[-1]:,} {name} now, and {counts[-2]:,} in {past.runs[-2].title}", counts)
        for name, counts in (("failing", failing), ("passing", passing))
    ]


def case_plots(past: Past, series: list[Series]) -> list[tuple[str, str]]:
    """Each measure of one case, with the marks beneath."""
    return [*((spark(each), extremes(each)) for each in series), *mark_lines(past)]


#: Of a drawing, in pixels. The labels of its axis lie to the left of it.
WIDTH, HEIGHT = 312, 44


class Dot(NamedTuple):
    x: float
    y: float
    caption: str


class Drawing(NamedTuple):
    title: str
    dots: list[Dot]
    #: The top and the bottom of what counts as noise around the expected value.
    band: tuple[float, float] | None
    #: The height and the text of each.
    labels: list[tuple[float, str]]


def x_of(past: Past, position: float) -> float:
    return round(WIDTH * (position + 0.5) / len(past.runs), 1)


def caption_of(past: Past, position: int, figures: str = "") -> str:
    run = past.runs[position]
    changes = [f"{layer} {places[position]}" for layer, places in past.changes.items() if position in places]
    return "\n".join([f"{run.title}, {run.started[:10]}" + f": {figures}" * bool(figures), *changes])


def drawing(past: Past, series: Series) -> Drawing:
    ratio, expected = 1 + series.allowed / 100, series.expected
    ends = [expected * ratio, expected / ratio] if expected else []
    scale, values = scale_of(series, *ends), {n: value for n, value in enumerate(series.values) if value is not None}

    def y(value: float) -> float:
        return round(HEIGHT - 6 - (HEIGHT - 12) * scale.share(value), 1)

    dots = [Dot(x_of(past, n), y(v), caption_of(past, n, figure_of(series, v))) for n, v in values.items()]
    labelled = [min(values.values()), max(values.values())]
    labelled = labelled if y(labelled[0]) - y(labelled[1]) > 11 else [*values.values()][-1:]
    band = (min(map(y, ends)), max(map(y, ends))) if ends else None
    return Drawing(extremes(series), dots, band, [(y(value), figure_of(series, value)) for value in labelled])
