//! Dead code elimination.

use super::{Inst, Leaf, Value};

impl Inst {
    fn operands_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        let operands = match self {
            Self::Const(_) | Self::Address(_) | Self::Sum(_) => [None, None, None],
            Self::Load { offset, .. } => [offset.as_mut(), None, None],
            Self::Unary(_, a) | Self::Shift(_, a, _) => [Some(a), None, None],
            Self::Binary(_, a, b) => [Some(a), Some(b), None],
            Self::Fma(_, a, b, c)
            | Self::Dot(_, a, b, c)
            | Self::Select(a, b, c)
            | Self::Rare(a, b, c) => [Some(a), Some(b), Some(c)],
        };
        operands.into_iter().flatten()
    }
}

impl Leaf {
    fn roots_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        let stored = self
            .stores
            .iter_mut()
            .flat_map(|store| store.parts.iter_mut().chain(&mut store.offset));
        let updates = self.sums.iter_mut().flat_map(|sums| &mut sums.updates);
        let factors = updates.flat_map(|update| &mut update.factors);
        stored.chain(self.folds.iter_mut().map(|fold| &mut fold.value)).chain(factors)
    }

    /// Drops the instructions that no store, fold or sum needs.
    pub fn prune(&mut self) {
        let roots: Vec<Value> = self.roots_mut().map(|root| *root).collect();
        let live = self.sources_of(roots);
        let mut moved: Vec<Value> = Vec::with_capacity(live.len());
        for ((mut inst, width), live) in std::mem::take(&mut self.insts).into_iter().zip(live) {
            moved.push(Value(self.insts.len() as u32));
            if live {
                inst.operands_mut().for_each(|operand| *operand = moved[operand.index()]);
                self.insts.push((inst, width));
            }
        }
        self.roots_mut().for_each(|root| *root = moved[root.index()]);
    }
}
