"""The contract between a compiled log density and the samplers that call it."""

from numba import types

from twopart.compiled.kernel import DOUBLES, INTEGER, INTEGERS, caller

# code, workspace, points, their number, log densities, gradients, whether gradients are wanted
DENSITY_SIGNATURE = types.void(INTEGERS, DOUBLES, DOUBLES, INTEGER, DOUBLES, DOUBLES, INTEGER)
call_density = caller(DENSITY_SIGNATURE)
# A multiple of this is the log density outside the support: an edge, and not a failed step.
WALL = -1.234567e290
