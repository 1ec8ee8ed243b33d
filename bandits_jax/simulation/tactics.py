"""How a batch of runs is best played on some hardware: the style, and the shape of its tiles."""

import math
from typing import NamedTuple

from bandits_jax.simulation.devices import Hardware
from bandits_jax.simulation.rounds import Watch
from bandits_jax.simulation.run import CHUNK, Style
from bandits_jax.simulation.tiles import Tile, choose_tile

__all__ = ["Tactics", "Traits", "choose_tactics"]

_BLOCK, _LONG_BLOCK = 3 * CHUNK, 32 * CHUNK  # for runs that play in step, and in turn
_BLOCK_BYTES = 300_000
# Short runs get a program of their own if each state fits in the cache, and all of them are costly.
_MOST_BRIEF_BYTES, _LEAST_SPARED_BYTES = 4_000_000, 30_000_000
_MOST_RUN_BYTES = 4 * 2**30
# In step, small states share each vector instruction. That takes a few runs to pay.
_SMALL_RUN_BYTES, _FEW_RUNS = 32_000, 5


class Traits(NamedTuple):
    """The bytes of one run and of one round's noise, and whether a round fits in one kernel."""

    run: int
    noise: int
    light: bool


class Tactics(NamedTuple):
    """A `tile` for each of a `grid` of devices. A `brief` run is played whole, by one call."""

    tile: Tile
    grid: Tile
    style: Style
    brief: bool


def choose_tactics(
    size: Tile, traits: Traits, hardware: Hardware, watch: Watch, rounds: float
) -> Tactics:
    """The tactics for trials × settings. `rounds` is infinite if anything needs their states."""
    run, noise, light = traits
    if (held := run + _BLOCK * noise) > _MOST_RUN_BYTES:
        raise ValueError(
            f"one run would need {held / 2**30:,.0f} GiB, and the limit is"
            f" {_MOST_RUN_BYTES // 2**30} GiB; use fewer arms or features, or a shorter history"
        )
    count, workers = len(hardware.devices), hardware.workers
    grids = [Tile(n, count // n) for n in range(count, 0, -1) if count % n == 0]
    grid = min(grids, key=lambda grid: grid.needed(*size))
    share = math.ceil(size.trials / grid.trials), math.ceil(size.settings / grid.settings)

    crowd = run < _SMALL_RUN_BYTES and math.prod(share) > _FEW_RUNS * workers
    if crowd or not (light and hardware.on_cpu):
        # In step, a lone run would compile to code that rounds differently, so it gets company.
        tile = choose_tile(*share, hardware.tile_capacity(held), workers, least=2)
        return Tactics(tile, grid, Style(watch, _BLOCK), brief=False)

    # A run's state is copied for each of its turns, so the larger it is, the longer they are.
    block = min(max(max(run, _BLOCK_BYTES) // noise // CHUNK, 1) * CHUNK, _LONG_BLOCK)
    spared = run < _MOST_BRIEF_BYTES and run * math.prod(size) >= _LEAST_SPARED_BYTES
    capacity = 1  # unless sharing the noise repays that copy
    if (brief := spared and rounds <= block) or run < 4 * block * noise:
        capacity = hardware.tile_capacity(run // (32 if brief else 2))
    style = Style(watch, block, in_turn=True, fused=True)
    return Tactics(choose_tile(*share, capacity, workers), grid, style, brief)
