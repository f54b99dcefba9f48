"""Tune depth and size with one fit for each value, to price houses or to classify mushrooms.

Usage: python examples/houses_and_mushrooms.py ames_train.csv (or mushroom_cleaned.csv)
Data: De Cock 2011; Wagner, Heider and Hattab 2021, as cleaned by Prisha Sawhney.
"""

import sys

import joblib
import matplotlib.pyplot as plt
import pandas as pd
from sklearn.impute import SimpleImputer
from sklearn.metrics import mean_absolute_error, zero_one_loss
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import OrdinalEncoder
from sklearn.tree import plot_tree

from fastforest import RandomForestClassifier, RandomForestRegressor

HOUSE_COLUMNS = [
    *("LotArea", "OverallQual", "YearBuilt", "1stFlrSF", "2ndFlrSF"),
    *("FullBath", "BedroomAbvGr", "KitchenAbvGr", "TotRmsAbvGrd"),
]

table = pd.read_csv(sys.argv[1])
if "SalePrice" in table:
    X, y, Forest, loss = table[HOUSE_COLUMNS], table["SalePrice"], RandomForestRegressor, mean_absolute_error
else:
    X, y, Forest, loss = table.drop(columns="class"), table["class"], RandomForestClassifier, zero_one_loss
text = X.select_dtypes(exclude="number").columns
X[text] = OrdinalEncoder().fit_transform(X[text]) if len(text) else X[text]
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
imputer = SimpleImputer().fit(X_train)
X_train, X_test = imputer.transform(X_train), imputer.transform(X_test)


def held_out_loss(**parameters: int) -> float:
    """Fit a forest and score it on the test rows."""
    return loss(y_test, Forest(random_state=0, **parameters).fit(X_train, y_train).predict(X_test))


print(f"Full depth: {loss.__name__} {held_out_loss():.4f}")
by_depth = pd.Series({depth: held_out_loss(max_depth=depth) for depth in range(2, 10)})
depth = by_depth.idxmin()
print(f"Depth {depth}: {loss.__name__} {by_depth.min():.4f}")
by_size = pd.Series({size: held_out_loss(max_depth=depth, n_estimators=size) for size in range(2, 100)})
print(f"Depth {depth}, {by_size.idxmin()} trees: {loss.__name__} {by_size.min():.4f}")

best = Forest(n_estimators=by_size.idxmin(), max_depth=depth, random_state=0).fit(X_train, y_train)
plot_tree(best.estimators_[0], max_depth=2, feature_names=list(X), filled=True)
plt.savefig("first_tree.png", dpi=200)
joblib.dump(best, "forest.joblib")
