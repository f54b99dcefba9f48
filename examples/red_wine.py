"""Cross-validate the size of a forest and its candidate features, then keep the important columns.

Usage: python examples/red_wine.py winequality-red.csv
Data: Cortez et al. 2009, in the UCI Machine Learning Repository.
"""

import sys

import pandas as pd
from sklearn.model_selection import cross_val_score

from fastforest import RandomForestRegressor

wines = pd.read_csv(sys.argv[1], sep=";")
quality = wines.pop("quality")


def validated_rmse(columns: pd.DataFrame, **parameters: int) -> float:
    """Return the mean error over five folds."""
    forest = RandomForestRegressor(random_state=0, **parameters)
    return -cross_val_score(forest, columns, quality, scoring="neg_root_mean_squared_error").mean()


by_size = pd.Series({size: validated_rmse(wines, n_estimators=size) for size in range(10, 301, 10)})
print(f"{by_size.idxmin()} trees: RMSE {by_size.min():.3f}")
by_width = pd.Series({n: validated_rmse(wines, max_features=n) for n in range(1, wines.shape[1] + 1)})
print(f"max_features={by_width.idxmin()}: RMSE {by_width.min():.3f}")

importances = RandomForestRegressor(random_state=0).fit(wines, quality).feature_importances_
important = wines.loc[:, importances > 0.1]
print(f"Only {', '.join(important)}: RMSE {validated_rmse(important):.3f}")
