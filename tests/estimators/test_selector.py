import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from mixed_table import mixed_table
from scipy import sparse, stats
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastforest import ForestSelector, RandomForestRegressor, load

rng = np.random.default_rng(0)
X, Y = mixed_table(600)
X = X.assign(noise=rng.random(600), town=rng.choice(list("xyz"), 600))
TRUE = ["size", "shop", "when", "flag"]


@pytest.fixture(scope="module")
def selector():
    return ForestSelector(20, random_state=0).fit(X, Y)


def test_the_true_columns_are_kept_with_binomial_p_values(selector):
    assert selector.get_feature_names_out().tolist() == TRUE
    expected = [
        min(1, 6 * stats.binomtest(hits, 25, alternative="greater").pvalue) for hits in selector.hits_
    ]
    np.testing.assert_allclose(selector.pvalues_, expected)


def test_tables_keep_their_kind(selector, tmp_path):
    table = pa.Table.from_pandas(X)
    X.assign(y=Y).to_parquet(tmp_path / "rows.parquet")
    assert selector.transform(X.iloc[:, ::-1]).equals(X[TRUE])
    assert selector.transform(pl.from_arrow(table)).equals(pl.from_arrow(table.select(TRUE)))
    selected = ForestSelector(20, random_state=0).fit_transform(tmp_path / "rows.parquet", "y")
    assert selected.column_names == TRUE


def test_in_a_pipeline_and_a_file(selector, tmp_path):
    forest = RandomForestRegressor(3, random_state=0)
    pipeline = make_pipeline(ForestSelector(20, random_state=0), forest).fit(X, Y)
    assert pipeline[-1].feature_names_in_.tolist() == TRUE
    selector.save(tmp_path / "m")
    assert load(tmp_path / "m").transform(X).equals(X[TRUE])


def test_classes_in_sampled_sparse_rows():
    rows = sparse.random_array((900, 60), density=0.05, format="csr", random_state=0)
    labels = np.where(rows[:, [7]].toarray()[:, 0] > 0, "a", "b")
    selected = ForestSelector(20, max_rows=500, random_state=0).fit_transform(rows, labels)
    assert np.array_equal(selected.toarray(), rows[:, [7]].toarray())


def test_too_few_rounds_are_warned_of():
    with pytest.warns(UserWarning, match="too few"):
        ForestSelector(2, n_rounds=3).fit(X, Y)


@pytest.mark.filterwarnings("ignore:No features were selected", "ignore:n_rounds=9 is too few")
@parametrize_with_checks([ForestSelector(3, n_rounds=9, random_state=0)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)
