"""What an op's specification says, against what is known of the op from elsewhere."""

import re
from pathlib import Path

import numpy as np
import pytest

import decomp
import refs
from decomp.names import resolve
from decomp.specification import differences, facts
from decomp.specification.facts import every_op, specify
from decomp.specification.sections import sections_of
from decomp.specification.sources import sources_of
from refs.core.ref import REFS

ROOT = Path(__file__).parents[2]


def cell(spec, row, column):
    table = spec.special_values
    return next(x for x in table.rows if x[0] == row)[table.headings.index(column)]


def rule_for(spec, dtype):
    return next(rule for rule in spec.dtypes.rules if dtype in rule.dtypes)


def test_dtypes_are_those_of_real_calls():
    sin, gather, sort = map(specify, ("sin", "prims.gather", "sort"))
    assert sin.dtypes.promotion == "INT_TO_FLOAT"
    assert rule_for(sin, "int32").results == ["float32"]
    assert (rule_for(sin, "float16").computation, rule_for(sin, "float16").results) == (
        "float32",
        ["T"],
    )
    assert "float8_e5m2" in sin.dtypes.refused
    assert list(rule_for(gather, "int64").arguments.values()) == ["T", "int64"]
    assert rule_for(sort, "float32").results == ["T", "int64"]
    assert "complex64" in sort.dtypes.refused


def test_special_values_are_those_of_ieee_and_say_what_is_left_open():
    div, greater, idiv = map(specify, ("prims.div", "prims.maximum", "prims.idiv"))
    pairs = [("1.0", "-0.0"), ("0.0", "0.0"), ("-1.0", "inf")]
    assert [cell(div, *pair) for pair in pairs] == ["-inf", "nan", "-0.0"]
    assert (cell(greater, "0.0", "-0.0"), cell(greater, "-0.0", "-0.0")) == ("±0.0", "-0.0")
    assert (cell(idiv, "1", "0"), cell(idiv, "-128", "2")) == ("raises", "-64")


def test_a_nan_is_followed_through_an_op_that_is_not_pointwise():
    spec = specify("softmax")
    rows, columns = map(int, re.search(r"f32\[(\d+), (\d+)\]", spec.graph).groups())
    assert cell(spec, "`input`", "nan") == f"{columns} NaN of {rows * columns}"
    assert cell(spec, "`input`", "-inf") == f"none of {rows * columns}"


@pytest.mark.parametrize(
    ("op", "bound"),
    [("sqrt", "correctly rounded"), ("prims.exp", "4 + 4 min(κ, 1024) ULP")],
)
def test_the_bound_is_the_one_that_check_holds_a_kernel_to(op, bound):
    def one_ulp_off(x):
        y = resolve(op).function(x)
        return np.where((y > 1) & (y < 9), np.nextafter(y, np.float32(9)), y)

    assert next(x.bound for x in specify(op).bounds if "float32" in x.dtypes) == bound
    assert decomp.check(op, one_ulp_off, dtypes=[refs.float32]).ok == ("ULP" in bound)


def test_an_op_has_no_bound_if_check_would_use_none():
    qr, rand = specify("linalg.qr"), specify("rand")
    assert (qr.judged_by, qr.bounds, rand.judged_by, rand.bounds) == ("residuals", [], None, [])


def test_proved_is_what_prove_answers(monkeypatch):
    assert specify("relu").proof.status == "proved"
    assert specify("prims.exp").proof is None
    monkeypatch.setattr(facts, "prove", lambda op, timeout: decomp.prove(op, lambda x: 2 * x))
    text = str(sections_of(spec := specify("neg")))
    assert spec.proof.status == "refuted" and "Not proved" in text and "Proved" not in text


def test_an_op_has_its_other_names():
    acos, softsign = specify("acos"), specify("softsign")
    assert {"refs.arccos", "Tensor.acos", "Tensor.acos_"} <= set(acos.python_names)
    assert acos.core_aten == ["aten.acos.default"] and "aten.arccos" in acos.aten_names
    assert softsign.aten_names == []  # PyTorch writes it in Python.


def test_the_differences_are_the_rows_that_name_the_op():
    page = (ROOT / "docs/differences.md").read_text("utf-8")
    assert len(differences._rows()) == len(re.findall(r"^\| (?!\*\*|Where \|)", page, re.M))
    named = {
        "sinc": "of a whole number",
        "nn.functional.embedding_bag": "max_norm",
        "special.legendre_polynomial_p": "polynomial that overflows",
    }
    for name, words in named.items():
        assert any(words in row.where for row in differences.differences_of(resolve(name)))
    assert differences.differences_of(resolve("cos")) == []


def test_every_op_has_source_that_stands_where_it_says():
    for op in every_op():
        if getattr(op, "is_built_in", True):
            source = sources_of(op)[0]
            line = (ROOT / source.file).read_text("utf-8").splitlines()[source.line - 1]
            assert line.strip()[:12] == source.code[:12].partition("\n")[0], op


def test_source_is_shown_without_the_docstring():
    (source,) = sources_of(resolve("softsign"))
    assert source.code.startswith("@pointwise(") and '"""' not in source.code
    assert source.code.endswith("return input / (1 + abs(input))")


@pytest.mark.parametrize(
    "op",
    ["prims.iota", "prims.check", "dropout", "randint", "_foreach_add_", "relu6", "item", "split",
     "nonzero", "threshold_backward", "to", "clamp", "arange"],
)  # fmt: skip
def test_an_op_of_any_kind_has_dtypes_and_a_graph(op):
    spec = specify(op)
    assert spec.dtypes.rules and spec.graph.startswith(f"def {spec.op.rpartition('.')[2]}(")
    assert {"Dtypes", "Source", "Lowering"} <= {section.title for section in sections_of(spec)}


def test_control_flow_is_specified_as_a_function_and_as_a_node():
    spec = specify("cond")
    assert spec.signature == "(pred, true_fn, false_fn, operands=())"
    assert "cond(*operands, true, false, sizes)" in spec.node and spec.graph is None


def test_a_users_op_that_takes_no_guessed_call_has_nothing_claimed_of_it():
    op = decomp.define_op("tests.strict")(lambda x, y: x.view(7, 7) @ y)
    try:
        spec = specify(op)
    finally:
        del REFS["tests.strict"]
    assert (spec.kind, spec.dtypes.rules, spec.dtypes.refused) == ("user", [], [])
    assert (spec.bounds, spec.special_values, spec.graph) == ([], None, None)
