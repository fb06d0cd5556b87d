"""Cryo-EM in JAX. Each package, such as `jaxem.imaging`, is imported when it is first used."""

from importlib import import_module
from types import ModuleType

__version__ = "0.1.0.dev0"

_PACKAGES = [
    "abinitio",
    "classify",
    "cli",
    "display",
    "ensemble",
    "geometry",
    "imaging",
    "io",
    "maps",
    "match",
    "parallel",
    "report",
    "simulate",
]


def __getattr__(name: str) -> ModuleType:
    if name not in _PACKAGES:
        raise AttributeError(f"jaxem has no {name!r}. Its packages are {', '.join(_PACKAGES)}.")
    return import_module(f"jaxem.{name}")


def __dir__() -> list[str]:
    return [*_PACKAGES, "__version__"]
