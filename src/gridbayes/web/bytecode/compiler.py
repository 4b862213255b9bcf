"""Runs inside Pyodide, and rewrites archives with bytecode in place of source."""

import marshal
import sys
from collections.abc import Container
from contextlib import suppress
from importlib import import_module
from importlib.util import MAGIC_NUMBER
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

HEADER = MAGIC_NUMBER + b"\1\0\0\0" + bytes(8)  # no date, and no source to check against
# What a lesson's start imports. The rest of the standard library stays as source, which is smaller.
STARTUP = "numpy.random", "numpy.ma", "dataclasses", "fractions", "html", "json", "urllib.parse"
CUSTOM = "sitecustomize.py"


def compile_libraries() -> None:
    with ZipFile("numpy.zip") as numpy:
        numpy.extractall("/packages")
    sys.path.append("/packages")
    for name in STARTUP:
        import_module(name)
    loaded = {getattr(module, "__file__", None) for module in sys.modules.values()}
    stdlib = next(path for path in sys.path if path.endswith(".zip"))
    with ZipFile("python_stdlib.zip", "a") as archive:
        archive.write(CUSTOM)
    recompile("python_stdlib.zip", stdlib, only={*loaded, f"{stdlib}/{CUSTOM}"}, optimize=2)
    recompile("numpy.zip", optimize=2)  # without its docstrings


def recompile(
    name: str, home: str = "/packages", only: Container[object] | None = None, optimize: int = 0
) -> None:
    """`home` is where the archive's files will stand, for tracebacks."""
    with ZipFile(name) as archive:
        files = {path: archive.read(path) for path in archive.namelist()}
    with ZipFile(name, "w") as archive:
        for path, data in files.items():
            if path.endswith(".py") and (only is None or f"{home}/{path}" in only):
                with suppress(
                    SyntaxError
                ):  # a lesson's folder may hold a draft that nothing imports
                    code = compile(data, f"{home}/{path}", "exec", optimize=optimize)
                    path, data = f"{path}c", HEADER + marshal.dumps(code)
            archive.writestr(ZipInfo(path), data, ZIP_DEFLATED, compresslevel=9)
