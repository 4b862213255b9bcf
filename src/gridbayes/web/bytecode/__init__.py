"""Compiles the runtime's Python when the site is built, which spares every visit two thirds of
its start. Only the browser's own Python writes its bytecode, so that is run here, under Node.
"""

import shutil
import subprocess
from collections.abc import Mapping, Sequence
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

from gridbayes.web.packages import ToolError, cache

HERE = Path(__file__).parent
LIBRARIES = "python_stdlib.zip", "numpy.zip"


def compiled(runtime: Mapping[str, bytes], own: Sequence[str]) -> dict[str, bytes]:
    """The same files, with bytecode for source in the libraries and in the archives `own`."""
    tools = (HERE / name for name in ("compiler.py", "run.mjs", "sitecustomize.py"))
    inputs = b"".join([*(runtime[name] for name in LIBRARIES), *map(Path.read_bytes, tools)])
    kept = cache() / f"bytecode-{sha256(inputs).hexdigest()[:16]}"
    with TemporaryDirectory(dir=cache()) as scratch:
        folder = Path(scratch)
        for name, data in runtime.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_bytes(data)
        if not all((kept / name).exists() for name in LIBRARIES):
            shutil.copy(HERE / "sitecustomize.py", folder)
            _run(folder, "compile_libraries()")
            kept.mkdir(exist_ok=True)
            for name in LIBRARIES:
                (folder / name).replace(kept / name)
        for name in LIBRARIES:
            shutil.copy(kept / name, folder)
        _run(folder, "; ".join(f"recompile({name!r})" for name in own))
        return {name: (folder / name).read_bytes() for name in runtime}


def _run(folder: Path, call: str) -> None:
    node = shutil.which("node")
    if not node:
        raise ToolError("The static site needs Node.js, to compile its Python. Install it.")
    (folder / "package.json").write_text('{"type": "module"}')
    command = [node, str(HERE / "run.mjs"), call]
    done = subprocess.run(command, cwd=folder, capture_output=True, errors="replace")
    if done.returncode:
        said = "\n".join(done.stderr.strip().splitlines()[-5:])
        raise ToolError(f"Node.js could not compile the site's Python. Try a newer one.\n{said}")
