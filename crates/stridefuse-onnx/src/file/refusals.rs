//! Collects all that a model needs and that is not implemented, for one error.

use crate::errors::unsupported;
use std::collections::BTreeMap;
use stridefuse::Result;

/// By what is missing.
#[derive(Default)]
pub struct Refusals(BTreeMap<String, Users>);

struct Users {
    first: String,
    count: usize,
}

impl Refusals {
    pub fn add(&mut self, missing: String, user: &str) {
        self.0.entry(missing).or_insert_with(|| Users { first: user.into(), count: 0 }).count += 1;
    }

    pub fn check(&self) -> Result<()> {
        /// ONNX has about this many ops in all.
        const MOST_LISTED: usize = 250;
        let describe = |(missing, Users { first, count }): (&String, &Users)| match count {
            1 => format!("{missing} in `{first}`"),
            _ => format!("{missing} in `{first}` and {} more", count - 1),
        };
        let listed: Vec<_> = self.0.iter().take(MOST_LISTED).map(describe).collect();
        if listed.is_empty() {
            return Ok(());
        }
        Err(unsupported("ops, attributes and dtypes that stridefuse supports", listed.join(", ")))
    }
}
