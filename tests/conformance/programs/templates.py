"""The statements that random programs are made of.

`{a}`, `{b}` and `{c}` are variables, `{d}` and `{e}` are dims of `{a}`, `{i}` is 0 or 1, `{k}` is a
number and `{keep}` a bool. `T` is the library, and `F` its `nn.functional`.

Inputs are small multiples of 1/16, on which sums and products are exact. An op that jumps or has a
kink is only given such values, so that no rounding can decide a branch. Where
docs/differences.md lists the strides of a result, the statement copies that result.
"""

from typing import NamedTuple


class Template(NamedTuple):
    """A statement, and what must hold for its result to be determined."""

    text: str
    #: Whether right implementations may differ by rounding.
    rounds: bool = False
    #: Whether a rounding error in an operand could change the result or its gradient by much.
    jumps: bool = False
    #: Whether the elements of `{a}` must all differ, since any of equal ones may be picked.
    distinct: bool = False
    #: Whether it writes to `{a}`, and has no result.
    writes: bool = False
    #: Whether a size decides the number of results, which fixes a size that is symbolic.
    fixes_size: bool = False
    #: Whether eager, given an operand with no elements, skips a check or gives an odd shape.
    needs_elements: bool = False


def _each(text, **facts):
    """The templates of a text, which ` ; ` and line ends separate."""
    parts = (part.strip() for line in text.splitlines() for part in line.split(" ; "))
    return [Template(part, **facts) for part in parts if part]


def _methods(names, arguments="", **facts):
    return [Template(f"{{a}}.{name}({arguments})", **facts) for name in names.split()]


def _layers(names, **facts):
    return [Template(f"F.{name}({{a}})", **facts) for name in names.split()]


VIEWS = _each("""
    {a}.view(-1) ; {a}.view({a}.shape[0], -1) ; {a}.view_as({b}) ; {a}.reshape_as({b})
    {a}.reshape(-1) ; {a}.reshape(-1, 2) ; {a}.reshape(-1, {a}.shape[{d}]) ; {a}.ravel()
    {a}.flatten() ; {a}.flatten({d}) ; {a}.flatten(0, {d}) ; {a}.unflatten({d}, (1, -1))
    {a}.contiguous() ; {a}.detach() ; {a}.to({b}.dtype) ; {a}.positive()
    {a}.transpose({d}, {e}) ; {a}.t() ; {a}.mT ; {a}.movedim({d}, {e}) ; {a}.permute(2, 0, 1)
    {a}.unsqueeze({d}) ; {a}.squeeze() ; {a}.squeeze({d}) ; T.atleast_2d({a}) ; {a}[..., None]
    {a}[{i}] ; {a}[-1] ; {a}[..., {i}:] ; {a}[::2] ; {a}[:, 1:3] ; {a}[:-1] ; {a}[..., 1::2]
    {a}[: {a}.shape[0] // 2] ; {a}.select({d}, {i}) ; {a}.narrow({d}, {i}, 1)
    {a}.diagonal({i}, {d}, {e}) ; {a}.unfold({d}, 2, 1 + {i})
    {a}.chunk(2, {d})[-{i}]
    {a}.tensor_split(2, {d})[{i}] ; {a}.split_with_sizes([1, {a}.shape[0] - 1])[{i}]
    {a}.expand(1 + {i}, *{a}.shape) ; {a}.expand_as({b}) ; T.broadcast_tensors({a}, {b})[{i}]
""") + _each("{a}.unbind({d})[{i}] ; {a}.split(2, {d})[-{i}]", fixes_size=True)

_EXACT = [
    *_methods("neg clone square double float"),
    *_methods("add sub mul", "{b}"),
    *_methods("sum cumsum", "{d}"),
    *_each("""
        {a} + {b} ; {a} * {b} ; {a} * {k} ; {k} - {a} ; {a} + {k} ; {a}.add({b}, alpha=2)
        {a}.addcmul({b}, {c}) ; {a} * {a}.shape[{d}] ; {a} + ({a}.numel() - 1) // 2
        {a} + T.arange({a}.shape[-1]) ; {a} + 1 if {a}.shape[{d}] > 2 else {a} - 1
        {a}.sum() ; {a}.sum(({d}, {e}), {keep}) ; {a}.nansum({d}) ; {a}.trace()
    """),
    Template("{a}.diff(dim={d})", needs_elements=True),
    *_each("""
        {a}.sum_to_size({b}.shape) ; {a} @ {b}.mT ; {a}.mT @ {b} ; {a}.inner({b}) ; {a}.mv({b})
        {a}.dot({b}) ; {a}.outer({b}) ; {a}.bmm({b}.mT)
        ({a}.flatten() + 1).kron({b}.flatten() + 1)
        T.addmm({a}[:, :1], {a}, {b}.mT, beta=2) ; F.linear({a}, {b})
        T.tensordot({a}, {b}, ([-1], [-1]))
        {a}.flip({d}) ; {a}.roll(1, {d}) ; {a}.roll(2) ; {a}.rot90() ; {a}.tril() ; {a}.triu({i})
        {a}.diag() ; {a}.diag_embed() ; {a}.tile(2) ; {a}.repeat(2, 1, 1) ; T.block_diag({a}, {b})
        {a}.repeat_interleave(2, {d}) ; T.cat([{a}, {b}], {d}) ; T.stack([{a}, {b}], {d})
        T.hstack([{a}, {b}]) ; T.vstack([{a}, {b}]) ; F.pad({a}, (1, -{i}), value=2)
        F.pad({a}, (1, 1), 'reflect') ; F.pad({a}, (0, 2), 'replicate')
        F.interpolate({a}, scale_factor=2.0) ; T.fft.fftshift({a}, {d})
        T.zeros_like({a}) ; T.full_like({a}, 2) ; {a}.new_ones({b}.shape) ; T.eye({a}.shape[{d}])
        {a}.select_scatter({b}, 0, {i}).clone() ; {a}.slice_scatter({b}[1:], 0, 1).clone()
        {a}.diagonal_scatter({a}.diagonal() * 2).clone()
        {a}.scatter_add({d}, T.zeros_like({a}, dtype=T.int64), {b})
    """),
    *_each(
        """
        T.einsum('...i,...i->...', {a}, {b}.to({a}.dtype)).contiguous()
        F.conv1d({a}, {a}[None, ..., :2].flatten(0, -3), padding=1).contiguous()
        {a}[T.tensor([1, 0, 1])]
        {a}[..., T.tensor([-1, 0])] ; {a}.take(T.tensor([0, -1]))
        {a}.index_select({d}, T.tensor([1, 1, 0])) ; F.embedding(T.tensor([[1, 0, 1]]), {a})
        {a}.index_fill({d}, T.tensor([{i}]), 2) ; {a}.put(T.tensor([0]), {b}.flatten()[:1])
        {a}.index_add(0, T.tensor([0, 0]), {b}[:2]) ; {a}.index_copy(0, T.tensor([1, 0]), {b}[:2])
        {a}.index_put((T.tensor([0, 0]),), {b}[0], accumulate=True)
        """,
        needs_elements=True,
    ),
]

_JUMPING = [
    *_methods("abs sign floor ceil round trunc frac relu long bool logical_not", jumps=True),
    *_methods("maximum minimum fmax fmin eq ne lt le gt ge", "{b}", jumps=True),
    *_methods("logical_and logical_or logical_xor bitwise_and bitwise_xor", "{b}", jumps=True),
    *_methods("amax amin argmax argmin any all", "{d}, {keep}", jumps=True),
    *_layers("relu6 hardtanh hardshrink softshrink", jumps=True),
    *_each(
        """
        {a} > {k} ; {a}.clamp(-1, 0.5) ; {a}.clamp_min({b}) ; {a} % 2 ; {a}.fmod(2) ; ~{a}
        {a}.div(2, rounding_mode='floor') ; F.leaky_relu({a}, 0.5) ; F.threshold({a}, 0.5, 2)
        T.where({b} > 0, {a}, {c}) ; {a}.masked_fill({b} > 0, {k}) ; {a}.count_nonzero({d})
        {a}.max() ; {a}.max({d})[{i}] ; {a}.min({d}, {keep})[{i}] ; {a}.cummax({d})[{i}]
        {a}.cummin({d})[{i}] ; {a}.sort(dim={d}, stable=True)[{i}]
        F.max_pool1d({a}, 2, 1).contiguous()
        {a}.gather({d}, {b}.argsort(dim={d}, stable=True))
        {a}.take_along_dim({a}.argmax({d}, True), {d}) ; F.one_hot(({a} > 0).long(), 2)
        {a}.scatter({d}, {a}.argsort(dim={d}, stable=True), {b})
        T.bucketize({a}, T.tensor([-1.0, 0.0, 1.0])) ; T.isin({a}, {b})
        {a}[{a} > 0] ; {a}.masked_select({b} > 0) ; {a}.nonzero()
        """,
        jumps=True,
    ),
    *_each(
        "{a}.topk(2, {d})[{i}] ; {a}.kthvalue(1, {d})[{i}] ; {a}.median({d})[{i}] ; {a}.msort()",
        jumps=True,
        distinct=True,
    ),
    *_layers("elu selu hardswish", jumps=True, rounds=True),
    *_each(
        """
        {a}.std({d}, correction=0) ; T.linalg.vector_norm({a}, dim={d}) ; F.l1_loss({a}, {a} * {b})
        F.normalize({a} * 2 + 1 / 32, dim={d}) ; F.huber_loss({a}, {a} * {b}, reduction='none')
        {a}.prod({d}) ; {a}.cumprod({d})
        """,
        jumps=True,
        rounds=True,
    ),
]

_SMOOTH = [
    *_methods(
        "sin cos tanh exp expm1 exp2 sinh cosh atan asinh sigmoid erf erfc deg2rad", rounds=True
    ),
    *_methods("softmax log_softmax logsumexp logcumsumexp mean", "{d}", rounds=True),
    *_layers("gelu silu mish softplus logsigmoid tanhshrink", rounds=True),
    *(
        Template(f"({{a}} * {{a}} + 1).{name}()", rounds=True)
        for name in ("sqrt", "rsqrt", "log", "log2", "log1p", "reciprocal", "lgamma")
    ),
    *_each(
        """
        {a} / 3 ; {a} / ({b} * {b} + 1) ; {a} / ({a}.shape[{d}] + 1) ; {a} ** 3 ; 2 ** {a}
        {a} * ({a}.numel() + 1) ** -0.5 ; {a}.lerp({b}, 0.3) ; {a}.logaddexp({b})
        {a}.atan2({b} * {b} + 1) ; {a}.hypot({b} * {b} + 1) ; {a}.xlogy({b} * {b} + 1)
        {a}.mean() ; {a}.var({d}, correction=0, keepdim={keep}) ; T.special.ndtr({a})
        F.layer_norm({a}, {a}.shape[-1:], eps=0.5) ; F.rms_norm({a}, {a}.shape[-1:], eps=0.5)
        F.group_norm({a}, 1, eps=0.5) ; F.batch_norm({a}, None, None, training=True, eps=0.5)
        F.avg_pool1d({a}, 2, 1).contiguous() ; F.adaptive_avg_pool1d({a}, 2).contiguous()
        F.glu({a}, {d})
        F.mse_loss({a}, {a} * {b}) ; F.cross_entropy({a}, {a}.new_zeros({a}.shape[0]).long())
        F.interpolate({a}, scale_factor=1.5, mode='linear')
        T.view_as_real(T.fft.rfft({a}, dim={d}).contiguous())
        """,
        rounds=True,
    ),
    Template("F.scaled_dot_product_attention({a}, {b}, {b})", rounds=True, needs_elements=True),
]

WRITES = [
    *_methods("add_ sub_ mul_ copy_", "{b}", writes=True),
    *_methods("add_ mul_ fill_", "{k}", writes=True),
    *_methods("neg_ zero_ tril_", writes=True),
    *_methods("sin_ tanh_ sigmoid_", writes=True, rounds=True),
    *_methods("relu_ abs_ floor_", writes=True, jumps=True),
    *_each(
        """
        {a} += {b} ; {a} *= {a} ; {a}.addcmul_({b}, {c}) ; {a}[{i}] = {k}
        {a}[..., 1:] = {b}[..., :-1] ; {a}[-1] = {b} ; {a}[::2] += 1 ; {a}.diagonal().zero_()
        {a}.scatter_({d}, T.zeros_like({a}, dtype=T.int64), 2)
        {a}.reshape(-1).add_(1) ; {a}.contiguous().mul_(2) ; {a}.flatten({d}).neg_()
        T.add({b}.expand_as({a}), 1, out={a}) ; T._foreach_mul_([{a}], 2)
        """,
        writes=True,
    ),
    *_each("{a}.lerp_({b}, 0.3) ; {a}.div_({b} * {b} + 1)", writes=True, rounds=True),
    *_each(
        "{a}.clamp_(-1, 1) ; {a}.masked_fill_({b} > 0, {k}) ; {a}[{a} > 0] = {k} ; {a} %= 2",
        writes=True,
        jumps=True,
    ),
    *_each(
        """
        {a}.neg_().cumsum_({d}) ; {a}[T.tensor([1, 0])] = {b}[:2]
        {a}.index_fill_({d}, T.tensor([{i}]), {k}) ; {a}.index_add_(0, T.tensor([0, 0]), {b}[:2])
        {a}.put_(T.tensor([-1]), {b}.flatten()[:1])
        {a}.index_put_((T.tensor([0, 0]),), {b}[0], accumulate=True)
        """,
        writes=True,
        needs_elements=True,
    ),
]

OPERATORS = [*_EXACT, *_JUMPING, *_SMOOTH]
