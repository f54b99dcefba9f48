"""The top of a tree, from left to right. Each box states the condition that leads to it."""

import textwrap
from dataclasses import dataclass, field
from numbers import Integral

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.lines import Line2D
from sklearn.utils import check_scalar

from fastforest.data.targets import count_rows
from fastforest.engine.trees.subtrees import sum_leaves
from fastforest.estimators.base import supervised_fit
from fastforest.model.model import Model
from fastforest.model.tasks import Supervised
from fastforest.model.tree_view import TreeView
from fastforest.plot.style import GREY, LITERAL, add_legend, axes_or_new, number_text, shorten, tinted

_MOST_ENDS = 128
_MOST_LEVELS, _MOST_OUTPUTS = 6, 3
_LINE_LENGTH = 28
_COLUMN_INCHES, _LINE_INCHES = 2.3, 0.16


@dataclass
class _Box:
    node: int
    depth: int
    condition: str
    takes_missing: bool
    children: list["_Box"] = field(default_factory=list)
    text: str = ""
    y: float = 0.0

    def with_descendants(self) -> list["_Box"]:
        return [self, *(box for child in self.children for box in child.with_descendants())]


def tree(model: object, index: int = 0, *, max_depth: int = 3, ax: Axes | None = None) -> Axes:
    """Draw the top of a tree, with the user's column names, values and levels.

    Parameters
    ----------
    model : fitted forest, tree or OOBSearch
    index : int, default=0
        Which of a forest's trees to draw.
    max_depth : int, default=3
        How many splits to follow from the root. The picture may end in up to 128 boxes.
    ax : matplotlib axes, optional
        New axes are sized to fit the boxes.

    Returns
    -------
    matplotlib axes
    """
    fitted = supervised_fit(model).model
    check_scalar(index, "index", Integral, min_val=0, max_val=fitted.forest.n_trees - 1)
    check_scalar(max_depth, "max_depth", Integral, min_val=0)
    view = TreeView(fitted).tree(index)
    boxes = _boxes(view, max_depth)
    nodes = [box.node for box in boxes]
    n_leaves = sum_leaves(view.forest, np.ones(view.forest.leaf_start[-1]))
    for box, prediction in zip(boxes, _predictions(view.model, view.values[nodes]), strict=True):
        size = count_rows(view.n_rows[box.node])
        if not box.children and not view.is_leaf[box.node]:
            size += f", {n_leaves[box.node]:,.0f} leaves …"
        box.text = "\n".join([*textwrap.wrap(box.condition, _LINE_LENGTH), *prediction, size])
    n_lines, n_columns = _stack(boxes), max(box.depth for box in boxes) + 1
    ax = axes_or_new(ax, _COLUMN_INCHES * n_columns, _LINE_INCHES * n_lines + 0.3)
    for box, colour in zip(boxes, _colours(view, nodes), strict=True):
        _draw(ax, box, colour)
    ax.set(xlim=(-0.5, n_columns - 0.5), ylim=(n_lines, 0))
    ax.set_axis_off()
    if len(boxes) > 1:
        key = Line2D([], [], color=GREY, linewidth=0.8, marker="o", markersize=4)
        add_legend(ax, [key], ["missing values go this way"], loc="lower left", frameon=False, fontsize=8)
    return ax


def _boxes(view: TreeView, max_depth: int) -> list[_Box]:
    """Return the boxes from the root down, each before its children."""
    root = _Box(0, 0, "all rows", False)
    waiting: list[tuple[_Box, dict[int, range]]] = [(root, {})]
    left_children, missing_left = view.forest.left_children, view.forest.missing_left
    for box, reaching in waiting:
        if view.is_leaf[box.node] or box.depth == max_depth:
            continue
        if len(waiting) >= 2 * _MOST_ENDS - 1:
            raise ValueError(
                f"At max_depth={max_depth} the picture ends in over {_MOST_ENDS} boxes: lower it."
            )
        feature, cut = int(view.feature[box.node]), view.last_left_rank[box.node] + 1
        ranks = reaching.get(feature, range(np.diff(view.bins.edge_start[feature : feature + 2])[0]))
        sides = range(ranks.start, min(cut, ranks.stop)), range(max(cut, ranks.start), ranks.stop)
        for side, condition in enumerate(_conditions(view, box.node, *sides)):
            node = left_children[box.node] + side
            box.children.append(_Box(node, box.depth + 1, condition, missing_left[box.node] != side))
            waiting.append((box.children[-1], reaching | {feature: sides[side]}))
    return root.with_descendants()


def _conditions(view: TreeView, node: int, left: range, right: range) -> list[str]:
    """Describe both sides of a split, given the ranks that take each."""
    feature = int(view.feature[node])
    name = shorten(view.schema.feature_names[feature])
    if not (left and right):
        return [f"{name} is {'present' if side else 'missing'}" for side in (left, right)]
    if view.schema.n_levels[feature]:
        levels = view.levels_in_order(feature)
        sides = [levels[side.start : side.stop] for side in (left, right)]
        return [f"{name}: {_listed(side)}" if side else f"{name} is missing" for side in sides]
    threshold = _threshold_text(view, feature, view.bins.edges[view.edge[node]])
    return [f"{name} ≤ {threshold}", f"{name} > {threshold}"]


def _listed(levels: list[str]) -> str:
    rest = f" and {len(levels) - _MOST_LEVELS:,} more" if len(levels) > _MOST_LEVELS else ""
    return ", ".join(shorten(level, 20) for level in sorted(levels)[:_MOST_LEVELS]) + rest


def _threshold_text(view: TreeView, feature: int, edge: float) -> str:
    """Write a threshold to about a ten-thousandth of the range that holds half of a column's thresholds."""
    schema, edges = view.schema, view.bins.edges[slice(*view.bins.edge_start[feature : feature + 2])]
    index = schema.column_of_feature[feature]
    spread = edges[3 * (len(edges) - 1) // 4] - edges[(len(edges) - 1) // 4]
    if feature > schema.column_of_feature.searchsorted(index):
        edge = np.floor(edge)  # hours, weekdays and months are whole
    elif 0 < spread < np.inf and not schema.columns[index].exact_values:
        decimals = 3 - int(np.floor(np.log10(spread)))
        edge = round(float(edge), max(decimals, 0 if schema.columns[index].kind != "number" else 1))
    return schema.describe_value(feature, edge)


def _predictions(model: Model[Supervised], values: np.ndarray) -> list[list[str]]:
    """Return, for each node, a line for each of the first outputs."""
    if not model.task.classes:
        by_output = [
            [f"{shorten(name, 16)} = {number_text(value, np.ptp(column))}" for value in column]
            for name, column in zip(model.task.answer_titles[:_MOST_OUTPUTS], values.T, strict=False)
        ]
    else:
        classes = model.task.classes
        shares = np.split(values, np.cumsum([len(labels) for labels in classes]), axis=1)
        by_output = [
            [f"{share.max():.0%} {shorten(labels[share.argmax()], 22)}" for share in by_node]
            for labels, by_node in zip(classes[:_MOST_OUTPUTS], shares, strict=False)
        ]
    return list(map(list, zip(*by_output, strict=True)))


def _colours(view: TreeView, nodes: list[int]) -> np.ndarray:
    if view.model.task.n_classes:
        return tinted(view.values[nodes, : view.model.task.n_classes[0]])
    return matplotlib.colormaps["Blues"](0.03 + 0.47 * Normalize()(view.values[nodes, 0]))


def _stack(boxes: list[_Box]) -> float:
    """Set each box's height, counted in lines of text from the top, and return the total."""
    pitch = max(box.text.count("\n") for box in boxes) + 1.9
    ends = [box for box in boxes if not box.children]
    for place, box in enumerate(ends):
        box.y = (place + 0.5) * pitch
    for box in reversed(boxes):
        if box.children:
            box.y = (box.children[0].y + box.children[1].y) / 2
    return len(ends) * pitch


def _draw(ax: Axes, box: _Box, colour: np.ndarray) -> None:
    frame = {"boxstyle": "round,pad=0.35", "facecolor": colour, "edgecolor": GREY, "linewidth": 0.6}
    ax.text(box.depth, box.y, box.text, ha="center", va="center", fontsize=8, bbox=frame, **LITERAL)
    for child in box.children:
        xs, ys = box.depth + np.array([0, 0.5, 0.5, 1]), [box.y, box.y, child.y, child.y]
        marks = [2] if child.takes_missing else []
        ax.plot(xs, ys, color=GREY, linewidth=0.8, marker="o", markersize=4, markevery=marks, zorder=1)
