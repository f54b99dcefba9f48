import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError

from fastforest import DecisionTreeClassifier, RandomForestClassifier, RandomForestRegressor

X = np.arange(12.0).reshape(6, 2)
Y = np.array([0, 0, 0, 0, 1, 1])
BAD_DATA = [
    ({"X": X[:0], "y": Y[:0]}, "0 sample"),
    ({"X": X[:, :0]}, "0 feature"),
    ({"X": X[:, 0]}, "Expected a 2D array"),
    ({"X": X[:, :, None]}, "Expected a 2D array"),
    ({"X": [[1, 2], [3]] * 3}, "of one length"),
    ({"y": None}, "requires y"),
    ({"y": Y[:5]}, "X has 6 rows, but y has 5"),
    ({"y": Y[:, None, None]}, "a value for each row"),
    ({"y": [0, 1, np.nan, np.nan, 0, 1]}, "missing in 2 rows"),
    ({"y": [0, 1, None, 1, 0, 1]}, "missing in 1 row"),
    ({"y": [0, 1, np.inf, 1, 0, 1]}, "infinity in 1 row"),
    ({"sample_weight": [1, 1]}, "sample_weight has 2"),
    ({"sample_weight": [1, -1, -1, 1, 1, 1]}, "negative in 2 rows"),
    ({"sample_weight": [1, np.nan, 1, 1, 1, 1]}, r"\(NaN\) in 1 row"),
    ({"sample_weight": np.zeros(6)}, "Every sample_weight is zero"),
    ({"groups": [1, 2]}, "groups has 2"),
    ({"groups": [1, 2, None, 1, 2, 3]}, "groups is missing in 1 row"),
    ({"groups": np.array([1, "a"] * 3, object)}, "groups must be values of one simple type"),
]
BAD_PARAMETERS = [
    ({"n_estimators": 0}, "'n_estimators' parameter"),
    ({"max_depth": 0}, "'max_depth' parameter"),
    ({"max_features": 1.5}, "'max_features' parameter"),
    ({"max_features_per_tree": 0}, "'max_features_per_tree' parameter"),
    ({"min_samples_split": 1}, "'min_samples_split' parameter"),
    ({"ccp_alpha": np.nan}, "'ccp_alpha' parameter"),
    ({"criterion": "best"}, "'criterion' parameter"),
    ({"n_jobs": 0}, "'n_jobs' parameter"),
    ({"bootstrap": False, "oob_score": True}, "only available if bootstrap"),
    ({"bootstrap": False, "max_samples": 3}, "cannot be set if"),
    ({"bootstrap": False, "replace": False}, "needs bootstrap=True"),
    ({"replace": False, "max_samples": 7}, "7 draws from 6 rows"),
    ({"max_samples": 10**12}, "the most is 16,777,216"),
    ({"monotonic_cst": [1]}, "has 2 features"),
    ({"monotonic_cst": [1, 2]}, "-1, 0 or 1"),
    ({"monotonic_cst": {"age": 1}}, "not features"),
    ({"monotonic_cst": [1, 0], "categorical_features": [0]}, "no order"),
]


def assert_refused(kind, parameters, data, cause):
    """The fit fails, leaves a new estimator unfitted, and leaves a fitted one as it was."""
    fresh, fitted = kind(3), kind(3).fit(X[:, :1], Y)
    before = fitted.predict(X[:, :1])
    for model in fresh, fitted:
        with pytest.raises(ValueError, match=cause):
            model.set_params(**parameters).fit(**({"X": X, "y": Y} | data))
    assert not [name for name in vars(fresh) if name.endswith("_")]
    assert_array_equal(fitted.predict(X[:, :1]), before)


@pytest.mark.parametrize("kind", [RandomForestClassifier, RandomForestRegressor])
class TestEitherTask:
    @pytest.mark.parametrize(("data", "cause"), BAD_DATA)
    def test_bad_data(self, kind, data, cause):
        assert_refused(kind, {}, data, cause)

    @pytest.mark.parametrize(("parameters", "cause"), BAD_PARAMETERS)
    def test_bad_parameters(self, kind, parameters, cause):
        assert_refused(kind, parameters, {}, cause)

    def test_an_error_in_the_last_step_of_a_fit(self, kind):
        def scorer(y, predictions):
            raise ValueError("no score")

        assert_refused(kind, {"oob_score": scorer, "n_estimators": 60, "random_state": 0}, {}, "no score")

    @pytest.mark.parametrize(
        ("rows", "cause"), [(X[:, :1], "expecting 2 features"), (X[0], "2D array"), (X[:0], "0 sample")]
    )
    def test_bad_rows_to_predict(self, kind, rows, cause):
        with pytest.raises(ValueError, match=cause):
            kind(3).fit(X, Y).predict(rows)


@pytest.mark.parametrize(
    ("parameters", "data", "cause"),
    [
        ({}, {"y": Y + 0.5}, "continuous"),
        ({}, {"y": np.array([1, "a"] * 3, object)}, "one simple type"),
        ({"voting": "loud"}, {}, "'voting' parameter"),
        ({"class_weight": {0: -1}}, {}, "finite and not negative"),
        ({"class_weight": {0: "heavy"}}, {}, "finite and not negative"),
        ({"class_weight": {0: 0, 1: 0}}, {}, "every row with zero weight"),
        ({"class_weight": {0: 1, "1": 2}}, {}, r"\[1\], are not in class_weight"),
        ({"class_weight": [{0: 1}]}, {}, "a dict for one output"),
        ({"class_weight": [{0: 1}]}, {"y": np.c_[Y, Y]}, "match number of outputs"),
        ({"bootstrap": False}, {"groups": Y}, "groups needs bootstrap"),
        ({"equal_class_draws": True, "bootstrap": False}, {}, "needs bootstrap"),
        ({"equal_class_draws": True}, {"groups": Y}, "one output and no groups"),
        ({"equal_class_draws": True, "replace": False, "max_samples": 6}, {}, "3 draws from 2 rows"),
        ({"monotonic_cst": [1, 0]}, {"y": np.arange(6)}, "multiclass"),
    ],
)
def test_what_a_classifier_refuses(parameters, data, cause):
    assert_refused(RandomForestClassifier, parameters, data, cause)


@pytest.mark.parametrize(
    ("parameters", "data", "cause"),
    [
        ({}, {"y": list("aabbcc")}, "use a classifier"),
        ({}, {"y": Y * 1e200}, "past 1e"),
        ({"criterion": "poisson"}, {"y": Y - 1}, "negative"),
        ({"criterion": "poisson"}, {"sample_weight": 1 - Y}, "not strictly positive"),
        ({"monotonic_cst": [1, 0]}, {"y": X}, "multiple outputs"),
    ],
)
def test_what_a_regressor_refuses(parameters, data, cause):
    assert_refused(RandomForestRegressor, parameters, data, cause)


@pytest.mark.parametrize(
    "use",
    [
        lambda: RandomForestRegressor().predict(X),
        lambda: RandomForestClassifier().predict(X),
        lambda: RandomForestClassifier().predict_proba(X),
        lambda: RandomForestClassifier().predict_log_proba(X),
        lambda: RandomForestClassifier().apply(X),
        lambda: RandomForestClassifier().feature_importances_,
        lambda: RandomForestClassifier().estimators_samples_,
        lambda: len(RandomForestClassifier()),
        lambda: DecisionTreeClassifier().get_depth(),
    ],
)
def test_use_before_fit(use):
    with pytest.raises(NotFittedError):
        use()


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_array, sparse.csc_matrix])
@pytest.mark.parametrize(
    ("indices", "starts"),
    [
        ([1, 2, 1], [0, 2, 3]),
        ([0, -1, 1], [0, 2, 3]),
        ([0, 50_000_000, 1], [0, 2, 3]),
        ([0, 1, 1], [0, 4, 3]),
    ],
    ids=["counted from one", "negative", "identifiers", "starts out of order"],
)
def test_a_malformed_sparse_matrix_is_refused_before_it_is_converted(kind, indices, starts):
    malformed = kind((np.ones(3), indices, starts), shape=(2, 2))
    model = RandomForestRegressor(2)
    with pytest.raises(ValueError, match="malformed sparse matrix"):
        model.fit(malformed, [0, 1])
    with pytest.raises(ValueError, match="malformed sparse matrix"):
        model.fit(X, Y).predict(malformed)
