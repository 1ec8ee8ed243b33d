"""One round of one run: the context, the action, its outcome and its regret."""

import inspect
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bandits_jax.core import Agent, Context, Environment
from bandits_jax.core.adapters import rank
from bandits_jax.core.numerics import highest, pick
from bandits_jax.core.wrapper import Wrapper
from bandits_jax.simulation.logs import Entry, entry
from bandits_jax.simulation.metrics import Exposure, Metric, Step, measure

__all__ = ["States", "Watch", "check_state", "firm", "play_round"]


class Watch(NamedTuple):
    """What to record besides regret. `draws` is 0 unless each round is logged."""

    metrics: tuple[Metric, ...] = ()
    draws: int = 0


class States(NamedTuple):
    """What passes from round to round. `exposure` is None without metrics."""

    agent: Any
    world: Any
    exposure: Exposure | None


def play_round(
    env: Environment,
    agent: Agent,
    watch: Watch,
    log_key: Array,
    states: States,
    given: tuple[Array, Any],
) -> tuple[States, tuple[Array, Entry | None]]:
    """The next states; the regret (NaN for an illegal action) and the metrics' terms; the entry.

    `given` is the round's number and its noise.
    """
    index, ((observe_noise, respond_noise), agent_noise) = given
    context, world = env.observe(observe_noise, states.world)
    context = context.replace(round=index)
    if agent.clairvoyant:
        any_arm = jnp.arange(context.slate, dtype=jnp.int32) if context.slate else jnp.int32(0)
        context = context.replace(expected=env.respond(respond_noise, world, any_arm)[0].expected)

    arm, legal = _checked_action(agent, agent.act(agent_noise, states.agent, context), context)
    outcome, world = env.respond(respond_noise, world, arm)
    reward, expected = (jnp.asarray(x, float) for x in (outcome.reward, outcome.expected))
    if (reward.shape, expected.shape) != (arm.shape, (context.arms,)):
        raise TypeError(
            f"{type(env).__name__}.respond must give a reward of shape {arm.shape} and expected"
            f" rewards of shape {(context.arms,)}, not {reward.shape} and {expected.shape}"
        )
    seen = arm if outcome.seen is None else jnp.where(outcome.seen, arm, -1)
    state = agent.update(states.agent, context, seen, reward)
    check_state(agent, "update", states.agent, state)
    check_state(env, "respond", states.world, world)

    if context.slate:
        best, own = (highest(x, context.slate) for x in (context.mask(expected), expected[arm]))
        regret = jnp.maximum(env.worth(best) - env.worth(own), 0)
    else:
        regret = context.mask(expected).max() - pick(expected, arm)
    exposure, terms = states.exposure, jnp.where(legal, regret, jnp.nan)[None]
    if exposure is not None:
        ranking = partial(_ranking, agent, agent_noise, states.agent, context, arm)
        shown = arm.reshape(-1), reward.reshape(-1)
        step = Step(context, *shown, expected, regret, *exposure, ranking)
        exposure, measured = measure(watch.metrics, exposure, step)
        terms = jnp.concatenate([terms, measured])
    written = None
    if watch.draws:
        key = jax.random.fold_in(log_key, index)
        written = entry(agent, key, watch.draws, states.agent, context, arm, reward)
    return States(state, world, exposure), (terms, written)


def _ranking(
    agent: Agent, noise: Any, state: Any, context: Context, arm: Array, count: int
) -> Array:
    if not context.slate:
        return rank(agent, noise, state, context, count)
    if count > context.slate:
        raise ValueError(
            f"a ranking metric at {count} needs slates of {count}, not {context.slate}"
        )
    return arm[:count]


def _checked_action(agent: Agent, choice: Any, context: Context) -> tuple[Array, Array]:
    """The action within range, and whether it was legal."""
    integer = isinstance(choice, int | np.integer | Array) and jnp.issubdtype(
        jnp.result_type(choice), jnp.integer
    )
    if not (integer and jnp.shape(choice) == (context.slate,)[: bool(context.slate)]):
        wanted = f"{context.slate} integer arms" if context.slate else "one integer arm"
        raise _fault(agent, "act", f"{wanted}, not {_describe(choice)}")
    choice = jnp.asarray(choice, jnp.int32)
    arm = jnp.clip(choice, 0, context.arms - 1)
    legal = arm == choice
    if context.available is not None:
        legal &= context.available[arm]
    if context.slate:
        legal = legal.all() & ((arm[:, None] == arm[None]).sum() == context.slate)
    return arm, legal


def firm(state: Any) -> Any:
    """`state` with arrays of definite dtypes in place of Python numbers."""
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.asarray(leaf).dtype), state)


def check_state(owner: Any, method: str, before: Any, after: Any) -> None:
    if (wanted := _describe(before)) != (found := _describe(after)):
        raise _fault(owner, method, f"a state like the one from init, {wanted}, not {found}")


def _fault(owner: Any, method: str, wanted: str) -> TypeError:
    """An error that points at the line where the method is written."""
    while isinstance(owner, Wrapper):
        owner = owner.agent
    code = getattr(inspect.unwrap(getattr(owner, method)), "__code__", None)
    where = f"{code.co_filename}, line {code.co_firstlineno}: " if code else ""
    return TypeError(f"{where}{type(owner).__name__}.{method} must return {wanted}")


def _describe(tree: Any) -> Any:
    return jax.tree.map(lambda leaf: f"{leaf.dtype}{list(leaf.shape)}", firm(tree))
