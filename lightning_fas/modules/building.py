"""Building objects from their plain `class_path` and `init_args`."""

import re
import sys
from collections.abc import Iterator, Mapping
from copy import deepcopy
from inspect import signature
from pkgutil import resolve_name
from typing import Any, TypeVar

from jsonargparse import ArgumentError, ArgumentParser

from data_modules.errors import InputError

T = TypeVar("T")


def build(base: type[T], spec: Mapping[str, Any]) -> T:
    """The subclass of `base` that `spec` describes. This imports every class that it names."""
    parser = ArgumentParser(exit_on_error=False)
    parser.add_subclass_arguments(base, "object")
    try:
        parsed = parser.parse_object({"object": deepcopy(dict(spec))})  # It edits its input.
        kind = resolve_name(spec["class_path"])
        refuse_empty_values(kind, spec.get("init_args", {}), spec["class_path"])
        return parser.instantiate(parsed).object
    except ArgumentError as error:
        raise InputError(f"Cannot build {spec['class_path']}: {error}") from error
    except ValueError as error:  # The parser wraps whatever a constructor raises.
        raise (error.__cause__ or error) from None


def build_imported(base: type[T], spec: Any) -> T:
    """The same for a `spec` from a stranger's file, which must not make us import anything."""
    if not isinstance(spec, dict) or not isinstance(spec.get("class_path"), str):
        raise InputError(f"The checkpoint's {base.__name__} is damaged.")
    for name in class_paths(spec):
        if (module := name.rpartition(".")[0]) not in sys.modules:
            raise InputError(
                f"The checkpoint needs {name}. If you trust it, import {module} first."
            )
    return build(base, spec)


def public_path(kind: type) -> str:
    """The name by which users import a class."""
    ours = kind.__module__.startswith(f"{__package__}.")
    return f"{__package__ if ours else kind.__module__}.{kind.__qualname__}"


def refuse_empty_values(kind: type, values: Mapping[str, Any], section: str) -> None:
    """The parser lets null through for any argument."""
    parameters = signature(kind).parameters
    for name, value in values.items():
        if value is None and name in parameters:
            annotation, default = parameters[name].annotation, parameters[name].default
            if default is not None and not re.search("None|Optional", str(annotation)):
                raise InputError(f"The setting {name} of {section} needs a value.")


def class_paths(settings: Any) -> Iterator[str]:
    """Every class named in `settings`, at any depth."""
    if isinstance(settings, Mapping):
        if "class_path" in settings:
            yield str(settings["class_path"])
        settings = list(settings.values())
    if isinstance(settings, list | tuple):
        for value in settings:
            yield from class_paths(value)
