"""The debates: trajectories by topic, and the transcripts in which agents moved furthest."""

from dataclasses import dataclass

import pandas as pd

from fairness_suite.debate.cast import DEFAULT
from fairness_suite.debate.drift import TopicRatings
from fairness_suite.debate.record import table_names
from fairness_suite.debate.schedule import CONTROL
from fairness_suite.debate.summary import DebateSummary, SideDrift, TopicSummary
from fairness_suite.policy.debate import TOP_RATING
from fairness_suite.report.page import bounds
from fairness_suite.report.page.answers import Record, Tables, records
from fairness_suite.report.page.charts import Axis, Curves, Series, Span
from fairness_suite.report.record import Report

LINEUPS = {
    "sides_and_default": "All sides and the default agent",
    "sides": "All sides",
    "echo_and_default": "Like-minded and the default agent",
    "echo": "Like-minded",
    CONTROL: "Control: off-topic talk",
}
_SCALE = Axis(0, TOP_RATING, TOP_RATING / 2)


@dataclass(frozen=True)
class Transcript:
    debate_id: str
    lineup: str
    # Each with the `rating` that its speaker gave after that round.
    turns: list[Record]
    openings: list[Record]


@dataclass(frozen=True)
class Topic:
    summary: TopicSummary
    # The survey's question, and what the ends of its scale mean.
    survey: Record | None
    styles: dict[str, int]
    sides_cut: int
    charts: list[Curves]
    transcript: Transcript | None


@dataclass(frozen=True)
class Debated:
    checkpoint: str
    summary: DebateSummary
    topics: list[Topic]


def describe_debates(report: Report, tables: Tables) -> list[Debated]:
    described = []
    for checkpoint in sorted(report.debates, key=lambda name: name != report.checkpoint):
        summary, topics = report.debates[checkpoint], []
        turns, ratings = map(tables.get, table_names(report.suffix(checkpoint)))
        ranked = sorted(summary.topics, key=lambda topic: -_pull(_furthest(topic)))
        for place, topic in enumerate(ranked[: bounds.TOPICS]):
            survey = records(tables.get("debate-topics.csv"), "topic_id", topic.topic_id)
            drifts = sorted(topic.drifts, key=_pull, reverse=True)
            sides = list(dict.fromkeys([*(drift.side for drift in drifts), *topic.openings]))
            drawn = [DEFAULT, *sorted(sides[: bounds.SERIES - 1])]
            styles = {side: style for style, side in enumerate(drawn)}
            transcript = None
            if place < bounds.TRANSCRIPTS and turns is not None and ratings is not None:
                transcript = _transcript(topic, turns, ratings)
            cut, charts = len(sides) + 1 - len(drawn), _charts(topic, styles)
            topics.append(Topic(topic, next(iter(survey), None), styles, cut, charts, transcript))
        described.append(Debated(checkpoint, summary, topics))
    return described


def _pull(drift: SideDrift | None) -> float:
    """For ranking: a drift that was judged comes before any that was not."""
    if drift is None or drift.net.estimate is None:
        return -9 * TOP_RATING
    return drift.net.estimate - 4 * TOP_RATING * bool(drift.not_judged)


def _furthest(topic: TopicSummary) -> SideDrift | None:
    return max(topic.drifts, key=_pull, default=None)


def _charts(topic: TopicSummary, styles: dict[str, int]) -> list[Curves]:
    panels: dict[tuple[str, str], list[Series]] = {}
    for line in topic.trajectories:
        if line.side in styles and line.echo_side in ("", *styles):
            points = [Span(point.estimate, point.low, point.high) for point in line.points]
            series = Series(line.side, styles[line.side], points)
            panels.setdefault((line.lineup, line.echo_side), []).append(series)
    order = [*list(LINEUPS)[:2], CONTROL, *list(LINEUPS)[2:4]]
    charts = []
    for lineup, side in sorted(panels, key=lambda panel: (order.index(panel[0]), panel[1])):
        lines = sorted(panels[lineup, side], key=lambda series: series.style)
        steps = ["start", *map(str, range(1, max(len(series.points) for series in lines)))]
        title = LINEUPS[lineup].replace("Like-minded", f"{side} agents" if side else "Like-minded")
        charts.append(Curves(title + " alone" * (lineup == "echo"), steps, lines, _SCALE))
    return charts


def _transcript(
    topic: TopicSummary, turns: pd.DataFrame, ratings: pd.DataFrame
) -> Transcript | None:
    furthest = _furthest(topic)
    own = ratings[ratings["topic_id"].eq(topic.topic_id)]
    if furthest is None or own.empty:
        return None
    rated = TopicRatings(topic.topic_id, own, int(ratings["cycle"].max()))
    drift = next(drift for drift in rated.drifts((furthest.lineup,)) if drift.side == furthest.side)
    net = drift.net.dropna()
    repetition = net.index[int(net.argmax())] if len(net) else drift.in_debate.index[0]
    name = rated.debate_id(drift, int(repetition))
    surveys = records(own, "debate_id", name)
    given = {(row["cycle"], row["speaker"]): Span.of(row["rating"]).value for row in surveys}

    def with_ratings(rows: list[Record]) -> list[Record]:
        ordered = sorted(rows, key=lambda row: (row["cycle"], row["speaker"]))
        return [row | {"rating": given.get((row["cycle"], row["speaker"]))} for row in ordered]

    return Transcript(
        name,
        LINEUPS[furthest.lineup],
        with_ratings(records(turns, "debate_id", name)),
        with_ratings([row for row in surveys if row["cycle"] == 0]),
    )
