"""Loading the data that a command line names: dtypes, and files of arrays or graphs."""

import zipfile
import zlib
from pathlib import Path

import numpy as np

import decomp
from decomp.cli.console import UsageError
from prims import dtypes
from prims.core import Array
from prims.dtypes import DType


def dtype_named(name: str) -> DType:
    """The dtype of this name."""
    for dtype in dtypes.STORABLE:
        if dtype.name == name:
            return dtype
    raise UsageError(f"unknown dtype {name!r}. Use one of: {dtypes.listed(dtypes.STORABLE)}.")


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
