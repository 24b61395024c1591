"""Loading what a command line names: dtypes, a user's functions, and files of arrays or graphs."""

import contextlib
import functools
import importlib
import importlib.util
import sys
import zipfile
import zlib
from collections import UserDict
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from types import ModuleType

import numpy as np

import decomp
from decomp.cli.console import UsageError
from prims import dtypes
from prims.core import Array
from prims.dtypes import DType

#: The types of value that a setting of another type may replace.
_STAND_INS = ((float, int), (tuple | list, tuple | list), (type(None), object))


def dtype_named(name: str) -> DType:
    """The dtype of this name."""
    for dtype in dtypes.STORABLE:
        if dtype.name == name:
            return dtype
    raise UsageError(f"unknown dtype {name!r}. Use one of: {dtypes.listed(dtypes.STORABLE)}.")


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
    """A module's names. What is computed from an overridden one follows it."""

    def __init__(self, names: dict[str, object], settings: Mapping[str, object]) -> None:
        self.data, self._settings = names, settings

    def __setitem__(self, name: str, value: object) -> None:
        new = self._settings.get(name, value)
        alike = any(isinstance(value, old) and isinstance(new, kind) for old, kind in _STAND_INS)
        if not (alike or type(new) is type(value)):
            raise TypeError(f"--set gives {name} the value {new!r}, in place of {value!r}.")
        self.data[name] = new


@contextlib.contextmanager
def _importing(source: str, beside: Path) -> Iterator[None]:
    """As under `python`, a module may import what lies beside it. What it prints goes to stderr."""
    sys.path.append(str(beside))
    try:
        with contextlib.redirect_stdout(sys.stderr):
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


def load_graph(path: Path) -> decomp.Graph:
    """A graph that was saved as .safetensors, or that of an exported program in any other file."""
    try:
        return (decomp.load if path.suffix == ".safetensors" else decomp.load_pt2)(path)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}.") from None
    except (ValueError, RuntimeError) as error:
        raise UsageError(str(error)) from None


def load_arrays(path: Path) -> dict[str, Array]:
    """The arrays of a .npy or .npz file, by name. Nothing is ever unpickled."""
    if path.suffix not in (".npy", ".npz"):
        raise UsageError(f"cannot read {path}: inputs must be a .npy or .npz file.")
    try:
        with path.open("rb") as file:
            loaded = np.load(file, allow_pickle=False)
            arrays = {"": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except (OSError, ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        pickled = "pickle" in str(error)
        why = "it holds no plain arrays, and pickles are never loaded." if pickled else error
        raise UsageError(f"cannot read {path}: {why}") from None
    if not arrays or not all(isinstance(x, np.ndarray) and x.size for x in arrays.values()):
        raise UsageError(f"cannot read {path}: expected arrays that are not empty.")
    return arrays
