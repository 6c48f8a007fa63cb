//! Makes drafts of the traces of a pass.

use super::draft::{Draft, DraftWork, Region};
use super::trace::{Source, Trace, VisitId};
use crate::affine::Affine;
use crate::body::{Body, Calc, Join, Slot, Store, Term, TermId, Terms};
use crate::flow::{Flow, Kind, Root, Write};
use crate::plan::BufferId;
use crate::product::{Operand, Product};
use crate::routine::{Routine, TARGET};
use rustc_hash::FxHashMap;
use smallvec::smallvec;
use stridefuse_ir::NodeId;

impl Draft {
    /// One loop for `pieces` of equal extents.
    pub(super) fn of_loop(flow: &Flow, roots: &[Root], pieces: &[&Trace], write: Write) -> Self {
        let mut writer = BodyWriter::default();
        for piece in pieces {
            let terms = writer.add_values(flow, piece);
            match write {
                Write::Replace => writer.add_stores(roots, piece, &terms, None),
                Write::Fold(join) => writer.add_stores(roots, piece, &terms, Some(join)),
                Write::Accumulate(join) => {
                    writer.accumulate(flow, roots[0].buffer, piece, &terms, join)
                }
            }
        }
        let BodyWriter { regions, terms, stores, nodes, .. } = writer;
        let is_stored = |buffer| roots.iter().any(|root| root.buffer == buffer);
        let in_place = regions.iter().any(|region| !region.is_store && is_stored(region.buffer));
        let body = Body { terms: terms.list, stores, in_place, ..Body::default() };
        Self { space: pieces[0].space.clone(), regions, work: DraftWork::Loop(body), nodes }
    }

    pub(super) fn of_routine(
        flow: &Flow,
        result: BufferId,
        piece: &Trace,
        routine: Routine,
    ) -> Self {
        let source = loaded(flow, piece, piece.written[0].value);
        let target = Region { run: routine.run(TARGET), ..stored(piece, result) };
        Self {
            space: piece.space.clone(),
            regions: vec![source, target],
            work: DraftWork::Routine(routine),
            nodes: vec![flow.buffers[result].node],
        }
    }

    /// Each operand has a region, even where two are the same.
    pub(super) fn of_product(
        flow: &Flow,
        result: BufferId,
        piece: &Trace,
        product: &Product,
    ) -> Self {
        let mut regions =
            vec![Region { run: product.run(Operand::Result), ..stored(piece, result) }];
        for (written, &operand) in piece.written.iter().zip(&product.operands()[1..]) {
            regions
                .push(Region { run: product.run(operand), ..loaded(flow, piece, written.value) });
        }
        Self {
            space: piece.space.clone(),
            regions,
            work: DraftWork::Product(Box::new(*product)),
            nodes: vec![flow.buffers[result].node],
        }
    }
}

/// Where an operand of a routine or of a product lies.
fn loaded(flow: &Flow, piece: &Trace, operand: VisitId) -> Region {
    let mut visit = &piece.visits[operand];
    while let Source::Same(other) = visit.source {
        visit = &piece.visits[other];
    }
    match (&visit.source, &flow.prims[visit.prim].kind) {
        (&Source::Loaded(buffer, None), _) | (_, &Kind::Counter(buffer)) => {
            Region::load(buffer, visit.index.clone())
        }
        _ => unreachable!("the flow has brought it into memory"),
    }
}

fn stored(piece: &Trace, result: BufferId) -> Region {
    Region::store(result, piece.written[0].position.clone())
}

/// A loop's body while it is being written. Equal regions and equal terms stand once.
#[derive(Default)]
struct BodyWriter {
    regions: Vec<Region>,
    known_regions: FxHashMap<Region, usize>,
    terms: Terms,
    stores: Vec<Store>,
    nodes: Vec<NodeId>,
}

impl BodyWriter {
    fn slot(&mut self, region: Region, offset: Option<TermId>) -> Slot {
        let region = Region { is_indexed: offset.is_some(), ..region };
        let access = *self.known_regions.entry(region).or_insert_with_key(|region| {
            self.regions.push(region.clone());
            self.regions.len() - 1
        });
        Slot { access, part: 0, offset, displacement: 0 }
    }

    /// Adds all that `piece` computes, and returns the term of each of its visits.
    fn add_values(&mut self, flow: &Flow, piece: &Trace) -> Vec<TermId> {
        let mut terms: Vec<TermId> = vec![0; piece.visits.len()];
        for &id in piece.order.iter().rev() {
            let visit = &piece.visits[id];
            let prim = &flow.prims[visit.prim];
            let is_plain_load = matches!(visit.source, Source::Loaded(_, None));
            if !is_plain_load && self.nodes.last() != Some(&prim.node) {
                self.nodes.push(prim.node);
            }
            let region = |buffer: BufferId| Region::load(buffer, Affine::clone(&visit.index));
            let term = match (&visit.source, &prim.kind) {
                (Source::Same(other), _) => {
                    terms[id] = terms[*other];
                    continue;
                }
                (Source::Loaded(buffer, offset), _) => {
                    Term::Load(self.slot(region(*buffer), offset.map(|visit| terms[visit])))
                }
                (Source::Computed(operands), Kind::Calc(calc)) => {
                    Term::Calc(*calc, operands.iter().map(|&operand| terms[operand]).collect())
                }
                (_, Kind::Constant(bits)) => Term::Constant(*bits),
                (_, Kind::Counter(buffer)) => {
                    Term::Counter(self.slot(region(*buffer), None).access)
                }
                (_, kind) => unreachable!("{kind:?} is traced to a load or to another visit"),
            };
            terms[id] = self.terms.add(term, prim.dtype);
        }
        terms
    }

    fn add_stores(&mut self, roots: &[Root], piece: &Trace, terms: &[TermId], fold: Option<Join>) {
        for (root, written) in roots.iter().zip(&piece.written) {
            let region = Region::store(root.buffer, written.position.clone());
            let slot = self.slot(region, written.offset.map(|visit| terms[visit]));
            self.stores.push(Store { slot, value: terms[written.value], fold });
        }
    }

    /// Joins each root in turn to what `buffer` holds. All roots have the same target.
    fn accumulate(
        &mut self,
        flow: &Flow,
        buffer: BufferId,
        piece: &Trace,
        terms: &[TermId],
        join: Join,
    ) {
        let dtype = flow.buffers[buffer].dtype;
        let position = &piece.written[0].position;
        let offset = piece.written[0].offset.map(|visit| terms[visit]);
        let so_far = self.slot(Region::load(buffer, position.clone()), offset);
        let mut value = self.terms.add(Term::Load(so_far), dtype);
        for written in &piece.written {
            let joined = Term::Calc(Calc::Join(join), smallvec![terms[written.value], value]);
            value = self.terms.add(joined, dtype);
        }
        let slot = self.slot(Region::store(buffer, position.clone()), offset);
        self.stores.push(Store { slot, value, fold: None });
    }
}
