"""The README and every page of docs/ are run, each in an empty folder.

In order: a fence with `title="NAME"` is saved as that file, a `python` fence is executed, and so
is each `$ gridbayes ...` line of a `console` fence. A command may be refused only if the page shows
the refusal.
"""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from markdown_it import MarkdownIt

import gridbayes as gb
from gridbayes.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def run_command(line, shown):
    if re.search(r" [|<>] ", re.sub(r"""(["']).*?\1""", "", line)):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        subprocess.run(line, shell=True, check=True, env=os.environ | {"PATH": path})
        return
    try:
        result = CliRunner().invoke(
            app, shlex.split(line, comments=True)[1:], catch_exceptions=False
        )
    except gb.Error as error:
        assert " ".join(str(error).split()) in " ".join(shown.split()), line
    else:
        assert result.exit_code == 0, f"{line}\n{result.output}"


def run_page(text, name):
    names = {"__name__": "docs"}
    for fence in (token for token in MarkdownIt().parse(text) if token.type == "fence"):
        language = fence.info.split(" ")[0]
        if title := re.search(r'title="([^"]+)"', fence.info):
            file = Path(title[1])
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(fence.content, encoding="utf-8")
        if language == "python":
            # Padded, so that a traceback gives the page's own line numbers.
            exec(compile("\n" * (fence.map[0] + 1) + fence.content, name, "exec"), names)
        elif language == "console":
            for entry in re.split(r"^\$ ", fence.content.replace("\\\n", ""), flags=re.M)[1:]:
                line, _, shown = entry.partition("\n")
                if re.match(r"gridbayes (?!learn|build)", line):
                    run_command(line, shown)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_page(page.read_text(encoding="utf-8"), str(page))


@pytest.mark.parametrize(
    "page",
    [
        "```python\nassert 1 == 2\n```",
        "```console\n$ gridbayes fit none.bayes\nChoose ship\n```",
        "```console\n$ gridbayes fit --nope\n```",
    ],
)
def test_a_wrong_page_fails(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(AssertionError):
        run_page(page, "page")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!\w+:|#)([^)#\s]+)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists(), target
