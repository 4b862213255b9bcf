"""The package works outside the checkout, installed as a user would install it."""

import json
import os
import subprocess
import sys
import urllib.request
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def wheel(folder):
    subprocess.run(
        [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", folder, ROOT], check=True
    )
    return next(folder.glob("gridbayes-*.whl"))


def git_url(folder):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    return f"git+{ROOT.as_uri()}"


def size(folder):
    return sum(f.stat().st_size for f in folder.rglob("*") if f.is_file() and not f.is_symlink())


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_installed_package_teaches_and_fits(source, tmp_path):
    venv.create(home := tmp_path / "env", with_pip=True)
    scripts = home / ("Scripts" if os.name == "nt" else "bin")
    bare = size(home)
    no_compiler = ["--only-binary", ":all:", "--no-binary", "gridbayes"]
    subprocess.run([scripts / "pip", "install", "-q", *no_compiler, source(tmp_path)], check=True)
    assert size(home) - bare < 300e6

    def gridbayes(*arguments):
        return subprocess.check_output([scripts / "gridbayes", *arguments], cwd=tmp_path)

    gridbayes("examples", ".")
    answer = json.loads(
        gridbayes("fit", "ab_test.bayes", "ab_test.csv", "--json", "--report", "r.html")
    )
    assert answer["decision"]["best"] in (tmp_path / "r.html").read_text("utf-8")

    command = [scripts / "gridbayes", "learn", "--no-browser"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = next(word for word in server.stdout.readline().split() if word.startswith("http"))
            get = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
            assert b"<svg" in get(url).read()
            assert b"<textarea" in get(f"{url}workbench").read()
        finally:
            server.terminate()
