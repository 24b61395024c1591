"""Load mutated and truncated copies of a .pt2 file, under a cap on time and memory.

    python -m tests.decomp.aten.fuzzer FIRST_SEED COUNT

Any exception but our refusal ends the run, after the seed that caused it.
"""

import collections
import copy
import faulthandler
import json
import random
import resource
import sys
import tempfile
from pathlib import Path

import decomp
from decomp.aten.program import ProgramError
from tests.decomp.aten.files import TINY, members, write

SECONDS = 10
MEMORY = 2**30
NUMBERS = [0, 1, 2, 3, -1, -7, 64, 10**5, 2**31, 2**40, 2**63 - 1, -(2**63), 10**30, 0.5, 1e308]
OTHERS = [None, True, "", "NaN", "a\n'\"\x1b[31m", "x" * 10**5, [], {}, [[]], {"as_int": 2**31}]


def places(tree):
    """Each container within JSON, beside each of its keys."""
    for key in tree if isinstance(tree, dict) else range(len(tree)):
        yield tree, key
        if isinstance(tree[key], dict | list):
            yield from places(tree[key])


def with_bytes_changed(data, rng):
    at = rng.randrange(len(data) + 1)
    kind = rng.randrange(4)
    if kind == 0:
        return data[:at]
    if kind == 1:
        return data[:at] + data[at + rng.randrange(1, 64) :]
    # A zip's directory is at its end.
    at = at if kind == 2 else max(len(data) - rng.randrange(1, 1200), 0)
    return data[:at] + rng.randbytes(count := rng.randint(1, 4)) + data[at + count :]


def change_field(contents, rng):
    """Drop a field, or put there something odd, or what stands under its key elsewhere."""
    found = list(places([x for x in contents.values() if isinstance(x, dict)]))
    # Choosing the key first keeps the many fields of tensors' types from crowding out the rest.
    key = rng.choice(sorted({key for _, key in found}, key=str))
    parents = [parent for parent, other in found if other == key]
    parent, kind = rng.choice(parents), rng.randrange(5)
    if kind == 0:
        del parent[key]
    elif kind == 1:
        parent[key] = rng.choice(OTHERS)
    elif kind == 2:
        parent[key] = copy.deepcopy(rng.choice(parents)[key])
    else:
        parent, key = rng.choice([(p, k) for p, k in found if type(p[k]) in (int, float)])
        parent[key] = rng.choice(NUMBERS)


def mutant(seed, path):
    rng, contents = random.Random(seed), members()
    if seed % 5 == 0:
        path.unlink(missing_ok=True)
        path.write_bytes(with_bytes_changed(TINY.read_bytes(), rng))
        return path
    if seed % 5 == 1:
        name = rng.choice(list(contents))
        data = contents[name]
        data = data if isinstance(data, bytes) else json.dumps(data).encode()
        contents[name] = with_bytes_changed(data, rng)
    else:
        for _ in range(rng.randint(1, 2)):
            change_field(contents, rng)
    return write(path, contents)


def outcome(path, seen):
    try:
        graph = decomp.load_pt2(path)
    except ProgramError as error:
        assert str(error).isprintable() and len(str(error)) < 2000, repr(error)
        assert not isinstance(error.__cause__, MemoryError), repr(error)
        return "refused"
    if str(graph) not in seen:  # Most changes that load leave the graph as it was.
        seen.add(str(graph))
        decomp.lower(graph)
    return "loaded"


def main(first, count, sample=TINY, mutant=mutant, outcome=outcome):
    outcome(sample, seen := set())
    # The cap is on top of what the libraries have reserved, which grows with the number of cores.
    reserved = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (reserved + MEMORY,) * 2)
    outcomes = collections.Counter()
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(first, first + count):
            print("seed", seed, file=sys.stderr)
            faulthandler.dump_traceback_later(SECONDS, exit=True)
            outcomes[outcome(mutant(seed, Path(folder, "mutant")), seen)] += 1
    print(json.dumps(outcomes))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
