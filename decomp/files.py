"""Writing a file whole or not at all, and the one reader and writer of safetensors."""

import contextlib
import json
import mmap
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
_DTYPES = {info.short_name.upper(): dtype for dtype, info in dtypes.INFO.items()}


class FileFormatError(ValueError):
    """A file is damaged, is of another kind or version, or does not go with another."""

    def __init__(self, path: object, why: str) -> None:
        super().__init__(path, why)

    def __str__(self) -> str:
        return "cannot read {}: {}".format(*self.args)


class _NoFileError(FileFormatError, FileNotFoundError):
    """There is nothing to read."""


def require_writable(path: Path) -> None:
    """Refuse a place that no file could take, before the work of making it is done."""
    if path.is_dir():
        raise ValueError(f"cannot write {path}: it is a directory. Name a file.")
    if not path.parent.is_dir():
        raise ValueError(f"cannot write {path}: there is no directory {path.parent}.")
    if path.exists() and not path.is_file():
        raise ValueError(f"cannot write {path}: it is not a regular file.")


@contextlib.contextmanager
def _replacing(path: Path, private: bool = False) -> Iterator[Path]:
    """A new file that takes the place of `path` if the block ends well, and else is removed."""
    partial = path.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        partial.touch(0o600 if private else 0o666, exist_ok=False)
        mode = partial.stat().st_mode
        yield partial
        partial.chmod(mode)  # A library may have put a file of its own there.
        os.replace(partial, path)
    except (OSError, safetensors.SafetensorError) as error:
        raise OSError(f"cannot write {path}: {getattr(error, 'strerror', error)}.") from None
    finally:
        partial.unlink(missing_ok=True)


def write_whole(path: Path, contents: bytes, private: bool = False) -> None:
    """Write a file atomically. Only its owner can read a `private` one."""
    with _replacing(path, private) as partial:
        partial.write_bytes(contents)


def write_tensors(path: Path, tensors: Mapping[str, Array], metadata: Mapping[str, str]) -> None:
    """Write a safetensors file. That format lacks two complex dtypes, so all go as pairs."""
    paired = [name for name, x in tensors.items() if x.dtype in dtypes.COMPLEX]
    stored = {name: np.asarray(x, order="C") for name, x in tensors.items()}
    for name in paired:
        x = stored[name]
        stored[name] = x.reshape(-1).view(dtypes.INFO[x.dtype].real).reshape(*x.shape, 2)
    with _replacing(path) as partial:
        safetensors.numpy.save_file(stored, partial, {**metadata, _COMPLEX: json.dumps(paired)})


def read_metadata(path: Path, kind: str, version: int, holding: str) -> dict[str, str]:
    """The metadata of a safetensors file, which must be of the format `kind` and this `version`."""
    with _opened(path) as file:
        metadata = dict(file.metadata() or {})
    if (found := metadata.get("format")) != kind:
        has = f"format={found!r:.80}" if found else "no format"
        raise FileFormatError(
            path, f"it does not hold {holding}, whose metadata has format={kind}. It has {has}."
        )
    if (found := metadata.get("version", "none")) != str(version):
        advice = " Upgrade it." * (found.isdecimal() and float(found) > version)
        why = f"it has version {found[:80].encode('unicode_escape').decode()}"
        raise FileFormatError(path, f"{why}, and this primref reads {version}.{advice}")
    return metadata


def read_tensors(path: Path) -> dict[str, Array]:
    """The tensors of a safetensors file, by name. They are read-only, and mapped from the file."""
    # The library checks the header against the file, but would copy each tensor.
    with _opened(path) as checked, path.open("rb") as file:
        memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        start = 8 + int.from_bytes(memory[:8], "little")
        header = json.loads(memory[8:start])
        tensors: dict[str, Array] = {
            name: np.ndarray(x["shape"], _DTYPES[x["dtype"]], memory, start + x["data_offsets"][0])
            for name, x in header.items()
            if name != "__metadata__"
        }
        for name in json.loads((checked.metadata() or {}).get(_COMPLEX, "[]")):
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
        raise _NoFileError(path, "there is no such file.")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            yield file
    except OSError as error:
        raise FileFormatError(path, f"{error}.") from None
    except (safetensors.SafetensorError, AttributeError, KeyError, TypeError, ValueError) as error:
        why = f"it is damaged, or no safetensors file ({one_line(error)})."
        raise FileFormatError(path, why) from None


def one_line(error: Exception, most: int = 400) -> str:
    """An error's message as one short printable line, since it may quote anything from a file."""
    text = " ".join(str(error)[:most].split())
    return text if text.isprintable() else repr(text)
