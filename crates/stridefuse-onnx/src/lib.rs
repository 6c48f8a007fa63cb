//! Runs a model from its ONNX file, with the same bits on every CPU.
//!
//! ```no_run
//! use stridefuse::View;
//! use stridefuse_onnx::{Model, Options};
//!
//! let model = Model::open("model.onnx", Options::new())?;
//! let ids = [101i64, 7592, 102];
//! let outputs = model.run(&[("input_ids", View::new(&ids, &[1, 3])?)])?;
//! println!("{:?}", outputs["logits"].as_slice::<f32>()?);
//! # Ok::<(), stridefuse::Error>(())
//! ```
//!
//! # How it works
//!
//! | Module | Job |
//! |---|---|
//! | `file` | Turns the file into a flat *script* of steps, once. Functions are inlined, and an `If` is a jump |
//! | `weights` | Packs the matrices that only products read, once |
//! | `run` | Goes through the script for the shapes of a call, and writes a graph of fixed sizes |
//! | `ops` | Has the table of ops, and spells each with the builder |

#![forbid(unsafe_code)]

mod errors;
mod file;
mod limits;
mod model;
mod ops;
mod run;
mod weights;

pub use file::script::{Input, Size};
pub use model::{Model, Options, Weights};
pub use ops::{OPSETS, supported_ops};
