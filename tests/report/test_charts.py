import numpy as np

from fastforest.model.decisions.judging import Curve
from fastforest.report import charts


def test_points_and_ticks_share_their_places():
    chart = charts.line_chart(("", "", ""), [("a", Curve(np.array([0, 0.5, 1]), np.array([0, 1e4, 4e4])))])
    assert [label for _, label in chart.x_ticks] == ["0", "0.2", "0.4", "0.6", "0.8", "1"]
    assert [label for _, label in chart.y_ticks] == ["0", "10k", "20k", "30k", "40k"]
    assert chart.lines[0].points == [
        (charts.LEFT, charts.BOTTOM),
        (189, chart.y_ticks[1][0]),
        (charts.RIGHT, charts.TOP),
    ]


def test_bars_reach_from_their_origin():
    bars = charts.bar_chart("", "ab", np.array([3.0, -1.0])).bars
    assert bars == [("a", "3", 25, 75), ("b", "-1", 0, 25)]
