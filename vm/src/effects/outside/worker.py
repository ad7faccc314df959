"""Runs the functions of a Renyi program's Python modules.

The VM sends one call on each line of the standard input and reads one answer on each line of
the standard output. The functions themselves get no input, and print to the standard error.
"""

from __future__ import annotations

import dataclasses
import importlib
import inspect
import json
import os
import sys
import typing
from collections.abc import Callable
from typing import Any


def is_record(kind: Any) -> bool:
    """Whether the class is a dataclass or a named tuple."""
    return isinstance(kind, type) and (dataclasses.is_dataclass(kind) or hasattr(kind, "_fields"))


def hints(annotated: Any) -> dict[str, Any]:
    """The annotations, or none where they name what is not defined at run time."""
    try:
        return typing.get_type_hints(annotated)
    except (NameError, TypeError):
        return {}


def built(value: Any, hint: Any) -> Any:
    """The argument, with an instance for each object whose annotation is a record."""
    parts = [part for part in typing.get_args(hint) if part is not type(None)]
    origin = typing.get_origin(hint)
    if isinstance(value, dict) and is_record(hint):
        fields = hints(hint)
        return hint(**{name: built(item, fields.get(name)) for name, item in value.items()})
    if isinstance(value, list) and (origin in (set, frozenset) or parts[1:] == [...]):
        return (origin or list)(built(item, parts[0] if parts else None) for item in value)
    if len(parts) == 1 and len(typing.get_args(hint)) == 2 and origin is not dict:
        return built(value, parts[0])
    if isinstance(value, list) and parts and origin is not tuple:
        return [built(item, parts[0]) for item in value]
    if isinstance(value, dict) and parts:
        return {key: built(item, parts[-1]) for key, item in value.items()}
    return value


def plain(value: Any) -> Any:
    """The result, with an object for each record."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    elif is_record(type(value)):
        value = value._asdict()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple, set, frozenset)):
        return [plain(item) for item in value]
    return value


def apply(function: Callable[..., Any], arguments: list[Any]) -> Any:
    """Calls the function with its arguments by position."""
    annotations = hints(function)
    if annotations:
        names = inspect.signature(function).parameters
        for position, name in zip(range(len(arguments)), names):
            arguments[position] = built(arguments[position], annotations.get(name))
    return function(*arguments)


def answer(head: list[Any], arguments: list[Any]) -> str:
    """The answer to a call, as JSON."""
    root, package, symbol, returns = head
    if root not in sys.path:
        sys.path.insert(0, root)
    try:
        function = getattr(importlib.import_module(package), symbol)
    except BaseException as error:  # noqa: BLE001 (the VM is told of it)
        return json.dumps({"unavailable": f"{type(error).__name__}: {error}"})
    try:
        result = apply(function, arguments)
    except BaseException as error:  # noqa: BLE001 (the VM is told of it)
        return json.dumps({"raised": [type(error).__name__, str(error)]})
    try:
        return json.dumps({"result": plain(result) if returns else None}, allow_nan=False)
    except (TypeError, ValueError, RecursionError) as error:
        return json.dumps({"not_carried": str(error)})


def main() -> None:
    """Answers calls until the VM closes the input."""
    calls, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    # `-c` puts the working directory on the module path, where the project's root belongs.
    sys.path[:] = [entry for entry in sys.path if entry]
    if hasattr(sys, "set_int_max_str_digits"):
        sys.set_int_max_str_digits(0)
    for line in calls:
        print(answer(*json.loads(line)), file=answers, flush=True)


main()
