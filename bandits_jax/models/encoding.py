"""A log's features and arms as the standardised numbers that a network takes."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bandits_jax.core import Log
from bandits_jax.core.checks import listed
from bandits_jax.datasets.columns import Table

__all__ = ["Encoding", "Levels", "find_levels", "one_hot"]

_MOST_LEVELS = 100
_MOST_WIDTH = 5_000

Levels = dict[str, list[str] | None]
"""For each feature, the values that get a one-hot column; None if it is a number."""


def find_levels(features: pd.DataFrame) -> Levels:
    """Numbers stay numbers. Of text, the 100 commonest values get a column each."""
    levels: Levels = {}
    for name, cells in features.items():
        levels[name] = None
        if not pd.api.types.is_numeric_dtype(cells):
            counts = pd.Series(Table("", features).text(name)).value_counts().sort_index()
            levels[name] = sorted(counts.nlargest(_MOST_LEVELS).index)
    if (width := sum(len(each or "1") for each in levels.values())) > _MOST_WIDTH:
        raise ValueError(f"the features make {width:,} columns; the limit is {_MOST_WIDTH:,}")
    return levels


def one_hot(features: pd.DataFrame, levels: Levels) -> np.ndarray:
    """`[rows, width]`, with NaN for an empty number and zeros for a value outside the levels."""
    if missing := [name for name in levels if name not in features]:
        has = listed([*map(repr, features)], 30)
        raise ValueError(
            f"the model needs the feature {missing[0]!r}; the features given are {has}"
        )
    table, columns = Table("the features", features), [np.empty((0, len(features)))]
    for name, values in levels.items():
        if values is None:
            columns.append(table.numbers(name, gaps=True)[None])
        else:
            codes = pd.Index(values).get_indexer(table.text(name))
            columns.append(np.arange(len(values))[:, None] == codes)
    return np.concatenate(columns).T


class Encoding(NamedTuple):
    """How one model reads logs. Columns that hold only 0 and 1 are not standardised.

    Attributes:
        levels: The features, in order.
        standard: The centre and the scale of each encoded feature, `[2, d]`.
        arm_standard: The same for arm features, `[2, a]`.
        identities: The ids of the arms that have parameters of their own, `[I]`.
    """

    levels: Levels
    standard: np.ndarray
    arm_standard: np.ndarray
    identities: np.ndarray

    @classmethod
    def of_features(cls, features: pd.DataFrame) -> "Encoding":
        """The encoding of some features, with no arms."""
        levels = find_levels(features)
        # A column at a time, over all rows, takes little memory.
        parts = [
            _standard(one_hot(features, {name: None}))
            if values is None
            else np.repeat([[0.0], [1.0]], len(values), axis=1)
            for name, values in levels.items()
        ]
        return cls(levels, np.hstack([np.empty((2, 0)), *parts]), np.empty((2, 0)), np.empty(0))

    @classmethod
    def fit(cls, log: Log, identities: bool = True) -> "Encoding":
        """The encoding of `log`. Without `identities`, arms differ by their features alone."""
        used = np.unique(log.menu)
        sample = log.arm_features[used[:: 1 + len(used) * log.arms // 20_000]]
        arm_standard = _standard(sample.reshape(len(sample) * log.arms, sample.shape[2]))
        ids = np.unique(np.array(pd.unique(log.arm_ids[used].ravel()).tolist()))
        return cls.of_features(log.features)._replace(
            arm_standard=arm_standard.astype(np.float32), identities=ids if identities else ids[:0]
        )

    def users(self, features: pd.DataFrame) -> np.ndarray:
        """`[rows, d]`; an empty number counts as the mean."""
        centre, scale = self.standard
        encoded = np.empty((len(features), len(centre)), np.float32)
        step = 1 + 4_000_000 // max(len(centre), 1)
        for start in range(0, len(features), step):
            part = (one_hot(features.iloc[start : start + step], self.levels) - centre) / scale
            encoded[start : start + step] = np.where(np.isnan(part), 0, part)
        return encoded

    def arms(self, ids: np.ndarray, features: Any) -> tuple[np.ndarray, np.ndarray]:
        """Standardised features, `[..., a]`, and positions among `identities` or else -1."""
        centre, scale = self.arm_standard
        if len(centre) not in (0, features.shape[-1]):
            raise ValueError(
                f"the model needs {len(centre)} arm features, not {features.shape[-1]}"
            )
        known = pd.Index(self.identities).get_indexer(ids.ravel()).reshape(ids.shape)
        return (features[..., : len(centre)] - centre) / scale, known.astype(np.int32)


def _standard(matrix: np.ndarray) -> np.ndarray:
    columns = np.ma.masked_invalid(matrix) if np.isnan(matrix).any() else matrix
    if not columns.size:
        return np.empty((2, 0))
    centre, scale = (np.ma.filled(f(0, dtype=float), 0) for f in (columns.mean, columns.std))
    binary = ((matrix == 0) | (matrix == 1)).all(0)
    varies = scale > 1e-12 * np.abs(centre)
    return np.array([np.where(binary, 0, centre), np.where(varies & ~binary, scale, 1)])
