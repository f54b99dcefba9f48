"""Predict who subscribes to a deposit, with a thousand trees on one-hot columns.

Usage: python examples/bank_marketing.py bank-additional-full.csv
Data: Moro, Cortez and Rita 2014, in the UCI Machine Learning Repository.
"""

import sys

import pandas as pd
from sklearn.metrics import accuracy_score, precision_score, recall_score
from sklearn.model_selection import train_test_split

from fastforest import RandomForestClassifier

calls = pd.read_csv(sys.argv[1], sep=";")
subscribed = calls.pop("y") == "yes"
X_train, X_test, y_train, y_test = train_test_split(
    pd.get_dummies(calls), subscribed, test_size=0.3, random_state=0
)

predicted = RandomForestClassifier(n_estimators=1000, random_state=0).fit(X_train, y_train).predict(X_test)
for name, metric in {
    "Accuracy": accuracy_score,
    "Precision": precision_score,
    "Recall": recall_score,
}.items():
    print(f"{name} {metric(y_test, predicted):.3f}")
