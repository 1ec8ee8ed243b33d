"""A single ridge regression on plain vectors, kept as a square root."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve_triangular

from bandits_jax.core.numerics import Sum, dot

__all__ = ["Root", "RootRidge"]

_MOST_MULTIPLIED = 512  # up to here, a matrix product is the quicker running sum


class Root(NamedTuple):
    """θ, and a triangular `root` S with SS' = A⁻¹, under Carlson's (1973) update.

    SS' cannot turn indefinite, as A⁻¹ itself does in float32 on large, collinear features.
    """

    theta: Array
    root: Array

    def update(self, x: Array, reward: Array, noise: Any = 1.0) -> "Root":
        """The posterior after `reward`, whose noise has the variance `noise`."""
        whitened = dot(x, self.root)
        lower = noise + _sums_before(whitened * whitened)
        upper = lower + whitened * whitened
        weighted = self.root * whitened[None]
        earlier = _sums_before(weighted) * (whitened / jnp.sqrt(lower * upper))[None]
        # While a column shrinks slowly, subtracting its change keeps more digits than scaling it.
        kept = jnp.sqrt(lower / upper)[None]
        lost = (whitened * whitened / upper)[None] / (1 + kept)
        root = jnp.where(
            kept > 0.5, self.root - (self.root * lost + earlier), self.root * kept - earlier
        )
        error = reward - (self.theta * x).sum()
        return Root(self.theta + weighted.sum(1) * (error / upper[-1]), root)


def _sums_before(array: Array) -> Array:
    """For each column, the sum of those before it."""
    size = array.shape[-1]
    if size <= _MOST_MULTIPLIED:
        return dot(array, jnp.triu(jnp.ones((size, size)), 1))
    return jnp.cumsum(jnp.roll(array, 1, -1).at[..., 0].set(0), -1)


class RootRidge(NamedTuple):
    """A `Root`, with the sums [A | Σrx] from which `refresh` mends it.

    Call that every hundred rounds or so: longer sums of one repeated x drift one way, by enough to
    make A indefinite. If that has happened, `refresh` leaves the root as it is.
    """

    solved: Root
    recent: Array
    earlier: Sum

    @classmethod
    def prior(cls, size: int, ridge: Any) -> Self:
        ridge = jnp.asarray(ridge, float)
        solved = Root(jnp.zeros(size), jnp.eye(size) / jnp.sqrt(ridge))
        return cls(solved, ridge * jnp.eye(size, size + 1), Sum.zeros((size, size + 1)))

    def predict(self, x: Array) -> tuple[Array, Array]:
        """θ·x and x'A⁻¹x for each row of `x`."""
        return (x * self.solved.theta[None]).sum(1), (dot(x, self.solved.root) ** 2).sum(1)

    def update(self, x: Array, reward: Array, noise: Any = 1.0) -> "RootRidge":
        recent = self.recent + x[:, None] * (jnp.append(x, reward) / noise)[None]
        return RootRidge(self.solved.update(x, reward, noise), recent, self.earlier)

    def refresh(self) -> "RootRidge":
        sums = self.earlier.add(self.recent)
        # Keep the prior from drowning in the rounding of the sums, where features are collinear.
        gram, moment, eye = sums.value[:, :-1], sums.value[:, -1], jnp.eye(len(sums.value))
        gram *= 1 + 256 * jnp.finfo(gram.dtype).eps * eye
        root = solve_triangular(jnp.linalg.cholesky(gram), eye, lower=True).T
        theta = self.solved.theta
        theta += dot(root, dot(moment - dot(gram, theta), root))
        mended, sound = Root(theta, root), jnp.isfinite(root).all()
        solved = jax.tree.map(lambda new, old: jnp.where(sound, new, old), mended, self.solved)
        return RootRidge(solved, jnp.zeros_like(self.recent), sums)
