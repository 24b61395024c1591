"""Reading the file of `torch.export.save`, with neither PyTorch nor pickle."""

import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

import refs
from decomp.aten import program, trees
from decomp.aten.archive import Archive
from decomp.aten.building import build
from decomp.aten.expressions import parse_size
from decomp.aten.program import (
    AtenBlock,
    AtenNode,
    Name,
    ProgramError,
    TensorType,
    quoted,
    refusing,
)
from decomp.graphs.graph import Graph
from prims import dtypes
from prims.core import Array
from prims.graph import leaves

T = TypeVar("T")

#: The newest schema that we know. A newer minor version only adds to it.
_SCHEMA = (8, 20)
_CODED_DTYPES = (
    *(dtypes.uint8, dtypes.int8, dtypes.int16, dtypes.int32, dtypes.int64),
    *(dtypes.float16, dtypes.float32, dtypes.float64),
    *(dtypes.complex32, dtypes.complex64, dtypes.complex128, dtypes.bool_, dtypes.bfloat16),
)
_LATER_DTYPES = (
    *(dtypes.uint16, dtypes.float8_e4m3fn, dtypes.float8_e5m2, dtypes.float8_e4m3fnuz),
    *(dtypes.float8_e5m2fnuz, dtypes.float8_e8m0fnu, dtypes.uint32, dtypes.uint64),
)
_FORMATS = refs.contiguous_format, refs.channels_last, refs.channels_last_3d, refs.preserve_format
_DTYPES = dict(enumerate(_CODED_DTYPES, 1)) | dict(enumerate(_LATER_DTYPES, 28))
_MEMORY_FORMATS = dict(enumerate(_FORMATS, 1))
_LAYOUTS = {7: "strided"}
#: The folders of weights, each with an index. A buffer that is not persistent is a constant.
_FOLDERS = ("weights", "constants")
_WEIGHTS = ("parameter", "buffer", "tensor_constant")


def load_pt2(path: str | os.PathLike[str]) -> Graph:
    """The graph in a file of `torch.export.save`. It takes the model's arguments.

    The weights are mapped from the file, which must not change while the graph lives. Nothing in
    the file is executed. One that is damaged, of another format, past a limit or in need of ops
    that we lack is refused with a ValueError.
    """
    with open(os.fspath(path), "rb") as file, refusing(f"cannot load {os.fspath(path)}"):
        archive = Archive(file)
        name = _model_name(archive)
        model = archive.json(f"models/{name}.json")
        with _reading_schema(model["schema_version"]):
            return build(_program(archive, name, model))


def _typed(kind: type[T], value: object) -> T:
    is_huge = isinstance(value, int) and abs(value) >= 2**64
    if type(value) is not kind or is_huge:
        raise ProgramError(f"{quoted(value)} stands where it needs a valid {kind.__name__}.")
    return value


def _coded(what: str, table: dict[int, T], value: object) -> T:
    if (code := _typed(int, value)) not in table:
        raise ProgramError(
            f"it uses the {what} of code {code}, and we have only "
            f"{', '.join(map(str, table.values()))}."
        )
    return table[code]


def _tagged(union: object) -> tuple[str, Any]:
    if len(items := list(_typed(dict, union).items())) != 1:
        raise ProgramError(f"{quoted(union)} stands where it needs one tagged value.")
    return items[0]


def _float(value: object) -> float:
    is_spelled = type(value) is int or value in ("Infinity", "-Infinity", "NaN")
    return float(str(value)) if is_spelled else _typed(float, value)


def _argument(union: object) -> object:
    tag, value = _tagged(union)
    if tag in _ARGUMENTS:
        return _ARGUMENTS[tag](value)
    if tag in _LISTS:
        return tuple(_argument({_LISTS[tag]: item}) for item in _typed(list, value))
    raise ProgramError(f"it has an argument of the kind {quoted(tag)}, which we cannot read.")


def _size(union: object) -> int | program.SizeText:
    tag, value = _tagged(union)
    if tag != "as_expr":
        return _typed(int, value)
    parse_size(text := _typed(str, value["expr_str"]))
    hint = value.get("hint") and _tagged(value["hint"])[1]
    is_known = hint is not None and abs(hint) < 2**64
    return program.SizeText(text, _typed(int, hint) if is_known else None)


def _tensor_type(meta: Any) -> TensorType:
    _coded("layout", _LAYOUTS, meta["layout"])
    shape, strides = (tuple(map(_size, _typed(list, meta[key]))) for key in ("sizes", "strides"))
    dtype = _coded("dtype", _DTYPES, meta["dtype"])
    return TensorType(dtype, shape, strides, _size(meta["storage_offset"]))


def _node(node: Any) -> AtenNode:
    inputs = _typed(list, node["inputs"])
    results = leaves([_argument(x) for x in _typed(list, node["outputs"])])
    # Each entry of the stack is "key,path,class".
    innermost = _typed(str, node["metadata"].get("nn_module_stack", "")).rpartition(";")[2]
    return AtenNode(
        _typed(str, node["target"]).removeprefix("torch.ops."),
        [_argument(x["arg"]) for x in inputs],
        tuple(_typed(str, x["name"]) for x in inputs),
        sum(x.get("kind") == 1 for x in inputs),
        [x if isinstance(x, Name) else None for x in results],
        innermost.partition(",")[2].rpartition(",")[0],
    )


def _block(graph: Any) -> AtenBlock:
    sizes = {name: _size(x) for name, x in graph["sym_int_values"].items()}
    types = sizes | {name: _tensor_type(meta) for name, meta in graph["tensor_values"].items()}
    inputs, outputs = (list(map(_argument, graph[key])) for key in ("inputs", "outputs"))
    return AtenBlock(inputs, list(map(_node, _typed(list, graph["nodes"]))), outputs, types)


_ARGUMENTS: dict[str, Callable[[Any], object]] = {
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


def _tree(text: str, found: list[object], fields: Any, is_result: bool) -> object:
    """`found` in the containers that the serialised pytree `text` describes."""
    pending = found[::-1]

    def subtree(node: Any) -> object:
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


def _weights(archive: Archive, model: str, names: dict[str, str]) -> Iterator[tuple[str, Array]]:
    """The array for each name in the graph, given the model's name for it."""
    indexes = {folder: f"data/{folder}/{model}_{folder}_config.json" for folder in _FOLDERS}
    entries = {
        name: (folder, entry)
        for folder, index in indexes.items()
        if index in archive
        for name, entry in archive.json(index)["config"].items()
    }
    arrays: dict[tuple[str, TensorType], Array] = {}
    for name, path in names.items():
        if path not in entries and f"data/weights/{model}.pt" not in archive:
            raise ProgramError(f"it lacks the weight {quoted(path)}.")
        folder, entry = entries.get(path, ("", {"use_pickle": True}))
        if entry["use_pickle"] is not False:
            raise ProgramError(
                f"the weight {quoted(path)} is pickled, and we never unpickle. Make it a plain "
                "tensor, and save the program with PyTorch 2.13."
            )
        key = f"data/{folder}/{entry['path_name']}", _tensor_type(entry["tensor_meta"])
        yield name, arrays.setdefault(key, key[1].over(archive.storage(key[0]), path))


def _model_name(archive: Archive) -> str:
    """The name of the program to read: "model", as torch.export.save has it, or the only one."""
    if archive.read("archive_format", 16) != b"pt2":
        raise ProgramError("its archive_format is not pt2. Pass a file from torch.export.save.")
    if "byteorder" in archive and archive.read("byteorder", 16) != b"little":
        raise ProgramError("its byte order is not little-endian.")
    names = [found[1] for path in archive if (found := re.fullmatch(r"models/(.+)\.json", path))]
    if len(names) > 1 and "model" not in names:
        raise ProgramError(
            f"it holds several models, {quoted(names)}. Save the one that you want with "
            "torch.export.save."
        )
    return names[0] if len(names) == 1 else "model"


def _reading_schema(version: Any) -> AbstractContextManager[None]:
    """The block in which a program is read. Its errors say so if its schema is newer than ours."""
    major, minor = (_typed(int, version[key]) for key in ("major", "minor"))
    age = "newer" if (major, minor) > _SCHEMA else "older"
    ours = ".".join(map(str, _SCHEMA))
    said = f"its schema version is {major}.{minor}, which is {age} than the {ours} that we read"
    if major != _SCHEMA[0]:
        raise ProgramError(f"{said}. Export it with PyTorch 2.13.")
    return refusing(said) if age == "newer" else nullcontext()


def _program(archive: Archive, name: str, model: Any) -> program.AtenProgram:
    module = model["graph_module"]
    specs = list(map(_tagged, module["signature"]["input_specs"]))
    if any(kind == "custom_obj" for kind, _ in specs):
        raise ProgramError("it holds a script object, which is pickled, and we never unpickle.")
    block = _block(module["graph"])
    paths, arguments = {}, []
    for (kind, spec), given in zip(specs, block.inputs, strict=True):
        if kind in _WEIGHTS:
            paths[program.name_of(given)] = _typed(str, spec[f"{kind}_name"])
        elif kind in ("user_input", "constant_input"):
            arguments.append(given)
        elif kind != "token":
            raise ProgramError(f"it has an input of the kind {quoted(kind)}, which we lack.")
    outputs = map(_tagged, module["signature"]["output_specs"])
    # The target of "buffer_mutation" is its "buffer_name", and so on.
    stems = ((kind, re.sub("gradient_to_|_mutation", "", kind), spec) for kind, spec in outputs)
    targets = [(kind, spec.get(f"{stem}_name")) for kind, stem, spec in stems]
    signature = module["module_call_graph"][0]["signature"]
    fields = module.get("treespec_namedtuple_fields")
    result, updates = program.split_outputs(
        block, targets, paths, lambda found: _tree(signature["out_spec"], found, fields, True)
    )
    inputs = _tree(signature["in_spec"], arguments, fields, is_result=False)
    return program.AtenProgram(
        block,
        dict(_weights(archive, name, paths)),
        trees.by_name(inputs, signature.get("forward_arg_names")),
        result,
        updates,
        {name: (x["min_val"], x["max_val"]) for name, x in model["range_constraints"].items()},
        [_typed(str, text) for text in _typed(list, model.get("guards_code", []))],
        paths,
    )
