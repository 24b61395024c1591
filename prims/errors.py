"""Errors that belong to more than one built-in class, so that PyTorch's `except` clauses hold."""


class UnsafeCastError(ValueError, RuntimeError):
    """A number is of a higher category than the operands that it goes with."""


class OutOfRangeError(IndexError, RuntimeError):
    """An index or a dimension is out of range."""


class DTypeError(NotImplementedError, TypeError):
    """An op is not defined for a dtype. NotImplementedError is a RuntimeError."""


class NumberOverflowError(OverflowError, ValueError, RuntimeError):
    """A Python number does not fit the dtype that it must take."""


class TooLargeError(MemoryError, RuntimeError):
    """A result cannot be allocated."""


class TracingError(RuntimeError):
    """A traced function needs something that only running it can give, such as a value."""


class ArgumentError(ValueError, RuntimeError):
    """An argument has a value that the op does not take."""


def type_name(x: object) -> str:
    """The type of `x` for a message. Another library's has its package in front: torch.Tensor."""
    package = type(x).__module__.partition(".")[0]
    is_known = package in ("builtins", "__main__", "prims", "refs", "decomp")
    return type(x).__name__ if is_known else f"{package}.{type(x).__name__}"


class UntraceableError(TracingError):
    """A function does what no graph can repeat. The JIT then runs it as it is."""


class LinAlgError(RuntimeError):
    """A matrix is singular or not positive definite, or an iteration on it did not converge."""
