"""Draw the pictures in this folder: ``python docs/images/draw.py [FOLDER]``.

The rents are synthetic. The iris and digits tables are those that scikit-learn ships.
"""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
from PIL import Image
from sklearn.datasets import load_digits, load_iris

from fastforest import OOBSearch, RandomForestClassifier, RandomForestRegressor, plot


def make_rents(n_rows=4000):
    """Return a table of flats, with text, dates and missing values."""
    rng = np.random.default_rng(0)
    districts = {"Centre": 19, "Harbour": 17, "Old Town": 18, "Parkside": 13, "Hillside": 12, "Airport": 9}
    district, area = rng.choice(list(districts), n_rows), rng.lognormal(4.1, 0.35, n_rows).round()
    floor, day, built = (
        rng.integers(0, 9, n_rows),
        rng.integers(0, 1095, n_rows),
        rng.integers(1900, 2020, n_rows),
    )
    heating = rng.choice(["gas", "heat pump", "stove"], n_rows)
    per_metre = np.array([districts[name] for name in district]) + floor / 4 + np.abs(built - 1965) / 20
    rent = area * (per_metre - 2 * (heating == "stove")) * (1 + day / 6000) * rng.lognormal(0, 0.05, n_rows)
    listed = np.datetime64("2022-01-01") + day
    built = pa.array(built, mask=rng.random(n_rows) < 0.1)
    columns = dict(area=area, district=district, floor=floor, built=built, heating=heating, listed=listed)
    return pa.table(columns | {"rent": rent.round()})


def pictures():
    """Yield the name and the axes of each picture."""
    rents = make_rents()
    model = RandomForestRegressor(random_state=0).fit(rents, "rent")
    yield "tree", plot.tree(model)
    yield "shap_waterfall", plot.shap_waterfall(model, rents, row=1)
    yield "partial_dependence", plot.partial_dependence(model, rents, "built")

    iris = load_iris(as_frame=True)
    X, y = iris.data.iloc[:, [0, 3]], iris.target_names[iris.target]
    yield "decision_surface", plot.decision_surface(RandomForestClassifier(random_state=0).fit(X, y), X, y)

    grid = {"n_estimators": range(20, 301, 10), "max_features": [1, 2, 8, 32]}
    search = OOBSearch(RandomForestClassifier(random_state=0), grid).fit(*load_digits(return_X_y=True))
    yield "search_results", plot.search_results(search)


def save_all(named_axes):
    """Write small PNG files to the folder on the command line, or to this one."""
    folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent
    for name, ax in named_axes:
        path = folder / f"{name}.png"
        ax.figure.savefig(path, dpi=110)
        Image.open(path).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(path, optimize=True)


if __name__ == "__main__":
    save_all(pictures())
