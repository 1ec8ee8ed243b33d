"""Logs from users' tables, and the package's own file for a whole `Log`."""

import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from bandits_jax.core.checks import unknown
from bandits_jax.core.log import OWN_COLUMNS, Log, find_arms
from bandits_jax.core.storage import atomic
from bandits_jax.datasets.columns import Table
from bandits_jax.datasets.sources import open_table
from bandits_jax.datasets.tables import parse_parquet, plain, read_table, with_chosen

__all__ = ["read_log", "save_log"]

_FORMAT, _VERSION = "bandits_jax_log", 1
_REQUIRED = {
    "reward": ("reward", "click"),
    "propensity": ("propensity", "propensity_score", "pscore"),
}
_ACTION = {"action": ("action", "arm", "item", "action_id", "arm_id", "item_id")}
_PLAIN = [
    "target_propensity",
    "target_action",
    "q_logged",
    "q_target",
    "position",
    "adaptive",
    "estimated",
]
_OPTIONAL = _ACTION | {"user": ("user", "user_id")} | {name: (name,) for name in _PLAIN}
_FEATURE = re.compile(r"(user)?feature.*|context.*|[xf]\d+|position")
_ARMS_BESIDE = "item_context.csv"  # as the Open Bandit Dataset has it


def read_log(
    data: Any,
    columns: Mapping[str, str] | None = None,
    features: Iterable[str] | None = None,
    arms: Any = None,
    adaptive: bool = False,
) -> Log:
    """Read and check a log.

    It needs the columns `reward` and `propensity`, and may have `action` and `user`. Those that
    are not features go to `extras`, for targets and groups to use.

    Args:
        data: A CSV, TSV or Parquet file, a folder of Parquet files, or a DataFrame.
        columns: The table's own headings for any of reward, propensity, action, user,
            target_propensity, target_action, q_logged, q_target and position.
        features: The columns that were known before acting; `*` matches any text. By default
            `position`, `x0`, `x1`, ... and those that start with `feature`, `user_feature` or
            `context`. Others might be outcomes, which would leak the reward.
        arms: A table with a row for each arm: its `action`, and its features. By default
            `item_context.csv` beside the log, or else the actions that the log holds.
        adaptive: Whether the logger learnt as it went. A column `adaptive` can say so too.
    """
    folder = None if hasattr(data, "to_csv") else Path(data).expanduser()
    if folder and (folder / _ARMS_BESIDE).is_file() and (folder / f"{folder.name}.csv").is_file():
        data = folder = folder / f"{folder.name}.csv"
    name, content = open_table(data)
    content = parse_parquet(name, content)
    own = content.attrs.get(_FORMAT) if isinstance(content, pd.DataFrame) else None
    if own and own["version"] != _VERSION:
        raise ValueError(
            f"{name} is a log in format {own['version']}; this release reads {_VERSION}"
        )
    exact = ({column: (column,) for column in names} for names in (_REQUIRED, OWN_COLUMNS[2:]))
    required, optional = exact if own else (_REQUIRED, _OPTIONAL)
    headings = with_chosen(required, optional, columns)
    table = read_table(name, content, *headings, ("action", "user", "target_action").__contains__)
    cells = table.cells

    parts: dict[str, Any] = {}
    if "action" in cells:
        if arms is None and folder and not own and folder.with_name(_ARMS_BESIDE).is_file():
            arms = folder.with_name(_ARMS_BESIDE)
        ids = cells.action.to_numpy() if own else table.ids("action")
        if arms is not None:
            parts = _listed_arms(arms)
        else:
            parts = _stored_arms(table) if own else {"arm_ids": np.sort(pd.unique(ids))}
        menu = parts.get("menu", np.zeros(len(cells), int))
        parts["action"] = find_arms(np.atleast_2d(parts["arm_ids"]), menu, ids)
        table.require("action", parts["action"] >= 0, "is not among the listed arms")

    # Only the package's own file gives the names of the menus' columns a meaning.
    others = [column for column in cells if column not in OWN_COLUMNS[: None if own else 6]]
    chosen = own["features"] if own and features is None else _features(others, features)
    renamed = {column: f"{column} #2" for column in OWN_COLUMNS}
    read = {column: _feature(table, column, as_stored=bool(own)) for column in chosen}
    return Log(
        table.numbers("reward"),
        table.numbers("propensity"),
        features=pd.DataFrame(read, cells.index).rename(columns=renamed),
        user=(cells.user.to_numpy() if own else table.ids("user")) if "user" in cells else None,
        extras=cells[[c for c in others if c not in read]].rename(columns=renamed),
        adaptive=adaptive or _flag(table, "adaptive"),
        estimated=_flag(table, "estimated"),
        name=name,
        **parts,
    )


def save_log(log: Log, path: str | Path) -> None:
    """Write the whole log, with its menus, as one Parquet file that `read_log` opens."""
    frame = log.to_frame()
    if log.arms:
        frame["menu"] = log.menu
        first = ~frame.menu.duplicated().to_numpy()
        for column in ("arm_ids", "arm_features"):
            frame[column] = _lists(getattr(log, column)[log.menu[first]], first)
    if log.available is not None:
        frame["available"] = _lists(log.available, np.ones(len(log), bool))
    frame.attrs[_FORMAT] = {"version": _VERSION, "features": list(log.features)}
    with atomic(Path(path)) as draft:
        frame.to_parquet(draft, index=False)


def _lists(arrays: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """A column with the flattened `arrays` at `rows`, and nulls elsewhere."""
    offsets = np.r_[0, np.cumsum(rows)] * arrays[0].size
    lists = pa.LargeListArray.from_arrays(offsets, arrays.ravel(), mask=pa.array(~rows))
    return lists.to_numpy(zero_copy_only=False)


def _stored_arms(table: Table) -> dict[str, Any]:
    cells = table.cells
    # A menu holds from the row that lists it, so that files can be joined end to end.
    listed = cells.arm_ids.notna()
    menu = (listed.cumsum() - 1).where(listed).groupby(cells.menu).ffill()
    table.require("menu", menu.notna().to_numpy(), "is listed in no earlier row")
    ids, features = (np.stack(cells[c][listed].tolist()) for c in ("arm_ids", "arm_features"))
    features = features.reshape(*ids.shape, features.size // ids.size)
    if (ids == ids[0]).all() and (features == features[0]).all():
        ids, features, menu = ids[:1], features[:1], menu * 0
    available = np.stack(cells.available.tolist()) if "available" in cells else None
    return {
        "arm_ids": ids,
        "arm_features": features,
        "menu": menu.to_numpy(int),
        "available": available,
    }


def _listed_arms(arms: Any) -> dict[str, Any]:
    from bandits_jax.models.encoding import find_levels, one_hot

    table = read_table(*open_table(arms), _ACTION, {}, "action".__eq__)
    ids = table.ids("action")
    table.require("action", ~pd.Index(ids).duplicated(), "is listed twice")
    columns = {column: table.values(column) for column in table.cells if column != "action"}
    frame = pd.DataFrame(columns, table.cells.index)
    frame = frame.fillna(frame.mean(numeric_only=True).fillna(0))
    order = np.argsort(ids)
    return {"arm_ids": ids[order], "arm_features": one_hot(frame, find_levels(frame))[order]}


def _features(columns: list[str], patterns: Iterable[str] | None) -> list[str]:
    if patterns is None:
        return [column for column in columns if _FEATURE.fullmatch(plain(column))]
    chosen = []
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        wanted = "*".join(map(plain, pattern.split("*")))
        matches = [column for column in columns if fnmatchcase(plain(column), wanted)]
        if not matches:
            raise unknown("feature column", pattern, columns)
        # A wildcard never takes in a target's columns.
        chosen += [c for c in matches if "*" not in pattern or not re.match("target|q_", c.lower())]
    return [column for column in columns if column in chosen]


def _feature(table: Table, column: str, as_stored: bool) -> Any:
    if as_stored:
        return table.cells[column]
    values = table.ids(column).astype(str) if column == "position" else table.values(column)
    return pd.Categorical(values) if values.dtype.kind in "OU" else values


def _flag(table: Table, column: str) -> bool:
    return column in table.cells and bool((table.numbers(column, gaps=True) > 0).any())
