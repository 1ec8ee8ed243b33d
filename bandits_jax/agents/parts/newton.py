"""Maximum likelihood for multinomial-logit models, by damped Newton steps."""

from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from bandits_jax.agents.parts.history import History
from bandits_jax.agents.parts.shared import joint_features, unit_arms
from bandits_jax.core import Context, Pytree, field

__all__ = ["Refitted", "choice_features", "choice_loss", "choice_probabilities", "minimise"]

Fit = Callable[[Array, Any], tuple[Array, Array, Array]]
"""(θ, some rows) to their loss, its gradient and its Hessian."""


class Refitted(Pytree):
    """The settings of a choice model that is refitted to its history every so often.

    Attributes:
        every: The rounds between refits.
        steps: The Newton steps in each.
        capacity: The most rounds that the history holds.
    """

    _: KW_ONLY
    every: int = field(default=100, static=True, at_least=1)
    steps: int = field(default=2, static=True, at_least=1, at_most=100)
    capacity: int = field(default=10_000, static=True, at_least=1, at_most=10**8)

    @property
    def upkeep_period(self) -> int:
        return self.every


def choice_features(context: Context) -> Array:
    """Each arm's x, `[K, d]`."""
    return joint_features(unit_arms(context))


def choice_probabilities(utilities: Array) -> Array:
    """The probability of each option along the last axis, when one more has utility 0."""
    return jnp.exp(utilities - _log_total(utilities)[..., None])


def choice_loss(utilities: Array, chosen: Array) -> Array:
    """The negative log-likelihood of one-hot choices; all zeros is the option with utility 0."""
    return _log_total(utilities) - (utilities * chosen).sum(-1)


def _log_total(utilities: Array) -> Array:
    return jnp.logaddexp(0, jax.nn.logsumexp(utilities, -1))


def minimise(history: History, fit: Fit, ridge: Any, start: Array, steps: int) -> Array:
    """Newton steps on the history's loss + ridge·|θ|²/2, each halved until that does not rise."""

    def loss(point: Array) -> Array:
        return history.total(lambda rows: fit(point, rows)[0]) + ridge * point @ point / 2

    def step(_: Array, point: Array) -> Array:
        before, gradient, hessian = history.total(lambda rows: fit(point, rows))
        direction = jnp.linalg.solve(
            hessian + ridge * jnp.eye(len(point)), gradient + ridge * point
        )
        limit = (before + ridge * point @ point / 2) * (1 + 1e-5)  # allows for its own rounding

        def too_far(length: Array) -> Array:
            return (loss(point - length * direction) > limit) & (length > 1e-4)

        return point - lax.while_loop(too_far, lambda x: x / 2, jnp.ones(())) * direction

    with jax.default_matmul_precision("highest"):
        return lax.fori_loop(0, steps, step, start)
