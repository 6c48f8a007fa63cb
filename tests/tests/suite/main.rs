//! stridefuse through its public API, on every back end that this machine has. One binary, as
//! each one more costs a link.

mod accesses;
mod errors;
mod faults;
mod fusion;
mod lengths;
mod meaning;
mod model;
mod ops;
mod random;
mod rope_config;
mod running;
mod snapshots;
