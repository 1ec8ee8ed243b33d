"""One run of one agent in one trial: its random draws, its blocks of rounds and its curves."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from bandits_jax.core import Agent, Context, Environment
from bandits_jax.core.numerics import Sum, pick, standard_key, when
from bandits_jax.simulation.kernels import fused_loop
from bandits_jax.simulation.logs import Trace
from bandits_jax.simulation.metrics import Exposure
from bandits_jax.simulation.rounds import States, Watch, check_state, firm, play_round
from bandits_jax.simulation.turns import in_turn, put, take

__all__ = ["CHUNK", "Keys", "Run", "Setup", "Style", "draw", "example"]

CHUNK = 64  # rounds whose noise is drawn at once


class Keys(NamedTuple):
    """A trial's independent random streams. Folding in a round gives that round's key."""

    world_start: Array
    world: Array
    example: Array
    agent_start: Array
    agent: Array
    upkeep: Array
    logging: Array

    @classmethod
    def of(cls, seed: Array | int, trial: Array | int) -> "Keys":
        # On CPUs, Philox compiles and runs several times as fast as JAX's default generator.
        key = jax.random.fold_in(jax.random.key(seed, impl="philox4x32"), trial)
        return cls(*jax.random.split(key, len(cls._fields)))


class Run(NamedTuple):
    """All that a run carries from one block of rounds to the next.

    Attributes:
        totals: The cumulative regret, then each metric's numerator and denominator.
        curve: The totals at each checkpoint passed so far, `[slots, totals]`.
        failed: Whether an action was illegal, or the agent's state holds a NaN.
    """

    states: States
    totals: Sum
    curve: Any
    failed: Array


def example(env: Environment, keys: Keys, world: Any = None) -> Context:
    """A context of the right shapes that belongs to no round."""
    world = env.init(standard_key(keys.world_start)) if world is None else world
    context = env.observe(env.draw(keys.example)[0], world)[0]
    if not isinstance(context, Context):
        raise TypeError(f"{type(env).__name__}.observe must return a bj.Context and a state")
    return context.replace(round=jnp.int32(0))


def draw(env: Environment, agent: Agent, keys: Keys, world: Any, rounds: Array) -> Any:
    """The world's and the agent's noise for each of `rounds`, which count from 0."""
    context = example(env, keys, world)

    def one(index: Array) -> Any:
        world_key, agent_key = (jax.random.fold_in(k, index) for k in (keys.world, keys.agent))
        return env.draw(world_key), agent.draw(agent_key, context)

    return jax.vmap(one)(rounds)


class Style(NamedTuple):
    """How runs are played. It has no bearing on what they draw.

    Attributes:
        watch: What to record.
        block: The most rounds whose noise is held at once; a multiple of `CHUNK`.
        in_turn: Whether the runs of a batch play each block one after another, and not in step.
        fused: Whether a run's rounds are one kernel. It needs `in_turn`, and light rounds.
    """

    watch: Watch = Watch()
    block: int = CHUNK
    in_turn: bool = False
    fused: bool = False


class Setup(NamedTuple):
    """What stays the same throughout a run.

    `checkpoints` rise, and end with one that is never reached. Counts of rounds must be the same
    for a whole batch, so that loops over them stay plain loops under `vmap`.
    """

    env: Environment
    agent: Agent
    keys: Keys
    checkpoints: Array
    style: Style

    def start(self) -> Run:
        """The run before its first round."""
        world = firm(self.env.init(standard_key(self.keys.world_start)))
        context = example(self.env, self.keys, world)
        state = firm(self.agent.init(standard_key(self.keys.agent_start), context))
        metrics = self.style.watch.metrics
        states = States(state, world, Exposure.start(context) if metrics else None)
        size = 1 + 2 * len(metrics)
        curve = jnp.zeros((len(self.checkpoints), size))
        return Run(states, Sum.zeros((size,)), curve, jnp.array(False))

    def advance(self, run: Run, played: Array, until: Array) -> tuple[Run, Trace | None]:
        """Play on from `played` rounds to `until`; if logging, for at most a block."""

        def play_block(carry: tuple[Array, Run]) -> tuple[tuple[Array, Run], Any]:
            now, run = carry
            end = jnp.minimum(until, now + self.style.block)
            noise = self._noise(run.states.world, now, end)
            run, entries = self._batched(Setup._play_block, run, noise, now, end)
            return (end, run), entries

        if self.style.watch.draws:
            context = example(self.env, self.keys, run.states.world)
            (_, run), entries = play_block((played, run))
            adaptive = jnp.array(bool(jax.tree.leaves(self.agent.own_state(run.states.agent))))
            return _checked(run), Trace(entries, context.arm_features, adaptive)
        _, run = lax.while_loop(lambda c: c[0] < until, lambda c: play_block(c)[0], (played, run))
        return _checked(run), None

    def whole(self, rounds: Array) -> tuple[Array, Array]:
        """The `curve` and `failed` of a run that ends within a block, and before any upkeep.

        Its state never leaves the cache, which for so few rounds saves most of the time.
        """

        def play(setup: Setup, _: None, noise: Any, rounds: Array) -> Any:
            # `fused_loop` takes no constants, and an agent's first state may be one.
            run = jax.tree.map(
                lambda x: lax.select(rounds > 0, x, jnp.zeros_like(x)), setup.start()
            )
            zero = jnp.int32(0)
            run = setup._play_rounds((run, zero, None), noise, zero, zero, rounds)[0]
            return None, (run.curve, _checked(run).failed)

        return self._batched(play, None, self._noise(None, jnp.int32(0), rounds), rounds)[1]

    def _batched(self, method: Callable[..., Any], run: Run | None, *arguments: Any) -> Any:
        """`method(self, run, *arguments)`, which a batch plays in turn if that is the style."""

        def play(run: Run | None, own: Any, *arguments: Any) -> Any:
            return method(Setup._make([*own, self.style]), run, *arguments)

        return (in_turn(play) if self.style.in_turn else play)(run, self[:-1], *arguments)

    def _noise(self, world: Any, first: Array, end: Array) -> Any:
        """A block's worth of room, filled for the rounds from `first` to `end`."""

        @jax.jit
        def chunk(index: Array) -> Any:
            rounds = first + index * CHUNK + jnp.arange(CHUNK, dtype=jnp.int32)
            return draw(self.env, self.agent, self.keys, world, rounds)

        room = _room(self.style.block // CHUNK, jax.eval_shape(chunk, first))
        chunks = (end - first + CHUNK - 1) // CHUNK
        noise = lax.fori_loop(jnp.int32(0), chunks, lambda n, x: put(x, n, chunk(n)), room)
        return jax.tree.map(lambda x: x.reshape(self.style.block, *x.shape[2:]), noise)

    def _play_block(self, run: Run, noise: Any, first: Array, end: Array) -> tuple[Run, Any]:
        """The run after the rounds from `first` to `end`, with upkeep; and any log entries."""

        def play_period(carry: Any) -> Any:
            now, (run, passed, entries) = carry
            period = self.agent.upkeep_period
            stop = jnp.minimum(end, now - now % period + period) if period else end
            inner = self._keep_up(run, now), passed, entries
            return stop, self._play_rounds(inner, noise, first, now, stop)

        entries, passed = None, (self.checkpoints <= first).sum(dtype=jnp.int32)
        if self.style.watch.draws:
            shapes = jax.eval_shape(self._round, run.states, noise, first, first)
            entries = _room(self.style.block, shapes[1][1])
        carry = first, (run, passed, entries)
        _, (run, _, entries) = lax.while_loop(lambda c: c[0] < end, play_period, carry)
        return run, entries

    def _play_rounds(self, carry: Any, noise: Any, first: Array, now: Array, stop: Array) -> Any:
        """The run, the checkpoints passed and the entries, after the rounds `now` to `stop`."""

        def step(own: Any, *arguments: Any) -> Any:
            return Setup._make([*own, self.style])._step(*arguments)

        if self.style.fused:
            return fused_loop(step, now, stop, carry, self[:-1], noise, first)
        return lax.fori_loop(now, stop, partial(self._step, noise, first), carry)

    def _step(self, noise: Any, first: Array, index: Array, carry: Any) -> Any:
        run, passed, entries = carry
        states, (terms, entry) = self._round(run.states, noise, first, index)
        totals = run.totals.add(terms)
        # The next checkpoint's slot is overwritten each round, until that has come.
        run = Run(states, totals, put(run.curve, passed, totals.value), run.failed)
        passed += (pick(self.checkpoints, passed) == index + 1).astype(jnp.int32)
        return run, passed, put(entries, index - first, entry)

    def _round(self, states: States, noise: Any, first: Array, index: Array) -> Any:
        given = index, take(noise, index - first)
        return play_round(self.env, self.agent, self.style.watch, self.keys.logging, states, given)

    def _keep_up(self, run: Run, played: Array) -> Run:
        """The run after its agent's upkeep, if that is due."""

        def upkeep(state: Any) -> Any:
            key = standard_key(jax.random.fold_in(self.keys.upkeep, played))
            kept = self.agent.upkeep(key, state)
            check_state(self.agent, "upkeep", state, kept)
            return kept

        if not (period := self.agent.upkeep_period):
            return run
        state = when((played > 0) & (played % period == 0), upkeep, run.states.agent)
        return run._replace(states=run.states._replace(agent=state))


def _room(length: int, shapes: Any) -> Any:
    return jax.tree.map(lambda x: jnp.zeros((length, *x.shape), x.dtype), shapes)


def _checked(run: Run) -> Run:
    leaves = jax.tree.leaves((run.states.agent, run.totals.value[0]))
    nans = [jnp.isnan(leaf).any() for leaf in leaves if jnp.issubdtype(leaf.dtype, jnp.inexact)]
    return run._replace(failed=run.failed | jnp.array(nans).any())
