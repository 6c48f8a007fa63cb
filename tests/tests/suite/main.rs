//! stridefuse through its public API, on every back end that this machine has. One binary, as
//! each one more costs a link.

mod accesses;
mod arrays;
mod by_name;
mod caches;
mod cliffs;
mod composites;
mod confined;
mod errors;
mod faults;
mod folding;
mod format;
mod fusion;
mod gradients;
mod images;
mod indexing;
mod lengths;
mod meaning;
mod model;
mod norms;
mod ops;
mod parts;
mod products;
mod random;
mod released_0_1;
mod released_0_1_products;
mod rope;
mod rope_config;
mod rows;
mod running;
mod size;
mod slopes;
mod snapshots;
mod stores;
mod traffic;
