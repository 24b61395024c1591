"""Holding an op against an outside answer, both as its body runs and as its plan replays."""

import numpy as np

import refs


def normal(*shape, dtype=np.float64, seed=0):
    """Seeded normal data, with an imaginary part if the dtype has one."""
    real, imag = np.random.default_rng([seed, *shape]).standard_normal((2, *shape))
    return np.asarray(real + 1j * imag if np.dtype(dtype).kind == "c" else real).astype(dtype)


def assert_gives(call, expected, rtol=1e-12, atol=0.0):
    """`call()` has the shape, dtype and values of `expected`, an array or a tuple of them."""
    for _ in range(4):
        found = call()
        pairs = (
            zip(found, expected, strict=True)
            if isinstance(expected, tuple)
            else [(found, expected)]
        )
        for tensor, wanted in pairs:
            wanted = np.asarray(wanted)
            assert (tensor.shape, tensor.dtype) == (wanted.shape, wanted.dtype)
            wide = np.complex128 if wanted.dtype.kind == "c" else np.float64
            np.testing.assert_allclose(tensor.numpy().astype(wide), wanted.astype(wide), rtol, atol)


def gradient(function, values, dtype=refs.float64):
    """The gradient of the sum of `function` at `values`."""
    x = refs.tensor(values, dtype=dtype, requires_grad=True)
    function(x).sum().backward()
    return x.grad.numpy()
