"""A .pt2 file is loaded, lowered and run without PyTorch, and a bad one is refused."""

import mmap
import pickle
import re
import subprocess
import sys
import zipfile

import numpy as np
import pytest

import decomp
import refs
from decomp.aten.program import ProgramError
from decomp.cli import main
from prims.graph import leaves
from prims.memory import owner_of
from tests.decomp.aten.files import MODEL, TINY, WEIGHTS, members, write


def ramp(*shape):
    return np.sin(np.arange(np.prod(shape))).reshape(shape)


def pairs(ids, mask):
    """The model, in NumPy."""
    x = ramp(10, 4)[ids] + ramp(32, 4)[: ids.shape[1]] / 2
    x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
    gate, value = np.split(x * [0.5, 1, 1.5, 2] @ ramp(8, 4).T, 2, -1)
    logits = (np.where(gate > 0, gate, np.expm1(gate) / 2) * value) @ ramp(10, 4).T
    return np.where(mask[..., None], logits, -np.inf).reshape(len(ids), -1, 20).max(-1)


def inputs(batch=2, length=4):
    random = np.random.default_rng(length)
    return random.integers(10, size=(batch, length)), random.random((batch, length)) < 0.7


def assert_computes_the_model(graph, batch=2, length=4):
    ids, mask = inputs(batch, length)
    np.testing.assert_allclose(graph(ids, mask=mask)["pairs"], pairs(ids, mask), atol=2e-4)


@pytest.mark.parametrize("target", [None, "prims", "minimal"])
def test_one_lowering_runs_at_every_size(target):
    graph = decomp.load_pt2(TINY)
    graph = decomp.lower(graph, target) if target else graph
    for batch, length in [(3, 6), (2, 32), (5, 4)]:
        assert_computes_the_model(graph, batch, length)


@pytest.mark.parametrize(("length", "named"), [(34, "<= 16"), (5, "shape")])
def test_a_size_that_export_ruled_out_is_refused(length, named):
    with pytest.raises(RuntimeError, match=named):
        assert_computes_the_model(decomp.load_pt2(TINY), 2, length)


def test_a_buffer_is_updated_in_the_graph_and_not_in_the_file():
    ids, mask = inputs()
    for graph in (decomp.load_pt2(TINY), decomp.load_pt2(TINY)):
        assert [graph(ids, mask=mask)["calls"].item() for _ in range(3)] == [1, 2, 3]


def test_weights_are_mapped_and_tied_ones_are_one():
    nodes = {node.op.name: node for node in decomp.load_pt2(TINY).flat.nodes}
    table, head = (nodes[f"nn.functional.{name}"] for name in ("embedding", "linear"))
    assert table.args[1] is head.args[1]
    arrays = [x for n in nodes.values() for x in leaves(n.args) if isinstance(x, np.ndarray)]
    assert {type(owner_of(array).base.obj) for array in arrays} == {mmap.mmap}
    assert (table.origin, head.origin) == (("embed",), ("head",))


def test_loading_needs_neither_pytorch_nor_pickle_and_executes_nothing():
    code = f"""
import sys
sys.modules["torch"] = None
import decomp
decomp.load_pt2({str(TINY)!r})
events = set()
sys.addaudithook(lambda event, _: events.add(event))
decomp.load_pt2({str(TINY)!r})
assert not events & {{"exec", "pickle.find_class", "import"}}, events
"""
    subprocess.run([sys.executable, "-c", code], check=True, cwd=TINY.parents[3])


def test_the_file_holds_no_paths():
    assert b".py" not in TINY.read_bytes()


def test_a_file_that_was_zipped_again_loads(tmp_path):
    for compression in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        assert_computes_the_model(decomp.load_pt2(write(tmp_path / "m", members(), compression)))


def test_a_newer_minor_schema_is_read(tmp_path):
    (contents := members())[MODEL] |= {"schema_version": {"major": 8, "minor": 99}, "novelty": 1}
    assert_computes_the_model(decomp.load_pt2(write(tmp_path / "m", contents)))


def test_the_only_model_of_an_archive_may_have_any_name(tmp_path):
    renamed = {re.sub(r"/model(?=[._])", "/encoder", path): x for path, x in members().items()}
    assert MODEL not in renamed
    assert_computes_the_model(decomp.load_pt2(write(tmp_path / "m", renamed)))


def test_a_program_keeps_its_default_dtype_whatever_ours_is():
    refs.set_default_dtype(refs.float64)
    try:
        graph = decomp.lower(decomp.load_pt2(TINY))
        assert graph(*inputs())["pairs"].dtype == refs.float32
        assert refs.get_default_dtype() == refs.float64
    finally:
        refs.set_default_dtype(refs.float32)


def graph_of(contents):
    return contents[MODEL]["graph_module"]["graph"]


def node_of(contents, op):
    return next(n for n in graph_of(contents)["nodes"] if f".{op}." in n["target"])


def weight_of(contents):
    return contents[WEIGHTS]["config"]["mix"]


def with_size(text):
    return lambda c: graph_of(c)["tensor_values"]["ids"]["sizes"][0]["as_expr"].update(
        expr_str=text
    )


def with_guard(text):
    return lambda c: c[MODEL]["guards_code"].append(text)


def with_argument(op, name, value):
    return lambda c: node_of(c, op)["inputs"].append({"name": name, "arg": value, "kind": 2})


def with_targets(**targets):
    return lambda c: [node_of(c, op).update(target=f"torch.ops.{x}") for op, x in targets.items()]


def with_weight(**meta):
    return lambda c: weight_of(c)["tensor_meta"].update(meta)


def ints(*numbers):
    return [{"as_int": n} for n in numbers]


DAMAGE = {
    "lacks 'models/model.json'": lambda c: c.pop(MODEL),
    "JSONDecodeError": lambda c: c.update({MODEL: b'{"graph'}),
    "RecursionError": lambda c: c.update({MODEL: b"[" * 10**5}),
    "not pt2": lambda c: c.update({"tiny/archive_format": b"pt3"}),
    "byte order": lambda c: c.update({"tiny/byteorder": b"big"}),
    "9.20, which is newer": lambda c: c[MODEL]["schema_version"].update(major=9),
    "7.20, which is older": lambda c: c[MODEL]["schema_version"].update(major=7),
    "8.21, which is newer.*kind 'as_novelty'": lambda c: [
        c[MODEL]["schema_version"].update(minor=21),
        with_argument("elu", "slope", {"as_novelty": 1})(c),
    ],
    "format of PyTorch 2.7 or earlier": lambda c: c.update(
        {"serialized_exported_program.json": c.pop(MODEL), "version": b"8.7"}
    ),
    r"several models, \['a', 'b'\]": lambda c: c.update(
        dict.fromkeys(["tiny/models/a.json", "tiny/models/b.json"], c.pop(MODEL))
    ),
    "'mix' is pickled": lambda c: weight_of(c).update(use_pickle=True),
    "is pickled": lambda c: c.update({"tiny/data/weights/model.pt": pickle.dumps(c.pop(WEIGHTS))}),
    "lacks 'data/weights/../../x'": lambda c: weight_of(c).update(path_name="../../x"),
    "needs 132 bytes, but has 128": with_weight(storage_offset={"as_int": 1}),
    "no tensor has": with_weight(strides=ints(-1, 4)),
    "1099511627776 elements": with_weight(sizes=ints(2**30, 2**30), strides=ints(0, 0)),
    r"shape \(4, 4\), but is recorded as float32 of shape \(4, 8\)": with_weight(sizes=ints(4, 4)),
    "dtype of code 27": with_weight(dtype=27),
    "layout of code 1": with_weight(layout=1),
    "not a size expression": with_size("__import__('os').getpid()"),
    "is not a size": with_size("Integer(eval('1'))"),
    "the exponent": with_size("Pow(Integer(9), Pow(Integer(9), Integer(9)))"),
    "20000 characters": with_size("(" * 10**5),
    "cannot stand in a guard": with_guard("__import__('os').getpid() > 0"),
    "cannot stand in": with_guard("L['ids'].numpy() == 0"),
    "takes numbers": with_guard("'a' * 10**10 == 0"),
    "never holds": with_guard("L['ids'].storage_offset() == 1"),
    "aten.frobnicate.default, lib.op.default": with_targets(
        elu="lib.op.default", amax="aten.frobnicate.default"
    ),
    "lack: aten.set_num_threads": with_targets(elu="aten.set_num_threads.default"),
    r"'aten.a\\nb.c'": with_targets(elu="aten.a\nb.c"),
    "aten.elu.default with slope": with_argument("elu", "slope", {"as_float": 2.0}),
    "upsample_nearest1d.out with out": lambda c: [
        with_argument("elu", "out", {"as_none": True})(c),
        with_targets(elu="aten.upsample_nearest1d.out")(c),
    ],
    "needs a valid int": with_argument("amax", "keepdim", {"as_int": "1"}),
    "takes 1000000000 steps": lambda c: node_of(c, "chunk")["inputs"][1].update(
        arg={"as_int": 10**9}
    ),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_a_bad_file_is_refused_in_one_line(message, tmp_path, capsys):
    DAMAGE[message](contents := members())
    path = write(tmp_path / "bad.pt2", contents)
    with pytest.raises(ProgramError, match=message):
        decomp.load_pt2(path)
    assert main(["lower", str(path)]) == 2
    assert capsys.readouterr().err.count("\n") == 1


@pytest.mark.parametrize("data", [b"", b"not a zip", TINY.read_bytes()[:-30]])
def test_a_foreign_or_truncated_file_is_refused(data, tmp_path):
    (tmp_path / "m").write_bytes(data)
    with pytest.raises(ProgramError, match="not a zip file, or is cut short"):
        decomp.load_pt2(tmp_path / "m")


@pytest.mark.parametrize("member", [MODEL, "tiny/data/weights/weight_0"])
def test_a_zip_bomb_is_not_inflated(member, tmp_path):
    path = write(tmp_path / "m", members() | {member: bytes(2**25)}, zipfile.ZIP_DEFLATED)
    with pytest.raises(ProgramError, match="33554432 bytes, past the limit"):
        decomp.load_pt2(path)


@pytest.mark.parametrize(
    ("condition", "length"),
    [
        ("L['ids'].size()[1] % 4 != 0 or L['mask'].size()[0] > 2", 8),
        ("max(1, math.trunc(0.5 * float(L['ids'].size()[1]))) != 4", 8),
        ("(1 if L['ids'].stride()[0] >= 10 else 2) == 2", 10),
        ("round(L['ids'].size()[1] / 4) != 2 or L['ids'].size()[1] == 6", 10),
    ],
)
def test_a_guard_of_the_file_is_checked_on_each_call(condition, length, tmp_path):
    with_guard(condition)(contents := members())
    graph = decomp.load_pt2(write(tmp_path / "m", contents))
    assert_computes_the_model(graph, 2, 6)
    with pytest.raises(RuntimeError, match="breaks the guard"):
        assert_computes_the_model(graph, 2, length)


def test_a_custom_op_is_the_defined_op_of_its_name(tmp_path):
    @decomp.define_op("tinylib.unit", replace=True)
    def unit(x, slope):
        return refs.where(x > 0, x, slope * x.expm1())

    with_targets(elu="tinylib.unit.default")(contents := members())
    graph = decomp.load_pt2(write(tmp_path / "m", contents))
    assert graph.op_counts()["tinylib.unit"] == 1
    assert_computes_the_model(decomp.lower(graph))


def test_the_command_lowers_and_verifies(capsys):
    assert main(["lower", str(TINY), "--supported", "minimal", "--verify"]) == 0
    assert "Verified" in capsys.readouterr().out


def test_from_exported_takes_nothing_else():
    with pytest.raises(TypeError, match="load_pt2"):
        decomp.from_exported(str(TINY))
