//! From a stridefuse graph to loops: fusion, the loop schedule, and the Lanes IR.
//!
//! **Internal.** This crate has no stable API. Depend on `stridefuse`.

#![forbid(unsafe_code)]

pub mod lanes;
pub mod math;
