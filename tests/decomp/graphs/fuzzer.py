"""Load mutated and truncated copies of a saved graph, as tests/decomp/aten/fuzzer.py does a .pt2.

python -m tests.decomp.graphs.fuzzer FIRST_SEED COUNT
"""

import contextlib
import pickle
import random
import sys

import decomp
from decomp.files import FileFormatError
from tests.decomp.aten.fuzzer import change_field, main, with_bytes_changed
from tests.decomp.graphs.programs import VERSION_1, arguments, parts, write


def mutant(seed, path):
    rng = random.Random(seed)
    if seed % 5 == 0:
        path.unlink(missing_ok=True)
        path.write_bytes(with_bytes_changed(VERSION_1.read_bytes(), rng))
        return path
    metadata, tensors = parts(VERSION_1)
    for _ in range(rng.randint(1, 2)):
        change_field(metadata, rng)
    return write(path, metadata, tensors)


def outcome(path, seen):
    try:
        graph = decomp.load(path)
    except FileFormatError as error:
        assert str(error).isprintable() and len(str(error)) < 2000, repr(error)
        assert not isinstance(error.__cause__, MemoryError), repr(error)
        return "refused"
    if str(graph) not in seen:  # Most changes that load leave the graph as it was.
        seen.add(str(graph))
        pickle.dumps(graph)
        with contextlib.suppress(RuntimeError):  # It may now be for other arguments.
            decomp.lower(graph)(*arguments(3))
    return "loaded"


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]), VERSION_1, mutant, outcome)
