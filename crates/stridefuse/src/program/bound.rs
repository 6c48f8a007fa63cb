//! Calls with the least overhead.

use super::Shared;
use crate::runtime::{Call, Workspace, in_default_mode};
use crate::{Backend, Program, Result, View, ViewMut};
use std::fmt;
use std::sync::Arc;

/// A program with the plan for one set of shapes and strides at hand, and working memory of its
/// own. Calling it takes no lock and no look-up.
///
/// It borrows nothing: each call brings its own data, at any address.
///
/// ```
/// use stridefuse::{Graph, View, ViewMut};
///
/// let graph = Graph::new();
/// graph.output("y", -graph.input::<f32>("x", [2]));
/// let (x, mut y) = ([1.0f32, 2.0], [0.0f32; 2]);
/// let inputs = [View::new(&x, &[2])?];
/// let mut targets = [ViewMut::new(&mut y, &[2])?];
///
/// let mut bound = graph.compile()?.bind(&inputs, &targets)?;
/// bound.run(&inputs, &mut targets)?;
/// assert_eq!(targets[0].to_vec::<f32>()?, [-1.0, -2.0]);
/// # Ok::<(), stridefuse::Error>(())
/// ```
pub struct Bound {
    program: Program,
    workspace: Workspace,
}

impl Program {
    /// Plans and compiles for tensors shaped and strided like these, without running.
    ///
    /// # Errors
    /// If a tensor does not fit its [`Port`](crate::Port), or no code can be made.
    pub fn bind(&self, inputs: &[View], targets: &[ViewMut]) -> Result<Bound> {
        Ok(Bound { program: self.pinned(inputs, targets)?, workspace: Workspace::default() })
    }

    /// The same program, which holds on to the plan for such tensors however many others are made. Unlike a
    /// [`Bound`] it has no working memory of its own, so it suits a front end that keeps thousands.
    ///
    /// # Errors
    /// As for [`Self::bind`].
    pub fn pinned(&self, inputs: &[View], targets: &[ViewMut]) -> Result<Self> {
        let call = Call { inputs, targets };
        let shared = &*self.0;
        if shared.backend == Backend::Interpreter {
            shared.interface.resolve_call(call)?;
            return Ok(self.clone());
        }
        Ok(Self(Arc::new(Shared {
            pinned: Some(in_default_mode(|| shared.jit.executable(&shared.interface, call))?),
            interface: shared.interface.clone(),
            threads: shared.threads.clone(),
            jit: shared.jit.clone(),
            ..*shared
        })))
    }
}

impl Bound {
    /// As [`Program::run`]. Other shapes or strides than those bound work too, at its speed.
    ///
    /// # Errors
    /// As for [`Program::run`].
    #[inline]
    pub fn run(&mut self, inputs: &[View], targets: &mut [ViewMut]) -> Result<()> {
        let shared = &*self.program.0;
        let result = shared.pinned.as_ref().and_then(|executable| {
            in_default_mode(|| {
                executable.run(
                    &shared.interface.graph,
                    inputs,
                    targets,
                    &shared.threads,
                    &mut self.workspace,
                    |_, task| task(),
                )
            })
        });
        result.unwrap_or_else(|| self.program.run(inputs, targets))
    }
}

impl fmt::Debug for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Bound").field(&self.program).finish()
    }
}
