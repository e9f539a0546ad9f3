"""Finding a user's function from `module:function`."""

import importlib
import sys
from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import Any

from fairness_suite.errors import InputError


def import_callable(spec: str) -> Callable[..., Any]:
    """Import `module:function`, looking in the current folder too, as `python -m` does."""
    module_name, _, attribute = spec.partition(":")
    if not module_name or not attribute:
        raise InputError(f"'{spec}' must have the form module:function.")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        module = importlib.import_module(module_name)
    except (Exception, SystemExit) as error:
        raise InputError(
            f"Cannot import '{module_name}' for {spec}: {type(error).__name__}: {error}"
        ) from error
    try:
        function: object = reduce(getattr, attribute.split("."), module)
    except AttributeError:
        raise InputError(f"The module '{module_name}' has no function '{attribute}'.") from None
    if not callable(function):
        raise InputError(f"{spec} is not a function.")
    return function
