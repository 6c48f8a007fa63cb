"""What the interpreter asks of its user."""

from typing import TYPE_CHECKING, Any, Final, Protocol

if TYPE_CHECKING:
    from .frame import Frame

NULL: Final[Any] = object()
"""An empty place on the stack, a variable with no value, or the end of an iterator."""


class Host(Protocol):
    """The interpreter itself only moves references. All that looks into an object is done here."""

    def call(self, function: Any, args: list[Any], kwargs: dict[str, Any] = ...) -> Any:
        """Operators come here too, as the functions of the module `operator`."""

    def start_call(
        self, frame: "Frame", function: Any, args: list[Any], kwargs: dict[str, Any]
    ) -> None:
        """Pushes the result on the frame's stack, or starts another frame that will."""

    def load_variable(self, frame: "Frame", slot: int) -> Any: ...

    def load_global(self, frame: "Frame", name: str) -> Any: ...

    def load_cell(self, cell: Any, name: str) -> Any:
        """`NULL` if it is empty."""

    def store_cell(self, cell: Any, value: Any, name: str) -> None: ...

    def truth(self, thing: Any) -> bool: ...

    def is_same(self, a: Any, b: Any) -> bool: ...

    def iterate(self, iterable: Any) -> Any: ...

    def advance(self, iterator: Any) -> Any:
        """The next item, or `NULL`."""

    def listed(self, iterable: Any) -> list[Any]: ...

    def as_dict(self, mapping: Any) -> dict[Any, Any]: ...

    def as_key(self, thing: Any) -> Any:
        """It is about to be hashed."""

    def before_effect(self, what: str) -> None:
        """The interpreter is about to do something that lasts, such as to set a global."""

    def before_loop(self) -> None:
        """It is about to jump back."""
