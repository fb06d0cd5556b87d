"""Holding a function's callers to the shapes that its annotations state."""

from collections.abc import Callable
from functools import wraps
from inspect import signature
from typing import Any, ParamSpec, TypeVar, get_args

import numpy as np
from jaxtyping import Shaped, jaxtyped

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def _axes(annotation: Any) -> str | None:
    """Such as "box box". `ArrayLike` makes a union, whose array types all have the same."""
    members = (annotation, *get_args(annotation))
    return next((kind.dim_str.strip() for kind in members if hasattr(kind, "dim_str")), None)


def checks_shapes(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Refuse arrays of other shapes, by name. Under `jit` this happens once, while tracing."""
    parameters = signature(function).parameters
    stated = {name: _axes(parameter.annotation) for name, parameter in parameters.items()}

    kinds: dict[str, Any] = {
        name: Shaped[np.ndarray, axes] for name, axes in stated.items() if axes is not None
    }

    @wraps(function)
    def checked(*arguments: Arguments.args, **named: Arguments.kwargs) -> Result:
        given: dict[str, Any] = dict(zip(parameters, arguments, strict=False)) | named
        shapes = {name: np.shape(value) for name, value in given.items() if name in kinds}
        with jaxtyped("context"):
            fit = all(isinstance(np.broadcast_to(0, shapes[name]), kinds[name]) for name in shapes)
        if not fit:
            expected = ", ".join(f"{name} [{stated[name]}]" for name in shapes)
            found = ", ".join(f"{name} {list(shape)}" for name, shape in shapes.items())
            raise ValueError(
                f"{function.__name__} expected {expected}, and got {found}. For many, use jax.vmap."
            )
        return function(*arguments, **named)

    return checked
