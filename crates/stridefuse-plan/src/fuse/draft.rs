//! A loop draft before it is scheduled: its loops are still in logical order.

use super::trace::{Source, Trace};
use crate::affine::{Affine, Space};
use crate::body::{Body, Calc, Slot, Term, TermId};
use crate::flow::{Flow, Kind, Root, Write};
use crate::plan::{Buffer, BufferId};
use rustc_hash::FxHashMap;
use smallvec::smallvec;
use stridefuse_ir::{DType, NodeId};

/// The elements of a buffer that a draft loads or stores.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Region {
    pub buffer: BufferId,
    pub position: Affine,
    /// How many elements a run-time offset can move it, if it has one.
    pub reach: Option<i64>,
    pub is_store: bool,
}

pub struct Draft {
    pub space: Space,
    pub regions: Vec<Region>,
    /// Its slots count `accesses`, and its classes are not known yet.
    pub body: Body,
    /// The nodes of the graph that it computes at least a part of.
    pub nodes: Vec<NodeId>,
}

struct Builder {
    draft: Draft,
    terms: FxHashMap<(Term, DType), TermId>,
    regions: FxHashMap<Region, usize>,
}

impl Draft {
    /// One draft for `pieces` of equal extents.
    pub(super) fn build(flow: &Flow, roots: &[Root], pieces: &[&Trace], write: Write) -> Self {
        let draft = Self {
            space: pieces[0].space.clone(),
            regions: Vec::with_capacity(8),
            body: Body::default(),
            nodes: Vec::new(),
        };
        let terms = FxHashMap::with_capacity_and_hasher(
            pieces[0].order.len() * pieces.len(),
            <_>::default(),
        );
        let mut builder = Builder {
            draft,
            terms,
            regions: FxHashMap::with_capacity_and_hasher(8, <_>::default()),
        };
        for piece in pieces {
            builder.piece(flow, roots, piece, write);
        }
        let mut draft = builder.draft;
        let is_stored = |buffer| roots.iter().any(|root| root.buffer == buffer);
        draft.body.in_place =
            draft.regions.iter().any(|access| !access.is_store && is_stored(access.buffer));
        draft
    }

    /// The bytes that `access` touches.
    pub fn footprint(&self, access: &Region, buffers: &[Buffer]) -> f64 {
        let moves = |&(&stride, _): &(&i64, &i64)| stride != 0 || access.reach.is_some();
        let extents = access.position.strides.iter().zip(&self.space.extents).filter(moves);
        extents.map(|(_, &extent)| extent as f64).product::<f64>()
            * buffers[access.buffer].element_bytes() as f64
    }

    /// The bytes that all accesses touch.
    pub fn bytes(&self, buffers: &[Buffer]) -> f64 {
        self.regions.iter().map(|access| self.footprint(access, buffers)).sum()
    }

    /// The first store.
    pub fn store(&self) -> &Region {
        &self.regions[self.body.stores[0].0.access]
    }
}

impl Builder {
    fn term(&mut self, term: Term, dtype: DType) -> TermId {
        let terms = &mut self.draft.body.terms;
        *self.terms.entry((term, dtype)).or_insert_with_key(|key| {
            terms.push(key.clone());
            terms.len() as TermId - 1
        })
    }

    fn slot(
        &mut self,
        buffer: BufferId,
        position: &Affine,
        offset: Option<(TermId, i64)>,
        is_store: bool,
    ) -> Slot {
        let accesses = &mut self.draft.regions;
        let access = Region {
            buffer,
            position: position.clone(),
            reach: offset.map(|(_, reach)| reach),
            is_store,
        };
        let access = *self.regions.entry(access).or_insert_with_key(|key| {
            accesses.push(key.clone());
            accesses.len() - 1
        });
        Slot { access, part: 0, offset: offset.map(|(term, _)| term) }
    }

    fn piece(&mut self, flow: &Flow, roots: &[Root], piece: &Trace, write: Write) {
        let mut terms: Vec<TermId> = vec![0; piece.visits.len()];
        for &id in piece.order.iter().rev() {
            let visit = &piece.visits[id];
            let prim = &flow.prims[visit.prim];
            if !matches!(visit.source, Source::Loaded(_, None))
                && self.draft.nodes.last() != Some(&prim.node)
            {
                self.draft.nodes.push(prim.node);
            }
            let term = match (&visit.source, &prim.kind) {
                (Source::Same(other), _) => {
                    terms[id] = terms[*other];
                    continue;
                }
                (Source::Loaded(buffer, offset), _) => {
                    let offset = offset.map(|(visit, reach)| (terms[visit], reach));
                    Term::Load(self.slot(*buffer, &visit.index, offset, false))
                }
                (Source::Computed(operands), Kind::Calc(calc)) => {
                    Term::Calc(*calc, operands.iter().map(|&operand| terms[operand]).collect())
                }
                (_, Kind::Constant(bits)) => Term::Constant(*bits),
                (_, Kind::Counter(buffer)) => {
                    Term::Counter(self.slot(*buffer, &visit.index, None, false).access)
                }
                (_, kind) => unreachable!("{kind:?} is traced to a load or to another visit"),
            };
            terms[id] = self.term(term, prim.dtype);
        }

        for (root, written) in roots.iter().zip(&piece.written) {
            let mut value = terms[written.value];
            match write {
                Write::Replace => {}
                Write::Fold(join) => self.draft.body.fold = Some(join),
                Write::Accumulate(join) => {
                    let dtype = flow.buffers[root.buffer].dtype;
                    let slot = self.slot(root.buffer, &written.position, None, false);
                    let so_far = self.term(Term::Load(slot), dtype);
                    value =
                        self.term(Term::Calc(Calc::Join(join), smallvec![value, so_far]), dtype);
                }
            }
            let offset = written.offset.map(|(visit, reach)| (terms[visit], reach));
            let slot = self.slot(root.buffer, &written.position, offset, true);
            self.draft.body.stores.push((slot, value));
        }
    }
}
