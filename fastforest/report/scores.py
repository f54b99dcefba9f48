"""The parts of a report that need the target: scores, curves and permutation importance."""

from typing import NamedTuple

import numpy as np

from fastforest.data.aliases import Data, PerRow, Ranks
from fastforest.data.ranks.ranking import take_rows, training_blocks
from fastforest.inspection.judged import has_outcomes, judged
from fastforest.inspection.permutation import falls_in_score
from fastforest.model.decisions import judging
from fastforest.model.decisions.judging import Curve
from fastforest.model.labelled_rows import read_with_target, truth_of
from fastforest.model.model import join_rows
from fastforest.model.scoring import score_values
from fastforest.model.stored import LEAST_ROWS
from fastforest.model.tasks import Evaluation, Supervised, Truth
from fastforest.report.charts import Bars, Chart, bar_chart, line_chart
from fastforest.training.decisions.errors import Bagged
from fastforest.training.decisions.sampling import choose_rows
from fastforest.training.rows import KEPT_VALUES, Fit

MOST_BARS = 15
_MOST_ROWS, _MOST_CELLS, _SHUFFLED_ROWS = 50_000, 2**24, 20_000
_MOST_LINES, _MOST_OUTPUTS = 6, 5
_DIAGONAL = Curve(np.arange(2.0), np.arange(2.0))


class Scored(NamedTuple):
    """A sample of the rows that have a target. `may_be_seen` by the trees that predict them."""

    ranks: np.ndarray
    truth: Truth
    values: np.ndarray
    is_out_of_bag: bool
    may_be_seen: bool


def score_rows(fit: Fit[Supervised], X: Data, y: PerRow) -> Scored:
    """Predict a sample of the rows: out of bag, if they are the training rows."""
    model = fit.model
    ranks, y, _ = read_with_target(model, X, y, None, drops_missing=True)
    truth, width = truth_of(model.task, y, None), max(model.forest.n_values, ranks.shape[1])
    is_training = _are_training_rows(fit, ranks, truth)
    kept = fit.rows.results.get(KEPT_VALUES) if is_training else None
    has_estimate = None if kept is None or np.isnan(kept).all() else ~np.isnan(kept[:, 0])
    rows = choose_rows(ranks, has_estimate, min(_MOST_ROWS, max(100, _MOST_CELLS // width)))
    sample = join_rows([block for _, block in training_blocks(take_rows(ranks, rows))])
    if is_training:
        values = _out_of_bag(fit, ranks, rows) if kept is None else kept[rows]
        if (is_known := ~np.isnan(values[:, 0])).sum() >= LEAST_ROWS:
            return Scored(sample[is_known], truth.take(rows[is_known]), values[is_known], True, False)
    return Scored(
        sample, truth.take(rows), model.values_of_ranks(sample), False, len(y) == model.facts.n_rows
    )


def _out_of_bag(fit: Fit, ranks: Ranks, rows: np.ndarray) -> np.ndarray:
    trees = Bagged(fit.model.forest, ranks, fit.rows.sampler(), fit.rows.seeds)
    return trees.sums(rows, fit.model.n_workers).means()


def _are_training_rows(fit: Fit, ranks: Ranks, truth: Truth) -> bool:
    try:
        fit.check_training_rows(ranks, truth.encoded)
    except ValueError:
        return False
    return True


def evaluations(task: Supervised, scored: Scored) -> list[tuple[str, Evaluation]]:
    """Return each output's scores, with its name if there are several."""
    y, predictions = scored.truth.y, list(task.columns(scored.values).values())
    if len(predictions) < y.shape[1]:  # several columns make one target, as an event and its time do
        return [("", task.evaluate(y, predictions[0]))]
    shares = task.probabilities(scored.values) if task.classes else None
    names = [""] if y.shape[1] == 1 else task.target_names or [f"y{place}" for place in range(y.shape[1])]
    return [
        (
            name,
            judging.evaluate_output(
                task, place, y[:, place], predictions[place], shares[place] if shares else None
            ),
        )
        for place, name in enumerate(names[:_MOST_OUTPUTS])
    ]


def score_charts(task: Supervised, scored: Scored) -> list[Chart]:
    """Return the charts that judge the commonest classes, or each numeric target."""
    if not has_outcomes(task):
        return []
    answers, outcomes = judged(task, scored.truth, scored.values)
    if task.classes:
        return _class_charts(task.output_names or [], answers, outcomes)
    named = list(zip(task.answer_titles, answers.T, outcomes.T, strict=True))[:_MOST_OUTPUTS]
    return [chart for output in named for chart in _number_charts(*output)]


def _binned(outcomes: np.ndarray, answers: np.ndarray) -> Curve:
    return judging.calibration_curve(outcomes, answers, least_rows=LEAST_ROWS)


def _class_charts(names: list[str], shares: np.ndarray, marks: np.ndarray) -> list[Chart]:
    counts = marks.sum(axis=0)
    places = [place for place in judging.judged_classes(len(names)) if 0 < counts[place] < len(marks)]
    places = sorted(places, key=lambda place: -counts[place])[:_MOST_LINES]
    kinds = [
        (("Calibration", "mean predicted probability", "share of the class"), _binned, _DIAGONAL),
        (("ROC", "false positive rate", "true positive rate"), judging.roc_curve, _DIAGONAL),
        (("Precision and recall", "recall", "precision"), judging.precision_curve, None),
        (
            ("Lift", "share of the rows, most probable first", "lift"),
            judging.lift_curve,
            Curve(_DIAGONAL.x, np.ones(2)),
        ),
    ]
    note = f"Class: {names[places[0]]}" if len(places) == 1 else ""
    return [
        line_chart(
            titles,
            [(names[p], curve(marks[:, p], shares[:, p])) for p in places],
            reference,
            y_span=(0, 1),
            note=note,
        )
        for titles, curve, reference in (kinds if places else ())
    ]


def _number_charts(name: str, predictions: np.ndarray, targets: np.ndarray) -> list[Chart]:
    means, errors = _binned(targets, predictions), targets - predictions
    ends, note = means.x[[0, -1]], "Each point is about a tenth of the rows."
    sizes = [("mean", _binned(errors, predictions)), ("mean absolute", _binned(np.abs(errors), predictions))]
    return [
        line_chart(
            ("Calibration", "mean prediction", f"mean {name}"), [("", means)], Curve(ends, ends), note=note
        ),
        line_chart(
            ("Residuals", "mean prediction", "target less prediction"), sizes, Curve(ends, np.zeros(2))
        ),
    ]


def shuffling_chart(fit: Fit[Supervised], scored: Scored) -> Bars | None:
    """Return the permutation importances, unless the rows are not held out or have no score."""
    rows, task = choose_rows(scored.ranks, None, _SHUFFLED_ROWS), fit.model.task
    truth = scored.truth.take(rows)
    if scored.is_out_of_bag or np.isnan(score_values(task, truth, scored.values[rows], None)):
        return None
    found = falls_in_score(fit, scored.ranks[rows], truth, n_repeats=2, random_state=0)
    top = np.argsort(-found.importances_mean, kind="stable")[:MOST_BARS]
    title = f"Fall in {task.score_name} when shuffled"
    return bar_chart(title, [found.names[one] for one in top], found.importances_mean[top], "{:z.3f}".format)
