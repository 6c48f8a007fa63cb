"""The Rust half. An `Array` is a NumPy array or a DLPack capsule, and dtypes have the names of `.sf` files."""

from collections.abc import Sequence
from typing import Any, Self, TypeAlias, final

_Array: TypeAlias = Any
_Ports: TypeAlias = list[tuple[str, str]]
_Node: TypeAlias = tuple[int, str, tuple[int | str | None, ...]]
_Operand: TypeAlias = Any

VERSION: str

def describe(array: _Array) -> tuple[str, list[int], list[int]]:
    """Its dtype, its shape, and its strides in elements."""

def address(array: _Array) -> int:
    """That of the element whose indices are all 0."""

def may_overlap(a: _Array, b: _Array) -> bool:
    """Whether their spans of addresses meet."""

def overlaps_itself(array: _Array) -> bool:
    """Whether two of its elements may lie at one address."""

def view_in_numpy(capsule: Any, dtype: Any) -> Any:
    """The memory of a DLPack capsule, as a NumPy array."""

def before_fork() -> None:
    """Returns once no other thread is in a program. Calls keep the GIL until the fork is over."""

def after_fork_in_parent() -> None: ...
def after_fork_in_child() -> None: ...
def set_handled_exception(exception: BaseException | None) -> None:
    """Sets what `sys.exception()` gives, as entering and leaving an `except` block do."""

@final
class Graph:
    def __new__(cls, text: str) -> Self: ...
    def gradient(self, wrt: Sequence[str]) -> Graph: ...
    def compile(self, backend: str, threads: int, dims: dict[str, int]) -> Program: ...

@final
class Builder:
    """A graph under construction. A `place` is where the user wrote a node, such as `model.py:12`.

    A new node is described by its number, its dtype, and for each axis a size, a name, or `None`
    where the size follows from others.
    """

    def __len__(self) -> int: ...
    def input(self, name: str, dtype: str, shape: Sequence[int | str], place: str) -> _Node: ...
    def constant(self, number: float, dtype: str, place: str) -> _Node: ...
    def add(self, op: str, operands: list[int], attributes: dict[str, Any], place: str) -> _Node:
        """The op and its attributes are those of the text form."""

@final
class Sizes:
    """The shapes of a builder's nodes in one call."""

    def __new__(cls, builder: Builder) -> Self: ...
    def bind(self, name: str, size: int) -> None: ...
    def shape(self, node: int) -> list[int]:
        """Raises the compiler's error if the node's operands do not fit."""

@final
class Folded:
    """A program with the work on some inputs done once. `constants` has `None` for each other input."""

    def __new__(cls, program: Program, constants: Sequence[_Array | None]) -> Self: ...
    def needed_inputs(self) -> list[int]:
        """The places of the program's inputs that `run` takes."""

    def with_dims(self, sizes: Sequence[int]) -> Folded: ...
    def run(self, inputs: Sequence[_Array], targets: Sequence[_Array]) -> None: ...

@final
class OpenMp:
    @staticmethod
    def of_pytorch() -> OpenMp | None: ...

@final
class Programs:
    """Compiles each graph once."""

    compiled: int
    def __new__(cls, backend: str, threads: int, openmp: OpenMp | None) -> Self: ...
    def get(
        self, builder: Builder, outputs: list[int], stores: list[tuple[int, int, str]]
    ) -> Program:
        """A store is a target, a value and a place. The program's `u8` inputs take arrays of bools too."""

@final
class Program:
    def ports(self) -> list[_Ports]:
        """The names and dtypes of the inputs, of the outputs and of the updated inputs."""

    def free_dims(self) -> list[str]:
        """The named dimensions that no input has."""

    def with_dims(self, sizes: list[int]) -> Program:
        """The same with a size for each of `free_dims`. The two share their kernels."""

    def target_shapes(self, inputs: list[_Array], updated: list[_Array]) -> list[list[int]]: ...
    def output_orders(self, inputs: list[_Array], targets: list[_Array]) -> list[list[int]]:
        """For each output, the axes from the slowest to the fastest, in the layout that costs the least."""

    def run(self, inputs: list[_Array], targets: list[_Array]) -> None:
        """The targets are the outputs, then the updated inputs. A `float` does for an f32 or f64 scalar."""

    def explain(self, inputs: list[_Array], targets: list[_Array]) -> Explanation: ...

@final
class Explanation:
    def figures(self) -> list[int]:
        """The kernels, the bytes moved and the bytes of temporaries."""

    def stage(self, name: str) -> str: ...

@final
class Slot:
    """Where a replay keeps what a step gave."""

@final
class Steps:
    """A replay under construction. An operand is a `Slot`, or else a constant.

    The replay keeps its constants alive, but for mutable classes. It fails once one of those is freed.
    """

    is_acting: bool
    """Whether new steps are actions. All guards are taken before any action."""

    def __new__(cls, given: int) -> Self: ...
    def __len__(self) -> int: ...
    def given(self) -> list[Slot]:
        """The slots of the replay's arguments."""

    def attribute(self, thing: _Operand, name: str) -> Slot: ...
    def item(self, container: _Operand, key: _Operand) -> Slot: ...
    def call(self, function: _Operand, args: Sequence[_Operand]) -> Slot: ...
    def check_is(self, found: _Operand, expected: _Operand, or_else: Any = None) -> None:
        """If they are two objects, the function `or_else` decides."""

    def check_equals(self, found: _Operand, expected: _Operand) -> None:
        """The types must be the same too, and floats must have the same bits."""

    def check_type(self, found: _Operand, expected: type) -> None: ...
    def check_member(self, kind: type, name: str) -> None:
        """The mutable classes of its MRO must still lack `name`, or have one of the same type as now."""

    def check_length(self, found: _Operand, expected: int) -> None:
        """`None` counts as empty."""

    def check_array(self, found: _Operand, like: Any) -> None:
        """The type, dtype, shape, strides, alignment and writability must be those of `like`."""

    def check_apart(
        self, arrays: list[_Operand], written: list[int], allowed: list[tuple[int, int]]
    ) -> None:
        """No array at a `written` place may meet another in memory, but for the `allowed` pairs of places."""

    def run(
        self,
        program: Program,
        inputs: list[_Operand],
        outputs: list[Any],
        targets: list[_Operand],
        recycles: bool,
    ) -> list[Slot]:
        """It writes new arrays that are laid out as `outputs` are, and then the given `targets`.

        With `recycles`, large new arrays take the memory of earlier ones that have been freed.
        """

    def free(self, slot: Slot) -> None: ...
    def drop_actions(self) -> None: ...
    def finish(self, result: _Operand) -> Replay: ...

@final
class Replay:
    def __call__(self, *given: Any) -> Any:
        """The result, or `None` if a guard fails."""

@final
class TailCall:
    """In place of a result: the dispatcher is to call `function` with the same arguments."""

    def __new__(cls, function: Any) -> Self: ...

class Dispatcher:
    """Takes the first replay that holds, and else calls the subclass's `_call(args, kwargs)`.

    Replays are given `args`, and `kwargs` or `None`.
    """

    def __new__(cls, *_args: Any, **_kwargs: Any) -> Self: ...
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any: ...
    def _remember(
        self,
        replay: Replay,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        is_last_resort: bool = False,
    ) -> None:
        """It is tried before those that there are, or else after them."""

class OnnxModel:
    """An ONNX model. A call takes pairs of a name and an array."""

    @staticmethod
    def open(path: str, backend: str, threads: int, weights: str | None) -> OnnxModel: ...
    @staticmethod
    def from_bytes(file: bytes, backend: str, threads: int, weights: str | None) -> OnnxModel: ...
    def inputs(self) -> list[tuple[str, str, list[int | str] | None]]:
        """The name, dtype and shape of each that has no default."""

    def outputs(self) -> list[str]: ...
    def run(self, inputs: list[tuple[str, Any]], to_numpy: Any) -> dict[str, Any]:
        """`to_numpy` gives NumPy's dtype for the name of one of ours."""

    def explain(self, inputs: list[tuple[str, Any]]) -> list[Explanation]: ...

def onnx_ops() -> list[str]: ...
