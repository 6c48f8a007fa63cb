//! From a stridefuse graph to loops: fusion, the loop schedule, and the Lanes IR.
//!
//! **Internal.** This crate has no stable API. Depend on `stridefuse`.
//!
//! | Module | Takes | Gives |
//! |---|---|---|
//! | `flow` | A graph, shapes and strides | Primitives, with views as maps on their edges |
//! | `fuse` | Primitives | Passes: drafts of loop nests, with materialised values between them |
//! | `group` | Passes | Kernels, whose drafts share tiles |
//! | `schedule` | Kernels | A [`plan::Plan`]: loop order, stride classes, memory |
//! | `lower` | The [`body::Body`] of a loop | A [`stridefuse_lanes::Leaf`], with the math functions inlined |
//!
//! A nest does one of three kinds of [work](plan::Work): a loop body, a [`routine`] that is written in
//! Rust, or a matrix [`product`]. A large graph whose calls keep changing a size is cut into [`parts`],
//! of which few have to be planned again.
//!
//! [`stridefuse_lanes::order`] has the numbers that decide a result's bits. Those that decide only its
//! speed are in `tuning`, and for products in [`product`].

#![forbid(unsafe_code)]

// A module uses only those above it, and a test holds them to that.
mod tuning;

mod affine;

mod holes;

pub mod ports;

mod request;

pub mod body;

mod bounds;

mod lower;

pub mod routine;

pub mod product;

pub mod plan;

mod flow;

mod fuse;

mod group;

mod schedule;

mod dump;

mod stages;

pub mod parts;

pub use flow::convolves_by_a_product;
pub use request::Request;

#[test]
fn modules_depend_on_each_other_in_one_direction() {
    use std::path::Path;
    fn sources(path: &Path) -> String {
        match std::fs::read_dir(path) {
            Ok(entries) => entries.map(|entry| sources(&entry.unwrap().path())).collect(),
            Err(_) => std::fs::read_to_string(path).unwrap_or_default(),
        }
    }
    let declared = |line: &'static str| line.split_once("mod ")?.1.strip_suffix(';');
    let modules: Vec<&str> = include_str!("lib.rs")
        .lines()
        .filter(|line| !line.starts_with(' '))
        .filter_map(declared)
        .collect();
    for (number, module) in modules.iter().enumerate() {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(module);
        let text = sources(&folder) + &sources(&folder.with_extension("rs"));
        assert!(!text.is_empty(), "{module}");
        for line in text.lines().filter(|line| !line.trim_start().starts_with("//")) {
            for later in &modules[number + 1..] {
                assert!(!line.contains(&format!("crate::{later}")), "`{module}` has {line}");
            }
        }
    }
}
