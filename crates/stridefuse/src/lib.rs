//! A tensor-op compiler with a JIT.
