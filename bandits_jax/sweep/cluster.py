"""Playing runs on a Dask cluster. Results come back to the client, which alone writes the store."""

import contextlib
import itertools
import math
import site
import sys
import sysconfig
import threading
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from bandits_jax.simulation.batch import Batch, Keeper, Played, rectangles
from bandits_jax.simulation.devices import find_hardware
from bandits_jax.simulation.plan import Plan, play
from bandits_jax.simulation.tiles import choose_tile
from bandits_jax.simulation.workers import run_workers
from bandits_jax.sweep.store import versions

__all__ = ["play_on_cluster"]

_PIECE_DECISIONS = 10_000_000  # a few seconds of a core; accelerators get a hundred times as many
_PIECES_PER_THREAD = 4
_CONNECT_SECONDS = 10

_thread = threading.local()
_cores = itertools.count()


def play_on_cluster(
    scheduler: Any,
    plan: Plan,
    missing: np.ndarray,
    hardware: tuple[Any, float | None],
    deliver: Callable[[Played, str], None],
    progress: bool,
) -> None:
    """Play the `missing` runs. Each worker reads `hardware` as `simulate`'s device and memory."""
    try:
        import cloudpickle
        import distributed
    except ImportError:
        raise ValueError("a cluster needs Dask; install bandits-jax[cluster]") from None

    with contextlib.ExitStack() as stack:
        client = scheduler
        if isinstance(scheduler, str):
            client = stack.enter_context(distributed.Client(scheduler, timeout=_CONNECT_SECONDS))
        for module in _own_modules():
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        if not client.nthreads():
            print("Waiting for a worker to join the cluster", file=sys.stderr)
        on_cpu = client.submit(_on_cpu, hardware, versions(), pure=False).result()

        rounds, threads = int(plan.job.checkpoints[-1]), max(1, sum(client.nthreads().values()))
        size = min(
            _PIECE_DECISIONS * (1 if on_cpu else 100) // rounds,
            math.ceil(missing.sum() / (threads * (_PIECES_PER_THREAD if on_cpu else 1))),
        )
        common = plan.job._replace(hardware=None), hardware, jax.enable_x64.value, versions()  # type: ignore[arg-type]
        futures = []
        for batch in plan.batches:
            # A task, unlike scattered data, is made again if its worker dies.
            world = client.submit(bytes, cloudpickle.dumps(batch.env))
            for agents, trials in _pieces(missing[batch.rows], size, threads):
                own = [batch.agents[index] for index in agents], batch.rows[agents], trials
                piece = cloudpickle.dumps((*common, *own))
                futures.append(client.submit(_play_piece, world, piece, pure=False))
        stack.callback(client.cancel, futures)
        finished = distributed.as_completed(futures, loop=client.loop)

        def collect(_: int) -> Iterator[int]:
            while not finished.is_empty():
                for future in finished.next_batch(block=False):
                    results, device = future.result()
                    for played in results:
                        deliver(played, device)
                        yield played.values[..., 0, 0].size * rounds
                threading.Event().wait(0.05)
                yield 0

        try:
            run_workers(collect, 1, int(missing.sum()) * rounds, progress)
        except (distributed.KilledWorker, distributed.CancelledError) as error:
            raise OSError(f"the cluster failed, and the same command resumes: {error}") from None


def _pieces(missing: np.ndarray, size: int, threads: int) -> Iterator[tuple[Any, Any]]:
    for agents, trials in rectangles(missing):
        height, width = choose_tile(len(trials), len(agents), size, threads)
        for t, a in itertools.product(range(0, len(trials), height), range(0, len(agents), width)):
            yield agents[a : a + width], trials[t : t + height]


def _own_modules() -> list[Any]:
    """The modules that are not installed, which workers will not have: the user's own files."""
    installed = (
        *sysconfig.get_paths().values(),
        *site.getsitepackages(),
        site.getusersitepackages(),
    )
    installed = tuple(p for p in installed if p not in (sys.prefix, sys.base_prefix))
    return [
        module
        for name, module in list(sys.modules.items())
        if (file := getattr(module, "__dict__", {}).get("__file__"))
        and module.__name__ == name
        and name.partition(".")[0] not in ("bandits_jax", "__main__")
        and not file.startswith(installed)
    ]


def _on_cpu(hardware: tuple[Any, float | None], expected: dict[str, str]) -> bool:
    if versions() | {"python": ""} != expected | {"python": ""}:
        raise ValueError(f"a worker has the versions {versions()}, and this machine {expected}")
    return find_hardware(hardware[0], 1, hardware[1]).on_cpu


def _play_piece(world: bytes, piece: bytes) -> tuple[list[Played], str]:
    import cloudpickle

    job, chosen, x64, expected, agents, rows, trials = cloudpickle.loads(piece)
    _on_cpu(chosen, expected)
    if not hasattr(_thread, "core"):
        _thread.core = next(_cores)
    hardware = find_hardware(chosen[0], 1, chosen[1])._replace(first_core=_thread.core)
    wanted = np.zeros((len(agents), trials.max() + 1), bool)
    wanted[:, trials] = True
    results: list[Played] = []
    with jax.enable_x64(x64):
        batch = Batch(
            job._replace(hardware=hardware), cloudpickle.loads(world), agents, range(len(agents))
        )
        play([batch], wanted, wanted, results.append, Keeper(), progress=False)
    name = hardware.name.replace("1 core", "cluster")
    return [played._replace(rows=rows[played.rows]) for played in results], name
