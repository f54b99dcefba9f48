"""Run one peer on the arrays in a file: ``python -m benchmarks.survival_causal.peers PEER THREADS FILE``.

This runs in the peers' own environment, which has no fastforest. The answers replace the file.
"""

import sys
import time

import numpy as np

_WARM_UP_ROWS = 500
_GROUPS, _TREES_PER_GROUP = 20, 5


def timed_fit(fit, *arrays):
    """Return a fitted model and its seconds, after a small fit that compiles and imports all it needs."""
    fit(*(array[:_WARM_UP_ROWS] for array in arrays))
    started = time.perf_counter()
    return fit(*arrays), time.perf_counter() - started


def comprisk(n_jobs, X, y, X_test):
    from comprisk import CompetingRiskForest

    def fit(X, y):
        # It refuses a time of zero, and only the order of the times matters.
        forest = CompetingRiskForest(n_jobs=n_jobs, random_state=0, device="cpu")
        return forest.fit(X, y["time"] + 1e-6, y["event"].astype(int))

    model, seconds = timed_fit(fit, X, y)
    return {"seconds": seconds, "risks": model.predict_risk(X_test)}


def scikit_survival(n_jobs, X, y, X_test, times):
    """Average 100 trees a few at a time, since all their curves at once take many gigabytes."""
    from sksurv.ensemble import RandomSurvivalForest

    risks = curves = 0
    for seed in range(_GROUPS):
        model = RandomSurvivalForest(_TREES_PER_GROUP, n_jobs=n_jobs, random_state=seed).fit(X, y)
        steps = np.insert(model.predict_survival_function(X_test, return_array=True), 0, 1, axis=1)
        curves += steps[:, model.unique_times_.searchsorted(times, "right")] / _GROUPS
        risks += model.predict(X_test) / _GROUPS
    return {"risks": risks, "curves": curves}


def econml(n_jobs, X, y, treatment, X_test):
    from econml.dml import CausalForestDML
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    is_binary = treatment.dtype == bool

    def fit(X, y, treatment):
        of_treatment = HistGradientBoostingClassifier if is_binary else HistGradientBoostingRegressor
        models = {
            "model_y": HistGradientBoostingRegressor(random_state=0),
            "model_t": of_treatment(random_state=0),
        }
        forest = CausalForestDML(**models, discrete_treatment=is_binary, n_jobs=n_jobs, random_state=0)
        return forest.fit(y, treatment * 1, X=X)

    model, seconds = timed_fit(fit, X, y, treatment)
    bounds = np.column_stack(model.effect_interval(X_test, alpha=0.05))
    return {"seconds": seconds, "effects": model.effect(X_test), "bounds": bounds}


if __name__ == "__main__":
    peer, threads, path = sys.argv[1:]
    answers = {run.__name__: run for run in (comprisk, scikit_survival, econml)}[peer](
        int(threads), **np.load(path)
    )
    np.savez(path, **answers)
