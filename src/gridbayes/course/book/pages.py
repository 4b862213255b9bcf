"""The whole course as files, the same for the local server and for a static host."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from gridbayes.charts import stylesheet
from gridbayes.course.book.article import Article
from gridbayes.course.book.lesson import discover
from gridbayes.course.book.prose import show
from gridbayes.course.exchange import MOST_ACTIONS

HERE = Path(__file__).parent


class Book:
    """`static` pages run their simulators in the reader's browser; others ask their server."""

    def __init__(self, lessons: Path | None = None, static: bool = False) -> None:
        self.lessons = discover(lessons)
        self._templates = Environment(
            loader=FileSystemLoader(HERE / "templates"),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        numbered = [lesson for lesson in self.lessons if lesson.number]
        self._templates.globals |= {"course": numbered, "static": static, "show": show}
        macros = self._templates.get_template("blocks.html").module
        self.articles = [Article(lesson, self.lessons, macros) for lesson in self.lessons]
        self.simulators = {at: kind for a in self.articles for at, kind in a.simulators.items()}

    def files(self) -> dict[str, bytes]:
        """Every page and asset, by its path from the site's root."""
        assets = {f"assets/{path.name}": path.read_bytes() for path in HERE.glob("assets/[!.]*.*")}
        assets["assets/course.css"] = stylesheet().encode() + assets["assets/course.css"]
        return assets | {a.lesson.page: self._lesson_page(a).encode() for a in self.articles}

    def page(self, title: str, body: Markup, *, root: str = "", head: Markup | str = "") -> str:
        """Any other page in the course's frame. `root` leads from it to the site's root."""
        template = self._templates.get_template("page.html")
        return template.render(title=title, body=body, root=root, head=head, lesson=None)

    def _lesson_page(self, article: Article) -> str:
        lesson, style = article.lesson, article.lesson.folder / "style.css"
        at = self.lessons.index(lesson)
        return self._templates.get_template("lesson.html").render(
            root="",
            title=lesson.title,
            lesson=lesson,
            article=article,
            style=Markup(style.read_text("utf-8-sig")) if style.exists() else "",
            previous=self.lessons[at - 1] if at else None,
            next=self.lessons[at + 1] if at + 1 < len(self.lessons) else None,
            most_actions=MOST_ACTIONS,
        )
