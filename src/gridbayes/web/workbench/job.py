"""What the page asks for: a line of JSON, then the data's bytes. Nothing in it is a path."""

import json
from dataclasses import dataclass, field, fields

from gridbayes.errors import Error

MOST_UPLOAD = 50_000_000  # bytes of data
MOST_TYPED = 2_000_000  # bytes of everything else


@dataclass(frozen=True)
class Job:
    """Each text is as it was typed, and is empty where it was left out."""

    model: str = ""
    name: str = ""
    where: str = ""
    drop_missing: bool = False
    sheet: str = ""
    decimal: str = ""
    plan: str = ""
    cost: str = ""
    describe: bool = False  # the page does not have these data's columns yet
    content: bytes = field(default=b"", repr=False)

    @classmethod
    def decode(cls, body: bytes) -> "Job":
        head, _, content = body.partition(b"\n")
        if len(content) > MOST_UPLOAD:
            raise Error(
                f"The data pass the workbench's limit of {MOST_UPLOAD // 10**6} MB. "
                "Use `gridbayes fit` on the command line, which takes more."
            )
        if len(head) > MOST_TYPED:
            raise Error(f"The model and the options pass the limit of {MOST_TYPED // 10**6} MB.")
        typed, kinds = read_json(head), {f.name: f.type for f in fields(cls)}
        if not isinstance(typed, dict) or any(
            type(v) is not kinds.get(k) for k, v in typed.items()
        ):
            raise Error("The request is not one that the workbench sends. Reload the page.")
        return cls(**typed, content=content)


def read_json(text: bytes) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None
