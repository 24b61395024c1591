"""Importing a user's modules, files and functions, as a command line names them."""

import contextlib
import functools
import importlib
import importlib.util
import sys
from collections import UserDict
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from types import ModuleType

from decomp.cli.console import UsageError, prints_to_stderr

#: `--set` must keep a value's type, but for these pairs of the old type and the new.
_MAY_REPLACE = ((float, int), (tuple | list, tuple | list), (type(None), object))


@functools.cache
def load_module(source: str) -> ModuleType:
    """Import a module by its name or its file."""
    if source.endswith(".py"):
        return load_file(Path(source), {})
    with _importing(source, Path.cwd()):
        return importlib.import_module(source)


def load_file(path: Path, settings: Mapping[str, object], name: str = "") -> ModuleType:
    """Run a file as a module, in which each assignment to one of `settings` gives that instead."""
    if not path.is_file():
        raise UsageError(f"there is no file {path}.")
    name = name or (f"_{path.stem}" if path.stem in sys.modules else path.stem)
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    with _importing(str(path), path.resolve().parent):
        code = compile(path.read_bytes(), module.__file__ or path, "exec")
        exec(code, vars(module), _Overriding(vars(module), settings) if settings else None)
    return module


class _Overriding(UserDict[str, object]):
    """The names of a module that is running, which take their values from `settings`.

    The value is swapped as it is assigned, so what the module computes from it follows.
    """

    def __init__(self, names: dict[str, object], settings: Mapping[str, object]) -> None:
        self.data, self._settings = names, settings

    def __setitem__(self, name: str, value: object) -> None:
        new = self._settings.get(name, value)
        alike = any(isinstance(value, old) and isinstance(new, kind) for old, kind in _MAY_REPLACE)
        if not (alike or type(new) is type(value)):
            raise TypeError(f"--set gives {name} the value {new!r}, in place of {value!r}.")
        self.data[name] = new


@contextlib.contextmanager
def _importing(source: str, beside: Path) -> Iterator[None]:
    """As under `python`, a module may import what lies beside it. What it prints goes to stderr."""
    sys.path.append(str(beside))
    try:
        with prints_to_stderr():
            yield
    except (Exception, SystemExit) as error:
        raise UsageError(f"cannot import {source}: {type(error).__name__}: {error}") from None


def split_name(spec: str) -> tuple[str, str]:
    """The module or file of `source:function`, and the function's name, which may be empty."""
    source, colon, name = spec.rpartition(":")
    return (source, name) if colon and not spec.endswith(".py") else (spec, "")


def load_function(spec: str) -> Callable[..., object]:
    """The function that `module:function` or `path/to/file.py:function` names."""
    source, name = split_name(spec)
    if not name:
        raise UsageError(f"expected module:function or file.py:function, got {spec!r}.")
    found: object = load_module(source)
    for part in name.split("."):
        found = getattr(found, part, None)
    if not callable(found):
        raise UsageError(f"{source} has no function {name!r}.")
    return found
