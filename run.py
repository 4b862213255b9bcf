"""Set up a private environment beside this file, then run a command in it. Needs only Python.

python run.py learn    open the course; any other gridbayes command works too
python run.py test     run the tests; further arguments go to pytest
"""

import hashlib
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def install(extras: str) -> None:
    """Once for each version of pyproject.toml."""
    recipe = (ROOT / "pyproject.toml").read_bytes() + f"{ROOT}{extras}".encode()
    done = ENVIRONMENT / f"installed-{hashlib.sha256(recipe).hexdigest()[:12]}"
    if done.exists():
        return
    print("Setting up; this takes a minute the first time.", flush=True)
    if not PYTHON.exists():
        venv.create(ENVIRONMENT, with_pip=True)
    pip = [PYTHON, "-m", "pip", "install", "--quiet", "--editable", f".{extras}"]
    if subprocess.call(pip, cwd=ROOT):
        sys.exit("The installation failed. Check your connection, then run this again.")
    done.touch()


def main(arguments: list[str]) -> int:
    if sys.version_info < (3, 11):  # noqa: UP036 - this file is what an older Python meets first
        sys.exit("gridbayes needs Python 3.11 or newer.")
    if arguments[:1] != ["test"]:
        install("")
        return subprocess.call([PYTHON, "-m", "gridbayes", *arguments])
    install("[dev]")
    if not (os.environ.get("CHROMIUM") or shutil.which("chromium")):
        subprocess.call([PYTHON, "-m", "playwright", "install", "chromium"])
    return subprocess.call([PYTHON, "-m", "pytest", *arguments[1:]], cwd=ROOT)


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
