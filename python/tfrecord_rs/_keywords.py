"""Says what was meant when a public function gets a keyword that it does not take."""

import functools
import sys
from collections.abc import Callable, Iterable
from types import CodeType
from typing import Any, NoReturn, ParamSpec, TypeVar, get_args

P = ParamSpec("P")
R = TypeVar("R")

_PYTORCH_NAMES = {"drop_last": "drop_remainder", "num_workers": "threads"}


def explains_keywords(function: Callable[P, R]) -> Callable[P, R]:
    """For a function without `**options`. Checking the options gives the others the same advice."""
    known = frozenset(_parameters(function.__code__))

    @functools.wraps(function)
    def checked(*arguments: P.args, **keywords: P.kwargs) -> R:
        for name in sorted(keywords.keys() - known):
            refuse_keyword(name, function.__code__)
        return function(*arguments, **keywords)

    return checked


def refuse_keyword(name: str, called: CodeType, options: Iterable[str] = ()) -> NoReturn:
    """Suggests a keyword of the called function that is spelt alike, or names the functions that take it."""
    import difflib

    package = sys.modules["tfrecord_rs"]
    message = f"{called.co_qualname.removesuffix('.__init__')}() got an unexpected keyword argument {name!r}"
    owners = [public for public in package.__all__ if _takes(getattr(package, public), name)]
    own = [*_parameters(called), *options]
    if _PYTORCH_NAMES.get(name) in own:
        message += f"; did you mean {_PYTORCH_NAMES[name]!r}? {name!r} is for PyTorch's DataLoader"
    elif similar := difflib.get_close_matches(name, own, 1, 0.8 if owners else 0.6):
        message += f"; did you mean {similar[0]!r}?"
    elif owners:
        message += f"; it is an argument of {', '.join(owners)}"
    raise TypeError(message)


def _parameters(code: CodeType) -> tuple[str, ...]:
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]


def _takes(public: Any, name: str) -> bool:
    import inspect

    function = vars(public).get("__init__") if isinstance(public, type) else public
    parameters = dict(inspect.signature(function).parameters) if inspect.isfunction(function) else {}
    kinds = get_args(parameters["options"].annotation) if "options" in parameters else ()
    return name in parameters or any(name in kind.__annotations__ for kind in kinds)
