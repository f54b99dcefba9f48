"""The scikit-learn estimators: they validate, call `data` and `engine`, and set attributes."""
