//! Takes a request through the stages of planning.

use crate::flow::{self, Flow};
use crate::group::{self, Kernel};
use crate::plan::Plan;
use crate::{Request, dump, fuse, schedule};
use stridefuse_ir::{Extents, Result};

impl Request<'_> {
    /// The plan of the call.
    pub fn plan(self) -> Result<Plan> {
        let Grouped { flow, kernels } = self.group()?;
        Ok(schedule::schedule(flow, kernels))
    }

    /// For each output, the axes of the value that it stores, from the slowest in memory to the fastest.
    pub fn output_orders(self) -> Result<Vec<Extents>> {
        flow::output_orders(self)
    }

    /// The primitives as text, with those that are materialised marked.
    pub fn flow_text(self) -> Result<String> {
        Ok(dump::flow(self, &self.group()?.flow))
    }

    /// The passes as text, in their kernels and before they are scheduled.
    pub fn passes_text(self) -> Result<String> {
        let Grouped { flow, kernels } = self.group()?;
        Ok(dump::passes(self, &flow, &kernels))
    }

    /// Whether a shared value fits in scratch is known only once the passes are in kernels. If one
    /// turns out to be a huge temporary, planning starts again and recomputes values of that size.
    fn group(self) -> Result<Grouped> {
        let mut recomputed_from = i64::MAX;
        loop {
            let mut flow = flow::expand(self, recomputed_from)?;
            let passes = fuse::fuse(&mut flow)?;
            let kernels = group::group(&flow, passes);
            match group::needless_temporary(&flow, &kernels) {
                // Halving bounds the number of attempts.
                Some(len) if len < recomputed_from => {
                    recomputed_from = len.min(recomputed_from / 2)
                }
                _ => return Ok(Grouped { flow, kernels }),
            }
        }
    }
}

struct Grouped {
    flow: Flow,
    kernels: Vec<Kernel>,
}
