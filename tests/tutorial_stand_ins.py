"""Made-up data in the file formats of the tutorials' public data sets.

Each file has the columns, delimiter, quoting, line ends and missing markers of the real one. Its values are
seeded random draws, and its target follows a simple rule that a forest should find.
"""

import csv

import numpy as np
import pandas as pd

AMES_COLUMNS = """
    Id MSSubClass MSZoning LotFrontage LotArea Street Alley LotShape LandContour Utilities LotConfig LandSlope
    Neighborhood Condition1 Condition2 BldgType HouseStyle OverallQual OverallCond YearBuilt YearRemodAdd
    RoofStyle RoofMatl Exterior1st Exterior2nd MasVnrType MasVnrArea ExterQual ExterCond Foundation BsmtQual
    BsmtCond BsmtExposure BsmtFinType1 BsmtFinSF1 BsmtFinType2 BsmtFinSF2 BsmtUnfSF TotalBsmtSF Heating
    HeatingQC CentralAir Electrical 1stFlrSF 2ndFlrSF LowQualFinSF GrLivArea BsmtFullBath BsmtHalfBath
    FullBath HalfBath BedroomAbvGr KitchenAbvGr KitchenQual TotRmsAbvGrd Functional Fireplaces FireplaceQu
    GarageType GarageYrBlt GarageFinish GarageCars GarageArea GarageQual GarageCond PavedDrive WoodDeckSF
    OpenPorchSF EnclosedPorch 3SsnPorch ScreenPorch PoolArea PoolQC Fence MiscFeature MiscVal MoSold YrSold
    SaleType SaleCondition SalePrice
"""


def maternal(path, rng, n=500):
    """Blood sugar decides the risk."""
    risk = rng.integers(3, size=n)
    table = {
        "Age": rng.integers(16, 50, n),
        "SystolicBP": rng.integers(90, 150, n),
        "DiastolicBP": rng.integers(55, 100, n),
        "BS": (6 + 4 * risk + rng.normal(0, 0.7, n)).round(1),
        "BodyTemp": rng.integers(97, 102, n),
        "HeartRate": rng.integers(55, 95, n),
        "RiskLevel": np.array(["low risk", "mid risk", "high risk"])[risk],
    }
    pd.DataFrame(table).to_csv(path, index=False, encoding="utf-8-sig", lineterminator="\r\n")


def bank(path, rng, n=800):
    """Those who talk for long subscribe, and so do those who did before."""
    answers = ["no", "yes", "unknown"]
    levels = {
        "job": ["baker", "pilot", "tailor", "unknown"],
        "marital": ["single", "married", "unknown"],
        "education": ["school", "college", "unknown"],
        **dict.fromkeys(["default", "housing", "loan"], answers),
        "contact": ["mobile", "landline"],
        "month": ["mar", "jun", "oct"],
        "day_of_week": ["mon", "wed", "fri"],
    }
    economy = ["emp.var.rate", "cons.price.idx", "cons.conf.idx", "euribor3m", "nr.employed"]
    table = {
        "age": rng.integers(18, 90, n),
        **{name: rng.choice(values, n) for name, values in levels.items()},
        "duration": rng.integers(1000, size=n),
        "campaign": rng.integers(1, 6, n),
        "pdays": rng.choice([4, 999], n),
        "previous": rng.integers(3, size=n),
        "poutcome": rng.choice(["failure", "nonexistent", "success"], n, p=[0.2, 0.7, 0.1]),
        **{name: rng.normal(size=n).round(3) for name in economy},
    }
    table["y"] = np.where((table["duration"] > 800) | (table["poutcome"] == "success"), "yes", "no")
    pd.DataFrame(table).to_csv(
        path, index=False, sep=";", quoting=csv.QUOTE_NONNUMERIC, lineterminator="\r\n"
    )


def houses(path, rng, n=400):
    """Quality and floor area set the price. Most columns that the program ignores hold small numbers."""
    table = pd.DataFrame({name: rng.integers(1, 5, n) for name in AMES_COLUMNS.split()})
    table["Id"] = np.arange(1, n + 1)
    for name in "MSZoning", "Neighborhood", "Alley", "Fence":
        table[name] = rng.choice(["Aa", "Bb", None], n)
    table["LotFrontage"] = table["LotFrontage"].astype("Int64").mask(rng.random(n) < 0.2)
    table["OverallQual"] = rng.integers(1, 11, n)
    table["1stFlrSF"] = rng.integers(500, 2000, n)
    table["SalePrice"] = 20_000 * table["OverallQual"] + 80 * table["1stFlrSF"] + rng.integers(10_000, size=n)
    table.to_csv(path, index=False, na_rep="NA")


def mushrooms(path, rng, n=500):
    """Those with a wide cap and a thin stem are of class 2, and the rest of class 0."""
    table = {
        "cap-diameter": rng.integers(1000, size=n),
        **{name: rng.integers(6, size=n) for name in ("cap-shape", "gill-attachment", "gill-color")},
        "stem-height": rng.uniform(0, 3, n),
        "stem-width": rng.integers(2000, size=n),
        "stem-color": rng.integers(6, size=n),
        "season": rng.choice(rng.uniform(0, 2, 4), n),
    }
    table["class"] = 2 * ((table["cap-diameter"] > 300) & (table["stem-width"] < 1400))
    pd.DataFrame(table).to_csv(path, index=False, lineterminator="\r\n")


def iris(path, rng, n=150):
    """Each species is larger than the last. The file has no header, and ends in a blank line."""
    species = np.arange(n) * 3 // n
    table = pd.DataFrame((2 + species[:, None] + rng.normal(0, 0.3, (n, 4))).round(1))
    table["species"] = np.array(["Iris-setosa", "Iris-versicolor", "Iris-virginica"])[species]
    path.write_text(table.to_csv(index=False, header=False, lineterminator="\n") + "\n")


def wine(path, rng, n=150):
    """Alcohol and sulphates set the quality."""
    names = [
        *("fixed acidity", "volatile acidity", "citric acid", "residual sugar", "chlorides"),
        *("free sulfur dioxide", "total sulfur dioxide", "density", "pH", "sulphates", "alcohol"),
    ]
    table = pd.DataFrame(rng.uniform(size=(n, len(names))).round(3), columns=names)
    table["quality"] = (3 + 3 * table["alcohol"] + 2 * table["sulphates"]).round().astype(int)
    table.to_csv(path, index=False, sep=";", quoting=csv.QUOTE_NONNUMERIC)


WRITERS = {writer.__name__: writer for writer in (maternal, bank, houses, mushrooms, iris, wine)}
