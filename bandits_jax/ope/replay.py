"""Replay (Li, Chu, Langford and Wang 2011): a learning agent's run through a log."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bandits_jax.core import Agent, Context, Log
from bandits_jax.core.adapters import adapt
from bandits_jax.core.numerics import generator, standard_key
from bandits_jax.models.encoding import find_levels, one_hot

__all__ = ["replay"]

_ROWS_PER_CALL = 20_000  # between chances to stop


class _Stream(NamedTuple):
    users: Any
    menu: Any
    available: Any
    action: Any
    reward: Any
    arm_features: Any
    arm_ids: Any
    catalogue: Any

    def context(self, row: Array, matches: Array) -> Context:
        menu, fixed = self.menu[row], len(self.arm_features) == 1
        return Context(
            self.users[row],
            self.arm_features[menu],
            None if fixed else self.arm_ids[menu],
            None if self.available is None else self.available[row],
            fixed,
            catalogue=self.catalogue,
            round=matches,
        )


def replay(log: Log, agent: Agent, seed: int) -> np.ndarray:
    """Weights, `[n]`, that are 0 but where the agent played the logged action and learnt from it.

    Rows are first thinned so that every arm is equally likely. A match then has probability
    p = the least propensity, whatever the agent plays, and gets the weight 1 / p.
    """
    if agent.clairvoyant:
        raise ValueError(f"{agent.name} needs the true expected rewards, which no log holds")
    low, high = agent.reward_range
    valid = (log.reward >= low) & (log.reward <= high)
    log.require(
        "reward", log.reward, valid, f"is outside [{low:g}, {high:g}], as {agent.name} needs"
    )
    least = log.propensity.min()
    kept = np.flatnonzero(generator(seed, "replay").random(len(log)) * log.propensity < least)
    part = log[kept]
    users = one_hot(part.features, find_levels(log.features))
    users = np.ma.masked_invalid(users)
    users = np.where(users.mask, users.mean(0).filled(0), users)  # an empty number is the mean
    columns = users, part.menu, part.available, part.action, part.reward, log.arm_features
    stream = jax.tree.map(jnp.asarray, _Stream(*columns, *_items(log)))
    example = stream.context(*jnp.zeros(2, jnp.int32))
    agent = adapt(agent, example)

    start, keys = jax.random.split(jax.random.key(seed, impl="philox4x32"))
    state = jax.tree.map(jnp.asarray, agent.init(standard_key(start), example))
    run = _Run(jnp.int32(0), jnp.int32(0), state, jnp.zeros(len(kept), jnp.int8))
    while (row := int(run.row)) < len(kept):
        run = _advance(agent, keys, stream, run, np.int32(min(row + _ROWS_PER_CALL, len(kept))))
    if (np.asarray(run.matched) < 0).any():
        raise ValueError(f"in replay, {agent.name} went NaN or played an arm that is out of range")
    weights = np.zeros(len(log))
    weights[kept] = np.asarray(run.matched) / least
    return weights


def _items(log: Log) -> tuple[np.ndarray, np.ndarray | None]:
    """The menus' ids as integers; and their catalogue, if menus vary and items' features do not."""
    _, first, codes = np.unique(log.arm_ids, return_index=True, return_inverse=True)
    codes = codes.reshape(log.arm_ids.shape).astype(np.int32)
    catalogue = log.arm_features[np.unravel_index(first, codes.shape)]
    if len(codes) > 1 and np.array_equal(catalogue[codes], log.arm_features):
        return codes, catalogue
    return log.arm_ids if log.arm_ids.dtype.kind in "iu" else codes, None


class _Run(NamedTuple):
    row: Array
    matches: Array
    state: Any
    matched: Array


@jax.jit
def _advance(agent: Agent, keys: Array, stream: _Stream, run: _Run, until: Array) -> _Run:
    """Play on until a match at or after the row `until`, or to the end."""
    rows = len(stream.reward)
    acting, keeping = jax.random.split(keys)

    def play(run: _Run, row: Array) -> tuple[Array, Array]:
        context, state = stream.context(row, run.matches), run.state
        arm = agent.act(agent.draw(jax.random.fold_in(acting, row), context), state, context)
        return row, jnp.asarray(arm, jnp.int32)

    def legal(arm: Array) -> Array:
        return (arm >= 0) & (arm < stream.arm_ids.shape[1])

    # Skipping rows in a loop of its own leaves the state in place, where a branch would copy it.
    def next_match(run: _Run) -> _Run:
        row, arm = lax.while_loop(
            lambda at: (at[0] < rows) & (at[1] != stream.action[at[0]]) & legal(at[1]),
            lambda at: play(run, at[0] + 1),
            play(run, run.row),
        )
        state = agent.update(
            run.state, stream.context(row, run.matches), stream.action[row], stream.reward[row]
        )
        matched = run.matched.at[row].set(
            jnp.where(legal(arm), 1, -1).astype(jnp.int8), mode="drop"
        )
        return _Run(row + 1, run.matches + 1, state, matched)

    def next_period(run: _Run) -> _Run:
        period = agent.upkeep_period or np.iinfo(np.int32).max
        end = run.matches + (period - run.matches % period)
        run = lax.while_loop(lambda run: (run.row < until) & (run.matches < end), next_match, run)
        key = standard_key(jax.random.fold_in(keeping, run.matches))
        state = lax.cond(run.matches == end, agent.upkeep, lambda _, same: same, key, run.state)
        return run._replace(state=state)

    return lax.while_loop(lambda run: run.row < until, next_period, run)
