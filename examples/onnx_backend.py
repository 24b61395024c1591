"""A whole back end: it turns a graph into ONNX, and runs that on onnxruntime.

    python examples/onnx_backend.py model.pt2 model.onnx

There are three steps. Say which prims we have, lower the graph to them, and walk its nodes.
ONNX cannot raise, so the model's last output, "ok", says whether its guards and checks held.
"""

import functools
import sys

import numpy as np
import onnx
import onnxruntime
import sympy
from onnx import helper, numpy_helper

import decomp

#: The prims that are one operator of ONNX, with the same operands.
DIRECT = {
    "add": "Add", "sub": "Sub", "mul": "Mul", "div": "Div", "idiv": "Div", "neg": "Neg",
    "abs": "Abs", "floor": "Floor", "sqrt": "Sqrt", "exp": "Exp", "log": "Log", "sin": "Sin",
    "cos": "Cos", "tanh": "Tanh", "erf": "Erf", "maximum": "Max", "minimum": "Min", "eq": "Equal",
    "lt": "Less", "le": "LessOrEqual", "matmul": "MatMul",
}  # fmt: skip
#: What a size or a guard is made of, by the name of its class in SymPy.
ARITHMETIC = {
    "Add": "Add", "Mul": "Mul", "Pow": "Pow", "Max": "Max", "Min": "Min", "floor": "Floor",
    "Equality": "Equal", "LessThan": "LessOrEqual", "StrictLessThan": "Less", "Not": "Not",
    "GreaterThan": "GreaterOrEqual", "StrictGreaterThan": "Greater", "float": "Identity",
    "add": "Add", "sub": "Sub", "mul": "Mul", "truediv": "Div", "power": "Pow", "sqrt": "Sqrt",
}  # fmt: skip
REDUCTIONS = {"sum": "ReduceSum", "prod": "ReduceProd", "max": "ReduceMax", "min": "ReduceMin"}
SCATTERS = {"set": "none", "sum": "add", "prod": "mul", "max": "max", "min": "min"}


class Writer:
    """An ONNX graph under construction. Values are names, as they are in ours."""

    def __init__(self):
        self.nodes, self.constants, self.symbols = [], [], {}
        self.ok = self.constant(np.array(True))

    def emit(self, operator, *inputs, **attributes):
        name = f"{operator}:{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def constant(self, array):
        self.constants.append(numpy_helper.from_array(array, f"constant:{len(self.constants)}"))
        return self.constants[-1].name

    def cast(self, x, dtype):
        return self.emit("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def require(self, condition):
        self.ok = self.emit("And", self.ok, condition)

    def read_sizes(self, value, x):
        """Give each symbol that first appears in the shape of `value` its number."""
        for dim, size in enumerate(map(sympy.S, value.shape)):
            if len(new := size.free_symbols - self.symbols.keys()) == 1:
                (symbol,), actual = new, sympy.Dummy()
                found = self.emit("Gather", self.emit("Shape", x), self.constant(np.array(dim)))
                self.symbols[actual] = self.cast(found, float)
                self.symbols[symbol] = self.number(sympy.solve(size - actual, symbol)[0])

    def number(self, x):
        """A number or a SymPy expression, computed in float64."""
        if not getattr(x, "free_symbols", None):
            return self.constant(np.array(float(x)))
        if x not in self.symbols:
            self.symbols[x] = self.compute(x)
        return self.symbols[x]

    def compute(self, x):
        if isinstance(x, sympy.Ne):
            return self.emit("Not", self.emit("Equal", *map(self.number, x.args)))
        if type(x).__name__ in ("Mod", "mod"):
            a, b = x.args
            return self.number(a - b * sympy.floor(a / b))
        if isinstance(x, sympy.Add | sympy.Mul) and x.as_numer_denom()[1] != 1:
            return self.emit("Div", *map(self.number, x.as_numer_denom()))
        apply = functools.partial(self.emit, ARITHMETIC[type(x).__name__])
        operands = list(map(self.number, x.args))
        return functools.reduce(apply, operands) if operands[1:] else apply(*operands)

    def sizes(self, sizes):
        """A vector of int64, such as a shape."""
        if all(isinstance(size, int) for size in sizes):
            return self.constant(np.array(sizes, np.int64))
        parts = [self.emit("Unsqueeze", self.number(size), self.sizes([0])) for size in sizes]
        return self.cast(self.emit("Concat", *parts, axis=0), np.int64)


class Prims(Writer):
    """The other prims that we have. Each takes its operands, and its attributes by keyword."""

    def scalar(self, number, dtype):
        return self.cast(self.number(number), dtype)

    def convert_element_type(self, x, dtype):
        return self.cast(x, dtype)

    def where(self, condition, a, b):
        return self.emit("Where", self.cast(condition, bool), a, b)

    def reshape(self, x, shape):
        return self.emit("Reshape", x, self.sizes(shape), allowzero=1)

    def broadcast_in_dim(self, x, shape, dims):
        if new := [dim for dim in range(len(shape)) if dim not in dims]:
            x = self.emit("Unsqueeze", x, self.sizes(new))
        return self.emit("Expand", x, self.sizes(shape))

    def transpose(self, x, order):
        return self.emit("Transpose", x, perm=order)

    def slice(self, x, starts, stops, steps):
        return self.emit("Slice", x, *map(self.sizes, (starts, stops, range(len(steps)), steps)))

    def cat(self, *operands, dim):
        return self.emit("Concat", *operands, axis=dim)

    def iota(self, length, dtype):
        return self.cast(self.emit("Range", *map(self.number, (0, length, 1))), dtype)

    def gather(self, x, index, dim):
        return self.emit("GatherElements", x, index, axis=dim)

    def scatter(self, x, index, source, dim, combiner):
        how = SCATTERS[combiner]
        return self.emit("ScatterElements", x, index, source, axis=dim, reduction=how)

    def reduce(self, x, dims, combiner):
        axes = self.sizes(dims)
        return self.emit(REDUCTIONS[combiner], x, axes, keepdims=0, noop_with_empty_axes=1)

    def nonzero(self, mask):
        return self.reshape(self.emit("NonZero", mask), [-1])

    def check(self, condition, message, error):
        self.require(self.cast(self.emit("ReduceMin", condition, keepdims=0), bool))


SUPPORTED = [f"prims.{name}" for name in (*DIRECT, *vars(Prims)) if not name.startswith("_")]

#: ONNX has no erfc, and the stock rule for it needs a bitcast, so we bring a rule of our own.
RULES = {"prims.erfc": lambda x: 1 - x.erf()}


def to_onnx(graph):
    """The ONNX model of a graph. Its outputs are the graph's, then its updates, and "ok"."""
    graph, writer = decomp.lower(graph, SUPPORTED, RULES, inference=True), Prims()
    names = {name: writer.constant(array) for name, array in graph.constants.items()}
    for value in graph.inputs:
        names[value.name] = value.name
        writer.read_sizes(value, value.name)

    for node in graph.nodes:
        # onnxruntime has few operators for bools, so they go through a node as integers.
        operands = [
            writer.cast(names[x.name], np.int32) if x.dtype == bool else names[x.name]
            for x in node.operands
        ]
        if (prim := node.op.removeprefix("prims.")) in DIRECT:
            x = writer.emit(DIRECT[prim], *operands)
        else:
            x = getattr(writer, prim)(*operands, **node.attributes)
        for result in node.results:
            names[result.name] = writer.cast(x, bool) if result.dtype == bool else x
            writer.read_sizes(result, x)
    for guard in graph.guards:
        writer.require(writer.number(guard))

    results = {f"output:{i}": value for i, value in enumerate(graph.outputs)}
    results |= {f"new:{name}": value for name, value in graph.updates.items()}
    names["ok:"], results["ok"] = writer.ok, decomp.Value("ok:", (), np.dtype(bool))
    writer.nodes += [helper.make_node("Identity", [names[x.name]], [n]) for n, x in results.items()]
    inputs = [declared(value.name, value) for value in graph.inputs]
    outputs = [declared(name, value) for name, value in results.items()]
    body = helper.make_graph(writer.nodes, "model", inputs, outputs, writer.constants)
    return helper.make_model(body, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])


def declared(name, value):
    shape = [size if isinstance(size, int) else str(size) for size in value.shape]
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), shape)


def compiled(graph):
    """A function that runs a graph on onnxruntime, from its flat inputs to its flat outputs."""
    session = onnxruntime.InferenceSession(to_onnx(graph).SerializeToString())

    def run(*arrays):
        *outputs, ok = session.run(
            None, {x.name: a for x, a in zip(graph.inputs, arrays, strict=True)}
        )
        if not ok:
            raise ValueError("these inputs break a guard or a check of the graph")
        return outputs

    return run


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    onnx.save(to_onnx(decomp.load_pt2(sys.argv[1])), sys.argv[2])
