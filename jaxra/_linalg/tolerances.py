"""The tolerances that are a power of the working precision's ε, each with its reason.

A power follows the precision: ε^½ is half of the digits, in float32 as in float64. A power near 1
is a modest multiple of rounding error: ε^¾ is 8,000 ε in float64, and 54 ε in float32.
"""

from typing import Any, NamedTuple

from jaxra._linalg.basics import epsilon


class Tolerance(NamedTuple):
    power: float

    def __call__(self, like: Any) -> float:
        """Its value for an array's type."""
        return self.at(epsilon(like))

    def at(self, rounding: float) -> float:
        """Its value for numbers that came with this ε."""
        return rounding**self.power


# Decompositions

# Values this close are tied. Dividing by a wider gap leaves half the digits.
TIED_VALUES = Tolerance(1 / 2)
# Below this ratio to the largest, an error of ε times the largest costs a third of the digits.
GRADED = Tolerance(0.3)
# The least ratio of eigenvalues that a Gram matrix gives with three quarters of the digits.
SQUARABLE = Tolerance(1 / 4)
# The least share of the first cross-covariance that PLS2's kernel algorithm may deflate it to.
DEFLATED = Tolerance(0.4)
# How far the data's rounding may turn a fit that has not removed the directions within it.
UNTRUNCATED = Tolerance(0.3)
# What rounding leaves of a column that lies in the span of others, as a share of its length.
IN_SPAN = Tolerance(3 / 4)
# The same for its squared length, taken from a Gram matrix, which has summed many products.
IN_SPAN_SQUARED = Tolerance(0.7)
# The least singular value of a factor with unit rows that its square root's derivative divides by.
SINGULAR_ROOT = Tolerance(1 / 2)
# A correlation this large is real, however inaccurate a block's one weakest axis may be.
SURE_CORRELATION = Tolerance(1 / 2)
# A nudge that is far above rounding error, and far below what any result shows.
NUDGE = Tolerance(3 / 4)
# The error of a solution by eigenvectors beyond which LU, which is stable, does better.
MODAL_ERROR = Tolerance(0.8)
# Noise that is added to keep a filter regular. Its square, and ε over it, are then equally small.
TRACE_OF_NOISE = Tolerance(1 / 3)

# Input

# Two numbers that the user computed, and meant to be equal, agree to half their digits.
MEANT_EQUAL = Tolerance(1 / 2)
# A negative eigenvalue that the rounding of a semi-definite matrix's sums can explain.
SEMIDEFINITE = Tolerance(2 / 3)
# Distances on a grid are differences of coordinates, which may have lost most of their digits.
EQUALLY_NEAR = Tolerance(0.3)

# Iterations

# A step this small is the last that rounding lets an iteration of many products take.
CONVERGED = Tolerance(2 / 3)
# A varimax rotation that gains less only follows the rounding error of the criterion.
WORTH_ROTATING = Tolerance(0.8)
# The least ridge, as a share of a variance, that keeps the elastic net's pivots positive.
LEAST_RIDGE = Tolerance(2 / 3)
# Sparse weights this close in size are copies, and rounding must not choose between them.
TIED_WEIGHTS = Tolerance(0.7)
# Two events on the elastic net's path this close are one, as the path is only that well known.
TIED_EVENTS = Tolerance(1 / 2)
# Likelihoods, or parameters, that differ by less are equal but for the rounding of long sums.
FLAT_LIKELIHOOD = Tolerance(3 / 4)
# The least eigenvalue of a Hessian with a unit diagonal that is a curvature, and not rounding.
FLAT_CURVATURE = Tolerance(1 / 2)
# The step that balances truncation against rounding in a difference formula of sixth order.
DIFFERENCE_STEP = Tolerance(1 / 7)
# The least distance, in correlation lengths, at which the correlation matrix keeps its digits.
FULLY_CORRELATED = Tolerance(0.2)

# Statistics

# A simulated statistic this close to the observed one is the same, reached by other arithmetic.
TIED_STATISTICS = Tolerance(1 / 2)
# A share this near 1 is a perfect fit, and is capped so that its logarithm stays finite.
PERFECT_FIT = Tolerance(3 / 4)
# A spread of transformed shares below this is rounding error, and must not be magnified.
NO_SPREAD = Tolerance(1 / 2)
