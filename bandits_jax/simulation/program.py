"""A function that is compiled once and runs on every worker."""

import contextlib
import threading
from collections import OrderedDict
from collections.abc import Callable
from pickle import PicklingError
from typing import Any

import jax
from jax.experimental import serialize_executable

from bandits_jax.simulation.devices import Hardware
from bandits_jax.simulation.run import CHUNK, Style
from bandits_jax.simulation.tiles import Tile

__all__ = ["Program"]

# Each copy of machine code takes hundreds of memory maps, and Linux allows a process 65,530.
_MOST_LOADED = 48
_recent: OrderedDict[tuple["Program", Any], None] = OrderedDict()
_recent_lock = threading.Lock()
_SHARDY = "jax_use_shardy_partitioner"


class Program:
    """A function of tiles, traced for arguments of some `shapes` now and compiled on first use.

    Attributes:
        output_shapes: Those of its results.
        rounds_per_call: For a loop, how many rounds it gets through in the time of one call.
    """

    def __init__(
        self, function: Any, tile: Tile, style: Style, grid: Tile, hardware: Hardware, shapes: Any
    ) -> None:
        self._function, self._shapes = function, shapes
        self._static = tile, style, hardware.mesh(grid)
        self._hardware, self._home = hardware, hardware.worker_device(0)
        self._traced = function.trace(*self._static, *shapes)
        self.output_shapes, self.rounds_per_call = self._traced.out_info, CHUNK
        self._loaded: dict[Any, Any] = {}
        self._lock = threading.Lock()

    def on(self, device: Any) -> Callable[..., Any]:
        """The compiled function, for arguments on `device`."""
        if len(self._hardware.devices) > 1:
            return self._sharded
        with self._lock:
            if self._home not in self._loaded:
                self._loaded[self._home] = self._compile(self._home)
            if device not in self._loaded:
                self._loaded[device] = self._copy_to(device)
            compiled = self._loaded[device]

        with _recent_lock:
            for used in (self, device), (self, self._home):
                _recent[used] = _recent.pop(used, None)
            extra = len(_recent) - max(_MOST_LOADED, 2 * self._hardware.workers + 8)
            stale = [_recent.popitem(last=False)[0] for _ in range(extra)]
        for program, where in stale:
            program._unload(where)
        return compiled

    def _sharded(self, *arguments: Any) -> Any:
        """`jit` itself moves the arguments to their shards."""
        with contextlib.ExitStack() as stack:
            # Before JAX 0.12, the Shardy partitioner cannot read Philox's multiplications.
            if jax.__version_info__ < (0, 12):
                stack.callback(jax.config.update, _SHARDY, jax.config.values[_SHARDY])
                jax.config.update(_SHARDY, False)
            return self._function(*self._static, *arguments)

    def _unload(self, device: Any) -> None:
        with self._lock:
            self._loaded.pop(device, None)
            if device == self._home:  # JAX keeps the code for as long as anything keeps its trace
                self._traced = None
                self._function.clear_cache()

    def _compile(self, device: Any) -> Any:
        self._traced = self._traced or self._function.trace(*self._static, *self._shapes)
        tile, style, mesh = self._static
        try:
            with jax.default_device(device):
                return self._traced.lower().compile(self._hardware.compiler_options(style.fused))
        except jax.errors.JaxRuntimeError:
            if not style.fused:
                raise
        # XLA has the last word on what fits in one kernel.
        self._static, self._traced = (tile, style._replace(fused=False), mesh), None
        return self._compile(device)

    def _copy_to(self, device: Any) -> Any:
        # Loading machine code is far quicker than compiling it again for each core. But code
        # that came from JAX's disk cache breaks when serialised again, and callbacks refuse.
        refusals = AttributeError, TypeError, PicklingError, jax.errors.JaxRuntimeError
        if not jax.config.values["jax_compilation_cache_dir"]:
            with contextlib.suppress(*refusals):
                code, inputs, outputs = serialize_executable.serialize(self._loaded[self._home])
                return serialize_executable.deserialize_and_load(
                    code, inputs, outputs, backend=device.client, execution_devices=[device]
                )
        return self._compile(device)
