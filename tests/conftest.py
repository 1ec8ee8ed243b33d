import os
from pathlib import Path

import jax
import pytest

from bandits_jax.simulation import devices

jax.config.update("jax_num_cpu_devices", 2)
jax.config.update("jax_numpy_rank_promotion", "raise")
jax.config.update("jax_numpy_dtype_promotion", "strict")

# The tests' own small programs compile in half the time. The simulator sets this option for itself,
# and XLA reads its flags once, so that commands run as they do for users.
if jax.__version_info__ < (0, 11):
    with pytest.MonkeyPatch.context() as flags:
        flags.setenv("XLA_FLAGS", "--xla_cpu_use_fusion_emitters=false")
        jax.jit(abs)(1.0)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BANDITS_JAX_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="module", autouse=True)
def forget_programs():
    """The tests' own compiled functions would otherwise add up to gigabytes."""
    yield
    jax.clear_caches()


@pytest.fixture(scope="session")
def real_data():
    """Finds a real data set's folder by name, or skips the test."""
    root = Path(os.environ.get("BANDITS_JAX_DATA", "missing")).resolve()

    def find(name):
        if not (root / name).is_dir():
            pytest.skip(f"BANDITS_JAX_DATA does not hold {name}")
        return root / name

    return find


@pytest.fixture
def unoptimised(monkeypatch):
    """For tests whose runs are so short that compiling is nearly all of their time."""
    options = devices.cpu_options(0, older_emitters=True)
    monkeypatch.setattr(devices.Hardware, "compiler_options", lambda *_: options)


@pytest.fixture
def compilations():
    """A list that grows whenever JAX traces, lowers or compiles."""
    events = []

    def listen(event, duration, **details):
        if event.startswith("/jax/core/compile"):
            events.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield events
    jax.monitoring.unregister_event_duration_listener(listen)
