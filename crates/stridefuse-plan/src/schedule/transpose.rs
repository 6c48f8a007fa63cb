//! Inputs whose fast axis is not the output's.
//!
//! Loading one lane by lane touches a cache line for each element. Instead, each tile of it is first
//! copied into scratch by a transposing copy, which moves square blocks through vector shuffles.

use super::tile::Tiling;
use crate::affine::{Affine, PerLoop};
use crate::body::{Body, Slot, Term};
use crate::fuse::{Draft, Region};
use crate::group::{Kernel, SharedAxis};
use crate::plan::{Buffer, Home, Reason};
use crate::tuning::{
    LINE_BYTES, MOST_TRANSPOSED_INPUTS, SHORTEST_TRANSPOSED_SIDE, TRANSPOSED_TILE_BYTES,
};

/// The kernel and the tilings that run the simplified `draft` with transposing copies, or the draft again
/// if it needs none.
pub fn stage(
    mut draft: Draft,
    buffers: &mut Vec<Buffer>,
) -> Result<(Kernel, Vec<Tiling>), Box<Draft>> {
    let extents = draft.space.extents.clone();
    let fast_loop = |access: &Region| {
        let strides = &access.position.strides;
        let is_far = strides.first().is_some_and(|stride| stride.abs() >= SHORTEST_TRANSPOSED_SIDE)
            && extents[0] >= SHORTEST_TRANSPOSED_SIDE;
        let is_plain = !access.is_store
            && access.reach.is_none()
            && buffers[access.buffer].home != Home::Nowhere;
        (0..extents.len()).find(|&at| {
            is_far && is_plain && strides[at] == 1 && extents[at] >= SHORTEST_TRANSPOSED_SIDE
        })
    };
    let Some(across) =
        draft.regions.iter().find_map(fast_loop).filter(|_| draft.space.fold.is_none())
    else {
        return Err(Box::new(draft));
    };
    let staged: Vec<usize> = (0..draft.regions.len())
        .filter(|&access| fast_loop(&draft.regions[access]) == Some(across))
        .take(MOST_TRANSPOSED_INPUTS)
        .collect();

    let size = staged
        .iter()
        .map(|&access| buffers[draft.regions[access].buffer].dtype.size())
        .max()
        .unwrap_or(1) as i64;
    let mut tiles = PerLoop::from_elem(1, extents.len());
    tiles[across] = extents[across].min(TRANSPOSED_TILE_BYTES[0] / size);
    tiles[0] = extents[0].min(TRANSPOSED_TILE_BYTES[1] / size);

    let (mut copies, mut scratch) = (Vec::new(), Vec::new());
    for access in staged {
        let source = draft.regions[access].clone();
        let Buffer { dtype, node, .. } = buffers[source.buffer];
        // One line more, so that the rows do not all fall into one cache set.
        let pitch = tiles[0] + LINE_BYTES / dtype.size() as i64;
        let mut position = Affine { offset: 0, strides: PerLoop::from_elem(0, extents.len()) };
        (position.strides[0], position.strides[across]) = (1, pitch);
        let tile = Region { buffer: buffers.len(), position, reach: None, is_store: false };
        scratch.push(tile.buffer);
        let materialised = Some((usize::MAX, Reason::Transposed));
        buffers.push(Buffer {
            home: Home::Scratch,
            start: 0,
            dtype,
            len: pitch * tiles[across],
            node,
            materialised,
        });

        let slot = |access| Slot { access, part: 0, offset: None };
        let body = Body {
            terms: vec![(Term::Load(slot(0)), dtype.carrier())],
            stores: vec![(slot(1), 0)],
            transposes: true,
            ..Body::default()
        };
        copies.push(Draft {
            space: draft.space.clone(),
            regions: vec![source, Region { is_store: true, ..tile.clone() }],
            nodes: Vec::new(),
            body,
        });
        draft.regions[access] = tile;
    }

    let mut axes = SharedAxis::all_of(&draft);
    axes.iter_mut().for_each(|axis| axis.digits.resize(1 + copies.len(), axis.digits[0]));
    let tilings =
        axes.iter().cloned().zip(tiles).filter(|(axis, tile)| *tile < axis.extent).collect();
    Ok((Kernel { drafts: [draft].into_iter().chain(copies).collect(), axes, scratch }, tilings))
}
