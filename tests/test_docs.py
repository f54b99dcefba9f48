"""The examples of each page run as written, top to bottom, in an empty folder."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import matplotlib
import pytest

ROOT = Path(__file__).parents[1]
MANUAL = sorted(ROOT.glob("docs/*.md"))
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *MANUAL]
EXAMPLE = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# Other shell lines install, build or fill the compile cache.
COMMAND = re.compile(r"^fastforest (?!warmup).*", re.MULTILINE)


def examples_of(page):
    """List the page's Python blocks and `fastforest` commands, in order, each with its language."""
    return [
        (language, example)
        for language, block in EXAMPLE.findall(page.read_text("utf-8"))
        for example in ([block] if language == "python" else COMMAND.findall(block))
    ]


@pytest.mark.parametrize("page", [page for page in PAGES if examples_of(page)], ids=lambda p: p.name)
def test_examples_run(page, tmp_path, monkeypatch):
    matplotlib.use("Agg")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for language, example in examples_of(page):
        if language == "python":
            exec(compile(example, page.name, "exec"), namespace)
        else:
            command = [sys.executable, "-m", *shlex.split(example, comments=True)]
            finished = subprocess.run(command, capture_output=True, text=True)
            assert finished.returncode == 0, f"{example}: {finished.stderr}"


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    for page in PAGES:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in MANUAL if f"(docs/{page.name})" not in readme] == []
