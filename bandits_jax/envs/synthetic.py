"""Worlds whose rewards follow a known linear or logistic model."""

from typing import Any

import numpy as np

from bandits_jax.core import Environment
from bandits_jax.core.checks import check_flag, check_integer, check_real
from bandits_jax.core.numerics import generator
from bandits_jax.envs.subsets import Redraw
from bandits_jax.envs.table import About, from_arrays

__all__ = ["linear", "logistic"]

_USERS = 5_000
_POOL = 500


def linear(
    arms: int = 10, features: int = 10, noise: float = 0.5, seed: int = 0, redraw: bool = False
) -> Environment:
    """An arm's reward is θ·x plus normal noise, for its own θ and a user's x.

    There are 5,000 users. Each x and each θ is a random unit vector. Arms have no features.

    Args:
        arms: Their number.
        features: The length of x.
        noise: The noise's standard deviation.
        seed: Picks the users and the arms.
        redraw: Whether each trial draws its own arms, from a pool of 500 more.
    """
    return _world("linear", arms, features, seed, redraw, noise=noise)


def logistic(
    arms: int = 10, features: int = 10, scale: float = 4.0, seed: int = 0, redraw: bool = False
) -> Environment:
    """As `linear`, but a user clicks with probability sigmoid(`scale` · θ·x)."""
    return _world("logistic", arms, features, seed, redraw, scale=scale)


def _world(
    name: str, arms: int, features: int, seed: int, redraw: bool, **shape: Any
) -> Environment:
    arms = check_integer("arms", arms, at_least=1, at_most=20_000)
    features = check_integer("features", features, at_least=1, at_most=5_000)
    check_integer("arms × features", arms * features, at_most=2_000_000)
    draws = generator(check_integer("seed", seed, at_least=0), "synthetic")
    users, thetas = (
        draws.normal(size=(n, features))
        for n in (_USERS, arms + _POOL * check_flag("redraw", redraw))
    )
    users, thetas = (x / np.linalg.norm(x, axis=1, keepdims=True) for x in (users, thetas))
    expected = users @ thetas.T
    if "scale" in shape:
        expected = 0.5 + 0.5 * np.tanh(check_real("scale", shape["scale"]) * expected / 2)
    settings = {"arms": arms, "features": features, **shape, "seed": seed}
    world = from_arrays(users, expected, noise=shape.get("noise")).replace(
        about=About(name, settings)
    )
    return Redraw(world, arms) if redraw else world
