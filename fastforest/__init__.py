"""Random forests in Python and Numba, with the API of scikit-learn."""
