"""Choosing a device, and turning a CPU into one worker per core."""

import functools
import os
import threading
from typing import Any, NamedTuple

import jax
import joblib
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxlib import xla_client

from bandits_jax.core.checks import check_integer, check_real

__all__ = ["Hardware", "cpu_options", "find_hardware"]

_CPU_TILE_BYTES = 3_200_000  # the part of this that a round touches fits a core's cache
_CPU_TILE_RUNS = 128
_ACCELERATOR_MEMORY = 8 * 2**30  # assumed of a device that does not report its own
_CREATING = threading.Lock()


class Hardware(NamedTuple):
    """Where tiles of runs are played.

    Attributes:
        name: For people, such as "cpu (2 cores)".
        devices: The devices that JAX knows. Several share each tile.
        workers: How many tiles play at once.
        memory: The bytes that tiles may take on a device, if the user set that.
        first_core: The number of the first worker's core.
    """

    name: str
    devices: tuple[Any, ...]
    workers: int
    memory: int | None = None
    first_core: int = 0

    @property
    def on_cpu(self) -> bool:
        return self.devices[0].platform == "cpu"

    def mesh(self, grid: tuple[int, int]) -> Mesh | None:
        """The devices as trials × settings; None if there is one."""
        if len(self.devices) == 1:
            return None
        devices, auto = np.array(self.devices).reshape(grid), jax.sharding.AxisType.Auto
        return Mesh(devices, ("trials", "settings"), axis_types=(auto, auto))

    def worker_device(self, worker: int) -> Any:
        """Where one worker keeps its inputs: a device, or a copy on each."""
        if mesh := self.mesh((len(self.devices), 1)):
            return NamedSharding(mesh, PartitionSpec())
        if not self.on_cpu:
            return self.devices[0]
        with _CREATING:
            return _single_core(self.first_core + worker)

    def tile_capacity(self, run_bytes: int) -> int:
        """The most runs that a tile should hold on one device."""
        if self.on_cpu:
            budget = min(
                _CPU_TILE_BYTES, (self.memory or _CPU_TILE_BYTES * self.workers) // self.workers
            )
            return min(_CPU_TILE_RUNS, budget // max(run_bytes, 1))
        memory = (self.devices[0].memory_stats() or {}).get("bytes_limit", _ACCELERATOR_MEMORY)
        return (self.memory or memory // 4) // run_bytes  # the rest is for temporaries

    def compiler_options(self, fused: bool) -> dict[str, Any]:
        """For a program that plays runs, which may be `fused` into one kernel."""
        # Level 3 unrolls short loops before it vectorises them, which leaves them scalar.
        return cpu_options(2, older_emitters=fused) if self.on_cpu else {}


def cpu_options(level: int, older_emitters: bool) -> dict[str, Any]:
    """XLA's options. The older emitters, which JAX 0.10 still has, compile in half the time."""
    emitters = {"xla_cpu_use_fusion_emitters": not older_emitters}
    return {"xla_backend_optimization_level": level} | (
        emitters if jax.__version_info__ < (0, 11) else {}
    )


def find_hardware(device: Any, cores: int | None, memory: float | None = None) -> Hardware:
    """The hardware for `simulate`'s arguments of the same names."""
    available = joblib.cpu_count()
    cores = available if cores is None else check_integer("cores", cores, at_least=1, at_most=1024)
    budget = None if memory is None else int(1e9 * check_real("memory", memory, at_least=0.001))
    if device is None:
        device = jax.config.values["jax_default_device"] or jax.default_backend()
    listed = device.split(",") if isinstance(device, str) else np.ravel(device)
    devices = tuple(dict.fromkeys(found for each in listed for found in _devices(each)))
    first = devices[0]
    if len(devices) > 1:
        return Hardware(
            f"{len(devices)} × {first.platform} ({first.device_kind})", devices, 1, budget
        )
    if first.platform == "cpu":
        return Hardware(f"cpu ({cores} core{'s' * (cores > 1)})", devices, cores, budget)
    return Hardware(f"{first.platform}:{first.id} ({first.device_kind})", devices, 1, budget)


def _devices(name: Any) -> list[Any]:
    """The device "gpu:1", or all those of "gpu". A CPU counts as one device."""
    if not isinstance(name, str):
        return [name]
    platform, _, index = name.strip().lower().partition(":")
    try:
        devices = jax.local_devices(backend=platform)
        return [devices[int(index or 0)]] if index or platform == "cpu" else devices
    except (RuntimeError, IndexError, ValueError):
        offered = {f"{d.platform}:{n}" for n, d in enumerate(jax.local_devices())} | {"cpu:0"}
        raise ValueError(
            f"there is no device {name!r}; JAX offers {', '.join(sorted(offered))}"
            " (NVIDIA GPUs need the cuda extra)"
        ) from None


@functools.cache
def _single_core(worker: int) -> Any:
    """A CPU device with a runtime and a thread of its own.

    XLA plays a loop on one core, so each core needs its own tile. They cannot share JAX's usual
    runtime: its batched LAPACK calls wait on the thread pool that they run in, and two at once
    can wait for ever. With a pool of one thread, they do not split their work at all.
    """
    before = os.environ.get("PJRT_NPROC")
    os.environ["PJRT_NPROC"] = "1"
    try:
        client: Any = xla_client.make_cpu_client(asynchronous=False, num_devices=1)
        return client.local_devices()[0]
    finally:
        if before is None:
            del os.environ["PJRT_NPROC"]
        else:
            os.environ["PJRT_NPROC"] = before
