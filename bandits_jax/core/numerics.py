"""Small array operations that stay fast and accurate inside a long float32 loop."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

__all__ = [
    "UNCHECKED",
    "Sum",
    "dot",
    "generator",
    "highest",
    "is_key",
    "over",
    "pick",
    "standard_key",
    "stored",
    "when",
    "whole_vectors",
]

# Options for `array.at[index]` where the index is known to be valid.
UNCHECKED: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}
_MOST_UNSORTED = 10


def whole_vectors(size: int) -> int:
    """`size` rounded up to a length whose loops CPUs vectorise, which is several times faster."""
    return -(-size // 16) * 16


def pick(array: Array, index: Array | int, axis: int = 0) -> Array:
    """`array[index]` along `axis`, without the cost of allowing negative indices."""
    return lax.dynamic_index_in_dim(array, index, axis, False, allow_negative_indices=False)


def highest(values: Array, count: int) -> Array:
    """The `count` highest values, in falling order. A few are found faster without sorting."""
    if count > _MOST_UNSORTED:
        return lax.top_k(values, count)[0]
    found, places = [], jnp.arange(len(values))
    for _ in range(count):
        found.append(values.max())
        values = jnp.where(places == values.argmax(), -jnp.inf, values)
    return jnp.stack(found)


def stored(array: Array) -> Array:
    """`array`, which a CPU then keeps in memory if its entries are read more than once.

    XLA would compute them anew for each read, but it never repeats a division.
    """
    return array / jnp.where(array == array, 1, array)


def over(function: Callable[..., Any], size: int, *axes: int | None) -> Any:
    """`vmap`, except that a single item is played unbatched: slices are cheaper than gathers."""
    if size > 1:
        return jax.vmap(function, axes, axis_size=size)

    def single(*args: Any) -> Any:
        items = [
            arg if axis is None else jax.tree.map(lambda x: x[0], arg)
            for arg, axis in zip(args, axes, strict=True)
        ]
        return jax.tree.map(lambda x: x[None], function(*items))

    return single


def when(due: Array, change: Callable[[Any], Any], state: Any) -> Any:
    """`change(state)` if `due`. A loop of no or one turn works in place, where a branch copies."""
    return lax.fori_loop(jnp.int32(0), due.astype(jnp.int32), lambda _, x: change(x), state)


def dot(a: Array, b: Array) -> Array:
    """`a @ b` in full precision, which is not the default of accelerators."""
    return jnp.matmul(a, b, precision="highest")


def generator(seed: int, purpose: str) -> np.random.Generator:
    """NumPy's draws for one purpose.

    They differ from those of `default_rng(seed)`, which may well have made a user's data.
    """
    return np.random.default_rng([seed, *purpose.encode()])


def is_key(leaf: Any) -> bool:
    """Whether `leaf` is an array of random keys."""
    return jax.dtypes.issubdtype(getattr(leaf, "dtype", bool), jax.dtypes.prng_key)


def standard_key(key: Array) -> Array:
    """A key of JAX's default kind, derived from `key`. Every `jax.random` function takes it."""
    return jax.random.wrap_key_data(jax.random.bits(key, (2,), jnp.uint32), impl="threefry2x32")


class Sum(NamedTuple):
    """A running sum that carries its own rounding error (Kahan), so that it never stalls."""

    value: Array
    error: Array

    @classmethod
    def zeros(cls, shape: tuple[int, ...] = ()) -> Self:
        return cls(jnp.zeros(shape), jnp.zeros(shape))

    def add(self, term: Array) -> "Sum":
        term = term - self.error
        value = self.value + term
        return Sum(value, (value - self.value) - term)
