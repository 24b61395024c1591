"""ATen's recurrent layers, unrolled over the sequence, whose length therefore becomes fixed."""

import functools
import operator
from collections.abc import Callable, Sequence

import refs
from decomp.aten import autocast
from decomp.aten.declaration import Overloads
from decomp.aten.program import ProgramError
from refs import Tensor
from refs.nn import functional

#: The hidden state, and then an LSTM's cell state.
State = Sequence[Tensor]
#: The next state, from the projections of the input and of the hidden state, and the state.
Cell = Callable[[Tensor, Tensor, State], State]

_MOST_STEPS = 10_000


def _linear(*operands: Tensor | None) -> Tensor:
    return functional.linear(*autocast.narrowed(operands))


def _lstm(from_input: Tensor, from_hidden: Tensor, state: State) -> State:
    enter, forget, candidate, leave = (from_input + from_hidden).chunk(4, -1)
    cell = forget.sigmoid() * state[1] + enter.sigmoid() * candidate.tanh()
    return leave.sigmoid() * cell.tanh(), cell


def _gru(from_input: Tensor, from_hidden: Tensor, state: State) -> State:
    x, h = from_input.chunk(3, -1), from_hidden.chunk(3, -1)
    reset, update = (x[0] + h[0]).sigmoid(), (x[1] + h[1]).sigmoid()
    candidate = (x[2] + reset * h[2]).tanh()
    return (candidate + update * (state[0] - candidate),)


def _elman(activation: Callable[[Tensor], Tensor]) -> Cell:
    return lambda from_input, from_hidden, _: (activation(from_input + from_hidden),)


def _as_state(hx: Tensor | State) -> State:
    """On the CPU autocast narrows only the products. CUDA's fused kernels narrow the state too."""
    state = [hx] if isinstance(hx, Tensor) else hx
    return autocast.narrowed(state) if autocast.is_on("cuda") else state


def _step(
    cell: Cell,
    input: Tensor,
    hx: Tensor | State,
    w_ih: Tensor,
    w_hh: Tensor,
    b_ih: Tensor | None = None,
    b_hh: Tensor | None = None,
) -> State:
    state = _as_state(hx)
    return cell(_linear(input, w_ih, b_ih), _linear(state[0], w_hh, b_hh), state)


def _sweep(
    cell: Cell, x: Tensor, state: State, weights: Sequence[Tensor], has_biases: bool, back: bool
) -> tuple[Tensor, State]:
    """The hidden states of one layer in one direction, and its last state."""
    w_ih, w_hh, *rest = weights
    b_ih, b_hh, *projection = rest if has_biases else (None, None, *rest)
    order, hidden = -1 if back else 1, []
    for from_input in _linear(x, w_ih, b_ih).unbind()[::order]:
        state = cell(from_input, _linear(state[0], w_hh, b_hh), state)
        state = (_linear(state[0], projection[0]), state[1]) if projection else state
        hidden.append(state[0])
    return refs.stack(hidden[::order]), state


def _layers(
    cell: Cell,
    input: Tensor,
    hx: Tensor | State,
    params: Sequence[Tensor],
    has_biases: bool,
    num_layers: int,
    dropout: float,
    train: bool,
    bidirectional: bool,
    batch_first: bool,
) -> tuple[Tensor, ...]:
    x, directions = input.transpose(0, 1) if batch_first else input, 1 + bidirectional
    if operator.index(x.shape[0]) * num_layers * directions > _MOST_STEPS:
        raise ProgramError(f"unrolling it is past the limit of {_MOST_STEPS} steps.")
    count, last = len(params) // (num_layers * directions), []
    for layer in range(num_layers):
        x, outputs = functional.dropout(x, dropout) if layer and train and dropout else x, []
        for index in range(layer * directions, (layer + 1) * directions):
            first, weights = [h[index] for h in _as_state(hx)], params[index * count :][:count]
            output, state = _sweep(cell, x, first, weights, has_biases, bool(index % directions))
            outputs.append(output)
            last.append(state)
        x = refs.cat(outputs, -1)
    return x.transpose(0, 1) if batch_first else x, *map(refs.stack, zip(*last, strict=True))


_CELLS = {"lstm": _lstm, "gru": _gru, "rnn_tanh": _elman(refs.tanh), "rnn_relu": _elman(refs.relu)}
TABLE: Overloads = {
    **{name: functools.partial(_layers, cell) for name, cell in _CELLS.items()},
    **{f"{name}_cell": functools.partial(_step, cell) for name, cell in _CELLS.items()},
}
