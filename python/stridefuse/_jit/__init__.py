"""`jit`: interprets a function, and fuses what it does with arrays.

The `tracer` interprets a stretch of the code without doing it, and makes a *replay*: guards on all that
the stretch read, and then the programs for its ops. Most functions are one stretch, and their calls
never reach Python again.

A stretch ends before a step that no replay can repeat: an effect, a branch on data, or a call of foreign
code. Its replay then gives the state of the frames there. `live` does that one step for real, and finds
the replay of the next stretch:

    y = x * 2 + 1           replay     one kernel; gives x, y and the stack
    m = np.median(y)        for real
    return (y - m) / x      replay     one kernel; gives the result

Where the steps cost more than the stretches gain, `live` lets CPython run the rest, and later calls.
"""
