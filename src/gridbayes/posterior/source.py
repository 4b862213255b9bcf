"""A model given as text, or as the path of a file."""

import re
from os import PathLike
from pathlib import Path

from gridbayes.data import utf8
from gridbayes.errors import ModelError
from gridbayes.model.parser import MAX_CHARACTERS

STATEMENT = re.compile(
    r"(?:[^~/\\]|`[^`]*`){1,200}~(?!\d[^(]*$|[^(#]*\.bayes$)"
)  # not ~/a.bayes, nor PROGRA~1


def load(model: str | PathLike[str]) -> tuple[str, Path | None]:
    """The text, and the file that it came from."""
    if not isinstance(model, str | PathLike):
        raise ModelError("Give the model as text, or as the path of a .bayes file.")
    if isinstance(model, str) and ("\n" in model or not model or STATEMENT.match(model)):
        return model, None
    try:
        path = Path(model).expanduser()
        with path.open("rb") as file:
            content = file.read(4 * MAX_CHARACTERS + 4)
    except (OSError, ValueError, RuntimeError) as error:
        reason = getattr(error, "strerror", None) or "it is no valid path"
        raise ModelError(
            f"The model file {str(model)[:200]} cannot be read: {reason}. Check the path; model text "
            "has lines such as `p ~ Beta(1, 1)`."
        ) from None
    return utf8(content, path.name).decode(), path
