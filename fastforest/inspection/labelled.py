"""Read the rows on which a fitted model is to be scored."""

from fastforest.data.aliases import Data, PerRow, Ranks
from fastforest.estimators.base import chosen_forest, supervised_fit
from fastforest.model.labelled_rows import read_with_target, truth_of
from fastforest.model.tasks import Supervised, Truth
from fastforest.training.rows import Fit


def read_labelled(
    estimator: object, X: Data, y: PerRow, sample_weight: PerRow = None, *, oob: bool = False
) -> tuple[Fit[Supervised], Ranks, Truth]:
    """Return an estimator's fit, and the ranks and truth of the rows. `y` and the weights may be names.

    With `oob`, only the training rows are accepted, and those that had no weight have none now.
    """
    fit, drops_missing = (
        supervised_fit(estimator),
        getattr(chosen_forest(estimator), "drop_missing_target", False),
    )
    ranks, y, weights = read_with_target(fit.model, X, y, sample_weight, drops_missing)
    truth = truth_of(fit.model.task, y, weights)
    if oob:
        fit.check_training_rows(ranks, truth.encoded)
        if fit.rows.sampling and (fitted := fit.rows.sampling["weights"]) is not None and not fitted.all():
            truth = truth._replace(weights=(fitted > 0) * (1.0 if weights is None else weights))
    return fit, ranks, truth
