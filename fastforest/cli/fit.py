"""``fastforest fit``."""

import argparse
import inspect
import json
import re
import sys
import time

import numpy as np
import pyarrow as pa

import fastforest
from fastforest.cli.options import NAME_LIST, add_data, check_output, flag, table_of
from fastforest.cli.reports import Report
from fastforest.data.aliases import Facts, Json
from fastforest.data.sources.opening import open_source
from fastforest.data.sources.table import Table
from fastforest.data.targets import from_table
from fastforest.estimators.base import chosen_forest, facts_of
from fastforest.estimators.supervised import SupervisedForest
from fastforest.model.tasks.inference import infer_task
from fastforest.training.parameters import Description, descriptions_of

_FAMILIES = {
    "random-forest": "RandomForest",
    "extra-trees": "ExtraTrees",
    "decision-tree": "DecisionTree",
    "boosted": "BoostedForest",
    "auto": "AutoForest",
}
_TASKS = {"classification": "Classifier", "regression": "Regressor"}
_ESTIMATORS = {
    (family, task): getattr(fastforest, prefix + suffix)
    for family, prefix in _FAMILIES.items()
    for task, suffix in _TASKS.items()
}
_ESTIMATORS |= {
    ("quantile-forest", "regression"): fastforest.RandomForestQuantileRegressor,
    ("random-forest", "survival"): fastforest.RandomSurvivalForest,
    ("random-forest", "causal"): fastforest.CausalForest,
}
_ROLES = "groups", "treatment", "propensity"


def _documented_parameters() -> dict[str, dict[str, Description]]:
    """Return each parameter of any estimator, with its different descriptions, by who first has each."""
    found: dict[str, dict[str, Description]] = {}
    for estimator in _ESTIMATORS.values():
        for name, description in descriptions_of(estimator).items():
            if all(description.doc != known.doc for known in found.setdefault(name, {}).values()):
                found[name][estimator.__name__] = description
    del found["warm_start"]  # each command fits a new model
    return found


PARAMETERS = _documented_parameters()


def _value(text: str) -> Json:
    """Read a number, a list or a dict as JSON, and leave a word as it is."""
    words = {"none": None, "true": True, "false": False}
    for parse in (lambda word: words[word.lower()], int, float, json.loads):
        try:
            return parse(text)
        except (KeyError, ValueError):
            continue
    return text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the data, the columns with a role, and a flag for each of the estimators' parameters."""
    parser.add_argument("--target", required=True, action="append", metavar="COLUMN", help="may be repeated")
    parser.add_argument("-o", "--output", required=True, metavar="MODEL", help="the model file to write")
    parser.add_argument(
        "--task",
        choices=dict.fromkeys(task for _, task in _ESTIMATORS),
        help="by default inferred from the target; survival takes two, the event and then the time",
    )
    parser.add_argument("--estimator", choices=[*_FAMILIES, "quantile-forest"], default="random-forest")
    parser.add_argument("--weight", metavar="COLUMN", help="the weight of each row")
    parser.add_argument("--groups", metavar="COLUMN", help="rows of one group are drawn together")
    parser.add_argument("--treatment", metavar="COLUMN", help="fit a causal forest for this column's effect")
    parser.add_argument("--propensity", metavar="COLUMN|NUMBER", help="the known chance of treatment")
    parser.add_argument(
        "--keep-rows", action="store_true", help="also save each row's out-of-bag estimate, weight and group"
    )
    add_data(parser)
    group = parser.add_argument_group("parameters", "As in Python. Write lists and dicts as JSON.")
    for name, notes in PARAMETERS.items():
        (_, first), *others = notes.items()
        kind = "; ".join(dict.fromkeys(note.kind for note in notes.values()))
        doc = " ".join([first.doc, *(f"In {owner}: {note.doc}" for owner, note in others)]).replace("%", "%%")
        settings: Facts = {"type": _value, "metavar": "VALUE", "help": f"{kind}. {doc}"}
        if kind.startswith("bool"):
            settings = {"action": argparse.BooleanOptionalAction, "help": doc}
        elif name == "categorical_features":
            settings = {**NAME_LIST, "help": doc}
        group.add_argument(flag(name), default=argparse.SUPPRESS, **settings)


def run(arguments: argparse.Namespace) -> Report:
    """Fit a model to a table, and save it."""
    started, table = time.perf_counter(), table_of(arguments)
    check_output(arguments.output, arguments.data)
    labels = _read_labels(table, arguments.target)
    chosen = arguments.task or ("causal" if arguments.treatment else None)
    chosen = chosen or ("regression" if "loss" in arguments else None)
    task, reason = (chosen, None) if chosen else infer_task(labels)
    if arguments.estimator == "quantile-forest":
        if labels.dtype.kind not in "iuf" or arguments.task not in (None, "regression"):
            raise ValueError("A quantile forest needs a numeric target, and the task regression.")
        task, reason = "regression", None
    if reason and not arguments.json:
        print(f"Inferred the task {task}: the target holds {reason}. --task overrides this.", flush=True)
    if "categorical_features" in arguments:
        arguments.categorical_features = _names_or_positions(arguments.categorical_features, table)
    model = _new_model(arguments, task, labels)
    roles = {"sample_weight": arguments.weight} | _roles(arguments)
    if arguments.propensity:
        roles["propensity"] = _name_or_number(arguments.propensity, table)
    _fit_with_progress(
        model, table, arguments.target[0] if len(arguments.target) == 1 else arguments.target, roles
    )
    facts = facts_of(chosen_forest(model))  # type: ignore[arg-type]
    seconds = time.perf_counter() - started
    model.save(arguments.output, keep_rows=arguments.keep_rows)
    outcome = {"task": task, "task_inferred": bool(reason), "seconds": seconds, "output": arguments.output}
    return Report(outcome | facts, f"{model.summary()}\nFitted in {seconds:.2f} s; saved {arguments.output}")


def _roles(arguments: argparse.Namespace) -> dict[str, str]:
    return {role: column for role in _ROLES if (column := getattr(arguments, role))}


def _read_labels(table: Table, names: list[str]) -> np.ndarray:
    source = open_source(table)
    source.require(names, "the target")
    if len(set(names)) < len(names):
        raise ValueError("The same --target is given twice.")
    target = from_table(pa.concat_tables(source.read(names)), "The target")
    return target.values if target.missing is None else target.values[~target.missing]


def _names_or_positions(words: list[str], table: Table) -> list[str | int]:
    """Take a whole number for a position among the features, unless a column has that name."""
    names = set(open_source(table).names)
    return [int(word) if word not in names and re.fullmatch(r"-?\d+", word) else word for word in words]


def _name_or_number(word: str, table: Table) -> str | float:
    """Take a number for itself, unless a column has that name."""
    try:
        return word if word in open_source(table).names else float(word)
    except ValueError:
        return word


def _new_model(arguments: argparse.Namespace, task: str, labels: np.ndarray) -> SupervisedForest:
    if (estimator := _ESTIMATORS.get((arguments.estimator, task))) is None:
        raise ValueError(f"--estimator {arguments.estimator} does not apply to the task {task}.")
    if task == "causal" and not arguments.treatment:
        raise ValueError("The task causal needs --treatment.")
    given = {name: value for name, value in vars(arguments).items() if name in PARAMETERS}
    taken = {*inspect.signature(estimator).parameters, *inspect.signature(estimator.fit).parameters}
    for name in [*given, *_roles(arguments)]:
        if name not in taken:
            raise ValueError(f"{flag(name)} does not apply to {estimator.__name__}.")
    if "class_weight" in given:
        given["class_weight"] = _keyed_by_class(given["class_weight"], labels[:1].T)
    model = estimator(**given)
    scores_itself = "oob_score" in taken - set(given) and getattr(model, "bootstrap", True)
    return model.set_params(oob_score=True) if scores_itself else model


def _keyed_by_class(weights: Json, examples: np.ndarray) -> Json:
    """Give the keys, which in JSON are always text, the type of each output's first label."""
    if isinstance(weights, list) and len(weights) == len(examples):
        return [_keyed_by_class(one, examples[output:]) for output, one in enumerate(weights)]
    if isinstance(weights, dict) and examples.size and not isinstance(examples[0, 0], str):
        return {_value(key): weight for key, weight in weights.items()}
    return weights


def _fit_with_progress(model: SupervisedForest, table: Table, target: str | list[str], roles: Facts) -> None:
    shows_progress = sys.stderr.isatty() and model.get_params().get("verbose") == 0
    if shows_progress:
        model.set_params(verbose=1)
    model.fit(table, target, **roles)
    if shows_progress:
        model.set_params(verbose=0)
