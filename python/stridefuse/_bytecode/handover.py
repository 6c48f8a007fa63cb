"""Lets CPython finish a frame that the interpreter has started, at its usual speed.

The frame's code gets a prologue, which puts its state back and jumps to where it was:

    LOAD_CONST <value>; STORE_FAST 0    for each variable that is set, cells too
    LOAD_CONST <value> or PUSH_NULL     for each place on the stack
    JUMP_FORWARD <next instruction>
    ..the code as it was..

Jumps are relative, so only the tables of exceptions and of lines need to know.
"""

import dis
import inspect
from collections.abc import Callable
from types import CellType, FunctionType
from typing import TYPE_CHECKING, Any

from .code import VERSION
from .host import NULL

if TYPE_CHECKING:
    from .frame import Frame

_UNITS_IN_A_LINE_ENTRY = 8
_NO_LINE = 15


def continuation(frame: "Frame") -> Callable[[], Any]:
    """A function that does the rest. It takes the frame's state away."""
    code = frame.code.code
    constants = list(code.co_consts)

    def load(value: Any) -> bytes:
        if value is NULL:
            return _instruction("PUSH_NULL")
        # CPython would intern or replace a literal. An iterator also lets go of the value once it is read.
        constants.append(iter([value]))
        return _instruction("LOAD_CONST", len(constants) - 1) + _instruction("UNPACK_SEQUENCE", 1)

    prologue = _instruction("RESUME")
    for slot, value in enumerate(frame.variables):
        if value is not NULL:
            prologue += load(value) + _instruction("STORE_FAST", slot)
    prologue += b"".join(map(load, frame.stack))
    prologue += _instruction("JUMP_FORWARD", frame.code.instructions[frame.next_index].offset // 2)
    frame.variables = [NULL] * len(frame.variables)
    frame.stack.clear()

    units = len(prologue) // 2
    rest = code.replace(
        co_argcount=0,
        co_posonlyargcount=0,
        co_kwonlyargcount=0,
        co_flags=code.co_flags & ~(inspect.CO_VARARGS | inspect.CO_VARKEYWORDS),
        co_stacksize=code.co_stacksize + 1,
        co_code=prologue + code.co_code,
        co_consts=tuple(constants),
        co_linetable=_without_lines(units) + code.co_linetable,
        co_exceptiontable=_moved_handlers(dis.Bytecode(code), units),
    )
    unused_cells = tuple(CellType() for _ in code.co_freevars)
    return FunctionType(rest, frame.namespace, closure=unused_cells)


def _instruction(name: str, arg: int = 0) -> bytes:
    """With the prefixes for a long argument, and the room that CPython wants for its caches."""
    opcode = dis.opmap[name]
    *high, low = arg.to_bytes(max(1, (arg.bit_length() + 7) // 8), "big")
    prefixes = b"".join(bytes([dis.EXTENDED_ARG, byte]) for byte in high)
    caches = vars(dis)["_inline_cache_entries"]
    count = caches.get(name, 0) if VERSION >= (3, 13) else caches[opcode]
    return prefixes + bytes([opcode, low]) + bytes(2 * count)


def _without_lines(units: int) -> bytes:
    """Entries of a line table. Each is a byte: a 1, four bits for its kind, and its length less 1."""
    starts = range(0, units, _UNITS_IN_A_LINE_ENTRY)
    lengths = [min(_UNITS_IN_A_LINE_ENTRY, units - start) for start in starts]
    return bytes(0x80 | _NO_LINE << 3 | length - 1 for length in lengths)


def _moved_handlers(listing: Any, units: int) -> bytes:
    """An exception table. An entry is four numbers, and the top bit marks its first byte."""
    table = bytearray()
    for entry in listing.exception_entries:
        first = len(table)
        table += _varint(entry.start // 2 + units)
        table += _varint((entry.end - entry.start) // 2)
        table += _varint(entry.target // 2 + units)
        table += _varint(entry.depth << 1 | entry.lasti)
        table[first] |= 0x80
    return bytes(table)


def _varint(number: int) -> bytes:
    """Six bits to a byte, the highest first. Bit 6 says that more follow."""
    digits = [number & 63]
    while number := number >> 6:
        digits.append(number & 63 | 64)
    return bytes(digits[::-1])
