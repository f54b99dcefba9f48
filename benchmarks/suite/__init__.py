"""The asv suite: one module for each feature, all found by asv without registration.

A module takes `SIZES`, `LIBRARIES` and `load` from `harness`, and derives its classes from `harness.Timed`;
`forests` is the model to follow. A ``small`` case should take about a second, since CI runs each one once.
"""
