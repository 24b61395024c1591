"""Reading the file of `torch.export.save`, with neither PyTorch nor pickle."""

import json
import os
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import refs
from decomp.aten import trees
from decomp.aten.archive import Archive
from decomp.aten.building import build, refusing
from decomp.aten.expressions import parse_size
from decomp.aten.program import Block, Call, Name, Program, ProgramError, Size, TensorType, quoted
from decomp.graphs.graph import Graph
from prims import dtypes
from prims.core import Array
from prims.graph import leaves

T = TypeVar("T")

#: The newest schema that we know.
_SCHEMA = (8, 20)
_DTYPES = dict(
    enumerate(
        (
            *(dtypes.uint8, dtypes.int8, dtypes.int16, dtypes.int32, dtypes.int64),
            *(dtypes.float16, dtypes.float32, dtypes.float64),
            *(dtypes.complex32, dtypes.complex64, dtypes.complex128, dtypes.bool_, dtypes.bfloat16),
        ),
        start=1,
    )
)
_MEMORY_FORMATS = dict(
    enumerate(
        (refs.contiguous_format, refs.channels_last, refs.channels_last_3d, refs.preserve_format), 1
    )
)
_LAYOUTS = {7: "strided"}
#: Where the index of each kind of weight lies. A buffer that is not persistent is a constant.
_INDEXES = {"weights": "model_weights_config.json", "constants": "model_constants_config.json"}
_WEIGHTS = ("parameter", "buffer", "tensor_constant")


def load_pt2(path: str | os.PathLike[str]) -> Graph:
    """The graph in a file of `torch.export.save`. It takes the model's arguments.

    The weights are mapped from the file, which must not change while the graph lives. Nothing in
    the file is executed. One that is damaged, too new, past a limit or in need of ops that we lack
    is refused with a ValueError.
    """
    with open(os.fspath(path), "rb") as file, refusing(f"cannot load {os.fspath(path)}"):
        return build(_program(Archive(file)))


def _typed(kind: type[T], value: Any) -> T:
    if type(value) is not kind or (isinstance(value, int) and abs(value) >= 2**64):
        raise ProgramError(f"{quoted(value)} stands where it needs a valid {kind.__name__}.")
    return value


def _coded(what: str, table: dict[int, T], code: Any) -> T:
    if _typed(int, code) not in table:
        raise ProgramError(
            f"it uses the {what} of code {code}, and we have only "
            f"{', '.join(map(str, table.values()))}."
        )
    return table[code]


def _tagged(union: Any) -> tuple[str, Any]:
    if len(_typed(dict, union)) != 1:
        raise ProgramError(f"{quoted(union)} stands where it needs one tagged value.")
    return next(iter(union.items()))  # type: ignore[no-any-return]


def _float(value: Any) -> float:
    is_number = type(value) is int or value in ("Infinity", "-Infinity", "NaN")
    return float(value) if is_number else _typed(float, value)


def _argument(union: Any) -> Any:
    tag, value = _tagged(union)
    if tag in _ARGUMENTS:
        return _ARGUMENTS[tag](value)
    if tag in _LISTS:
        return tuple(_argument({_LISTS[tag]: item}) for item in _typed(list, value))
    raise ProgramError(f"it has an argument of the kind {quoted(tag)}, which we cannot read.")


def _size(union: Any) -> int | Size:
    tag, value = _tagged(union)
    if tag != "as_expr":
        return _typed(int, value)
    parse_size(text := _typed(str, value["expr_str"]))
    hint = value.get("hint")
    return Size(text, None if hint is None else _typed(int, _tagged(hint)[1]))


def _tensor_type(meta: Any) -> TensorType:
    _coded("layout", _LAYOUTS, meta["layout"])
    shape, strides = (tuple(map(_size, _typed(list, meta[key]))) for key in ("sizes", "strides"))
    dtype = _coded("dtype", _DTYPES, meta["dtype"])
    return TensorType(dtype, shape, strides, _size(meta["storage_offset"]))


def _call(node: Any) -> Call:
    inputs = _typed(list, node["inputs"])
    results = leaves([_argument(x) for x in _typed(list, node["outputs"])])
    # Each entry of the stack is "key,path,class".
    innermost = _typed(str, node["metadata"].get("nn_module_stack", "")).rpartition(";")[2]
    return Call(
        _typed(str, node["target"]).removeprefix("torch.ops."),
        [(_typed(str, x["name"]), _argument(x["arg"])) for x in inputs],
        sum(x.get("kind") == 1 for x in inputs),
        [x if isinstance(x, Name) else None for x in results],
        innermost.partition(",")[2].rpartition(",")[0],
    )


def _block(graph: Any) -> Block:
    types: dict[str, Any] = {name: _size(x) for name, x in graph["sym_int_values"].items()}
    types |= {name: _tensor_type(meta) for name, meta in graph["tensor_values"].items()}
    inputs, outputs = (list(map(_argument, graph[key])) for key in ("inputs", "outputs"))
    return Block(inputs, [_call(node) for node in _typed(list, graph["nodes"])], outputs, types)


_ARGUMENTS: dict[str, Callable[[Any], Any]] = {
    "as_none": lambda _: None,
    "as_bool": lambda x: _typed(bool, x),
    "as_int": lambda x: _typed(int, x),
    "as_float": _float,
    "as_complex": lambda x: complex(_float(x["real"]), _float(x["imag"])),
    "as_string": lambda x: _typed(str, x),
    "as_name": lambda x: Name(_typed(str, x)),
    "as_tensor": lambda x: Name(_typed(str, x["name"])),
    "as_scalar_type": lambda x: _coded("dtype", _DTYPES, x),
    "as_memory_format": lambda x: _coded("memory format", _MEMORY_FORMATS, x),
    "as_layout": lambda x: _coded("layout", _LAYOUTS, x),
    "as_device": lambda _: "cpu",
    "as_graph": lambda x: _block(x["graph"]),
    "as_operator": lambda x: _typed(str, x),
    **dict.fromkeys(("as_sym_int", "as_sym_bool", "as_sym_float", "as_optional_tensor"), _argument),
}
#: The tag of the items of each kind of list.
_LISTS = {f"{tag}s": tag for tag in _ARGUMENTS} | {
    "as_nested_tensors": "as_tensors",
    "as_int_lists": "as_ints",
    "as_float_lists": "as_floats",
}


def _tree(text: str, found: list[Any], fields: Any, is_result: bool) -> Any:
    """`found` in the containers that the serialised pytree `text` describes."""
    pending = found[::-1]

    def subtree(node: Any) -> Any:
        if node["type"] is None:
            return pending.pop()
        kind, context = _typed(str, node["type"]), node["context"]
        if kind == "collections.namedtuple":
            context = fields[context]["field_names"]
        elif isinstance(context, str) and context.startswith("["):
            context = json.loads(context)
        return trees.container(kind, context, list(map(subtree, node["children_spec"])), is_result)

    version, root = json.loads(text)
    tree = subtree(root)
    if version != 1 or pending:
        raise ProgramError("the nesting of its arguments or results does not fit its graph.")
    return tree


def _weights(archive: Archive, names: dict[str, str]) -> Iterator[tuple[str, Array]]:
    """The array for each name in the graph, given the model's name for it."""
    entries = {
        name: (folder, entry)
        for folder, index in _INDEXES.items()
        if f"data/{folder}/{index}" in archive
        for name, entry in archive.json(f"data/{folder}/{index}")["config"].items()
    }
    arrays: dict[tuple[str, TensorType], Array] = {}
    for name, path in names.items():
        if path not in entries and "data/weights/model.pt" not in archive:
            raise ProgramError(f"it lacks the weight {quoted(path)}.")
        folder, entry = entries.get(path, ("", {"use_pickle": True}))
        if entry["use_pickle"] is not False:
            raise ProgramError(
                f"the weight {quoted(path)} is pickled, and we never unpickle. Make it a plain "
                "tensor, and save the program with PyTorch 2.13."
            )
        key = f"data/{folder}/{entry['path_name']}", _tensor_type(entry["tensor_meta"])
        yield name, arrays.setdefault(key, key[1].over(archive.storage(key[0]), path))


def _model(archive: Archive) -> Any:
    """The JSON of the program, from an archive that we can read."""
    if archive.read("archive_format", 16) != b"pt2":
        raise ProgramError("its archive_format is not pt2. Pass a file from torch.export.save.")
    if "byteorder" in archive and archive.read("byteorder", 16) != b"little":
        raise ProgramError("its byte order is not little-endian.")
    model = archive.json("models/model.json")
    major, minor = (_typed(int, model["schema_version"][key]) for key in ("major", "minor"))
    if major != _SCHEMA[0] or minor > _SCHEMA[1]:
        age = "newer" if (major, minor) > _SCHEMA else "older"
        raise ProgramError(
            f"its schema version is {major}.{minor}, which is {age} than the "
            f"{_SCHEMA[0]}.{_SCHEMA[1]} that we read. Export it with PyTorch 2.13."
        )
    return model


def _program(archive: Archive) -> Program:
    model = _model(archive)
    module = model["graph_module"]
    specs = list(map(_tagged, module["signature"]["input_specs"]))
    if any(kind == "custom_obj" for kind, _ in specs):
        raise ProgramError("it holds a script object, which is pickled, and we never unpickle.")
    block = _block(module["graph"])
    paths, arguments, results, updates = {}, [], [], []
    for (kind, spec), given in zip(specs, block.inputs, strict=True):
        if kind in _WEIGHTS:
            paths[given.name] = spec[f"{kind}_name"]
        elif kind in ("user_input", "constant_input"):
            arguments.append(given)
    names = {path: Name(name) for name, path in paths.items()}
    for union, value in zip(module["signature"]["output_specs"], block.outputs, strict=True):
        kind, spec = _tagged(union)
        if kind == "user_output":
            results.append(value)
        elif kind == "user_input_mutation":
            updates.append((Name(spec["user_input_name"]), value))
        elif kind in ("buffer_mutation", "parameter_mutation"):
            updates.append((names[spec[kind.replace("mutation", "name")]], value))
        elif kind != "token":
            raise ProgramError(
                f"it has an output of the kind {quoted(kind)}, which we cannot read."
            )
    signature = module["module_call_graph"][0]["signature"]
    fields = module.get("treespec_namedtuple_fields")
    inputs = _tree(signature["in_spec"], arguments, fields, is_result=False)
    return Program(
        block,
        dict(_weights(archive, paths)),
        trees.by_name(inputs, signature.get("forward_arg_names")),
        _tree(signature["out_spec"], results, fields, is_result=True),
        updates,
        {name: (x["min_val"], x["max_val"]) for name, x in model["range_constraints"].items()},
        [_typed(str, text) for text in _typed(list, model.get("guards_code", []))],
    )
