"""Less time spent compiling: XLA's flags, and a cache that outlives the run.

Both go through the environment, so that commands need not import JAX to set them.
"""

import os
import re
import sys
import warnings
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from threading import Thread
from typing import Any

# Compilation is much of a run. XLA aborts on a flag that it lacks, so these go by jaxlib's release.
# On a GPU, timing variants of each kernel takes far longer than the best of them would save.
_UNTUNED = "--xla_gpu_autotune_level=0 --xla_gpu_enable_triton_gemm=false"
_XLA_FLAGS = {
    # The older CPU code generator compiles in half the time.
    "0.10": f"{_UNTUNED} --xla_cpu_use_fusion_emitters=false",
    "0.11": _UNTUNED,
}
_THREADED_FFT = "--xla_cpu_multi_thread_eigen"
_CACHE_BYTES = 1 << 30
_CACHE_WARNING = r"Error (reading|writing) persistent compilation cache entry for '([\w.-]*)"


def set_xla_flags() -> None:
    """Make compilation faster, unless the user has flags. Call it before JAX computes anything."""
    release = ".".join(version("jaxlib").split(".")[:2])
    if flags := _XLA_FLAGS.get(release):
        os.environ.setdefault("XLA_FLAGS", flags)
    # Its threaded FFTs wait on the pool that they run in, and hang once they fill it.
    if release == "0.11" and _THREADED_FFT not in os.environ["XLA_FLAGS"]:
        os.environ["XLA_FLAGS"] += f" {_THREADED_FFT}=false"


def trim_cache(folder: Path, limit_bytes: int) -> None:
    """Keep the entries last used. JAX's own limit fails for good after a kill during a write."""
    with suppress(OSError):  # Another run is trimming.
        states = {path: path.stat() for path in folder.glob("*-cache")}
        for path in sorted(states, key=lambda path: -states[path].st_atime):
            limit_bytes -= states[path].st_size
            if limit_bytes < 0:
                path.unlink()


def _mend_quietly(folder: Path) -> None:
    """JAX writes entries in place and never replaces one, so a cut one would warn in every run."""
    show = warnings.showwarning

    def mend_or_show(message: Warning | str, *details: Any) -> None:
        if not (failure := re.match(_CACHE_WARNING, str(message))):
            show(message, *details)
        elif failure[1] == "reading":  # The warning names the function, but not the entry.
            with suppress(OSError):
                for path in folder.glob(f"{failure[2]}-*-cache"):
                    path.unlink()

    warnings.filterwarnings("always", _CACHE_WARNING)
    warnings.showwarning = mend_or_show  # type: ignore[assignment]


def keep_compiled_code() -> None:
    """Use the user's cache folder, unless JAX's variables choose another or none."""
    if os.environ.get("JAX_ENABLE_COMPILATION_CACHE", "").lower() in ("0", "false", "no", "off"):
        return
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        try:
            folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "jaxem"
            folder.mkdir(parents=True, exist_ok=True)
            folder.chmod(0o700)  # Whoever can write here can run code as this user.
        except (OSError, RuntimeError):  # No home, or none that can be written.
            return
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
        Thread(target=trim_cache, args=[folder, _CACHE_BYTES], daemon=True).start()
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    # XLA's own caches in that folder fail the compilation when they cannot be written.
    os.environ.setdefault("JAX_PERSISTENT_CACHE_ENABLE_XLA_CACHES", "none")
    _mend_quietly(Path(os.environ["JAX_COMPILATION_CACHE_DIR"]))


def speed_up_compilation() -> None:
    """Give this process the commands' XLA flags and cache. Call it before JAX computes."""
    set_xla_flags()
    keep_compiled_code()
    if "jax" in sys.modules and (folder := os.environ.get("JAX_COMPILATION_CACHE_DIR")):
        import jax
        from jax.experimental.compilation_cache.compilation_cache import reset_cache

        jax.config.update("jax_compilation_cache_dir", folder)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        jax.config.update("jax_persistent_cache_enable_xla_caches", "none")
        reset_cache()  # JAX looks for a cache only at its first compilation.
