"""The zip container of a .pt2 file, whose members are mapped and not read."""

import json
import mmap
import os
import struct
import zipfile
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np

from decomp.aten.program import ProgramError, quoted
from prims.core import Array

_MOST_JSON_BYTES = 2**29
#: PyTorch compresses nothing. A file that was zipped again may inflate to this many times its
#: size, or to `_FREE_BYTES` if that is more.
_MOST_INFLATION = 50
_FREE_BYTES = 2**24
#: A member's local header, as its signature and the lengths of its name and of its padding.
_HEADER = struct.Struct("<4s22xHH")


class Archive:
    """The members of an open file, by their paths below its one top folder."""

    def __init__(self, file: BinaryIO) -> None:
        try:
            self._zip = zipfile.ZipFile(file)
        except (zipfile.BadZipFile, OSError):
            raise ProgramError(
                "it is not a zip file, or is cut short. Pass a whole file from torch.export.save."
            ) from None
        if "serialized_exported_program.json" in self._zip.namelist():
            raise ProgramError(
                "it has the format of PyTorch 2.7 or earlier, whose weights are pickled. Read it "
                "with torch.export.load, and save it again with PyTorch 2.13."
            )
        self._members = {x.filename.partition("/")[2]: x for x in self._zip.infolist()}
        self._memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        self._allowance = max(_MOST_INFLATION * os.fstat(file.fileno()).st_size, _FREE_BYTES)
        self._storages: dict[str, Array] = {}

    def __contains__(self, path: str) -> bool:
        return path in self._members

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def _member(self, path: str) -> zipfile.ZipInfo:
        if path not in self._members:
            raise ProgramError(f"it lacks {quoted(path)}. Pass a file from torch.export.save.")
        member = self._members[path]
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ProgramError(f"{quoted(path)} is compressed with something other than deflate.")
        return member

    def read(self, path: str, most: int) -> bytes:
        """The bytes of a member of at most `most`, held against its checksum."""
        member = self._member(path)
        if member.file_size > min(most, self._allowance):
            raise ProgramError(
                f"{quoted(path)} would take {member.file_size} bytes, past the limit of "
                f"{min(most, self._allowance)}."
            )
        self._allowance -= member.file_size
        with self._zip.open(member) as stream:
            # Without a count, zipfile would inflate everything before it heeds the stated size.
            return stream.read(member.file_size + 1)

    def json(self, path: str) -> Any:
        """A member that holds JSON."""
        return json.loads(self.read(path, _MOST_JSON_BYTES))

    def storage(self, path: str) -> Array:
        """A member as read-only bytes, which are the file's own unless it is compressed."""
        if path not in self._storages:
            member = self._member(path)
            if member.compress_type == zipfile.ZIP_STORED:
                self._storages[path] = self._mapped(member)
            else:
                self._storages[path] = np.frombuffer(self.read(path, self._allowance), np.uint8)
        return self._storages[path]

    def _mapped(self, member: zipfile.ZipInfo) -> Array:
        # Only the local header counts the padding that aligns the data.
        signature, *lengths = _HEADER.unpack_from(self._memory, member.header_offset)
        start, size = member.header_offset + _HEADER.size + sum(lengths), member.file_size
        is_plain = signature == b"PK\x03\x04" and not member.flag_bits & 1
        if not is_plain or size != member.compress_size or start + size > len(self._memory):
            raise ProgramError(f"{quoted(member.filename)} is damaged or cut short.")
        return np.frombuffer(self._memory, np.uint8, size, start)
