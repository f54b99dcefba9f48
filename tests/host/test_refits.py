"""Whatever reads a model gives the answer of one fit, even while another thread refits it."""

import pickle

import numpy as np
import pytest
from matplotlib.figure import Figure

import fastforest as ff
from fastforest import inspection, plot

X = np.random.default_rng(0).normal(size=(120, 3)).astype(np.float32)
y = 1 * (X[:, 0] > 0)
OTHER_DATA = np.exp(X[:70, ::-1]), np.arange(70) % 3


def drawn(picture, *arguments, **options):
    def call(model):
        ax = picture(model, *arguments, **options, ax=Figure().subplots())
        texts = [text.get_text() for text in (*ax.texts, *ax.get_yticklabels())]
        dots = [(dots.get_offsets(), dots.get_facecolor()) for dots in ax.collections]
        return texts, dots, [line.get_xydata() for line in ax.lines], [bar.get_width() for bar in ax.patches]

    return call


def saved(model):
    model.save("model.forest")
    return ff.load("model.forest").predict_proba(X)


MODELS = {
    "forest": lambda: ff.RandomForestClassifier(3, random_state=0),
    "tree": lambda: ff.DecisionTreeRegressor(random_state=0),
    "quantiles": lambda: ff.RandomForestQuantileRegressor(3, random_state=0),
    "clusters": lambda: ff.UnsupervisedForest(3, n_estimators=3, random_state=0),
    "imputer": lambda: ff.ForestImputer(3, random_state=0),
    "search": lambda: ff.OOBSearch(ff.RandomForestRegressor(3, random_state=0), {"max_depth": [2, 3]}),
}
READERS = {
    "forest shap": lambda model: inspection.shap_values(model, X),
    "forest permutation": lambda model: inspection.permutation_importance(model, X, y, random_state=0),
    "forest curve": lambda model: inspection.oob_curve(model, X, y),
    "forest proximity": lambda model: inspection.proximity(model, X).toarray(),
    "forest outliers": lambda model: inspection.outlier_scores(model, X, y),
    "forest importances": lambda model: model.feature_importances_,
    "forest memory": lambda model: model.nbytes_,
    "forest summary": lambda model: model.summary(),
    "forest members": lambda model: model.estimators_[0].predict_proba(X),
    "forest samples": lambda model: model.estimators_samples_,
    "forest paths": lambda model: model.decision_path(X)[0].toarray(),
    "forest sklearn": lambda model: model.to_sklearn().predict_proba(X),
    "forest encoder": lambda model: model.to_sklearn_encoder().trees.bins.edges,
    "forest onnx": lambda model: model.to_onnx().SerializeToString(),
    "forest save": saved,
    "forest pickle": lambda model: pickle.loads(pickle.dumps(model)).predict_proba(X),
    "forest tree plot": drawn(plot.tree, max_depth=1),
    "forest dependence plot": drawn(plot.partial_dependence, X, 0),
    "forest waterfall plot": drawn(plot.shap_waterfall, X),
    "forest confusion plot": drawn(plot.confusion_matrix, X, y),
    "tree nodes": lambda model: model.tree_.threshold,
    "quantiles memory": lambda model: model.nbytes_,
    "clusters predict": lambda model: model.predict(X),
    "clusters transform": lambda model: model.transform(X),
    "clusters plot": drawn(plot.embedding),
    "imputer transform": lambda model: model.transform(np.where(X > 1, np.nan, X)),
    "imputer memory": lambda model: model.nbytes_,
    "search score": lambda model: model.score(X, y),
    "search shap": lambda model: inspection.shap_values(model, X),
}


def outcome(read, model):
    try:
        return pickle.dumps(read(model))
    except ValueError as error:  # as when the rows are not those of the fit
        return str(error)


@pytest.mark.parametrize("name", READERS)
def test_a_refit_at_any_moment_gives_the_answer_of_one_fit(monkeypatch, tmp_path, name):
    monkeypatch.chdir(tmp_path)
    make, read, model = MODELS[name.split()[0]], READERS[name], None
    fits = make().fit(X, y), make().fit(*OTHER_DATA)
    answers = [outcome(read, fit) for fit in fits]
    assert isinstance(answers[0], bytes)
    assert answers[0] != answers[1]

    def read_then_refit(self, attribute):
        nonlocal reads_left
        value = object.__getattribute__(self, attribute)
        if self is model and (attribute == "__dict__" or attribute in vars(fits[0])):
            reads_left -= 1
            if reads_left == 0:
                self.__dict__ = vars(fits[1])
        return value

    monkeypatch.setattr(type(fits[0]), "__getattribute__", read_then_refit)
    for moment in range(1, 100):
        model, reads_left = object.__new__(type(fits[0])), moment
        model.__dict__ = vars(fits[0])
        assert outcome(read, model) in answers
        if reads_left > 0:
            break
