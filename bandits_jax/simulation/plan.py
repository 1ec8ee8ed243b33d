"""A checked request to simulate, and the sharing of its runs among the workers."""

import hashlib
import math
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import Any

import jax
import numpy as np

from bandits_jax.core import Agent, Environment
from bandits_jax.core.adapters import adapt
from bandits_jax.core.checks import check_integer
from bandits_jax.simulation.batch import Batch, Job, Keeper, Played
from bandits_jax.simulation.labels import Row, describe
from bandits_jax.simulation.metrics import parse_metrics
from bandits_jax.simulation.shapes import context_of, digest, layout_of, on_host
from bandits_jax.simulation.workers import run_workers

__all__ = ["Plan", "default_checkpoints", "play", "with_last"]

_WINDOW = 4
_MOST_ROUNDS = 10**9
_MOST_ROWS = 1_000_000
_MOST_RUNS = 50_000_000
_MOST_RECORDED = 500_000_000


def default_checkpoints(rounds: int, most: int = 200) -> list[int]:
    """At most `most` rounds, the last among them, spaced by 1, 2 or 5 times a power of ten."""
    rounds = check_integer("rounds", rounds, at_least=1, at_most=_MOST_ROUNDS)
    steps = (digit * 10**power for power in range(10) for digit in (1, 2, 5))
    step = next(step for step in steps if math.ceil(rounds / step) <= most)
    return [*range(step, rounds, step), rounds]


def with_last(rounds: int, chosen: Iterable[int] | None, most: int) -> np.ndarray:
    """The checkpoints that a user chose, and the last round; or else `most` default ones."""
    default = default_checkpoints(rounds, most)
    if chosen is None:
        return np.array(default)
    checked = (check_integer("a checkpoint", n, at_least=1, at_most=default[-1]) for n in chosen)
    return np.unique([*checked, default[-1]])


class Plan:
    """Every agent in every world, as `rows`, grouped into `batches` that share a program."""

    def __init__(self, worlds: Any, agents: Any, trials: int, job: Job) -> None:
        self.worlds, self.agents = _listed(worlds, Environment), _listed(agents, Agent)
        _check_players(self.worlds, self.agents)
        self.trials = check_integer("trials", trials, at_least=1, at_most=_MOST_RUNS)
        check_integer("seed", job.seed, at_least=0, at_most=2**32 - 1)
        names = [metric.name for metric in job.watch.metrics]
        if any(world.myopic for world in self.worlds) and "reward" not in names:
            metrics = (*job.watch.metrics, *parse_metrics("reward"))
            job = job._replace(watch=job.watch._replace(metrics=metrics))
        self.job, self.metrics = job, [metric.name for metric in job.watch.metrics]
        self.shape = len(self.worlds) * len(self.agents), self.trials
        _check_size(*self.shape, len(job.checkpoints) * (1 + len(self.metrics)))

        self.rows: list[Row] = describe(self.worlds, self.agents)
        self.batches = [b for index in range(len(self.worlds)) for b in self._batches(index)]

    def empty(self) -> np.ndarray:
        """Room for `Played.values` of every run."""
        shape = *self.shape, len(self.job.checkpoints), 1 + len(self.metrics)
        return np.empty(shape, jax.dtypes.canonicalize_dtype(float))

    def keys(self) -> list[str]:
        """For each row, a hash of all that its runs' results depend on, but for the trial."""
        keys, worlds = [""] * len(self.rows), {}
        common = repr((int(self.job.seed), self.job.checkpoints.tolist(), self.metrics)).encode()
        for batch in self.batches:
            if id(batch.env) not in worlds:
                worlds[id(batch.env)] = digest(batch.env)
            shared = batch.shapes.fingerprint() + worlds[id(batch.env)] + common
            for row, agent in zip(batch.rows, batch.agents, strict=True):
                keys[row] = hashlib.sha256(shared + digest(agent)).hexdigest()[:32]
        return keys

    def _batches(self, world: int) -> Iterator[Batch]:
        env = on_host(self.worlds[world])
        context, logging = context_of(layout_of(env)), self.job.watch.draws
        if logging and context.slate:
            raise ValueError("a log holds one action a row, so a world of slates cannot be logged")
        groups = defaultdict(dict)  # type: ignore[var-annotated]
        for row, agent in enumerate(self.agents, world * len(self.agents)):
            # A shared form hides which agents know their probabilities.
            form = agent if logging else agent.inside(lambda own: own.batch_form())
            form = adapt(on_host(form), context)
            groups[layout_of(form)][row] = form
        return (Batch(self.job, env, [*group.values()], [*group]) for group in groups.values())


def play(
    batches: Sequence[Batch],
    wanted: np.ndarray,
    missing: np.ndarray,
    deliver: Callable[[Played], None],
    keeper: Keeper,
    progress: bool,
) -> None:
    """Play the `missing` runs among the `wanted` ones, both `[rows, trials]`, on all workers."""
    job = batches[0].job
    queues = [batch.tasks(wanted[batch.rows], missing[batch.rows]) for batch in batches]
    # Taking turns lets different workers compile different programs at the start. Only a few
    # batches do so at a time, because only so many programs stay loaded.
    windows = (queues[start : start + _WINDOW] for start in range(0, len(queues), _WINDOW))
    tasks = (task for window in windows for turn in zip_longest(*window) for task in turn if task)
    lock = threading.Lock()

    def work(worker: int) -> Iterator[int]:
        placed: dict[int, Environment] = {}
        while True:
            with lock:
                task = next(tasks, None)
            if task is None:
                return
            device, env = job.hardware.worker_device(worker), task.batch.env
            if id(env) not in placed:
                placed[id(env)] = jax.device_put(env, device)
            deliver((yield from task.play(device, placed[id(env)], keeper)))
            keeper.release(task)

    runs = int(missing.sum())
    decisions = runs * (int(job.checkpoints[-1]) - job.first)
    run_workers(work, max(1, min(job.hardware.workers, runs)), decisions, progress)


def _listed(given: Any, kind: type) -> list[Any]:
    return (
        list(given)
        if isinstance(given, Iterable) and not isinstance(given, str | kind)
        else [given]
    )


def _check_players(worlds: list[Environment], agents: list[Agent]) -> None:
    if not (agents and worlds):
        raise ValueError(f"there are no {'worlds' if agents else 'agents'} to simulate")
    for env in worlds:
        if not isinstance(env, Environment):
            raise TypeError(f"env must be a world, such as bj.envs.movielens(), not {env!r}")
    for agent in agents:
        if not isinstance(agent, Agent):
            raise TypeError(
                f"{agent!r} is not an agent; pass instances of subclasses of bj.Agent,"
                " such as bj.agents.FGTS()"
            )
    for (low, high), name in {agent.reward_range: agent.name for agent in agents}.items():
        for env in worlds:
            least, most = env.reward_range
            if least < low or most > high:
                raise ValueError(
                    f"{name} needs rewards in [{low:g}, {high:g}], but the reward_range of"
                    f" {type(env).__name__} is [{least:g}, {most:g}]"
                )


def _check_size(rows: int, trials: int, values: int) -> None:
    sizes = {
        "worlds × agents": (rows, _MOST_ROWS),
        "agents × trials": (rows * trials, _MOST_RUNS),
        "agents × trials × checkpoints × metrics": (rows * trials * values, _MOST_RECORDED),
    }
    for name, (size, limit) in sizes.items():
        if size > limit:
            raise ValueError(f"{name} is {size:,}; the limit is {limit:,}")
