import pytest

import gridbayes as gb


@pytest.fixture(scope="session")
def fit():
    """`gb.fit`, with "; " for a new line, so that a small model fits in a table of cases."""
    return lambda model, data=None, **options: gb.fit(model.replace("; ", "\n"), data, **options)


@pytest.fixture(scope="session")
def same():
    """Asserts that two posteriors have the same rows, figures and evidence."""

    def check(a, b):
        a, b = a.summary().to_dict(), b.summary().to_dict()
        assert a["rows"] == b["rows"]
        assert a["log_evidence"] == pytest.approx(b["log_evidence"], abs=1e-6)
        for part in ("parameters", "derived"):
            assert a[part] == {name: pytest.approx(q, abs=1e-6) for name, q in b[part].items()}

    return check
