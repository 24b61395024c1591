"""How Tensor finds its methods, which are written in modules that themselves import Tensor.

As in PyTorch's dispatcher, the class only names them, and their declarations fill in a table.
"""

from collections.abc import Callable
from typing import Any, Generic, Self, TypeVar, overload

from refs.core.namespaces import load_deferred

F = TypeVar("F", bound=Callable[..., object] | property)
R = TypeVar("R")
T = TypeVar("T")

#: Each method or property of Tensor, by its main name.
METHODS: dict[str, Any] = {}


def method(member: F, name: str | None = None) -> F:
    """Make a function or a property a member of Tensor, by default under its own name.

    `make lists` then adds it to the class, with each other name that its module has for it.
    """
    function: Any = member.fget if isinstance(member, property) else member
    METHODS[name or function.__name__] = member
    return member


class _Listed(Generic[R]):
    """A name in the class. The first use of any puts the members themselves in their places."""

    name = ""

    @classmethod
    def several(cls, count: int) -> list[Self]:
        """One for each of `count` names."""
        return [cls() for _ in range(count)]

    def __set_name__(self, owner: type, name: str) -> None:
        self.owner, self.name = owner, self.name or name

    def resolve(self) -> Any:
        """The member itself."""
        if self.name not in METHODS:
            load_deferred()
        for name, listed in list(vars(self.owner).items()):
            if isinstance(listed, _Listed) and listed.name in METHODS:
                setattr(self.owner, name, METHODS[listed.name])
        return METHODS[self.name]


class Own:
    """Stands for Tensor in the types of its members, which cannot import it."""


class Method(_Listed[R]):
    """A method that returns an `R`."""

    @overload
    def __get__(self: "Method[Own]", x: object, owner: type[T]) -> Callable[..., T]: ...
    @overload
    def __get__(
        self: "Method[tuple[Own, ...]]", x: object, owner: type[T]
    ) -> Callable[..., tuple[T, ...]]: ...
    @overload
    def __get__(self, x: object, owner: type) -> Callable[..., R]: ...
    def __get__(self, x: object, owner: type) -> object:
        return self.resolve().__get__(x, owner)


class Property(_Listed[R]):
    """A property whose value is an `R`."""

    @overload
    def __get__(self: "Property[Own]", x: object, owner: type[T]) -> T: ...
    @overload
    def __get__(self: "Property[Own | None]", x: object, owner: type[T]) -> T | None: ...
    @overload
    def __get__(self, x: object, owner: type) -> R: ...
    def __get__(self, x: object, owner: type) -> object:
        return self.resolve().__get__(x, owner)

    def __set__(self, x: object, value: object) -> None:
        self.resolve().__set__(x, value)

    def __delete__(self, x: object) -> None:
        self.resolve().__delete__(x)
