"""Analysis gives reasons, and results give them words."""

import ast
from pathlib import Path

import gridbayes.analysis
from gridbayes.analysis.refusal import Reason
from gridbayes.results.refusals import SENTENCES


def test_every_reason_has_a_sentence():
    assert set(SENTENCES) == set(Reason)


def test_analysis_holds_no_sentence():
    found = []
    for path in Path(gridbayes.analysis.__file__).parent.rglob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        texts = (n.value for n in nodes if isinstance(n, ast.Constant) and n not in docstrings)
        found += [text for text in texts if isinstance(text, str) and len(text.split()) > 3]
    assert not found
