"""The command line: arguments in, text or JSON out. The engine loads only once it is needed."""

import io
import os
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from gridbayes import Error, __version__

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

Lessons = Annotated[Path | None, Option(metavar="DIR", help="A folder of your own lessons to add.")]


def _version(asked: bool) -> None:
    if asked:
        print(f"gridbayes {__version__}")
        raise typer.Exit


@app.callback()
def _gridbayes(
    version: Annotated[
        bool, Option("--version", callback=_version, help="Show the version.")
    ] = False,
) -> None:
    """From uncertainty to a decision with Bayes' theorem."""


@app.command()
def learn(
    port: Annotated[
        int, Option(min=0, max=65535, metavar="N", help="By default, any free port.")
    ] = 0,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the address.")] = False,
    lessons: Lessons = None,
) -> None:
    """Open the course and the workbench, on 127.0.0.1."""
    from gridbayes.web.server import serve

    serve(port, not no_browser, lessons)


@app.command()
def build(directory: Annotated[Path, Argument(metavar="DIR")], lessons: Lessons = None) -> None:
    """Write the course as a static site."""
    from gridbayes.web import site

    site.build(directory, lessons)


@app.command()
def examples(
    directory: Annotated[Path, Argument(metavar="DIR", help="Where to put them.")],
) -> None:
    """Copy the example models and their data into a folder."""
    from gridbayes.examples import copy

    files = copy(directory)
    print(*files, sep="\n")
    print(f"\nTry: gridbayes fit {shlex.join(map(str, files[:2]))}", flush=True)


@app.command(short_help="Fit a model to data, and decide.")
def fit(
    model: Annotated[Path, Argument(metavar="MODEL", help="A .bayes file.")],
    data: Annotated[
        str | None, Argument(metavar="DATA", help="CSV, xlsx, Parquet or JSON Lines; - is stdin.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON and nothing else.")] = False,
    report: Annotated[Path | None, Option(metavar="FILE", help="Write an HTML report.")] = None,
    prob: Annotated[
        list[str] | None,
        Option(metavar="EXPR", help='A probability to add, such as "a > b". May be repeated.'),
    ] = None,
    where: Annotated[
        str | None, Option(metavar="EXPR", help='Use only these rows, such as "age >= 18".')
    ] = None,
    by: Annotated[
        str | None, Option(metavar="COLUMN", help="Fit each label of this column separately.")
    ] = None,
    plan: Annotated[
        str | None,
        Option(
            metavar="N|FILE", help="Price more data: a number of rows, or a file of planned rows."
        ),
    ] = None,
    cost: Annotated[
        float | None,
        Option(metavar="AMOUNT", help="The cost of one observation; finds the best sample size."),
    ] = None,
    check: Annotated[
        bool, Option("--check", help="Add the predictive check and the priors' influence.")
    ] = False,
    drop_missing: Annotated[
        bool, Option("--drop-missing", help="Leave out rows with missing values.")
    ] = False,
    sheet: Annotated[str | None, Option(metavar="NAME", help="The sheet of a workbook.")] = None,
    decimal: Annotated[
        str | None,
        Option(metavar="MARK", help="The decimal mark, . or , if the file leaves it open."),
    ] = None,
) -> None:
    """Fit a model to data: the posterior and, if it has actions, the decision."""
    from gridbayes.cli.fitting import Request, run
    from gridbayes.engine.binding.selection import Selection

    selection = Selection(where, drop_missing, sheet, decimal)
    request = Request(model, data, selection, prob or [], as_json, report, by, plan, cost, check)
    print(run(request), flush=True)  # a closed pipe shows now, while Typer can still end quietly


def main() -> None:
    # The engine's matrices are small and it has threads of its own, so those of BLAS only compete.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for stream in (sys.stdout, sys.stderr):  # a console that lacks a character must not crash
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    try:
        app()
    except Error as error:
        from gridbayes.posterior.text import printable

        print(printable(str(error)), file=sys.stderr)
        sys.exit(2)
