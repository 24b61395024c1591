"""Writing a function in LLVM's assembly language. No text from a user enters it."""

import itertools
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class Assembly:
    """The body of one function that returns nothing. Addresses and counts are `ptr` and `i64`."""

    def __init__(self) -> None:
        self._declarations: set[str] = set()
        self._slots: list[str] = []
        self._lines: list[str] = []
        self._serial = itertools.count()

    def function(self, name: str, parameters: str) -> str:
        """The whole definition."""
        lines = [*self._slots, *self._lines, "ret void", "}\n"]
        header = f"define void @{name}({parameters}) nounwind {{"
        return "\n".join([*sorted(self._declarations), header, *lines])

    def do(self, instruction: str) -> None:
        """Add an instruction that has no result."""
        self._lines.append(instruction)

    def let(self, instruction: str) -> str:
        """Add an instruction, and return the name of its result."""
        self.do(f"{(name := f'%v{next(self._serial)}')} = {instruction}")
        return name

    def call(self, result: str, function: str, arguments: Iterable[tuple[str, str]]) -> str:
        """Call one of LLVM's functions on pairs of a type and a value, and return the result."""
        pairs = list(arguments)
        self._declarations.add(f"declare {result} @{function}({', '.join(t for t, _ in pairs)})")
        instruction = f"call {result} @{function}({', '.join(map(' '.join, pairs))})"
        if result == "void":
            self.do(instruction)
            return ""
        return self.let(instruction)

    def slot(self, type: str, initial: str | None = None) -> str:
        """The address of a variable on the stack."""
        self._slots.append(f"{(name := f'%v{next(self._serial)}')} = alloca {type}, align 64")
        if initial is not None:
            self.store(type, initial, name)
        return name

    def load(self, type: str, address: str) -> str:
        """The value at `address`, which need not be aligned."""
        return self.let(f"load {type}, ptr {address}, align 1")

    def store(self, type: str, value: str, address: str) -> None:
        """Write `value` at `address`, which need not be aligned."""
        self.do(f"store {type} {value}, ptr {address}, align 1")

    def offset(self, address: str, index: int | str, size: int | str = 1) -> str:
        """The address `index * size` bytes on."""
        distance = self.integer("mul", index, size)
        return self.let(f"getelementptr i8, ptr {address}, i64 {distance}")

    def element(self, address: str, type: str, index: str) -> str:
        """The address of an element in an array of `type`."""
        return self.let(f"getelementptr {type}, ptr {address}, i64 {index}")

    def address(self, pointer: str) -> str:
        """A `ptr` as an `i64`."""
        return self.let(f"ptrtoint ptr {pointer} to i64")

    def pointer(self, address: str) -> str:
        """An `i64` as a `ptr`."""
        return self.let(f"inttoptr i64 {address} to ptr")

    def integer(self, operation: str, a: int | str, b: int | str) -> str:
        """An instruction on two counts, such as 'add' or 'icmp eq', or their 'min' or 'max'."""
        if operation in ("min", "max"):
            return self.let(f"call i64 @llvm.s{operation}(i64 {a}, i64 {b})")
        return self.let(f"{operation} i64 {a}, {b}")

    def label(self) -> str:
        """The name for a new block."""
        return f"b{next(self._serial)}"

    def enter(self, label: str) -> None:
        """Fall through into the block `label`."""
        self.do(f"br label %{label}\n{label}:")

    def leave_unless(self, condition: str, label: str) -> None:
        """Go on if `condition` holds, and else jump to `label`."""
        onward = self.label()
        self.do(f"br i1 {condition}, label %{onward}, label %{label}\n{onward}:")

    @contextmanager
    def when(self, condition: str) -> Iterator[None]:
        """A block that runs if `condition` holds."""
        self.leave_unless(condition, end := self.label())
        yield
        self.enter(end)

    @contextmanager
    def forever(self) -> Iterator[str]:
        """A block that repeats until it jumps to the label that this yields."""
        self.enter(top := self.label())
        yield (end := self.label())
        self.do(f"br label %{top}\n{end}:")

    @contextmanager
    def loop(self, start: int | str, stop: int | str, step: int | str = 1) -> Iterator[str]:
        """A block that runs for each index of a range."""
        counter = self.slot("i64", str(start))
        with self.forever() as end:
            index = self.load("i64", counter)
            self.leave_unless(self.integer("icmp slt", index, stop), end)
            yield index
            self.store("i64", self.integer("add", index, step), counter)
