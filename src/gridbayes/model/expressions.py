"""Reading one expression. Python's parser finds its structure; nothing is ever executed."""

import ast
import re
import unicodedata
import warnings
from functools import reduce
from itertools import accumulate, pairwise

from gridbayes.errors import ModelError
from gridbayes.model.functions import FUNCTIONS, STATISTICS
from gridbayes.model.syntax import Call, Constant, Expression, Name, Place, listing, suggest

MAX_NESTING = 50
MAX_OPERATORS = 200

SYMBOLS: dict[type, str] = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**",
    ast.Gt: ">", ast.GtE: ">=", ast.Lt: "<", ast.LtE: "<=", ast.Eq: "==", ast.NotEq: "!=",
    ast.And: "and", ast.Or: "or", ast.Not: "not", ast.USub: "negative",
}
TOKEN = re.compile(
    r"""(?P<text>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')|(?P<comment>\#.*)"""
    r"|(?P<number>[0-9][0-9A-Za-z_.]*)|(?P<name>`[^`]+`|[^\W\d]\w*)"
)
# What a word processor or a PDF puts in place of plain symbols.
TYPESET = str.maketrans("−–×∼“”‘’\t\xa0", "--*~\"\"''  ")


class Line:
    """One line, with a masked copy in which names and texts are underscores of the same length.

    Python parses the mask, so `lambda` and `` `unit price` `` are names like any other.
    """

    def __init__(self, number: int, text: str) -> None:
        self.number, self.text = number, unicodedata.normalize("NFC", text).replace("\t", " ")
        self.mask = TOKEN.sub(_masked, self.text.translate(TYPESET)).rstrip()
        self.text = self.text[: len(self.mask)]
        self.depths = list(accumulate((c in "([") - (c in ")]") for c in self.mask))
        if max(self.depths, default=0) > MAX_NESTING:
            raise self.place(0, 1).error(f"Brackets nest past the limit of {MAX_NESTING}.")

    def place(self, start: int, end: int) -> Place:
        return Place(self.number, self.text, start, end)

    def read(self, start: int = 0, end: int | None = None) -> "Reader":
        return Reader(self, start, len(self.mask) if end is None else end)


def _masked(token: re.Match[str]) -> str:
    if token.lastgroup == "comment":
        return ""
    keep = token.lastgroup == "number" or token[0] in ("and", "or", "not")
    return token[0] if keep else "_" * len(token[0])


class Reader:
    """Turns Python's syntax tree for a stretch of a line into ours, refusing all else."""

    def __init__(self, line: Line, start: int, end: int) -> None:
        source = line.mask[start:end].lstrip()
        self.line, self.offset = line, end - len(source)
        whole = line.place(self.offset, end)
        if not source:
            raise whole.error("Something is missing here. Write a number, a name or a formula.")
        if odd := re.search(r"[^ -~]|[\"'`\\]", source):
            at = self.offset + odd.start()
            raise line.place(at, at + 1).error(
                "This character cannot stand here. Close any quote, and put odd names in backticks."
            )
        is_list = re.fullmatch(
            r"\[(?:\s*[-+]?[\w.]+(?:(?<=[eE])[-+]\d+)?\s*(?:,|(?=\])))*\s*\]\s*", source
        )
        if (
            not is_list
            and len(re.findall(r"\*\*|[-+*/<>=,(\[@%&|^~]|\.\s*_|and|or|not", source))
            > MAX_OPERATORS
        ):
            raise whole.error(f"This passes the limit of {MAX_OPERATORS} operators. Split it up.")
        try:
            with warnings.catch_warnings(action="ignore"):
                self.tree = ast.parse(source, mode="eval").body
        except SyntaxError as error:
            at = min(self.offset + max((error.offset or 1) - 1, 0), end - 1)
            raise line.place(at, at + 1).error(
                "This cannot be read. Check the brackets and commas, write `2 * x` for a product "
                "and `==` for a comparison, and put a name with spaces in backticks."
            ) from None

    def place(self, node: ast.expr | ast.keyword) -> Place:
        return self.line.place(
            self.offset + node.col_offset, self.offset + (node.end_col_offset or 0)
        )

    def expression(self, node: ast.expr | None = None) -> Expression:
        node = node or self.tree
        place, read = self.place(node), self.expression
        match node:
            case ast.Constant(value=int() | float()):
                return Constant(place, self._number(node))
            case ast.Name():
                word = str(place)
                if word[0].translate(TYPESET) in "\"'":
                    return Constant(place, re.sub(r"\\(.)", _unescaped, word[1:-1]))
                return Name(place, word.strip("`"))
            case ast.Subscript(value=ast.Name() as group, slice=index):
                return self._member(place, read(group), read(index))
            case ast.UnaryOp(op=ast.UAdd(), operand=operand):
                return read(operand)
            case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float()) as number):
                return Constant(place, -self._number(number))
            case ast.UnaryOp(op=op, operand=operand) if type(op) in SYMBOLS:
                return Call(place, SYMBOLS[type(op)], (read(operand),))
            case ast.BinOp(op=ast.BitXor()):
                raise place.error("Write a power as `x**2`.")
            case ast.BinOp(op=op, left=left, right=right) if type(op) in SYMBOLS:
                return Call(place, SYMBOLS[type(op)], (read(left), read(right)))
            case ast.BoolOp(op=op, values=values):
                return _chain(place, SYMBOLS[type(op)], [read(value) for value in values])
            case ast.Compare(left=left, ops=ops, comparators=rest):
                pairs = zip(ops, pairwise(map(read, [left, *rest])), strict=True)
                return _chain(place, "and", [Call(place, SYMBOLS[type(o)], ab) for o, ab in pairs])
            case ast.Call(func=ast.Name()):
                return self._function(node)
        raise place.error(
            "This is not part of the model language, which has numbers, names, + - * / **, "
            f"comparisons, and, or, not, and the functions {', '.join([*FUNCTIONS, *STATISTICS])}."
        )

    def data(self) -> Expression:
        """An expression, or a list of numbers or of labels."""
        if not isinstance(self.tree, ast.List):
            return self.expression()
        items = []
        for item in map(self.expression, self.tree.elts):
            if isinstance(item, Name) and item.name in ("True", "False"):
                item = Constant(item.place, float(item.name == "True"))
            if not isinstance(item, Constant) or isinstance(item.value, tuple):
                raise item.place.error('A list holds numbers, or labels in quotes such as "A".')
            items.append(item.value)
        if not items:
            raise self.place(self.tree).error("This list is empty. Put the data in it.")
        return Constant(self.place(self.tree), tuple(items))

    def call(self, signatures: dict[str, tuple[str, ...]], kind: str) -> Call:
        """A family or a suffix, with arguments given by position or by name."""
        node, place = self.tree, self.place(self.tree)
        if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Name)):
            example = next(f"{name}({', '.join(args)})" for name, args in signatures.items())
            raise place.error(f"A {kind} belongs here, such as `{example}`.")
        name = str(self.place(node.func))
        if name not in signatures:
            fix = suggest(name, signatures, f"Choose from {listing(signatures, 30)}.")
            raise self.place(node.func).error(f"There is no {kind} called `{name}`. {fix}")
        wanted = signatures[name]
        given = dict(zip(wanted, node.args, strict=False))
        for keyword in node.keywords:
            given[str(self.place(keyword)).partition("=")[0].strip()] = keyword.value
        if set(given) != set(wanted) or len(node.args) + len(node.keywords) != len(wanted):
            raise place.error(f"The arguments do not match. Write `{name}({', '.join(wanted)})`.")
        return Call(place, name, tuple(self.expression(given[arg]) for arg in wanted))

    def _function(self, node: ast.Call) -> Call:
        name, place = str(self.place(node.func)), self.place(node)
        if name not in FUNCTIONS and name not in STATISTICS:
            known = [*FUNCTIONS, *STATISTICS]
            usual = f"The functions are {', '.join(known)}; a distribution follows `~`, not `=`."
            fix = suggest(name, known, usual)
            raise self.place(node.func).error(f"There is no function called `{name}`. {fix}")
        count = FUNCTIONS[name][1] if name in FUNCTIONS else 1
        if node.keywords or (len(node.args) != count if count else len(node.args) < 2):
            raise place.error(f"Give `{name}` {count or '2 or more'} unnamed argument(s).")
        return Call(place, name, tuple(map(self.expression, node.args)))

    def _number(self, node: ast.Constant) -> float:
        assert isinstance(node.value, int | float)
        if node.value > 1e308:
            raise self.place(node).error("This number is too large. Use other units.")
        return float(node.value)

    @staticmethod
    def _member(place: Place, group: Expression, index: Expression) -> Name:
        match group, index:
            case Name(name=name), Name(name=word, index=None):
                return Name(place, name, word)
            case Name(name=name), Constant(value=str(label)):
                return Name(place, name, label, quoted=True)
            case Name(name=name), Constant(value=float(number)):
                return Name(place, name, f"{number:.15g}", quoted=True)
        raise place.error('The brackets take a column or a label, as in `p[group]` or `p["A"]`.')


def _unescaped(escape: re.Match[str]) -> str:
    return "\n" if escape[1] == "n" else escape[1]


def _chain(place: Place, operator: str, terms: list[Expression]) -> Expression:
    return reduce(lambda a, b: Call(place, operator, (a, b)), terms)


def parse_expression(text: str) -> Expression:
    if not isinstance(text, str):
        raise ModelError(f'Give the expression as text, such as "a - b", not {text!r:.40}.')
    return Line(0, " ".join(text.splitlines())).read().expression()
