"""An interpreter of Python's bytecode, which asks a `Host` before it touches any object.

It knows nothing of arrays. It lets `jit` see all that a function reads, calls and writes, without a
change to any object that other code could meet.
"""
