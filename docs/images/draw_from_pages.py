"""Draw the pictures that pages' own examples make: ``python docs/images/draw_from_pages.py [FOLDER]``."""

import re
import tempfile
from contextlib import chdir
from pathlib import Path

from draw import save_all
from matplotlib import pyplot

PAGES = {"survival_curves": "survival.md", "uplift_curve": "causal.md"}


def picture_of(page):
    """Run a page's Python examples, and return the axes that they drew on last."""
    text, namespace = (Path(__file__).parents[1] / page).read_text("utf-8"), {}
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for example in re.findall(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
            exec(example, namespace)
    return pyplot.gca()


if __name__ == "__main__":
    save_all((name, picture_of(page)) for name, page in PAGES.items())
