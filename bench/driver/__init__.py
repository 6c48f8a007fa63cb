"""The parts of `bench.py`. Only the worker `python_peers` needs more than Python itself."""
