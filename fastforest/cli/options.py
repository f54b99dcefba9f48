"""Arguments that the commands share: the data with its `Table` options, the model, and the output."""

import argparse
import csv
import os
import re
from collections.abc import Sequence

from pyarrow import fs

from fastforest.data.aliases import Facts
from fastforest.data.sources.folders import list_paths
from fastforest.data.sources.table import Table
from fastforest.estimators.base import TreeEstimator, chosen_forest
from fastforest.io.atomic import check_destination
from fastforest.io.model_file import load


def _names(text: str) -> list[str]:
    return next(csv.reader([text], skipinitialspace=True))


def _delimiter(text: str) -> str:
    return "\t" if text in ("tab", r"\t") else text


NAME_LIST: Facts = {"type": _names, "action": "extend", "metavar": "A,B"}
TABLE_OPTIONS: dict[str, Facts] = {
    "columns": {**NAME_LIST, "help": "the only columns to use as features"},
    "drop": {**NAME_LIST, "help": "columns not to use as features"},
    "format": {"choices": ["parquet", "arrow", "csv", "jsonl"], "help": "the files' format"},
    "delimiter": {"type": _delimiter, "metavar": "CHAR", "help": "the character between fields, or 'tab'"},
    "encoding": {"metavar": "NAME", "help": "the encoding of a CSV file"},
    "quotes": {"action": argparse.BooleanOptionalAction, "help": "whether double quotes enclose cells"},
    "header": {"action": argparse.BooleanOptionalAction, "help": "whether a CSV file has a row of names"},
    "skip_rows": {"type": int, "metavar": "N", "help": "the number of lines above the header"},
    "skip_footer": {"type": int, "metavar": "N", "help": "the number of rows at the end that are no data"},
    "decimal": {"metavar": "CHAR", "help": "the decimal mark, '.' or ','"},
    "thousands": {"metavar": "CHAR", "help": "the mark that groups digits"},
    "date_format": {"metavar": "FORMAT", "help": "the format of dates that are not ISO, such as %%d/%%m/%%Y"},
    "missing": {**NAME_LIST, "help": "the cells that mean a missing value, in place of NA and the like"},
    "text": {**NAME_LIST, "help": "columns to read as text, whatever they look like"},
}


def flag(name: str) -> str:
    """Return the flag for a Python parameter."""
    return "--" + name.replace("_", "-")


def add_data(parser: argparse.ArgumentParser) -> None:
    """Add the paths of the data, and a flag for each option of `Table`."""
    parser.add_argument(
        "data", nargs="+", metavar="DATA", help="Parquet, Arrow, CSV or JSON Lines files, or a folder"
    )
    group = parser.add_argument_group("reading the data", "What is not given is worked out from the files.")
    for name, settings in TABLE_OPTIONS.items():
        group.add_argument(flag(name), **settings)
    group.add_argument("--names", **NAME_LIST, help="column names for a CSV file that has none")


def table_of(arguments: argparse.Namespace) -> Table:
    """Return the data that `add_data` asked for."""
    options = {name: getattr(arguments, name) for name in TABLE_OPTIONS}
    if arguments.names and arguments.header:
        raise ValueError("--names is for a file without a header. To replace one, add --skip-rows 1 instead.")
    return Table(arguments.data, **options | {"header": arguments.names or arguments.header})


def add_model(parser: argparse.ArgumentParser) -> None:
    """Add the path of a saved model."""
    parser.add_argument("model", metavar="MODEL", help="a model file")
    parser.add_argument("--n-jobs", type=int, metavar="N", help="the number of threads (default: all cores)")


def estimator_of(arguments: argparse.Namespace) -> TreeEstimator:
    """Load the forest that `add_model` asked for, or the best one of a search."""
    model = chosen_forest(load(arguments.model))
    if not isinstance(model, TreeEstimator):
        raise ValueError(f"{arguments.model} holds a {type(model).__name__}, which only Python can use.")
    return model.set_params(n_jobs=arguments.n_jobs)


def check_output(output: str, inputs: Sequence[str]) -> None:
    """Refuse, before any work, an output that cannot be written or that is one of the inputs."""
    target = check_destination(output)
    for file in list_paths(inputs, None).files if target.exists() else ():
        if isinstance(file.filesystem, fs.LocalFileSystem) and os.path.samefile(file.path, target):
            raise ValueError(f"The output {output} is also an input. Choose another name.")


def in_terms_of_flags(message: str, names: Sequence[str]) -> str:
    """Rewrite advice such as ``Table(..., decimal=',')`` with the flags that do the same."""

    def as_flag(match: re.Match[str]) -> str:
        name, value = match[1], (match[2] or "").strip("[]")
        if value == "False":
            return flag(f"no_{name}")
        if name == "header" and not value:
            return "--header or --no-header"
        return f"{flag(name)} {value.removeprefix('True')}".strip()

    message = re.sub(
        r"Table\(\.\.\., (.*?)\)(?=[.,]| or| to|$)", r"\1", message.replace(" in Table(...)", "")
    )
    return re.sub(rf"(?<=[ `])({'|'.join(names)})=(\w+|'[^']*'|\[[^]]*\])?", as_flag, message)
