"""Classify the risk of a pregnancy, draw the trees, and regress blood sugar.

Usage: python examples/maternal_health.py "Maternal Health Risk Data Set.csv"
Data: Ahmed et al. 2020, in the UCI Machine Learning Repository.
"""

import sys

import matplotlib.pyplot as plt
import pandas as pd
from sklearn import metrics
from sklearn.model_selection import train_test_split
from sklearn.tree import plot_tree

from fastforest import RandomForestClassifier, RandomForestRegressor

RISKS = ["low risk", "mid risk", "high risk"]

patients = pd.read_csv(sys.argv[1])
patients["RiskLevel"] = patients["RiskLevel"].map(RISKS.index)
train, test = train_test_split(patients, test_size=0.2, random_state=42)
X_train, X_test = train.drop(columns="RiskLevel"), test.drop(columns="RiskLevel")

small = RandomForestClassifier(n_estimators=3, max_depth=2, random_state=42).fit(X_train, train["RiskLevel"])
figure, axes = plt.subplots(3, figsize=(10, 14))
for tree, ax in zip(small.estimators_, axes, strict=True):
    print(tree)
    plot_tree(tree, feature_names=list(X_train), class_names=RISKS, filled=True, ax=ax)
figure.savefig("maternal_trees.png")
print(pd.Series(small.feature_importances_, small.feature_names_in_).sort_values(ascending=False))

large = RandomForestClassifier(n_estimators=900, max_depth=7, random_state=42).fit(
    X_train, train["RiskLevel"]
)
for forest in small, large:
    risks = forest.predict(X_test)
    print(metrics.confusion_matrix(test["RiskLevel"], risks))
    print(metrics.classification_report(test["RiskLevel"], risks, target_names=RISKS, zero_division=0))
    print(f"{forest.n_estimators} trees: accuracy {metrics.accuracy_score(test['RiskLevel'], risks):.3f}")

regressor = RandomForestRegressor(n_estimators=20, max_depth=3, random_state=42)
sugar = regressor.fit(train.drop(columns="BS"), train["BS"]).predict(test.drop(columns="BS"))
print(f"Blood sugar: MAE {metrics.mean_absolute_error(test['BS'], sugar):.3f}")
print(f"Blood sugar: RMSE {metrics.root_mean_squared_error(test['BS'], sugar):.3f}")
