"""One lesson as HTML. Each kind of fenced block is read here, and laid out in blocks.html."""

import inspect
import re
import tomllib
from collections.abc import Sequence
from textwrap import dedent
from typing import Any

from markupsafe import Markup
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name
from pygments.util import ClassNotFound

from gridbayes.course.book.lesson import Lesson, blame
from gridbayes.course.book.prose import Prose
from gridbayes.course.simulator import Simulator
from gridbayes.errors import Error


class Article:
    def __init__(self, lesson: Lesson, course: Sequence[Lesson], macros: Any) -> None:
        self.lesson, self._macros = lesson, macros
        self.simulators: dict[str, type[Simulator]] = {}  # by address, as in globe.simulator.Globe
        self._quizzes = 0
        numbered = [other for other in course if other.number]
        names = {
            "LESSONS": numbered,
            "contents": lambda: macros.contents(numbered),
            "all_checks": lambda: macros.all_checks([each for each in course if each.checks]),
        }
        self._prose = Prose(lesson, names, self._fence)
        self.html = self._prose.blocks(lesson.text)
        self.headings = self._prose.headings
        with blame(lesson.folder, "lesson.md"):
            if clash := {kind.slug() for kind in self.simulators.values()} & set(self.headings):
                raise Error(f"A heading and a simulator are both called {clash.pop()}. Rename one.")

    def _fence(self, kind: str, argument: str, body: str) -> Any:
        prose, macros = self._prose, self._macros
        match kind:
            case "equation":
                return self._equation(**tomllib.loads(body))
            case "predict":
                return self._predict(**tomllib.loads(body))
            case "recap":
                return self._recap(**tomllib.loads(body))
            case "simulator":
                return self._simulator(prose.evaluate(argument), body)
            case "figure":
                return macros.figure(prose.evaluate(argument), prose.inline(body))
            case "source":
                return macros.listing(coloured(self._source(argument)), prose.inline(body))
            case "reveal":
                return macros.reveal(prose.inline(argument), prose.blocks(body))
            case "note":
                return macros.note(prose.inline(argument), prose.blocks(body))
        try:
            return macros.listing(coloured(body, "python" if kind == "bayes" else kind), "")
        except ClassNotFound:
            raise Error(
                f"“{kind}” is no kind of block and no language. Check its spelling."
            ) from None

    def _equation(
        self, tex: str | list[str], reading: str, code: str, symbols: list[list[str]]
    ) -> Any:
        """`tex` may be a list of pieces, between which a narrow screen breaks the line."""
        prose, source = self._prose, self._source(code)
        pieces = [prose.maths(piece, True) for piece in ([tex] if isinstance(tex, str) else tex)]
        glossary = [(prose.maths(symbol), prose.inline(meaning)) for symbol, meaning, *_ in symbols]
        names = [(name, prose.maths(row[0])) for row in symbols for name in row[2:]]
        for name, _ in names:
            if not re.search(rf"(?<!\w){re.escape(name)}(?!\w)", source):
                raise Error(f"The source of {code} has no {name}. Use the name that the code uses.")
        return self._macros.equation(
            pieces, prose.inline(reading), glossary, coloured(source), names
        )

    def _predict(
        self,
        question: str,
        answer: str | float,
        explanation: str,
        choices: Sequence[str] = (),
        unit: str = "share",
    ) -> Any:
        """With choices the answer is one of them; without, it is Python that gives a number."""
        prose = self._prose
        self._quizzes += 1
        if choices and answer not in choices:
            raise Error(f"The answer “{answer}” is not among the choices. Copy it exactly.")
        value = choices.index(str(answer)) if choices else float(prose.evaluate(str(answer)))
        return self._macros.predict(
            f"predict-{self._quizzes}",
            prose.inline(question),
            [prose.inline(choice) for choice in choices],
            f"{value:.12g}",
            unit,
            prose.blocks(explanation),
        )

    def _recap(self, build: str, check: str, decide: str) -> Any:
        return self._macros.recap(*map(self._prose.inline, (build, check, decide)))

    def _simulator(self, kind: type[Simulator], how_to_read: str) -> Any:
        if not how_to_read.strip():
            raise Error("Say how to read the simulator, in the body of its block.")
        if kind.slug() in (other.slug() for other in self.simulators.values()):
            raise Error("A page can show a simulator once. Subclass it under another name.")
        # The address is the same wherever the lesson's folder is, so that builds are identical.
        root = self.lesson.package.rpartition(".")[0]
        module = kind.__module__.removeprefix(f"{root}.").removeprefix("gridbayes.course.lessons.")
        address = f"{module}.{kind.__name__}"
        self.simulators[address] = kind
        return self._macros.simulator(kind(), address, self._prose.blocks(how_to_read))

    def _source(self, names: str) -> str:
        """The real source of functions or classes, named with commas between."""
        found = self._prose.evaluate(f"[{names}]")
        unwrapped = (getattr(each, "fget", None) or getattr(each, "func", each) for each in found)
        return "\n\n".join(dedent(inspect.getsource(each)) for each in unwrapped)


def coloured(source: str, language: str = "python") -> Markup:
    return Markup(
        highlight(source, get_lexer_by_name(language or "text"), HtmlFormatter(nowrap=True))
    )
