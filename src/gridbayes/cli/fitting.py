"""`gridbayes fit`."""

import json
import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from gridbayes.cli.progress import progress
from gridbayes.data import MAX_BYTES, Upload
from gridbayes.engine.selection import Selection
from gridbayes.errors import Error
from gridbayes.posterior import text
from gridbayes.posterior.answers import answer
from gridbayes.posterior.fitting import fit


@dataclass(frozen=True)
class Request:
    model: Path
    data: str | None
    selection: Selection
    conditions: list[str]
    as_json: bool
    report: Path | None
    by: str | None
    plan: str | None
    cost: float | None
    check: bool


def run(request: Request) -> str:
    """What to print."""
    data = (
        Upload("stdin", sys.stdin.buffer.read(MAX_BYTES + 1))
        if request.data == "-"
        else request.data
    )
    with progress():
        found, sections = _segments(request, data) if request.by else _single(request, data)
    return (
        json.dumps(found, indent=2, allow_nan=False) if request.as_json else "\n\n".join(sections)
    )


def _single(request: Request, data: Any) -> tuple[dict[str, Any], list[str]]:
    posterior = fit(request.model, data, **asdict(request.selection))
    found, extras = answer(posterior, request.conditions), list[object]()
    if request.conditions:
        lines = (
            f"P({condition}) = {text.percent(p)}" for condition, p in found["probabilities"].items()
        )
        extras.append("\n".join([*lines, *found["warnings"][len(posterior.warnings) :]]))
    plan: int | Path | None = None
    if request.plan is not None:
        plan = int(request.plan) if request.plan.isdecimal() else Path(request.plan)
        extras.append(worth := posterior.value_of(plan))
        found["value_of"] = {k: getattr(worth, k) for k in ("value", "error", "observations")}
    if request.cost is not None:
        extras.append(size := posterior.sample_size(request.cost, 1 if plan is None else plan))
        found["sample_size"] = {k: getattr(size, k) for k in ("size", "value", "cost", "net")}
    if request.check:
        extras += [check := posterior.check(), priors := posterior.sensitivity()]
        found["check"] = {
            "flagged": check.flagged,
            "coverage": check.coverage,
            "surprises": list(map(asdict, check.surprises)),
        }
        found["sensitivity"] = {
            "flips": priors.flips,
            "variations": list(map(asdict, priors.variations)),
        }
    if request.report:
        posterior.report(request.report, plan, request.cost)
        extras.append(f"Wrote {request.report}.")
    return found, [] if request.as_json else [str(part) for part in (posterior, *extras)]


def _segments(request: Request, data: Any) -> tuple[dict[str, Any], list[str]]:
    from gridbayes.posterior.segments import fit_by

    assert request.by
    if data is None:
        raise Error("--by needs data to split. Give a data file after the model.")
    if request.report or request.plan or request.cost is not None or request.check:
        raise Error(
            "--report, --plan, --cost and --check are for one fit. Pick a segment with --where instead of --by."
        )
    segments = fit_by(
        request.model, data, request.by, prob=request.conditions, **asdict(request.selection)
    )
    return segments.to_dict(), [] if request.as_json else [str(segments)]
