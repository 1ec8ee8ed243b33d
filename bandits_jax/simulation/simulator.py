"""`simulate`: every run of a request, in memory."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from operator import itemgetter
from pathlib import Path
from typing import Any

import jax
import numpy as np

from bandits_jax.core import Agent, Environment
from bandits_jax.core.checks import check_integer
from bandits_jax.core.pytree import stack
from bandits_jax.simulation.batch import Job, Played
from bandits_jax.simulation.devices import find_hardware
from bandits_jax.simulation.metrics import parse_metrics
from bandits_jax.simulation.plan import Plan, play, with_last
from bandits_jax.simulation.result import Result
from bandits_jax.simulation.rounds import Watch
from bandits_jax.simulation.saved import SavedRuns, read_saved

__all__ = ["simulate"]

_MOST_LOG_BYTES = 8 * 2**30


def simulate(
    env: Environment | Iterable[Environment],
    agents: Agent | Iterable[Agent],
    rounds: int = 10_000,
    trials: int = 10,
    seed: int = 0,
    *,
    checkpoints: Iterable[int] | None = None,
    metrics: Iterable[Any] | Mapping[str, Any] = (),
    record: Mapping[str, Callable[[Any], Any]] | None = None,
    log: bool = False,
    draws: int = 1_000,
    save: str | Path | None = None,
    resume: str | Path | None = None,
    device: Any = None,
    cores: int | None = None,
    memory: float | None = None,
    progress: bool = True,
) -> Result:
    """Play every agent against `env`, and record its cumulative regret.

    In a trial, all agents meet the same users and the same luck. Those draws depend only on the
    seed, the trial and the round, so adding agents, trials or rounds leaves them unchanged.

    Args:
        env: The world, or a list of them.
        agents: One agent, or a list of any mix of them.
        rounds: The length of a run.
        trials: The number of independent runs of each agent.
        seed: The root of all randomness, from 0 to 2³² − 1.
        checkpoints: The rounds at which regret is recorded, besides the last. By default, up to
            200 evenly spaced ones.
        metrics: Names such as "ctr", "ndcg@5" and "gini:cold_users", and functions of a `Step`;
            as a list, or by name.
        record: Functions of an agent's state, by name, whose values at each checkpoint go to
            `Result.records`.
        log: Whether to record every decision with its propensity, for `Result.log`.
        draws: How often to repeat `act` in each logged round, to estimate the propensities of an
            agent that does not give them.
        save: A file for the runs' final states.
        resume: Such a file, from the same call with fewer rounds. The runs go on from there.
        device: "cpu", "gpu", "tpu", "gpu:1", a JAX device or a list of them. By default, all the
            local devices of JAX's own choice.
        cores: How many CPU cores to use. By default, all.
        memory: The gigabytes that runs in play may take on each device. By default, a quarter of
            an accelerator's; on a CPU they take a few megabytes a core anyway.
        progress: Whether to show a bar, in a terminal or in a notebook with ipywidgets.

    Example:
        >>> import bandits_jax as bj
        >>> result = bj.simulate(bj.envs.movielens(), bj.agents.Oracle(), rounds=200)
        >>> result.summary().regret_mean.item()
        0.0
    """
    earlier = None if resume is None else read_saved(resume)
    first, recorded = earlier["played"] if earlier else 0, with_last(rounds, checkpoints, 200)
    if recorded[-1] <= first:
        raise ValueError(f"the saved runs have played {first:,} rounds; rounds is the new total")
    draws = check_integer("draws", draws, at_least=1, at_most=1_000_000) if log else 0
    hardware, watch = find_hardware(device, cores, memory), Watch(parse_metrics(metrics), draws)
    job = Job(
        seed,
        recorded[recorded > first],
        hardware,
        watch,
        tuple((record or {}).items()),
        first,
        save is not None,
    )
    plan = Plan(env, agents, trials, job)
    if log and (size := sum(b.log_bytes(plan.trials) for b in plan.batches)) > _MOST_LOG_BYTES:
        raise ValueError(
            f"the logs would take {size / 2**30:,.0f} GiB, and the limit is"
            f" {_MOST_LOG_BYTES // 2**30} GiB; log fewer agents, trials or rounds"
        )

    values, runs = plan.empty(), {}

    def deliver(played: Played) -> None:
        values[np.ix_(played.rows, played.trials)] = played.values
        for i, j in np.ndindex(played.values.shape[:2]) if log or record else ():
            own = jax.tree.map(itemgetter((i, j)), (played.trace, played.records))
            runs[int(played.rows[i]), int(played.trials[j])] = own

    keeper, everything = SavedRuns(plan, earlier), np.ones(plan.shape, bool)
    play(plan.batches, everything, everything, deliver, keeper, progress)
    if save is not None:
        keeper.save(save)

    def over_trials(row: int, name: str) -> Any:
        return stack(runs[row, trial][1][name] for trial in range(plan.trials))

    result = Result.of(plan.rows, plan.job.checkpoints, values, plan.metrics, hardware.name)
    result = result.replace(
        records={
            name: [over_trials(row, name) for row in range(len(values))] for name in record or {}
        },
        traces={run: own[0] for run, own in runs.items() if log},
    )
    if result.failures():
        warnings.warn(result.failures(), RuntimeWarning, stacklevel=2)
    return result
