"""What every page must hold, and what a teacher's folder can do."""

import gzip
import posixpath
import re
from urllib.parse import urlsplit

import pytest

from gridbayes.course.book import Book, LessonError

BOOK = Book()
FILES = BOOK.files()
HEAD = '+++\nnumber = 5.5\ntitle = "Mine"\nquestion = "Why?"\n+++\n'
every_page = pytest.mark.parametrize("lesson", BOOK.lessons, ids=lambda lesson: lesson.name)


@every_page
def test_a_lesson_predicts_before_each_simulator_and_ends_in_a_recap(lesson):
    if lesson.number:
        blocks = re.findall(r'class="(predict|simulator|recap)\b', FILES[lesson.page].decode())
        assert re.fullmatch("(p+s)*p*r", "".join(block[0] for block in blocks))
        assert lesson.checks
        assert lesson.question.endswith("?")


@every_page
def test_no_markup_is_left_unrendered_and_ids_are_unique(lesson):
    html = FILES[lesson.page].decode()
    prose = re.sub(r"<(pre|code|style)\b.*?</\1>", "", html, flags=re.DOTALL)
    assert not re.findall(r"\{\{ |\\\(|\]\{\w+\}|\*\*|```|np\.float", prose)
    ids = re.findall(r' id="(.*?)"', prose)
    assert len(ids) == len(set(ids))


@every_page
def test_links_are_relative_and_lead_somewhere(lesson):
    for kind, link in re.findall(r'<(\w+)[^<>]* (?:href|src)="(.*?)"', FILES[lesson.page].decode()):
        target = urlsplit(link)
        if not (kind == "a" and target.scheme == "https") and link != "workbench/index.html":
            content = FILES[posixpath.normpath(target.path or lesson.page)]
            assert not target.fragment or f'id="{target.fragment}"'.encode() in content


@every_page
def test_a_page_with_every_asset_is_under_150_kb_gzipped(lesson):
    names = [lesson.page, *(name for name in FILES if name.startswith("assets/"))]
    assert sum(len(gzip.compress(FILES[name])) for name in names) < 150_000


@pytest.fixture
def write(tmp_path):
    def written(text, code="", name="mine", head=HEAD, encoding="utf-8"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "lesson.md").write_bytes((head + text).encode(encoding))
        (tmp_path / name / "lesson.py").write_text(code, "utf-8")
        return Book(tmp_path).files()[f"{name}.html"].decode()

    return written


def test_a_teachers_lesson_takes_its_place_by_number(write):
    html = write("Hello.")
    assert 'rel="prev" href="globe.html"' in html
    assert 'rel="next" href="decide.html"' in html
    assert "simulators.js" not in html


def test_prose_computes_formats_and_escapes(write):
    code = "from fractions import Fraction\nx, words = Fraction(2, 3), '<b>*a*'"
    html = write(r"{{ x }}, {{ x:.1% }} $5 {{ words }} `{{ x }}` \(\prior{p} = {{ 10**4 }}\)", code)
    assert "2/3, 66.7% $5 &lt;b&gt;*a* <code>{{ x }}</code> <math>" in html
    assert '<mrow class="prior"><mi>p</mi>' in html


def test_a_lesson_saved_by_notepad_is_the_same_lesson(write):
    html = write("Café.\r\n", head=HEAD.replace("\n", "\r\n"), encoding="utf-8-sig")
    assert "<p>Café.</p>" in html


EQUATION = (
    "```equation\ntex = '{}'\nreading = 'Twice.'\ncode = 'f'\nsymbols = [['y', 'it', '{}']]\n```"
)
DOUBLE = "def f(amount):\n    return 2 * amount\n"


def test_an_equation_quotes_the_real_source(write):
    html = write(EQUATION.format("2y", "amount"), DOUBLE)
    assert DOUBLE in re.sub("<.*?>", "", html)
    assert "<code>amount</code> is <math>" in html


@pytest.mark.parametrize(
    ("text", "code", "cause"),
    [
        (
            "",
            "from gridbayes.course import check\nCHECKS = [check('Sums', 1 + 1, 3)]",
            "“Sums” failed",
        ),
        (
            "",
            "from gridbayes.course import check\nCHECKS = [check('X', float('nan'), 3)]",
            "found nan",
        ),
        ("", "\n1 / 0", r"lesson.py, line 2\): ZeroDivisionError"),
        ("{{ missing }}", "", "'missing' is not defined"),
        (r"\(\frax{1}{2}\)", "", r"no LaTeX command \\frax"),
        (EQUATION.format("2y", "quantity"), DOUBLE, "has no quantity"),
        ("```equation\ntex = 'x'\n```", "", "reading"),
        ("```predict\nquestion='?'\nchoices=['a']\nanswer='b'\nexplanation=''\n```", "", "choices"),
        ("```simulater Coin\n```", "", "no kind of block"),
    ],
)
def test_a_fault_stops_the_build_and_says_where(write, text, code, cause):
    with pytest.raises(LessonError, match=f"mine.*{cause}"):
        write(text, code)


def test_a_missing_heading_a_taken_name_and_an_empty_folder_are_refused(write, tmp_path):
    with pytest.raises(LessonError, match="no lesson in"):
        Book(tmp_path)
    with pytest.raises(LessonError, match="is taken"):
        write("", name="globe")
    with pytest.raises(LessonError, match="number, title and question"):
        write("", head="# Title\n")
