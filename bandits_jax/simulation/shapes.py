"""All that a compiled program depends on, and the programs, cached under that."""

import functools
import hashlib
from typing import Any, NamedTuple

import jax
import numpy as np

from bandits_jax.core import Agent, Context, Environment
from bandits_jax.core.numerics import is_key
from bandits_jax.simulation.devices import Hardware
from bandits_jax.simulation.kernels import is_light
from bandits_jax.simulation.program import Program
from bandits_jax.simulation.rounds import Watch, play_round
from bandits_jax.simulation.run import Keys, Setup, Style, draw, example
from bandits_jax.simulation.tactics import Traits
from bandits_jax.simulation.tiles import Tile, advance_tile, start_tile, whole_tile

__all__ = [
    "Layout",
    "Shapes",
    "context_of",
    "digest",
    "layout_of",
    "on_host",
    "size_of",
    "to_arrays",
]

Layout = tuple[Any, tuple[jax.ShapeDtypeStruct, ...]]
"""A pytree's structure and the shapes of its leaves."""

_cached = functools.lru_cache(maxsize=256)


def on_host(tree: Any) -> Any:
    """An agent or environment whose leaves are NumPy arrays of the dtypes that JAX will use."""

    def convert(path: Any, leaf: Any) -> np.ndarray:
        array = np.asarray(leaf)
        if array.dtype.kind in "OSU":
            raise TypeError(
                f"{type(tree).__name__}{jax.tree_util.keystr(path)} is {leaf!r}, not a number or"
                " an array; declare it with bj.field(default=..., static=True)"
            )
        return array.astype(jax.dtypes.canonicalize_dtype(array.dtype), copy=False)

    return jax.tree.map_with_path(convert, tree)


def digest(tree: Any) -> bytes:
    """A hash of the values in a pytree of arrays."""
    total = hashlib.sha256()
    for array in to_arrays(tree):
        total.update(f"{array.dtype}{array.shape}".encode())
        total.update(array.ravel().view(np.uint8).data)
    return total.digest()


def to_arrays(tree: Any) -> list[np.ndarray]:
    """The leaves of a pytree on the host, with random keys as their bits."""
    return [np.asarray(jax.random.key_data(x) if is_key(x) else x) for x in jax.tree.leaves(tree)]


def layout_of(tree: Any) -> Layout:
    leaves, structure = jax.tree.flatten(tree)
    return structure, tuple(jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in leaves)


def size_of(tree: Any) -> int:
    """In bytes."""
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


@_cached
def context_of(env: Layout) -> Context:
    """The shapes of a world's contexts."""
    return jax.eval_shape(lambda env: example(env, Keys.of(0, 0)), jax.tree.unflatten(*env))


class Shapes(NamedTuple):
    """The layouts of a world and an agent, the slots for checkpoints, and what is recorded."""

    env: Layout
    agent: Layout
    slots: int
    watch: Watch
    x64: bool

    @_cached
    def traits(self) -> Traits:
        """What decides how its runs are best played."""

        def start(env: Environment, agent: Agent, checkpoints: jax.Array) -> Any:
            setup = Setup(env, agent, Keys.of(0, 0), checkpoints, Style(self.watch))
            run = setup.start()
            noise = draw(env, agent, setup.keys, run.states.world, checkpoints[:1])
            return run, setup.keys.logging, (checkpoints[0], jax.tree.map(lambda x: x[0], noise))

        def play(env: Environment, agent: Agent, *rest: Any) -> Any:
            return play_round(env, agent, self.watch, *rest)

        run, key, given = jax.eval_shape(start, *self._players(), _integers(self.slots))
        traced = jax.make_jaxpr(play)(*self._players(), key, run.states, given)
        return Traits(size_of(run), size_of(given), is_light(traced.jaxpr))

    @_cached
    def start(self, tile: Tile, grid: Tile, hardware: Hardware, style: Style) -> Program:
        """The program that starts a `tile` on each of a `grid` of devices."""
        return Program(start_tile, tile, style, grid, hardware, self._arguments(tile, grid))

    @_cached
    def advance(self, tile: Tile, grid: Tile, hardware: Hardware, style: Style) -> Program:
        """The program that plays them on."""
        env, agents, *_, checkpoints = self._arguments(tile, grid)
        keys, runs = self.start(tile, grid, hardware, style).output_shapes
        arguments = env, agents, keys, runs, checkpoints, (_integers(), _integers())
        return Program(advance_tile, tile, style, grid, hardware, arguments)

    @_cached
    def whole(self, tile: Tile, grid: Tile, hardware: Hardware, style: Style) -> Program:
        """The program that does both, for short runs."""
        arguments = *self._arguments(tile, grid), _integers()
        return Program(whole_tile, tile, style, grid, hardware, arguments)

    @_cached
    def fingerprint(self) -> bytes:
        """A hash of the code of one run, as JAX lowers it, whatever the device and the tile."""

        def run(env: Environment, agent: Agent, checkpoints: jax.Array) -> Any:
            setup = Setup(env, agent, Keys.of(checkpoints[0], 0), checkpoints, Style(self.watch))
            return setup.advance(setup.start(), checkpoints[1], checkpoints[2])

        traced = jax.jit(run, keep_unused=True).trace(*self._players(), _integers(3))
        code = traced.lower(lowering_platforms=("cpu",)).as_text()
        # JAX may leave the arrays that the code closes over out of its text.
        return hashlib.sha256(code.encode() + digest(_constants(traced.jaxpr))).digest()

    def _players(self) -> tuple[Any, Any]:
        return jax.tree.unflatten(*self.env), jax.tree.unflatten(*self.agent)

    def _arguments(self, tile: Tile, grid: Tile) -> tuple[Any, ...]:
        (env, agent), settings = self._players(), tile.settings * grid.settings
        agents = jax.tree.map(lambda x: jax.ShapeDtypeStruct((settings, *x.shape), x.dtype), agent)
        seed, trials = jax.ShapeDtypeStruct((), np.uint32), _integers(tile.trials * grid.trials)
        return env, agents, seed, trials, _integers(self.slots)


def _constants(part: Any) -> list[Any]:
    """The arrays that a jaxpr holds, at any depth, from it or from a step's parameters."""
    if isinstance(part, tuple | list):
        return [array for each in part for array in _constants(each)]
    found = list(getattr(part, "consts", ()))
    for step in getattr(part, "eqns", ()):
        found += [each.val for each in step.invars if hasattr(each, "val")]
        found += _constants([*step.params.values()])
    return found


def _integers(*shape: int) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(shape, np.int32)
