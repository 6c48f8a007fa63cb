"""Traces a loop whose rounds do not depend on one another as one round, with one more axis on its arrays.

    for i in range(n):                        windows = sliding_window_view(x, 3)[:n]
        y[i] = (x[i : i + 3] * w).sum()       y[:n] = (windows * w).sum(axis=1)

That is a *trial*. It runs the body once, on a copy of the frame and with a `Counter` for `i`. It has no
effect but for its writes, and those wait until it is over. So when it meets anything that it cannot vouch
for, it is dropped, and the tracer takes the loop round by round.

| Module | Job |
|---|---|
| `stacks` | What stands for the index and for the arrays of all rounds, and how indexing makes those |
| `ops` | NumPy's ops on them |
| `trial` | Runs the body, and sees that no round meets what another writes |
"""

from . import trial  # noqa: F401 - it adds its handler
