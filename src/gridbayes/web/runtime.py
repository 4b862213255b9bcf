"""Python for the reader's browser: Pyodide, NumPy and the simulators' own source."""

import json
import re
from collections.abc import Iterable, Mapping
from importlib import metadata
from io import BytesIO
from pathlib import Path
from zipfile import ZIP_STORED, ZipFile

from gridbayes.course.book import Lesson
from gridbayes.web.bytecode import compiled
from gridbayes.web.packages import npm_package, wheel, zipped

PYODIDE, NUMPY = "314.0.8", "2.6.0"
PYODIDE_FILES = (
    "pyodide.mjs",
    "pyodide.asm.mjs",
    "pyodide.asm.wasm",
    "pyodide-lock.json",
    "python_stdlib.zip",
)
# Linking each of NumPy's dozen libraries would look through all of Python's symbols for those that
# are missing, which takes longer than the rest of the link. Only those that were asked for can be.
QUICKER_LINKING = {
    b"var GOT={};": b"var GOT={},askedFor={};",
    b"rtn=GOT[symName]=new": b"rtn=GOT[symName]=askedFor[symName]=new",
    b"Object.entries(GOT)": b"Object.entries(askedFor)",
}
UNUSED_IN_NUMPY = re.compile(
    r"/(tests|testing|include|f2py|_examples|_pyinstaller)/|\.(pyi|pxd|a)$"
    r"|_tests\.|/(conftest|lapack_lite)\.|/RECORD$"
)
NOTICE = f"""\
Pyodide {PYODIDE}: Mozilla Public License 2.0. Its source is at https://github.com/pyodide/pyodide.
Three expressions of pyodide.asm.js are changed, as gridbayes/web/runtime.py lists.
It includes CPython, under the Python Software Foundation License.
NumPy {NUMPY} and MarkupSafe: BSD licences, whose texts are in numpy.zip and course.zip.
"""
PACKAGE = Path(__file__).parents[1]
SOURCES = "__init__.py", "display.py", "errors.py", "belief/*.py", "charts/*.py", "course/*.py"
OWN = "course.zip", "engine/gridbayes.zip"
SCRIPTS = "python.js", "worker.js"


def runtime(lessons: Iterable[Lesson], engine: Mapping[str, bytes]) -> dict[str, bytes]:
    """The files of a site's `runtime` folder, with those of the engine."""
    sources = {**pyodide(), "numpy.zip": numpy(), "course.zip": course(lessons), **engine}
    files = compiled(sources, OWN)
    return {
        **files,
        **{name: solid(files[name]) for name in ("numpy.zip", *OWN)},
        "NOTICE.txt": NOTICE.encode(),
        **{name: Path(__file__).with_name(name).read_bytes() for name in SCRIPTS},
    }


def solid(archive: bytes) -> bytes:
    """A zip of one zip that is not compressed. As one stream, it is smaller and unpacks sooner."""
    with ZipFile(BytesIO(archive)) as source:
        files = {name: source.read(name) for name in source.namelist()}
    return zipped({"files.zip": zipped(files, ZIP_STORED)})


def pyodide() -> dict[str, bytes]:
    files = npm_package("pyodide", PYODIDE)
    for old, new in QUICKER_LINKING.items():
        before, after = files["pyodide.asm.mjs"].split(old)  # which fails unless it is there once
        files["pyodide.asm.mjs"] = before + new + after
    index = json.loads(files["pyodide-lock.json"]) | {"packages": {}}  # a site has none of them
    files["pyodide-lock.json"] = json.dumps(index).encode()
    # Many hosts do not know that .mjs is a script, and browsers then refuse to run it.
    return {name.replace(".mjs", ".js"): files[name] for name in PYODIDE_FILES}


def numpy() -> bytes:
    files = wheel("numpy", NUMPY)
    return zipped({name: data for name, data in files.items() if not UNUSED_IN_NUMPY.search(name)})


def markupsafe() -> dict[str, bytes]:
    """It has no wheel for browsers, but the installed one works without its C part."""
    files = metadata.files("markupsafe") or ()
    return {str(f): f.read_binary() for f in files if f.suffix == ".py" or "LICENSE" in f.name}


def course(lessons: Iterable[Lesson]) -> bytes:
    """A teacher's lessons go beside the built-in ones, so the worker finds all in one place."""
    sources = (path for pattern in SOURCES for path in PACKAGE.glob(pattern))
    paths = {f"gridbayes/{path.relative_to(PACKAGE).as_posix()}": path for path in sources}
    for lesson in lessons:
        for path in lesson.files:
            inside = path.relative_to(lesson.folder.parent)
            if path.suffix not in (".md", ".css"):
                paths[f"gridbayes/course/lessons/{inside.as_posix()}"] = path
    return zipped({name: path.read_bytes() for name, path in paths.items()} | markupsafe())
