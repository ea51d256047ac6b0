"""The commands. Each imports the library only when it runs, so that help comes up at once."""

from cyclopts import App, Parameter

import twopart as tp
from twopart.cli.experiments import experiment, power
from twopart.cli.indices import index
from twopart.cli.models import fit, predict
from twopart.cli.trials import demo, trial

app = App(
    name="twopart",
    version=tp.__version__,
    help_format="plaintext",
    default_parameter=Parameter(negative=()),
    help="""Bayesian two-part models for outcomes with many exact zeros.

FILE is CSV, TSV, Excel, ODS, Parquet, Stata, SPSS or SAS; - is standard input. Examples:
  twopart demo
  twopart trial plots.xlsx --outcome weeds --treatment crop --block block
  twopart experiment ab.csv --outcome revenue --treatment arm
  twopart power pilot.csv --outcome revenue --lift 0.05 --solve size
  twopart index tows.csv --grid grid.csv --outcome density --time year
  twopart fit data.csv "y ~ x + (1|site)" --family hurdle_gamma""",
)
for command in (demo, trial, experiment, power, index, fit, predict):
    app.command(command)
