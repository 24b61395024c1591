"""`check` with `like`: what a kernel is handed, what it is watched for, and the report."""

import json
import platform
import tempfile

import numpy as np
import pytest

import decomp
import refs
from decomp.oracle.patterns import described_errors
from tests.decomp.oracle.test_tight_bounds import normal, product, status

f32 = np.float32


@pytest.fixture(autouse=True)
def files_go_to_a_folder_of_their_own(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


def doubled(x):
    return x * 2


def kinds(report):
    return [failure.kind for failure in report.failures]


def handed(reference, like, **options):
    calls = []

    def kernel(*args, **kwargs):
        calls.append((*args, *kwargs.values()))
        function = getattr(refs, reference) if isinstance(reference, str) else reference
        args = (refs.as_tensor(x) if isinstance(x, np.ndarray) else x for x in args)
        return np.asarray(function(*args, **kwargs))

    decomp.check(reference, kernel, like=like, **options).raise_if_failed()
    return calls


class TestInputs:
    def test_the_example_comes_first_and_every_call_has_its_shapes_dtypes_and_strides(self):
        a, b, c = normal((6, 24), (8, 6), 8)
        like = a[:, 1::3], b.T.astype(np.float16), np.broadcast_to(c, (6, 8))
        calls = handed(lambda a, b, c: a * b + c, like)
        assert all(map(np.array_equal, calls[0], like)) and len(calls) > 10
        forms = {tuple((x.shape, x.dtype, x.strides) for x in call) for call in [like, *calls]}
        assert len(forms) == 1

    @pytest.mark.parametrize(
        "holds",
        [
            lambda x: x.min() < 0 < x.max() < 5,
            lambda x: abs(x).max() < 0.01,
            lambda x: x.max() > 100 and x.min() < -100,
            lambda x: x.max() < -104,
            lambda x: x.mean() > 100 * x.std(),
            lambda x: x[:, -1].min() > 5 * np.median(abs(x)),
            lambda x: x[:, 0].min() > 5 * np.median(abs(x)),
        ],
    )
    def test_each_kind_of_values_is_tried(self, holds):
        like = np.random.default_rng(0).random((4, 200), f32)
        assert any(holds(x) for (x,) in handed(doubled, like))

    def test_indices_and_masks_stay_valid(self):
        (x,), order = normal((6, 6)), np.array([4, 2, 5, 0, 1, 3])
        causal, offsets = np.triu(np.full((6, 6), -np.inf, f32), 1), np.array([0, 1, 5])
        like = x, order, causal, offsets
        calls = handed(lambda x, order, mask, at: (x[order] + mask).softmax(-1)[at], like)
        assert len({call[1].tobytes() for call in calls}) == 2
        for _, indices, mask, at in calls:
            assert (
                sorted(indices) == sorted(order)
                and (mask == causal).all()
                and (at == offsets).all()
            )

    @pytest.mark.parametrize(
        ("make", "holds"),
        [
            (np.triu, lambda x: not np.tril(x, -1).any()),
            (np.tril, lambda x: not np.triu(x, 1).any()),
            (lambda x: x + x.T, lambda x: (x == x.T).all()),
            (lambda x: np.tile(x, 2), lambda x: (x[:, :6] == x[:, 6:]).all()),
            (lambda x: x.repeat(2, 1), lambda x: (x[:, ::2] == x[:, 1::2]).all()),
            (lambda x: x**2 / (x**2).sum(1)[:, None], lambda x: np.allclose(abs(x).sum(1), 1)),
        ],
    )
    def test_a_structure_of_the_example_is_kept(self, make, holds):
        calls = [x for (x,) in handed(doubled, make(*normal((6, 6))))]
        assert all(map(holds, calls)) and len({x.tobytes() for x in calls}) > 5

    def test_nan_and_infinities_are_tried_only_for_an_op(self):
        assert all(np.isfinite(x).all() for (x,) in handed(lambda x: x.tanh(), normal(50)))
        values = np.concatenate([x for (x,) in handed("tanh", normal(50))])
        assert np.isnan(values).any() and np.isinf(values).any()

    def test_values_outside_the_domain_of_the_reference_are_not_handed_over(self):
        x, y = (abs(x) for x in normal(50, 50))
        assert all((x >= 0).all() for x, _ in handed(lambda x, y: x.sqrt() * y, (x, y)))

    def test_values_that_overflow_the_reference_are_left_out_and_named(self):
        report = decomp.check(lambda x: x.exp().exp(), lambda x: np.exp(np.exp(x)), like=normal(9))
        assert report.ok and "the reference itself fails on them: large values" in str(report)

    @pytest.mark.parametrize(
        "form",
        [
            lambda x: x,
            lambda x: [x],
            lambda x: {"x": x},
            lambda x: ((), {"x": x}),
            lambda x: lambda: x,
        ],
    )
    def test_an_example_has_several_forms(self, form):
        assert status(doubled, lambda x: x + x, form(*normal(9))) == "ok"

    def test_a_seed_repeats_the_calls_and_another_changes_them(self):
        first, again, other = (handed(doubled, normal(9), seed=seed)[-1] for seed in (1, 1, 2))
        assert np.array_equal(first, again) and not np.array_equal(first, other)


class TestSizes:
    SIZES = {"m": range(1, 300), "k": range(16, 2049, 16)}  # noqa: RUF012

    @staticmethod
    def like(m, k):
        return normal((m, k), k)

    def test_only_allowed_sizes_are_tried_and_their_edges_are(self):
        shapes = {a.shape for a, _ in handed(product, self.like, sizes=self.SIZES)}
        assert all(m in self.SIZES["m"] and k in self.SIZES["k"] for m, k in shapes)
        assert {(1, 16), (299, 2048)} <= shapes and {64, 65} <= {m for m, _ in shapes}

    def test_a_failure_is_shrunk_within_them(self):
        def first_tile_only(a, b):
            assert len(b) % 16 == 0
            return a[:, :1024] @ b[:1024]

        (failure,) = decomp.check(
            product, first_tile_only, like=self.like, sizes=self.SIZES
        ).failures
        assert failure.args[0].shape == (1, 1040) and failure.trial.endswith("m=1, k=1040")

    def test_without_them_no_shape_is_changed(self):
        shapes = set()
        decomp.check("exp", lambda x: shapes.add(x.shape) or x * 1, like=normal((7, 9)))
        assert shapes == {(7, 9)}


class TestMemory:
    def test_a_cache_by_shape_is_caught(self):
        cache = {}
        report = decomp.check(
            doubled, lambda x: cache.setdefault(x.shape, x * 2).copy(), like=normal(9)
        )
        assert kinds(report) == ["value"] and "as a cache would" in str(report)

    def test_nan_throughout_is_not_taken_for_a_cache(self):
        report = decomp.check(
            doubled, lambda x: x * (2 if abs(x).max() < 9 else np.nan), like=normal(9)
        )
        assert not report.ok and "cache" not in str(report)

    def test_one_buffer_returned_twice_is_caught(self):
        buffer = np.empty(9, f32)
        report = decomp.check(doubled, lambda x: np.add(x, x, out=buffer), like=normal(9))
        assert kinds(report) == ["aliasing"]

    def test_a_changed_input_is_caught_and_the_example_is_safe(self):
        (x,) = like = normal(99)
        report = decomp.check(doubled, lambda x: np.add(x, x, out=x).copy(), like=like)
        assert kinds(report) == ["mutation"] and np.array_equal(x, *normal(99))

    def test_an_input_that_the_reference_writes_is_judged_as_a_result(self):
        def in_place(x, y):
            x += y.exp()

        def kernel(x, y, gain=1):
            x += np.exp(y) * f32(gain)

        assert status(in_place, kernel, normal(9, 9)) == "ok"
        assert kinds(
            decomp.check(in_place, lambda x, y: kernel(x, y, 1.0001), like=normal(9, 9))
        ) == ["mutation"]

    @pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc fills new memory")
    def test_output_that_is_left_unwritten_is_caught_where_it_should_be_zero(self):
        def lower_half_only(x):
            out = np.empty((len(x) + 1, 2**16), f32)[1:, : len(x)]  # Too large for malloc's caches.
            if not np.isnan(out).all():
                out[...] = 0  # As on fresh pages, whatever earlier tests left on the heap.
            np.copyto(out, x, where=np.tri(len(x), dtype=bool))
            return out

        (failure,) = decomp.check("tril", lower_half_only, like=normal((130, 130))).failures
        assert failure.where.endswith("above the diagonal, as NaN")

    def test_a_kernel_that_is_not_repeatable_is_noted(self):
        rng = np.random.default_rng(0)
        report = decomp.check(
            lambda x: x.sum(1), lambda x: rng.permuted(x, axis=1).sum(1), like=normal((9, 99))
        )
        assert report.ok and "not repeatable" in str(report)


class TestVerdicts:
    @pytest.mark.parametrize("dtype", [refs.float32, refs.bfloat16])
    @pytest.mark.parametrize("reference", [product, doubled, lambda a, b: (a @ b).square().mean()])
    def test_the_sensitivity_is_near_the_least_gain_that_fails(self, reference, dtype):
        like = normal((16, 64), (64, 16), dtype=dtype)[: 1 + (reference is not doubled)]

        def gaining(gain):
            def kernel(*args):
                exact = np.asarray(
                    reference(*(refs.from_numpy(x.astype(np.float64)) for x in args))
                )
                return np.asarray(exact * (1 + gain)).astype(dtype)

            return decomp.check(reference, kernel, like=like)

        sensitivity = gaining(0).sensitivity
        assert gaining(2 * sensitivity).status == "FAILED" and gaining(sensitivity / 10).ok

    @pytest.mark.parametrize(
        "reference",
        [lambda x: x * 0, lambda x: (x - x.mean()).mean(), lambda x: x.sum(0, True) - x.sum()],
    )
    def test_a_result_that_is_always_zero_is_inconclusive(self, reference):
        report = decomp.check(reference, reference, like=refs.randn(50))
        assert (report.status, report.ok, report.failures) == ("INCONCLUSIVE", False, [])
        assert "zeros would have passed" in str(report)
        assert json.loads(json.dumps(report.to_dict(), allow_nan=False))["status"] == "INCONCLUSIVE"

    def test_so_is_one_that_rounding_drowns(self):
        def reference(x):
            return (x.tanh() + 100) - 100

        report = decomp.check(reference, reference, like=refs.ones(1, dtype=refs.bfloat16))
        assert report.status == "INCONCLUSIVE" and report.sensitivity >= 0.1

    def test_so_is_one_that_is_mostly_undefined(self):
        like = refs.tensor([-1.0, -2, -3, -4, 5])
        report = decomp.check(
            lambda x: (-x.abs().amax() * (x != x.amax())).sqrt() + x, doubled, like=like
        )
        assert report.status != "ok"

    @pytest.mark.parametrize("dtype", [refs.float32, refs.bfloat16])
    def test_a_large_call_is_saved_and_can_be_replayed(self, dtype, tmp_path):
        def kernel(x):
            return x * 2 if x.max() < 50 else x * 3

        (failure,) = decomp.check(doubled, kernel, like=normal((30, 30), dtype=dtype)).failures
        names = {"np": np, "refs": refs, "decomp": decomp, "reference": doubled, "kernel": kernel}
        assert len(list(tmp_path.iterdir())) == 1 and failure.replay in str(failure)
        assert np.array_equal(eval(failure.call, names), kernel(*failure.args))
        (again,) = eval(failure.replay, names).failures
        assert (failure.trial, again.trial, again.index) == (
            "large values",
            "the example",
            failure.index,
        )

    def test_the_failure_says_which_result_is_wrong_and_how(self):
        report = decomp.check(
            lambda x: (x * 2, x * 3), lambda x: (x * 2, x * f32(3.03)), like=normal(99)
        )
        assert report.failures[0].where == "in result 1, everywhere, by a factor of 1.01"


@pytest.mark.parametrize(
    ("place", "value", "words"),
    [
        (np.s_[:, 63::64], 0, "1,200 of 76,800 elements, in the last row of each 64, as zero"),
        (np.s_[..., 64:], 9, "in the last 16 columns"),
        (np.s_[..., 32:], 9, "in all but the first 32 columns"),
        (np.s_[1], np.nan, "in slice 1 along dim 0, as NaN"),
        (np.s_[:, -1, 0], 9, "in the last row and the first column"),
        (np.s_[-1, -1, -1], 0, "only the last element, as zero"),
        (np.s_[1, 2, 3], 9, "only the element at [1, 2, 3]"),
        (np.s_[:, np.arange(80), np.arange(80)], 9, "the diagonal"),
        (np.s_[...], 0, "everywhere, as zero"),
    ],
)
def test_wrong_elements_are_described(place, value, words):
    (exact,) = normal((3, 320, 80))
    actual = exact.copy()
    actual[place] = value
    assert words in described_errors(actual != exact, actual, exact)


class Square(refs.autograd.Function):
    @staticmethod
    def forward(ctx, x, w, gain):
        ctx.save_for_backward(x, w)
        ctx.gain = gain
        return x * x * w

    @staticmethod
    def backward(ctx, g):
        x, w = ctx.saved_tensors
        return 2 * g * x * w, (g * x * x).sum(0) * ctx.gain, None


class TestBackward:
    @pytest.mark.parametrize(("gain", "wanted"), [(1, []), (1.0001, ["gradient"])])
    def test_each_gradient_is_judged_and_named(self, gain, wanted):
        like = tuple(map(refs.from_numpy, normal((30, 20), 20)))
        report = decomp.check(
            lambda x, w: x.square() * w,
            lambda x, w: Square.apply(x, w, gain),
            like=like,
            backward=True,
        )
        assert kinds(report) == wanted and report.ok == (not wanted)
        assert not wanted or report.failures[0].where.startswith(
            "in the gradient of w, everywhere, by"
        )

    def test_a_gradient_may_be_missing_only_where_the_example_does_not_ask_for_it(self):
        def kernel(x, w):
            return x * w.detach()

        x, w = map(refs.from_numpy, normal(9, 9))
        assert status(lambda x, w: x * w, kernel, (x, w), backward=True) == "FAILED"
        assert status(lambda x, w: x * w, kernel, (x.requires_grad_(), w), backward=True) == "ok"


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        (lambda x: x if x.sum() > 0 else -x, r"cannot read the reference.*not judged.*where\(\)"),
        (lambda x: x.view(7), r"cannot read the reference.*not judged: RuntimeError"),
        (lambda x: x + refs.rand(9), r"draws random numbers.*eval\(\)"),
    ],
)
def test_a_reference_that_cannot_be_read_is_our_error(reference, message):
    with pytest.raises(ValueError, match=message):
        decomp.check(reference, pytest.fail, like=normal(9))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"like": None}, TypeError, "needs an example call as like="),
        ({"like": (1, 2)}, TypeError, "with a tensor among them"),
        ({"candidate": None}, TypeError, "pass the kernel"),
        ({"precision": "fp16"}, ValueError, "precision must be one of"),
        ({"dtypes": ["float32"]}, ValueError, "Leave out dtypes"),
        ({"backward": True}, ValueError, "NumPy arrays have no gradients"),
        ({"sizes": {"n": range(1, 9)}}, TypeError, "like must be a function"),
        ({"like": normal, "sizes": {"n": []}}, ValueError, "must hold sizes"),
        ({"like": normal, "sizes": {"n": 4}}, TypeError, "a range or a list"),
        ({"like": lambda m: normal(m), "sizes": {"n": [4]}}, TypeError, "must take the sizes n"),
    ],
)
def test_a_wrong_option_is_refused(options, error, message):
    with pytest.raises(error, match=message):
        decomp.check(doubled, **{"candidate": doubled, "like": normal(9)} | options)


def test_an_infinite_result_does_not_count_towards_the_sensitivity():
    """Such results come with the infinities that an op is tried on, and no gain changes them."""
    like = normal((8, 300), (300, 8))
    report = decomp.check("matmul", np.matmul, like=like)
    assert report.ok and report.sensitivity > 2 * np.finfo(f32).eps
