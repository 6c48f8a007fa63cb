"""One call of a function, under way."""

import builtins
from types import CellType
from typing import Any

from .code import Code, Instruction
from .host import NULL, Host
from .instructions import OPERATIONS, Pause


class Frame:
    """Its variables and its stack are those that CPython would have, so that CPython can take over."""

    __slots__ = ("code", "host", "index", "namespace", "next_index", "stack", "variables")

    def __init__(
        self, host: Host, code: Code, namespace: dict[str, Any], variables: list[Any]
    ) -> None:
        self.host: Host = host
        self.code = code
        self.namespace = namespace
        """The globals."""
        self.variables = variables
        self.stack: list[Any] = []
        self.index = 0
        """That of the instruction that is running, or that ran last."""
        self.next_index = 0

    @property
    def instruction(self) -> Instruction:
        return self.code.instructions[self.index]

    @property
    def builtins(self) -> dict[str, Any]:
        found = self.namespace.get("__builtins__", builtins)
        return found if isinstance(found, dict) else vars(found)

    def step(self) -> Pause | None:
        """Does one instruction. What the function returns or yields is left on the stack."""
        self.index = self.next_index
        self.next_index += 1
        instruction = self.code.instructions[self.index]
        return OPERATIONS[instruction.name](self, instruction)

    def is_within_try(self) -> bool:
        """Or within `with`."""
        return self.code.catches and self.instruction.handler is not None

    def catch(self, error: BaseException) -> bool:
        """Goes to the handler for the instruction that has raised, if there is one."""
        handler = self.instruction.handler
        if handler is None:
            return False
        del self.stack[handler.depth :]
        if handler.wants_offset:
            self.stack.append(self.instruction.offset // 2)
        self.stack.append(error)
        self.next_index = handler.index
        return True

    def named_variables(self) -> dict[str, Any]:
        """As `locals()` gives them."""
        named = dict(zip(self.code.variables, self.variables, strict=True))
        for name in self.code.code.co_cellvars + self.code.code.co_freevars:
            if type(named[name]) is CellType:
                named[name] = contents(named[name])
        return {name: value for name, value in named.items() if value is not NULL}


def contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return NULL
