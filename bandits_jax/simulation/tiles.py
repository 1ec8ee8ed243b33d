"""Runs as rectangles of trials × settings, played together on one or more devices."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
from jax import Array
from jax.sharding import Mesh
from jax.sharding import PartitionSpec as Split

from bandits_jax.core import Agent, Environment
from bandits_jax.core.numerics import over
from bandits_jax.simulation.logs import Trace
from bandits_jax.simulation.run import Keys, Run, Setup, Style
from bandits_jax.simulation.turns import take_turns

__all__ = ["Tile", "advance_tile", "choose_tile", "start_tile", "whole_tile"]

# What a round costs a tile, in units of what it costs each run; measured on the study's agents.
_TILE_COST = 3.0
_TRIAL_COST = 0.8

_WHOLE, _TRIALS, _SETTINGS, _RUNS = (
    Split(),
    Split("trials"),
    Split("settings"),
    Split("trials", "settings"),
)


class Tile(NamedTuple):
    """How many trials and settings play together. The settings of a trial share its draws."""

    trials: int
    settings: int

    def needed(self, trials: int, settings: int) -> int:
        """How many such tiles cover a rectangle."""
        return math.ceil(trials / self.trials) * math.ceil(settings / self.settings)


def choose_tile(trials: int, settings: int, capacity: int, workers: int, least: int = 1) -> Tile:
    """The shape of `least` to `capacity` runs that should finish all trials × settings soonest."""

    def even_sizes(total: int, most: int) -> set[int]:
        fewest = math.ceil(total / most)
        return {math.ceil(total / parts) for parts in range(fewest, fewest + 2 * workers + 16)}

    def time(tile: Tile) -> float:
        cost = _TILE_COST + tile.trials * (_TRIAL_COST + tile.settings)
        return math.ceil(tile.needed(trials, settings) / workers) * cost

    capacity = max(capacity, least)
    shapes = [
        Tile(height, width)
        for width in even_sizes(settings, capacity)
        for height in even_sizes(trials, capacity // width)
    ]
    shapes = sorted(tile for tile in shapes if math.prod(tile) >= least)
    return min(shapes, key=time, default=Tile(1, least))


def _spread(function: Callable[..., Any], mesh: Mesh | None, inputs: Any, outputs: Any) -> Any:
    """`function`, with each device of the mesh playing its own share. They never communicate."""
    if mesh is None:
        return function
    return jax.shard_map(function, mesh=mesh, in_specs=inputs, out_specs=outputs, check_vma=False)


def _over_trials(function: Callable[..., Any], tile: Tile, style: Style, *arguments: Any) -> Any:
    if style.in_turn and tile.trials > 1:
        return take_turns(function, tile.trials, *arguments)
    return over(function, tile.trials, *[0] * len(arguments))(*arguments)


def _from_seed(method: Callable[..., Any], tile: Tile, style: Style, mesh: Mesh | None) -> Any:
    """(env, agents, seed, trials, checkpoints, more) to keys and each `method(setup, *more)`."""

    def share(env: Any, agents: Any, seed: Any, trials: Any, checkpoints: Any, more: Any) -> Any:
        def trial(_: None, index: Array) -> Any:
            def one(agent: Agent) -> Any:
                return method(Setup(env, agent, keys, checkpoints, style), *more)

            keys = Keys.of(seed, index)
            return None, (keys, over(one, tile.settings, 0)(agents))

        return _over_trials(trial, tile, style, None, trials)[1]

    inputs = _WHOLE, _SETTINGS, _WHOLE, _TRIALS, _WHOLE, _WHOLE
    return _spread(share, mesh, inputs, (_TRIALS, _RUNS))


@partial(jax.jit, static_argnums=(0, 1, 2))
def start_tile(tile: Tile, style: Style, mesh: Mesh | None, *arguments: Any) -> tuple[Keys, Run]:
    """Each trial's keys, `[trials]`, and each run's start, `[trials, settings]`.

    `tile` is one device's share. The arguments are the world; one agent whose leaves are stacked
    over the settings; the seed; the trials' numbers; and the checkpoints.
    """
    return _from_seed(Setup.start, tile, style, mesh)(*arguments, ())


@partial(jax.jit, static_argnums=(0, 1, 2))
def whole_tile(tile: Tile, style: Style, mesh: Mesh | None, *arguments: Any) -> tuple[Array, Array]:
    """`Setup.whole` for every run. The arguments are those of `start_tile`, and the rounds."""
    return _from_seed(Setup.whole, tile, style, mesh)(*arguments[:-1], arguments[-1:])[1]


@partial(jax.jit, static_argnums=(0, 1, 2), donate_argnums=6)
def advance_tile(
    tile: Tile,
    style: Style,
    mesh: Mesh | None,
    env: Environment,
    agents: Agent,
    keys: Keys,
    runs: Run,
    checkpoints: Array,
    span: tuple[Array, Array],
) -> tuple[Run, Trace | None]:
    """`Setup.advance` over the `span` of rounds, for every run of a tile."""

    def share(env: Any, agents: Any, keys: Keys, runs: Run, checkpoints: Array, span: Any) -> Any:
        def trial(runs: Run, keys: Keys) -> Any:
            def one(agent: Agent, run: Run) -> tuple[Run, Trace | None]:
                return Setup(env, agent, keys, checkpoints, style).advance(run, *span)

            return over(one, tile.settings, 0, 0)(agents, runs)

        return _over_trials(trial, tile, style, runs, keys)

    spread = _spread(share, mesh, (_WHOLE, _SETTINGS, _TRIALS, _RUNS, _WHOLE, _WHOLE), _RUNS)
    return spread(env, agents, keys, runs, checkpoints, span)
