"""Runs every example in the README and the manual, page by page, in an empty folder."""

import re
import shlex
import sys
from pathlib import Path

import pytest
from support import slow

import tdax
from tdax import cli

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r'^```(python|sh)(?: title="(.+?)")?\n(.*?)^```', re.DOTALL | re.MULTILINE)
SLOW = (
    "index",
    "grl",
    "extensions",
    "environments",
    "studies",
    "running",
    "atdmc",
    "linear",
    "networks",
)
PAGES = [
    p
    for p in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if BLOCK.search(p.read_text("utf-8"))
]


@pytest.mark.parametrize(
    "page", [slow(p) if p.stem in SLOW else p for p in PAGES], ids=lambda page: page.name
)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": __name__}
    for language, file, code in BLOCK.findall(page.read_text("utf-8")):
        if file:
            Path(file).write_text(code)
        elif language == "python":
            exec(code.replace("steps=20_000", "steps=300").replace("seeds=30", "seeds=3"), names)
            assert "runs" not in names or not names["runs"].diverged.all()
        for line in re.findall(r"^tdax .*", code * (language == "sh"), re.MULTILINE):
            monkeypatch.setattr(sys, "argv", shlex.split(line, comments=True))
            with pytest.raises(SystemExit) as stopped:
                cli.main()
            assert not stopped.value.code, line


def test_the_paper_takes_under_forty_lines():
    (_, _, code), *_ = BLOCK.findall((ROOT / "docs/paper.md").read_text("utf-8"))
    assert len(code.splitlines()) < 40


def test_the_reference_lists_every_public_name_and_each_has_a_docstring():
    listed = re.findall(r"^::: tdax\.(\w+)", (ROOT / "docs/api.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(tdax.__all__)
    for name in listed:
        doc = getattr(tdax, name).__doc__
        assert doc, name
        assert not re.match(rf"{name}\([*a-z]", doc), name  # What a dataclass makes up.
