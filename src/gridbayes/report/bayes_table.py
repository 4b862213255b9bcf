"""A Bayes table with its chart. It needs no engine, so the server can draw it at once."""

from markupsafe import Markup

from gridbayes.belief.bayes_table import HEADINGS, BayesTable
from gridbayes.charts import join
from gridbayes.report.pieces import shares, table


def bayes_table(found: BayesTable) -> Markup:
    series = {
        "prior": list(map(float, found.prior.values())),
        "posterior": list(map(float, found.posterior.values())),
    }
    return join(
        table("Bayes table", HEADINGS, found.rows()),
        shares("Before and after the evidence", list(map(str, found.prior)), series),
    )
