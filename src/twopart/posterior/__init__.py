"""From a model's terms, priors and observations to a compiled log density.

Read in this order:

- `separation.py` splits the model into posteriors that share no parameter.
- `rows.py` gives each piece of the likelihood its rows, reduced to as few as say the same.
- `posterior.py` records one posterior on a tape, step by step.
- `values.py` knows where the coefficients of each block are on that tape.
- `whitening.py` is the change of variables for group effects and other large sets of levels.
- `independent.py` finds the levels that the sampler can renew one by one.
- `series.py` does the same for effects in time; `bases.py` and `waves.py`, for smooths and fields.
- `approximations.py` has the normal approximations that whitening is built around.
- `program.py` lays the tape and the rows out in memory for the compiled code in `tape/`.

The words used here:

- A *part* is a parameter of the outcome's law with a predictor: the level, a gate, a dispersion.
  The *levels* of a category or a grouping are something else: its values.
- A *block* is columns × coefficients, and a predictor is a sum of blocks. A block's *owner* is the
  name under which its coefficients are found.
- A *piece* is a factor of the likelihood: one kernel, on the rows that it applies to.
- The *tape* is recorded arithmetic, from the sampler's *coordinates* to parameters and priors.
  Compiled code runs it forward for values and backward for gradients, eight *lanes* at a time.
"""

from twopart.posterior.posterior import Posterior
from twopart.posterior.separation import separate_posteriors

__all__ = ["Posterior", "separate_posteriors"]
