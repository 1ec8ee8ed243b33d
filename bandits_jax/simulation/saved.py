"""The states of all the runs of a call, in a file from which a later call goes on."""

import threading
from pathlib import Path
from typing import Any

import jax
import numpy as np

from bandits_jax.core.numerics import is_key
from bandits_jax.core.storage import load_archive, save_archive
from bandits_jax.simulation.batch import Keeper, Task
from bandits_jax.simulation.plan import Plan
from bandits_jax.simulation.run import Run
from bandits_jax.simulation.shapes import digest, to_arrays

__all__ = ["SavedRuns", "from_arrays", "read_saved"]

_KIND, _VERSION = "state of runs", 1


def from_arrays(arrays: list[np.ndarray], like: Run) -> Run:
    """The inverse of `to_arrays`, placed as `like` is."""
    leaves, structure = jax.tree.flatten(like)
    shapes = [jax.eval_shape(jax.random.key_data, x) if is_key(x) else x for x in leaves]
    if [(x.shape, x.dtype) for x in arrays] != [(x.shape, x.dtype) for x in shapes]:
        raise ValueError("the saved states do not have the shapes of these agents' states")

    def place(array: Any, leaf: Any) -> Any:
        if is_key(leaf):
            array = jax.random.wrap_key_data(array, impl=jax.random.key_impl(leaf))
        return jax.device_put(array, leaf.sharding, may_alias=False)

    return jax.tree.unflatten(structure, map(place, arrays, leaves))


def read_saved(path: str | Path) -> dict[str, Any]:
    """What `SavedRuns.save` wrote; `played` is the number of rounds."""
    with Path(path).expanduser().open("rb") as file:
        return load_archive(file, _KIND, _VERSION)


class SavedRuns(Keeper):
    """Starts the runs of `plan` from `earlier`, if given, and collects their ends to be saved."""

    def __init__(self, plan: Plan, earlier: dict[str, Any] | None) -> None:
        self._plan, self._earlier = plan, earlier
        self._arrays: dict[str, np.ndarray] = {}
        self._lock = threading.Lock()
        for name, value in self._identity().items() if earlier else ():
            if earlier and earlier[name] != value:
                raise ValueError(f"the saved runs had other {name}, so these cannot continue them")

    def restore(self, task: Task, fresh: Run) -> tuple[int, Run]:
        if self._earlier is None:
            return 0, fresh
        height, width = task.programs.size
        trials, rows = np.resize(task.trials, height), np.resize(task.rows, width)
        count = sum(name.startswith(f"{rows[0]}.") for name in self._earlier)
        arrays = [
            np.stack([self._earlier[f"{row}.{leaf}"][trials] for row in rows], 1)
            for leaf in range(count)
        ]
        runs = from_arrays(arrays, fresh._replace(curve=None))
        return self._earlier["played"], runs._replace(curve=fresh.curve)

    def keep(self, task: Task, played: int, runs: Run) -> None:
        if not self._plan.job.saved or played < self._plan.job.checkpoints[-1]:
            return
        for leaf, array in enumerate(to_arrays(runs._replace(curve=None))):
            for column, row in enumerate(task.rows):
                room = np.empty((self._plan.trials, *array.shape[2:]), array.dtype)
                with self._lock:
                    whole = self._arrays.setdefault(f"{row}.{leaf}", room)
                whole[task.trials] = array[: len(task.trials), column]

    def save(self, path: str | Path) -> None:
        header = self._identity() | {"played": int(self._plan.job.checkpoints[-1])}
        save_archive(Path(path).expanduser(), _KIND, _VERSION, header | self._arrays)

    def _identity(self) -> dict[str, Any]:
        plan = self._plan
        return {
            "agents": [repr((row.agent, row.settings)) for row in plan.rows],
            "worlds": sorted({digest(batch.env).hex() for batch in plan.batches}),
            "seeds": int(plan.job.seed),
            "trials": plan.trials,
            "metrics": plan.metrics,
        }
