"""Describe a module's functions in JSON for `renyi bind --python`.

Arguments: the directory to import from, and the module's name. The shape of the output is
`Description` in compiler/binding/python_module.ry.
"""

from __future__ import annotations

import collections.abc
import dataclasses
import importlib
import inspect
import json
import os
import sys
import types
import typing
from typing import Any

Json = dict[str, Any]

PLAIN = {bool: "Boolean", int: "Integer", float: "Float", str: "Text"}
SEQUENCES = (list, collections.abc.Sequence)
MAPPINGS = (dict, collections.abc.Mapping)
UNIONS = (typing.Union, getattr(types, "UnionType", typing.Union))
UNRESOLVED = (NameError, TypeError, AttributeError, SyntaxError)
UNKNOWN = {"kind": "Unknown"}


def summary(item: object) -> str:
    """The first paragraph of a docstring, unless Python made it up from the signature."""
    text = inspect.cleandoc(item.__doc__ or "").split("\n\n")[0]
    return "" if text.startswith(f"{getattr(item, '__name__', '')}(") else text


def hints(item: object) -> dict[str, Any]:
    """Each annotation that can be evaluated; one that cannot does not spoil the others."""
    try:
        return typing.get_type_hints(item)
    except UNRESOLVED:
        found: dict[str, Any] = {}
        scope = getattr(inspect.getmodule(item), "__dict__", {})
        for name, written in getattr(item, "__annotations__", {}).items():
            alone = type("Alone", (), {"__annotations__": {name: written}})
            try:
                found.update(typing.get_type_hints(alone, scope))
            except UNRESOLVED:
                found[name] = Any
        return found


def field_names(kind: type) -> list[str] | None:
    """The fields of a dataclass, a NamedTuple or a TypedDict."""
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind)]
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        return list(getattr(kind, "_fields", ()))
    if issubclass(kind, dict) and hasattr(kind, "__total__"):
        return list(kind.__annotations__)
    return None


def nullable(item: Json) -> Json:
    return item if item["kind"] in ("Nullable", "Unknown") else {"kind": "Nullable", "item": item}


def record(kind: type, names: list[str], records: dict[str, Json]) -> Json:
    qualified = f"{kind.__module__}.{kind.__qualname__}"
    if qualified not in records:
        fields: list[Json] = []
        # Entered before its fields, which may mention it.
        records[qualified] = {"name": qualified, "summary": summary(kind), "fields": fields}
        known = hints(kind)
        for name in names:
            holds = annotation(known.get(name, Any), records)
            optional = name in getattr(kind, "__optional_keys__", ())
            fields.append({"name": name, "holds": nullable(holds) if optional else holds})
    return {"kind": "Record", "name": qualified}


def annotation(hint: Any, records: dict[str, Json]) -> Json:
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if hint is None or hint is type(None):
        return {"kind": "Void"}
    if origin is None and isinstance(hint, type):
        if hint in PLAIN:
            return {"kind": "Plain", "name": PLAIN[hint]}
        names = field_names(hint)
        return record(hint, names, records) if names else UNKNOWN
    if origin in UNIONS and len(parts) == 2 and type(None) in parts:
        return nullable(annotation(parts[parts[0] is type(None)], records))
    if (origin in SEQUENCES and parts) or (origin is tuple and parts[1:] == (...,)):
        return {"kind": "Sequence", "item": annotation(parts[0], records)}
    if origin in (set, frozenset) and parts:
        item = annotation(parts[0], records)
        return {"kind": "Members" if item["kind"] == "Plain" else "Sequence", "item": item}
    if origin in MAPPINGS and parts[:1] == (str,):
        return {"kind": "Mapping", "item": annotation(parts[1], records)}
    return UNKNOWN


def obstacle(item: object, parameters: list[inspect.Parameter]) -> str | None:
    if inspect.iscoroutinefunction(item) or inspect.isasyncgenfunction(item):
        return "async"
    if inspect.isgeneratorfunction(item):
        return "a generator"
    if any(each.kind is each.VAR_POSITIONAL for each in parameters):
        return "variadic"
    if any(each.kind is each.KEYWORD_ONLY and each.default is each.empty for each in parameters):
        return "a required keyword-only parameter"
    return None


def function(name: str, item: Any, records: dict[str, Json]) -> Json:
    found: Json = {"name": name, "summary": summary(item), "parameters": [], "result": UNKNOWN}
    try:
        signature = inspect.signature(item)
    except (TypeError, ValueError):
        return {**found, "text": f"{name}(...)", "obstacle": "no signature"}
    parameters = list(signature.parameters.values())
    found.update(text=f"{name}{signature}", obstacle=obstacle(item, parameters))
    if found["obstacle"] is None:
        known = hints(item)
        found["parameters"] = [
            {"name": each.name, "holds": annotation(known.get(each.name, Any), records)}
            for each in parameters
            if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)
        ]
        found["result"] = annotation(known.get("return", Any), records)
    return found


def public_functions(module: types.ModuleType) -> dict[str, Any]:
    """Those in `__all__`, or else those that the module or its package defines."""
    listed = getattr(module, "__all__", None)
    package = module.__name__.split(".")[0]
    found = {}
    for name in list(vars(module)) if listed is None else listed:
        item = getattr(module, name, None)
        home = str(getattr(item, "__module__", "")).split(".")[0].lstrip("_")
        is_own = not name.startswith("_") and home == package.lstrip("_")
        if callable(item) and not inspect.isclass(item) and (listed is not None or is_own):
            found[name] = item
    return found


def main() -> None:
    directory, name = sys.argv[1:]
    sys.dont_write_bytecode = True
    sys.path.insert(0, directory)
    # What the module prints while it is imported must not mix with the description.
    output = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    module = importlib.import_module(name)
    records: dict[str, Json] = {}
    functions = [function(key, item, records) for key, item in public_functions(module).items()]
    with output:
        json.dump({"records": list(records.values()), "functions": functions}, output)


if __name__ == "__main__":
    main()
