"""Runs as the browser's Python starts, and puts off the imports that a first click does not need.

Each such module gets a stand-in, which imports it when an attribute is first asked for.
"""

import gc
import sys
from collections import UserString
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

# Each with the attributes that its stand-in has of its own.
DEFERRED: dict[str, dict[str, object]] = {
    "_colorize": {},
    "asyncio": {},
    "ctypes": {},
    "ipaddress": {},
    "pickle": {},
    "platform": {},
    "numpy._core._add_newdocs": {},
    "numpy._core._add_newdocs_scalars": {},
    "numpy.linalg._umath_linalg": {},
    # Nothing here awaits, or installs from Pyodide's own index.
    "pyodide.webloop": {"__path__": [], "_initialize_event_loop": lambda: None},
    "pyodide._package_loader": {
        "SITE_PACKAGES": UserString("/packages"),
        "DSO_DIR": UserString("/usr/lib"),
        "init_loaded_packages": lambda: None,
    },
}


class StandIns:
    """A finder and a loader, as `sys.meta_path` has them."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in DEFERRED else None  # type: ignore[arg-type]

    def create_module(self, _: ModuleSpec) -> None:
        return None

    def exec_module(self, stand_in: ModuleType) -> None:
        name = stand_in.__name__

        def load(attribute: str) -> object:
            if sys.modules.get(name) is stand_in:
                del sys.modules[name]
            return getattr(import_module(name), attribute)

        vars(stand_in).update(DEFERRED.pop(name), __getattr__=load)


sys.meta_path.insert(0, StandIns())
gc.set_threshold(50_000)  # imports make many objects and no garbage
