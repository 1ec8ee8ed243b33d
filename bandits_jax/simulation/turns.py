"""Batches whose members play one after another, each alone in the cache."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_batching import custom_vmap

from bandits_jax.core.numerics import pick

__all__ = ["in_turn", "put", "take", "take_turns"]

Play = Callable[..., tuple[Any, Any]]
"""A state and some more arguments, to the next state and some more results."""


def take(rows: Any, index: Array) -> Any:
    """One row of each leaf."""
    return jax.tree.map(lambda leaf: pick(leaf, index), rows)


def put(rows: Any, index: Array, values: Any) -> Any:
    """`rows`, with one row of each leaf replaced."""

    def one(leaf: Array, row: Array) -> Array:
        return lax.dynamic_update_index_in_dim(leaf, row, index, 0, allow_negative_indices=False)

    return jax.tree.map(one, rows, values)


def take_turns(play: Play, size: int, states: Any, *arguments: Any) -> tuple[Any, Any]:
    """What `vmap(play)` gives. Unlike `lax.map`, this changes the states in place."""

    def turn(states: Any, own: Any) -> tuple[Any, Any]:
        state, more = play(take(states, own[0]), *own[1])
        return put(states, own[0], state), more

    return lax.scan(turn, states, (jnp.arange(size, dtype=jnp.int32), arguments))


def in_turn(play: Play) -> Play:
    """`play`, which `vmap` turns into `take_turns`. What the members share is still made once."""
    batched = custom_vmap(play)

    @batched.def_vmap
    def rule(size: int, mapped: Any, states: Any, *arguments: Any) -> Any:
        def member(state: Any, index: Array) -> Any:
            own = jax.tree.map(lambda m, x: pick(x, index) if m else x, mapped[1:], list(arguments))
            return play(state, *own)

        found = take_turns(member, size, states, jnp.arange(size, dtype=jnp.int32))
        return found, jax.tree.map(lambda _: True, found)

    return batched
