"""How this folder's files were written, with commit 8da0a90 on the path. Later code cannot write them.

`classifier.forest`, `regressor.forest` and `answers.json` are older, and came with that commit.
"""

import json
import pickle
from pathlib import Path

from cases import CASES, QUESTIONS, plain

from fastforest.io import archive

FOLDER = Path(__file__).parent


def answers_of(name, model):
    """Ask every question, and report those that this kind of model does not answer."""
    answers = {}
    for question, ask in QUESTIONS.items():
        try:
            answers[question] = plain(ask(model, CASES[name]))
        except AttributeError:
            continue
        except (TypeError, ValueError) as refusal:
            print(f"{name}, {question}: {refusal}")
    return answers


def write(name):
    model = CASES[name].fitted()
    model.save(FOLDER / f"{name}.forest")
    (FOLDER / f"{name}.pickle").write_bytes(pickle.dumps(model, protocol=4))
    lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in answers_of(name, model).items()]
    (FOLDER / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    assert archive.VERSION == 1, "Put commit 8da0a90 on the path."
    for name in CASES:
        write(name)
    unfitted = {name: case.estimator for name, case in CASES.items()}
    (FOLDER / "unfitted.pickle").write_bytes(pickle.dumps(unfitted, protocol=4))
