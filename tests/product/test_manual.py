"""The manual's snippets and the examples run as they stand."""

import re
import runpy
from pathlib import Path

import pytest
from matplotlib import pyplot

import fastreg as fr

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SNIPPET = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    pyplot.close("all")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if SNIPPET.search(page.read_text())], ids=lambda page: page.name
)
def test_a_pages_snippets_run_in_order(page):
    namespace = {"__name__": "__main__"}
    for snippet in SNIPPET.findall(page.read_text()):
        exec(compile(snippet, page.name, "exec"), namespace)
    assert namespace["fr"] is fr


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda script: script.name)
def test_an_example_shows_its_result(script, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("sys.argv", [str(script)])
    runpy.run_path(str(script), run_name="__main__")
    assert list(tmp_path.glob("*.png")) or capsys.readouterr().out


def test_the_reference_lists_every_public_name():
    listed = re.findall(r"^::: fastreg\.(\w+)$", (ROOT / "docs/reference.md").read_text(), re.MULTILINE)
    assert set(fr.__all__) <= set(listed)
