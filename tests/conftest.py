import atexit
import os
import shutil
import tempfile

import jax
import numpy as np
import pytest

from jaxem.cli import set_xla_flags

set_xla_flags()
# Most of the tests' time is compilation, so workers and commands share what they compile.
if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
    os.environ["JAX_COMPILATION_CACHE_DIR"] = cache = tempfile.mkdtemp(prefix="jaxem-tests-")
    jax.config.update("jax_compilation_cache_dir", cache)
    atexit.register(shutil.rmtree, cache)
os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
jax.config.update("jax_numpy_rank_promotion", "raise")


@pytest.fixture
def rng():
    return np.random.default_rng(0)
