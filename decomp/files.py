"""Writing a file whole or not at all, and the one reader and writer of safetensors."""

import contextlib
import json
import os
import secrets
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

from prims import dtypes
from prims.core import Array

#: The key in the metadata that lists the tensors whose last dim holds a real and an imaginary part.
_COMPLEX = "complex"
_COMPLEX_OF = {dtypes.INFO[dtype].real: dtype for dtype in dtypes.COMPLEX}


class FileFormatError(ValueError):
    """A file is damaged, is of another kind or version, or does not go with another."""

    def __init__(self, path: object, why: str) -> None:
        super().__init__(path, why)

    def __str__(self) -> str:
        return "cannot read {}: {}".format(*self.args)


def require_writable(path: Path) -> None:
    """Refuse a place that no file could take, before the work of making it is done."""
    if path.is_dir():
        raise ValueError(f"cannot write {path}: it is a directory. Name a file.")
    if not path.parent.is_dir():
        raise ValueError(f"cannot write {path}: there is no directory {path.parent}.")
    if path.exists() and not path.is_file():
        raise ValueError(f"cannot write {path}: it is not a regular file.")


def write_whole(path: Path, contents: bytes, private: bool = False) -> None:
    """If this fails, what was at `path` stays as it was. Others cannot read a `private` file."""
    partial = path.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        partial.touch(0o600 if private else 0o666, exist_ok=False)
        partial.write_bytes(contents)
        os.replace(partial, path)
    except OSError as error:
        raise OSError(f"cannot write {path}: {error.strerror}.") from None
    finally:
        partial.unlink(missing_ok=True)


def write_tensors(path: Path, tensors: Mapping[str, Array], metadata: Mapping[str, str]) -> None:
    """Write a safetensors file. That format lacks two complex dtypes, so all go as pairs."""
    paired = [name for name, x in tensors.items() if x.dtype in dtypes.COMPLEX]
    stored = {name: np.asarray(x, order="C") for name, x in tensors.items()}
    for name in paired:
        x = stored[name]
        stored[name] = x.reshape(-1).view(dtypes.INFO[x.dtype].real).reshape(*x.shape, 2)
    write_whole(path, safetensors.numpy.save(stored, {**metadata, _COMPLEX: json.dumps(paired)}))


def read_metadata(path: Path) -> dict[str, str]:
    """The metadata of a safetensors file, without its tensors."""
    with _opened(path) as file:
        return dict(file.metadata() or {})


def read_tensors(path: Path) -> dict[str, Array]:
    """The tensors of a safetensors file, by name."""
    with _opened(path) as file:
        names = file.keys()
        tensors = {name: file.get_tensor(name) for name in names}
        for name in json.loads((file.metadata() or {}).get(_COMPLEX, "[]")):
            tensors[name] = as_complex(tensors[name])
    return tensors


def as_complex(pairs: Array) -> Array:
    """The complex numbers whose parts lie along the last dim; any other array as it is."""
    if pairs.shape[-1:] != (2,) or pairs.dtype not in _COMPLEX_OF:
        return pairs
    return pairs.reshape(-1).view(_COMPLEX_OF[pairs.dtype]).reshape(pairs.shape[:-1])


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[safetensors.safe_open]:
    if not path.is_file():
        raise FileFormatError(path, "there is no such file.")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            yield file
    except OSError as error:
        raise FileFormatError(path, f"{error}.") from None
    except (safetensors.SafetensorError, AttributeError, KeyError, TypeError, ValueError) as error:
        raise FileFormatError(path, f"it is damaged, or no safetensors file ({error}).") from None
