"""What it takes to get the same answer again."""

from markupsafe import Markup

from gridbayes import __version__
from gridbayes.charts import join, tag
from gridbayes.report.pieces import facts, paragraph, prose
from gridbayes.results.posterior import Posterior


def section(posterior: Posterior, plan: object, cost: float | None) -> Markup:
    about, summary = posterior.description, posterior.summary()
    entries: dict[str, object] = {}
    if about.data:
        rows, columns, digest = about.data
        entries = {"Data": rows, "Columns": ", ".join(columns)}
        entries["SHA-256 of their values"] = tag("code", digest)
    entries["Software"] = f"gridbayes {__version__}"
    entries["Method"] = prose(f"{summary.method} {summary.accuracy}")
    if command := about.command(plan, cost):
        entries["Command"] = tag("code", command)
    if not about.is_all_text:
        return join(paragraph("Run the Python code that made this fit again."), facts(entries))
    return join(
        paragraph(
            "Save this model as `model.bayes`. With the same data it gives the same figures."
        ),
        tag("pre", tag("code", posterior.model.strip("\n"))),
        facts(entries),
    )
