"""Skips, groups, ignored kinds, baselines and tables."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit

import decomp
import refs

F32 = ["float32"]
STORED = Path(__file__).with_name("stored")
X = np.linspace(-3, 3, 64, dtype=np.float32)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def right(x):
    wide = np.exp(-np.logaddexp(0, -x.astype(float)))
    return wide.astype(x.dtype)


def with_hole(kernel, at=3.77):
    return lambda x: np.where(x == np.float32(at), np.float32(0), kernel(x))


def on(op, kernel, *values, **options):
    return decomp.check(op, kernel, dtypes=[], inputs=np.float32(values), **options)


VALUES = (-90, -1, 0.5, 2, 3.77, 9, 20)


def outline(failures):
    return [(x.kind, x.minor) for x in failures]


class TestSkips:
    def test_they_are_counted(self):
        seen = []

        def neg(x):
            seen.append(x.ndim)
            if x.ndim != 1:
                raise decomp.Unsupported("only vectors")
            return -x

        report = decomp.check("neg", neg, dtypes=["int8"])
        assert report.ok and report.skipped == len(seen) - seen.count(1) > 0
        assert report.to_dict()["skipped"] == report.skipped and "only vectors" in str(report)

    @pytest.mark.parametrize("options", [{"dtypes": ["int8"]}, {"like": (X,)}])
    def test_all_skipped_is_not_ok(self, options):
        def neg(x):
            raise decomp.Unsupported

        assert decomp.check("neg", neg, **options).status == "NOTHING CHECKED"

    def test_a_kernel_for_a_prim_is_never_asked_to_refuse(self):
        def exp(x):
            assert x.dtype.kind == "f"
            return np.exp(x)

        report = decomp.check("prims.exp", np.exp, dtypes=["int32", "float32"])
        assert report.ok and report.tallies["int32"].refusals
        assert decomp.check("elu", lambda x, **_: x, dtypes=["int32"]).failures


class TestGroups:
    def test_a_minor_fault_comes_last_and_hides_no_other(self):
        gross, minor = on("sigmoid", with_hole(sigmoid), *VALUES).failures
        assert (gross.args[0].tolist(), gross.minor) == ([np.float32(3.77)], None)
        assert minor.args[0].tolist() == [-90] and "minor: it concerns only subnormals" in str(
            minor
        )

    def test_a_gross_value_in_place_of_a_subnormal_is_not_minor(self):
        report = on("sigmoid", lambda x: np.where(x < -80, 1, right(x)), *VALUES)
        assert outline(report.failures) == [("value", None)]

    def test_an_overflow_of_squares_is_minor(self):
        report = on("abs", lambda x: np.sqrt(x * x), 1, 2, 3, 4, 1e30)
        assert outline(report.failures) == [("special value", "extreme range")]

    def test_a_parameter_and_a_layout_are_two_faults(self):
        def elu(x, alpha=1.0):
            return np.where(x > 0, x, np.expm1(x)) * (1 if x.flags.c_contiguous else 2)

        calls = [(X,), (X, 2.0), (X[::2],), (X[::2], 3.0)]
        report = decomp.check("elu", elu, dtypes=[], inputs=calls)
        assert {x.trigger for x in report.failures} == {("alpha=...",), ("a strided input",)}

    def test_a_fault_of_all_values_is_one(self):
        report = on("neg", lambda x: x * 1, 1e-40, 1, 2, -3, 1e30)
        assert outline(report.failures) == [("value", None)]


class TestIgnore:
    @pytest.mark.parametrize("name", ["zero sign", "Zero-Sign", "zero_sign"])
    def test_a_kind_is_dropped(self, name):
        report = on("neg", lambda x: 0 - x, 0, 1, ignore=[name])
        assert report.ok and "ignored: zero sign" in str(report)

    def test_all_else_still_fails(self):
        assert on("sigmoid", sigmoid, *VALUES, ignore=["subnormals"]).ok
        assert not on("sigmoid", with_hole(sigmoid), *VALUES, ignore=["subnormals"]).ok

    def test_an_ignored_finding_does_not_end_a_check_or_hide_a_gradient(self):
        def kernel(x):
            return refs.tanh(x.detach())

        like = (refs.tensor(X),)
        assert not decomp.check("tanh", kernel, like=like, backward=True, ignore=["value"]).ok
        report = decomp.check(
            "neg", lambda x: np.negative(x, out=x) * 2, like=(X,), ignore="mutation"
        )
        assert {x.kind for x in report.failures} >= {"value"}

    def test_no_sensitivity_is_claimed_where_wrong_values_pass(self):
        report = decomp.check("neg", lambda x: -2 * x, like=(X,), ignore=["value", "special value"])
        assert report.sensitivity is None and "would have failed" not in str(report)

    def test_an_unknown_kind_is_refused(self):
        with pytest.raises(ValueError, match=r"'values' is none.*'zero sign'"):
            decomp.check("neg", ignore=["values"])


class TestBaselines:
    def test_only_new_findings_fail_and_mended_ones_are_listed(self, tmp_path):
        path = tmp_path / "known.json"
        path.write_text(json.dumps(on("sigmoid", sigmoid, *VALUES).to_dict()))
        same, worse, better = (
            on("sigmoid", kernel, *VALUES, baseline=path)
            for kernel in (sigmoid, with_hole(sigmoid), right)
        )
        assert same.ok and outline(same.known) == [("value", "subnormals")] and not same.mended
        assert not worse.ok and [x.args[0][0] for x in worse.failures] == [np.float32(3.77)]
        assert better.ok and not better.known and "mended value" in str(better)
        assert on("sigmoid", sigmoid, *VALUES, baseline=same).ok

    def test_a_gross_fault_does_not_cover_one_on_other_inputs(self):
        known = on("sigmoid", with_hole(right, 0.5), *VALUES)
        report = on("sigmoid", with_hole(with_hole(right, 0.5)), *VALUES, baseline=known)
        assert [x.args[0][0] for x in report.failures] == [np.float32(3.77)]

    def test_a_slight_error_does_not_cover_a_gross_one(self):
        def rough(x):
            return right(x) * np.float32(1 + 2**-18)

        known = on("sigmoid", rough, *VALUES[1:])
        assert known.failures and on("sigmoid", rough, *VALUES[1:], baseline=known).ok
        assert not on("sigmoid", with_hole(rough), *VALUES[1:], baseline=known).ok

    def test_one_dtype_does_not_cover_another_which_is_not_mended_either(self):
        known = decomp.check("neg", lambda x: x * 1, dtypes=["int8"])
        report = decomp.check("neg", lambda x: x * 1, dtypes=["int16"], baseline=known)
        assert not report.ok and not report.mended

    def test_with_an_example_the_trials_after_a_known_fault_are_still_judged(self):
        def softmax(x):
            return refs.softmax(x, -1)

        def naive(x):
            return np.exp(x) / np.exp(x).sum(-1, keepdims=True)

        def worse(x):
            return naive(x) * (2 if x.shape[-1] % 2 else 1)

        options = {"like": lambda n: (X[:n],), "sizes": {"n": [7, 16, 32]}}
        known = decomp.check(softmax, naive, **options)
        assert known.failures and decomp.check(softmax, naive, **options, baseline=known).ok
        assert not decomp.check(softmax, worse, **options, baseline=known).ok

    @pytest.mark.parametrize("name", ["report-0.1.json", "report-v1.json"])
    def test_stored_reports_keep_working(self, name):
        options = {"baseline": STORED / name, "dtypes": F32}
        assert decomp.check("neg", lambda x: 0 - x, **options).ok
        assert decomp.check("sigmoid", sigmoid, **options).ok
        assert not on("sigmoid", with_hole(sigmoid), *VALUES, baseline=STORED / name).ok
        assert on("sigmoid", expit, 1, 2, baseline=STORED / name).mended

    @pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
    def test_a_file_as_powershell_writes_it_is_read(self, tmp_path, encoding):
        (path := tmp_path / "known.json").write_text(
            (STORED / "report-v1.json").read_text(), encoding
        )
        assert on("sigmoid", sigmoid, *VALUES, baseline=path).ok

    @pytest.mark.parametrize(
        ("text", "message"),
        [
            (None, "No such file"),
            ("", "not JSON"),
            ('{"op": "neg", "fail', "not JSON"),
            ("[" * 100_000, "not JSON"),
            ("[]", "no report"),
            ('{"name": "a package"}', "no report"),
            ('{"reports": [3]}', "no report"),
            ('{"op": "neg", "failures": [{"kind": 3}]}', "'kind' is missing"),
            ('{"version": 2, "other": "keys"}', "version 2"),
            ('{"op": "exp", "failures": []}', "about exp, not neg"),
        ],
        ids=lambda x: str(x)[:20],
    )
    def test_a_wrong_file_is_refused_before_the_kernel_runs(self, tmp_path, text, message):
        path, calls = tmp_path / "known.json", []
        if text is not None:
            path.write_text(text)
        with pytest.raises(ValueError, match=message):
            decomp.check("neg", calls.append, baseline=path)
        assert not calls


class TestTables:
    def table(self, parent=None, **rules):
        table = decomp.Table(parent)
        for op, rule in rules.items():
            decomp.register_decomposition(op, table)(rule)
        return table

    def test_every_rule_is_checked_and_a_parents_too(self):
        table = self.table(self.table(neg=lambda x: x * 1), square=lambda any_name: any_name**2)
        report = decomp.check(table, dtypes=["int8"])
        assert {x.op: x.ok for x in report.reports} == {"square": True, "neg": False}
        assert report.status == "FAILED" and report.failures[0].call.startswith("refs.neg(")
        assert decomp.check(table, dtypes=["int8"], baseline=report).ok

    def test_a_rule_that_was_never_compared_leaves_the_whole_undecided(self):
        table = self.table(square=lambda x: x * x, neg=lambda x: NotImplemented)
        assert decomp.check(table, dtypes=["int8"]).status == "INCONCLUSIVE"
        assert decomp.check(decomp.Table()).status == "NOTHING CHECKED"

    def test_it_takes_no_candidate(self):
        with pytest.raises(TypeError, match="holds the candidates"):
            decomp.check(decomp.Table(), np.exp)
