"""The exceptions."""


class Error(RuntimeError):
    """Whatever stridefuse refuses. Each is also a `ValueError`, `TypeError`, `IndexError` or `MemoryError`."""

    line: int | None = None
    """The line of the graph's text that is at fault."""


class TraceError(Error, TypeError):
    """With `strict=True`, a function does something that would be left to NumPy."""


class BadValueError(Error, ValueError):
    pass


class BadTypeError(Error, TypeError):
    pass


class BadIndexError(Error, IndexError):
    pass


class OutOfMemoryError(Error, MemoryError):
    pass


_KINDS = {"DType": BadTypeError, "Index": BadIndexError, "Memory": OutOfMemoryError}


def of_kind(kind: str, message: str, line: int | None) -> Error:
    """The native module calls this, with the name of an `ErrorKind`."""
    error: Error = _KINDS.get(kind, BadValueError)(message)
    error.line = line
    return error
