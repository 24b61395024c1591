"""What stands for a named tuple or a dataclass that comes from a file, without its class."""

from collections.abc import Iterable, Sequence
from typing import Any, Self
from weakref import WeakValueDictionary


class Record(tuple[object, ...]):
    """A named tuple, a dataclass or a ModelOutput: `out.logits`, `out["logits"]` or `out[0]`.

    `collections.namedtuple` would compile the names of the fields, which come from a file.
    """

    __slots__ = ()
    _fields: tuple[str, ...] = ()

    def __new__(cls, *items: object) -> Self:
        return super().__new__(cls, items)

    @classmethod
    def _make(cls, items: Iterable[object]) -> Self:
        return cls(*items)

    def _asdict(self) -> dict[str, object]:
        return dict(zip(self._fields, self, strict=True))

    def __getitem__(self, key: Any) -> Any:
        return self._asdict()[key] if isinstance(key, str) else super().__getitem__(key)

    def __getattr__(self, name: str) -> object:
        if name in self._fields:
            return self[name]
        if name in ("keys", "values", "items"):
            return getattr(self._asdict(), name)
        raise AttributeError(f"this result has the fields {self._fields}, and no {name!r}.")

    def __reduce__(self) -> tuple[object, ...]:
        return record, (self._fields, tuple(self))

    def __repr__(self) -> str:
        return f"Record({', '.join(f'{name}={x!r}' for name, x in self._asdict().items())})"


_RECORDS: WeakValueDictionary[tuple[str, ...], type[Record]] = WeakValueDictionary()


def record(fields: Sequence[str], items: Sequence[object]) -> Record:
    """A Record of `items`. The same fields give the same class, so that trees match."""
    key = tuple(fields)
    return _RECORDS.setdefault(key, type("Record", (Record,), {"_fields": key}))(*items)


def with_records(tree: Any) -> Any:
    """`tree` with a Record for each named tuple in its tuples, lists and dicts."""
    if isinstance(tree, dict):
        return {key: with_records(item) for key, item in tree.items()}
    if not isinstance(tree, tuple | list):
        return tree
    items = list(map(with_records, tree))
    return record(tree._fields, items) if hasattr(tree, "_fields") else type(tree)(items)
