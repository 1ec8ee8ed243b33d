"""The agents that share a world and a compiled program, and the playing of their tiles."""

import functools
import math
import time
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from bandits_jax.core import Agent, Environment
from bandits_jax.core.checks import check_integer
from bandits_jax.core.pytree import stack
from bandits_jax.simulation.devices import Hardware
from bandits_jax.simulation.logs import Trace
from bandits_jax.simulation.program import Program
from bandits_jax.simulation.rounds import Watch
from bandits_jax.simulation.run import Run
from bandits_jax.simulation.shapes import Shapes, layout_of, size_of
from bandits_jax.simulation.tactics import choose_tactics
from bandits_jax.simulation.tiles import Tile

__all__ = ["Batch", "Job", "Keeper", "Played", "Task", "rectangles"]

_CALL_SECONDS = 0.25  # between chances to report progress and to stop
_NEVER = np.iinfo(np.int32).max
_COMPILE_DECISIONS = 5_000_000  # about what could be played in the time that compiling takes


class Job(NamedTuple):
    """What all the runs of one call have in common.

    Attributes:
        record: Functions of an agent's state, by name, to apply at each checkpoint.
        first: The rounds that the runs have already played.
        saved: Whether the runs' final states are wanted.
    """

    seed: int
    checkpoints: np.ndarray
    hardware: Hardware
    watch: Watch = Watch()
    record: tuple[tuple[str, Callable[[Any], Any]], ...] = ()
    first: int = 0
    saved: bool = False


class Played(NamedTuple):
    """Finished runs. The arrays' first axes are `[rows, trials]`.

    Attributes:
        values: Regret, then each metric, at each checkpoint: `[..., checkpoints, 1 + metrics]`.
        records: By name, `[..., checkpoints, ...]`.
    """

    rows: np.ndarray
    trials: np.ndarray
    values: np.ndarray
    trace: Trace | None = None
    records: Any = None


class Keeper:
    """Where the states of runs are kept between calls. This one keeps nothing."""

    def restore(self, task: "Task", fresh: Run) -> tuple[int, Run]:
        """The rounds that the task's tile has played, and its runs then."""
        return 0, fresh

    def keep(self, task: "Task", played: int, runs: Run) -> None:
        """Called after each stretch of rounds, the last included."""

    def release(self, task: "Task") -> None:
        """Called once the task's results have been delivered."""


def rectangles(wanted: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """The True cells of `[settings, trials]`, as groups of settings that want the same trials."""
    groups = defaultdict(list)
    for setting in np.flatnonzero(wanted.any(1)):
        groups[np.packbits(wanted[setting]).tobytes()].append(setting)
    return [(np.array(group), np.flatnonzero(wanted[group[0]])) for group in groups.values()]


class Batch:
    """Some agents with one layout in one world. `rows` are their places in the result."""

    def __init__(self, job: Job, env: Environment, agents: Sequence[Agent], rows: Any) -> None:
        self.job, self.env, self.agents, self.rows = job, env, agents, np.asarray(rows)
        self.stacked = stack(agents)
        # A power of two, so that another number of checkpoints seldom needs another program.
        slots = max(256, 2 ** len(job.checkpoints).bit_length())
        self.checkpoints = np.full(slots, _NEVER, np.int32)
        self.checkpoints[: len(job.checkpoints)] = job.checkpoints
        self.shapes = Shapes(
            layout_of(env), layout_of(agents[0]), slots, job.watch, jax.enable_x64.value
        )

    def tasks(self, wanted: np.ndarray, missing: np.ndarray) -> Iterator["Task"]:
        """Tiles for the `missing` cells of `[agents, trials]`. This traces; nothing compiles yet.

        Where that wastes little, they have the shape that suits all the `wanted` cells, so that a
        job that is taken up again meets the same tiles and the same programs.
        """
        if not missing.any():
            return iter(())
        cuts, usual = [], self._programs(wanted.any(0).sum(), wanted.any(1).sum())
        for agents, trials in rectangles(missing):
            programs = usual
            runs, size = len(agents) * len(trials), programs.size
            padded = size.needed(len(trials), len(agents)) * math.prod(size)
            if (padded - 1.3 * runs) * int(self.job.checkpoints[-1]) > _COMPILE_DECISIONS:
                programs = self._programs(len(trials), len(agents))
            cuts.append((programs, agents, trials))
        return (
            Task(
                self,
                programs,
                agents[a:][: programs.size.settings],
                trials[t:][: programs.size.trials],
            )
            for programs, agents, trials in cuts
            for t in range(0, len(trials), programs.size.trials)
            for a in range(0, len(agents), programs.size.settings)
        )

    def log_bytes(self, trials: int) -> int:
        """The memory that the logs of all the agents' trials will take."""
        size, block, _, advance = self._programs(trials, len(self.agents))
        per_round = size_of(advance.output_shapes[1].entries) // math.prod(size) // block
        return per_round * len(self.agents) * trials * int(self.job.checkpoints[-1])

    def _programs(self, trials: int, settings: int) -> "_Programs":
        job, agent, last = self.job, self.agents[0], int(self.job.checkpoints[-1])
        period = last
        if agent.upkeep_period is not None:
            name = f"{agent.name}'s upkeep_period"
            period = check_integer(name, agent.upkeep_period, at_least=1, at_most=10**9)
        needs_states = job.first or job.saved or job.record or job.watch.draws or period < last
        size, rounds = Tile(int(trials), int(settings)), math.inf if needs_states else last
        tile, grid, style, brief = choose_tactics(
            size, self.shapes.traits(), job.hardware, job.watch, rounds
        )
        whole = Tile(tile.trials * grid.trials, tile.settings * grid.settings)
        how = tile, grid, job.hardware, style
        if brief:
            return _Programs(whole, style.block, None, self.shapes.whole(*how))
        return _Programs(whole, style.block, self.shapes.start(*how), self.shapes.advance(*how))


class _Programs(NamedTuple):
    """For tiles of one `size`. If there is no `start`, `advance` plays whole runs."""

    size: Tile
    block: int
    start: Program | None
    advance: Program


class Task(NamedTuple):
    """One tile: some of a batch's agents, by position, in some trials."""

    batch: Batch
    programs: _Programs
    agents: np.ndarray
    trials: np.ndarray

    @property
    def rows(self) -> np.ndarray:
        return self.batch.rows[self.agents]

    def play(self, device: Any, env: Environment, keeper: Keeper) -> Generator[int, None, Played]:
        """Play the tile on `device`, which holds `env`, yielding counts of decisions."""
        job, ((height, width), block, start, program) = self.batch.job, self.programs
        # Tiles at the edges are padded by repeating runs, so that all share one program.
        trials, members = np.resize(self.trials, height), np.resize(self.agents, width)
        agents = jax.tree.map(lambda leaf: leaf[members], self.batch.stacked)
        agents, checkpoints = jax.device_put((agents, self.batch.checkpoints), device)
        arguments = env, agents, np.uint32(job.seed), trials.astype(np.int32), checkpoints
        last, count = int(job.checkpoints[-1]), len(self.trials) * len(self.agents)
        if start is None:
            curve, failed = program.on(device)(*arguments, np.int32(last))
            yield last * count
            return self._finish(curve, failed, [], [])

        keys, runs = start.on(device)(*arguments)
        played, runs = keeper.restore(self, runs)
        yield (played - job.first) * count
        traces, records = [], []
        while played < last:
            advance = program.on(device)
            stop = int(job.checkpoints[job.checkpoints > played][0]) if job.record else last
            until = min(stop, played + program.rounds_per_call)
            until = min(until, played + block) if job.watch.draws else until
            began, span = time.perf_counter(), (np.int32(played), np.int32(until))
            runs, trace = advance(env, agents, keys, runs, checkpoints, span)
            runs.curve.block_until_ready()
            _pace(program, until - played, time.perf_counter() - began, block)
            if trace is not None:
                traces.append(_filled(jax.device_get(trace), until - played))
            if job.record and until == stop:
                own = self.batch.agents[0].own_state(runs.states.agent)
                records.append(jax.device_get(_record(job.record, own)))
            keeper.keep(self, until, runs)
            yield (until - played) * count
            played = until
        return self._finish(runs.curve, runs.failed, traces, records)

    def _finish(self, curve: Any, failed: Any, traces: list[Trace], records: list[Any]) -> Played:
        job, trace = self.batch.job, None
        totals = np.asarray(curve)[:, :, : len(job.checkpoints)]
        summed = [metric.summed for metric in job.watch.metrics]
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = totals[..., 1::2] / np.where(summed, 1, totals[..., 2::2])
        values = np.concatenate([totals[..., :1], ratios], -1, dtype=totals.dtype)
        values[np.asarray(failed)] = np.nan
        if traces:
            entries = jax.tree.map(lambda *x: np.concatenate(x, 2), *(t.entries for t in traces))
            trace = traces[0]._replace(entries=entries)
        recorded = stack(records, 2) if records else None
        real = slice(len(self.trials)), slice(len(self.agents))
        found = jax.tree.map(lambda x: x[real].swapaxes(0, 1), (values, trace, recorded))
        return Played(self.rows, self.trials, *found)


@functools.partial(jax.jit, static_argnums=0)
def _record(functions: Any, states: Any) -> dict[str, Any]:
    return {name: jax.vmap(jax.vmap(function))(states) for name, function in functions}


def _filled(trace: Trace, rounds: int) -> Trace:
    return trace._replace(entries=jax.tree.map(lambda x: x[:, :, :rounds].copy(), trace.entries))


def _pace(program: Program, rounds: int, seconds: float, block: int) -> None:
    # Grow by steps: the first blocks may have met no costly upkeep.
    affordable = min(int(rounds * _CALL_SECONDS / max(seconds, 1e-6)), 8 * program.rounds_per_call)
    program.rounds_per_call = affordable - affordable % block or max(affordable, 1)
