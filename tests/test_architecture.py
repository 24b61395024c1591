"""What docs/architecture.md says of the whole source."""

import ast
import collections
import gc
import re
import weakref
from pathlib import Path

import decomp
import refs
from prims.cache import Cache, frozen

ROOT = Path(__file__).parents[1]
PACKAGES = ("prims", "refs", "decomp")
SOURCE = {p: p.read_text("utf-8") for name in PACKAGES for p in ROOT.glob(f"{name}/**/*.py")}


def test_every_file_that_the_page_names_exists():
    named = re.findall(r"[\w/]+\.py", (ROOT / "docs/architecture.md").read_text("utf-8"))
    files = [path.as_posix() for path in (*SOURCE, *ROOT.glob("tests/**/*.py"))]
    assert [name for name in named if not any(f.endswith(f"/{name}") for f in files)] == []


def test_only_storage_raises_a_version():
    raising = [path.name for path, text in SOURCE.items() if re.search(r"\.version \+=", text)]
    assert raising == ["memory.py"]


def test_no_class_name_is_defined_twice():
    nodes = (node for text in SOURCE.values() for node in ast.parse(text).body)
    counts = collections.Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in counts.items() if count > 1] == []


def test_a_cache_drops_its_oldest_entry():
    cache = Cache(2)
    assert [cache.put(key, key * 2) for key in (1, 2, 3)] == [2, 4, 6]
    assert dict(cache) == {2: 4, 3: 6}
    assert (cache.recall(2), cache.recall(1), cache.put(4, 8)) == (4, None, 8)
    assert list(cache) == [2, 4]


def test_a_key_tells_apart_what_a_body_could():
    different = [1, 1.0, True, 0.0, -0.0, (1,), [1], slice(1), "1", None, refs.float32, float]
    assert len(set(map(frozen, different))) == len(different)
    assert frozen([float("nan")]) == frozen([float("nan")])


def test_a_decomposition_dies_with_its_table():
    function = decomp.register_decomposition("neg", decomp.Table())(lambda x: 0 - x)
    alive = weakref.ref(function)
    del function
    gc.collect()
    assert alive() is None
