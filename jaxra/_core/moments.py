"""Second moments, held as their square root."""

import dataclasses
import math
from collections.abc import Callable, Iterable
from typing import Any, Literal

from jax import Array
from jax.typing import ArrayLike, DTypeLike

from jaxra._core import checks
from jaxra._core.axes import BatchAxes
from jaxra._core.block import Block, stack
from jaxra._core.covariance import blocks_from_covariance
from jaxra._core.estimation import Estimation
from jaxra._core.observations import ALWAYS_SHRUNK, Observations, blocks_to_scale, combine, combined
from jaxra._core.scatter import Scatter, checked_pieces
from jaxra._engine import entry, memory, program, xp
from jaxra._engine.deferred import Deferring, original
from jaxra._engine.trees import Shape, all_finite, is_transformed, map_batch, nan_unless, record
from jaxra._linalg.basics import adjoint


@record
class Moments(Deferring):
    """The second moments of predictors x and responses y, which every method takes.

    They are held as a factor F with S = F Fᴴ, whose condition number is the square root of S's.
    Leading axes are a batch. Build them with `from_data`, `from_covariance`, `jaxra.welch`,
    `jaxra.multitaper` or a `StateSpace`.

    Attributes
    ----------
    frequencies
        For a spectrum, the frequency of each batch element. Otherwise None.
    """

    x: Block
    y: Block | None = None
    frequencies: Array | None = None
    estimation: Estimation | None = None
    fs: Array | None = None  # of a model's spectrum, for each batch element
    axes: BatchAxes | None = None  # of a model's parameters, if they had labels

    @classmethod
    @entry
    def from_data(
        cls,
        x: ArrayLike,
        y: ArrayLike | None = None,
        center: bool = True,
        standardize: bool | Literal["x", "y"] = False,
        given: ArrayLike | None = None,
        dtype: DTypeLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> "Moments":
        """Sample covariances, divided by n − 1.

        Parameters
        ----------
        x, y
            Tables of shape (..., samples, variables), real or complex. A 1-D array is one
            variable. Rows match by position, and batch axes broadcast.
        center
            Whether to remove the means.
        standardize
            Which blocks to scale to unit variance: "x", "y", True for both, or False.
        given
            A table of conditions to regress out of both blocks, for partial analysis. Explained
            shares remain shares of the variance before that.
        dtype
            float32 for single precision. The default is float64, whatever the tables' type.
        sample_weight
            How many times each row counts, so that n is their sum. Weights whose mean is below 1,
            such as shares, are first scaled to a mean of 1.
        """
        # The tables may be most of the memory, and checking the blocks waits until they are read.
        observations = Observations.checked(
            x, y, given, center, standardize, dtype, borrow=True, sample_weight=sample_weight
        )
        return cls(*observations.blocks())

    @classmethod
    @entry
    def from_chunks(
        cls,
        chunks: Iterable[Any],
        *,
        center: bool = True,
        standardize: bool | Literal["x", "y"] = False,
        dtype: DTypeLike | None = None,
    ) -> "Moments":
        """`from_data` for more rows than memory holds, and as accurate. It cannot be traced.

        Parameters
        ----------
        chunks
            A list or a generator, which is read once. Each item has any number of rows, and is a
            table of x, or a tuple (x, y) or (x, y, given).
        """
        checks.option("center", center, (True, False))
        blocks_to_scale(standardize, has_y=True)  # A mistake should not wait for the last chunk.
        checks.working_type(dtype)
        scatter, widths = Scatter.of(checked_pieces(chunks), bool(center), dtype)
        blocks = scatter.blocks(widths, checks.working_type(dtype, scatter.factor).name)
        return cls(*combine(blocks, blocks_to_scale(standardize, "y" in widths), False))

    @classmethod
    @entry
    def from_covariance(
        cls,
        sxx: ArrayLike,
        syx: ArrayLike | None = None,
        syy: ArrayLike | None = None,
        *,
        dtype: DTypeLike | None = None,
    ) -> "Moments":
        """Moments from covariance or cross-spectral matrices, with Syx = E[y xᴴ].

        Together they must be Hermitian and positive semi-definite. Forming them has already
        cost half the digits of the weakest directions, so prefer `from_data` if there is data.
        """
        return cls(*blocks_from_covariance(sxx, syx, syy, dtype))

    @property
    def batch_shape(self) -> Shape:
        return original(self).x.batch_shape

    @property
    def dof(self) -> Array | None:
        """For an estimated spectrum, how many independent segments each element is worth.

        This allows for overlap, tapers and bands, if the spectrum is flat across each. A χ² has
        twice as many, except at zero and the Nyquist frequency. For other moments it is None.
        """
        return self.estimation and self.estimation.dof

    @property
    @entry
    def sxx(self) -> Array:
        """E[x xᴴ], of shape (..., x variables, x variables)."""
        return _product(self.x.factor, self.x.factor)

    @property
    @entry
    def syx(self) -> Array:
        """E[y xᴴ], of shape (..., y variables, x variables)."""
        return _product(responses(self, "syx").factor, self.x.factor)

    @property
    @entry
    def syy(self) -> Array:
        """E[y yᴴ], of shape (..., y variables, y variables)."""
        factor = responses(self, "syy").factor
        return _product(factor, factor)

    @entry
    def standardized(self) -> "Moments":
        """Correlations, or for a spectrum coherencies. A constant variable stays zero."""
        return dataclasses.replace(
            self,
            x=_each(Block.standardized, self.x),
            y=self.y and _each(Block.standardized, self.y),
        )

    @entry
    def weighted(self, x: ArrayLike | None = None, y: ArrayLike | None = None) -> "Moments":
        """Multiply each variable of a block by a positive weight, such as √cos(latitude).

        As after standardising, a fit's coefficients and predictions keep the data's own units.
        """
        block = self.y if y is None else responses(self, "A weight for y")
        return dataclasses.replace(
            self, x=_weighted("x", self.x, x), y=block and _weighted("y", block, y)
        )

    @entry
    def joint(self) -> "Moments":
        """[y, x] as a single block, for PCA."""
        x = self.x if self.y is None else _each(stack, self.y, self.x)
        return dataclasses.replace(self, x=x, y=None)

    @entry
    def truncated(
        self, x_rank: int | None = None, y_rank: int | None = None, rtol: float | None = None
    ) -> "Moments":
        """Keep the leading principal components of each block.

        `x_rank` and `y_rank` are the most to keep. `rtol` drops, in both blocks, those whose
        standard deviation is no more than `rtol` times the first one's. Explained shares remain
        shares of the whole variance.
        """
        cut = checks.single("rtol", checks.fraction("rtol", 0.0 if rtol is None else rtol))

        def truncate(block: Block, name: str, rank: int | None) -> Block:
            if rank is None and rtol is None:
                return block
            rank = block.n_variables if rank is None else checked_rank(name, rank, block)
            if rtol is None and rank >= min(block.factor.shape[-2:]):
                return block
            return truncate_each(block, rank, cut)

        if x_rank is None and y_rank is None and rtol is None:
            return self
        whole = compacted(self)
        y = whole.y if y_rank is None else responses(whole, "y_rank")
        return dataclasses.replace(
            self, x=truncate(whole.x, "x_rank", x_rank), y=y and truncate(y, "y_rank", y_rank)
        )

    def __repr__(self) -> str:
        x, y = original(self).x, original(self).y
        if not hasattr(x.factor, "shape"):  # JAX also fills pytrees with placeholders.
            return f"Moments(x={x}, y={y})"
        return (
            f"Moments(x variables: {x.n_variables}, y variables: {y.n_variables if y else 0}, "
            f"batch: {self.batch_shape}, {x.factor.dtype})"
        )


def compacted(moments: Moments) -> Moments:
    """Before the blocks are decomposed: with the QR that `from_data` spares wider tables."""
    blocks = {name: block for name in "xy" if (block := getattr(moments, name))}
    variables = sum(block.n_variables for block in blocks.values())
    is_tall = ALWAYS_SHRUNK < variables < moments.x.factor.shape[-1] / 2
    if not is_tall or moments.estimation is not None or is_transformed(moments):
        return moments
    x, y = combined(blocks, "", True)
    return dataclasses.replace(moments, x=x, y=y)


def require_moments(value: Any, user: str) -> None:
    if not isinstance(value, Moments):
        raise ValueError(
            f"{user} takes Moments, but got {type(value).__name__}. "
            "Build them with jaxra.Moments.from_data(x, y)."
        )


def responses(moments: Moments, user: str) -> Block:
    require_moments(moments, user)
    if moments.y is None:
        raise ValueError(f"{user} needs y, but these Moments have only x. Pass y as well.")
    return moments.y


def checked_rank(name: str, rank: Any, block: Block) -> int:
    return checks.count_at_most(name, rank, block.n_variables, "the number of variables")


@program()
def _product(a: Array, b: Array) -> Array:
    remedy = "The methods do not need it. For a part, build Moments of fewer variables."
    memory.require(math.prod(a.shape[:-1]) * b.shape[-2] * a.itemsize, "This matrix", remedy)
    return a @ adjoint(b)


@program(0)
def _each(function: Callable[..., Block], *blocks: Block) -> Block:
    return map_batch(function, blocks, [block.batch_shape for block in blocks])


def _weighted(name: str, block: Block, weights: ArrayLike | None) -> Block:
    if weights is None:
        return block
    values = checks.positive(f"{name}'s weights", weights)
    if values.shape != (block.n_variables,):
        raise ValueError(
            f"{name}'s weights have shape {values.shape}. "
            f"Pass one for each of its {block.n_variables} variables."
        )
    return _multiply(block, values)


@program()
def _multiply(block: Block, weights: Array) -> Block:
    scale = nan_unless((weights > 0).all(), 1 / weights.astype(block.variance.dtype))
    return map_batch(Block.divided_by, (block, scale), (block.batch_shape, ()))


@program()
def truncate_each(block: Block, rank: Array, rtol: Array | float = 0.0) -> Block:
    """Truncate a batch, at one rank or at one for each element."""

    def truncate(block: Block, rank: Array) -> Block:
        valid = all_finite(block) & (rtol >= 0) & (rtol <= 1)
        return nan_unless(valid, block.truncated(rank, rtol))

    return map_batch(truncate, (block, rank), (block.batch_shape, xp.shape(rank)))
