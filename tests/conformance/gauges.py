"""Comparing factorisations, whose vectors are free up to a sign, a phase, a basis or an order.

For values, both libraries' results are moved to one representative of their class. That only turns
and reorders them, so a wrong result stays wrong. For derivatives, both are mapped to quantities
that are the same throughout the class.
"""

import numpy as np

from tests.conformance.conversion import tensors, to_numpy


def _turn(columns):
    """The unitary matrix that brings the `columns` nearest to some fixed ones."""
    target = np.random.default_rng(0).normal(size=columns.shape[-2:])
    u, _, vh = np.linalg.svd(np.nan_to_num(columns.conj().mT @ target))
    return u @ vh


def _phases(columns):
    """That for each column by itself."""
    return _turn(columns.mT[..., None])[..., 0].mT


def _of_eigh(values, vectors):
    return values, vectors * _phases(vectors)


def _of_eig(values, *vectors):
    order = np.argsort(values.real + 0.37 * values.imag)
    columns = (np.take_along_axis(x, order[..., None, :], -1) for x in vectors)
    return np.take_along_axis(values, order, -1), *(x * _phases(x) for x in columns)


def _of_svd(u, s, v):
    k = s.shape[-1]
    phases = _phases(u[..., :k])
    u, v = (np.concat([x[..., :k] * phases, x[..., k:] @ _turn(x[..., k:])], -1) for x in (u, v))
    return u, s, v


def _of_linalg_svd(u, s, vh):
    u, s, v = _of_svd(u, s, vh.conj().mT)
    return u, s, v.conj().mT


_REPRESENTATIVES = {
    "linalg.eigh": _of_eigh,
    "linalg.eig": _of_eig,
    "linalg.eigvals": _of_eig,
    "linalg.svd": _of_linalg_svd,
    "svd": _of_svd,
}


def represent(name, lib, result):
    """Overwrite a result of the op `name` with its representative, and return it."""
    if name in _REPRESENTATIVES:
        given = tensors(result)
        arrays = [x.astype(np.result_type(x, float)) for x in map(to_numpy, given)]
        for x, new in zip(given, _REPRESENTATIVES[name](*arrays), strict=True):
            x.copy_(lib.from_numpy(np.array(new, order="C")))
    return result


def _in_order(values, *vectors):
    order = (values.real + 0.37 * values.imag).argsort()
    columns = (x.abs().gather(-1, order.unsqueeze(-2).expand(x.shape)) for x in vectors)
    return values.gather(-1, order), *columns


def _of_pairs(u, s, v):
    u, v = (x[..., : s.shape[-1]] for x in (u, v))
    return u.abs(), s, v.abs(), u @ v.mH


#: As OpInfo's `output_process_fn_grad`, but all at once, and for eigenvalues in any order.
_INVARIANTS = {
    "linalg.eigh": lambda values, vectors: (values, vectors.abs()),
    "linalg.eig": _in_order,
    "linalg.eigvals": _in_order,
    "linalg.svd": lambda u, s, vh: _of_pairs(u, s, vh.mH),
    "svd": _of_pairs,
}


def invariants(name, result):
    """What has a derivative that is unique, in place of a result of the op `name`."""
    return _INVARIANTS[name](*tensors(result)) if name in _INVARIANTS else result
