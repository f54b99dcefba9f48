"""Classify irises from a quarter of the rows, and draw what single trees and the forest decide.

Usage: python examples/iris.py iris.data
Data: Fisher and Anderson, in the UCI Machine Learning Repository.
"""

import sys

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.inspection import DecisionBoundaryDisplay
from sklearn.model_selection import train_test_split

from fastforest import DecisionTreeClassifier, RandomForestClassifier

X = pd.read_csv(sys.argv[1], names=["sepal length", "sepal width", "petal length", "petal width", "species"])
y = X.pop("species")
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.75, stratify=y, random_state=0)

forest = RandomForestClassifier(n_estimators=100, oob_score=True, random_state=0).fit(X_train, y_train)
print(f"Out-of-bag accuracy {forest.oob_score_:.3f}")
print(f"Held-out accuracy {forest.score(X_test, y_test):.3f}")

petals = X_train[["petal length", "petal width"]]
models = {f"Tree {seed}": DecisionTreeClassifier(max_features=1, random_state=seed) for seed in range(3)}
models["Forest"] = RandomForestClassifier(random_state=0)
figure, axes = plt.subplots(1, len(models), figsize=(16, 4), layout="constrained")
for (title, model), ax in zip(models.items(), axes, strict=True):
    model.fit(petals, y_train)
    DecisionBoundaryDisplay.from_estimator(model, petals, response_method="predict", alpha=0.4, ax=ax)
    for species, flowers in petals.groupby(y_train):
        ax.scatter(*flowers.to_numpy().T, label=species, edgecolor="black")
    ax.set_title(title)
axes[0].legend()
figure.savefig("iris_surfaces.png")
