//! The axes that several drafts can be cut along together.

use crate::affine::{Affine, gcd, lcm};
use crate::fuse::Draft;
use crate::plan::{Buffer, Home};
use smallvec::SmallVec;

/// A digit of a loop counter: `(counter / unit) % extent`, with the extent of its [`SharedAxis`].
#[derive(Clone, Copy, Debug)]
pub struct Digit {
    pub at: usize,
    pub unit: i64,
}

/// An axis that all drafts of a kernel can be cut along.
#[derive(Clone, Debug)]
pub struct SharedAxis {
    pub extent: i64,
    /// Where each draft has it.
    pub digits: SmallVec<[Digit; 4]>,
}

impl SharedAxis {
    /// Each loop of a lone draft but the one that it reduces.
    pub fn all_of(draft: &Draft) -> Vec<Self> {
        let loops =
            draft.space.extents.iter().enumerate().filter(|&(at, _)| Some(at) != draft.space.fold);
        loops
            .map(|(at, &extent)| Self {
                extent,
                digits: smallvec::smallvec![Digit { at, unit: 1 }],
            })
            .collect()
    }

    /// How far `position`, an index in draft number `draft`, moves with one step along the axis.
    pub fn stride(&self, draft: usize, position: &Affine) -> i64 {
        position.strides[self.digits[draft].at] * self.digits[draft].unit
    }
}

/// The axes of some drafts, seen through an index that one of them has.
#[derive(Clone, Copy)]
pub struct Side<'a> {
    pub axes: &'a [SharedAxis],
    /// The number of that draft.
    pub draft: usize,
    pub index: &'a Affine,
}

/// The axes that two sides have in common, where equal indices mean the same element. The drafts of
/// `first` come first.
///
/// Each axis covers a range of strides. A flat loop of 6,000 covers 1 to 6,000, and 60 rows of 100
/// cover 100 to 6,000. They share the latter: an axis of 60, whose unit in the flat loop is 100.
pub fn common(first: Side, second: Side) -> Vec<SharedAxis> {
    let mut parts = Vec::new();
    for (a, b) in first.axes.iter().flat_map(|a| second.axes.iter().map(move |b| (a, b))) {
        let stride_a = a.stride(first.draft, first.index);
        let stride_b = b.stride(second.draft, second.index);
        if stride_a <= 0 || stride_b <= 0 {
            continue;
        }
        let low = lcm(stride_a, stride_b);
        let high = gcd(stride_a * a.extent, stride_b * b.extent);
        if low < high && high % low == 0 {
            let coarser =
                |digit: &Digit, stride: i64| Digit { unit: digit.unit * (low / stride), ..*digit };
            let of_first = a.digits.iter().map(|digit| coarser(digit, stride_a));
            let of_second = b.digits.iter().map(|digit| coarser(digit, stride_b));
            parts.push(SharedAxis {
                extent: high / low,
                digits: of_first.chain(of_second).collect(),
            });
        }
    }
    // An index that visits elements twice can give one digit to two axes. Only the first may keep it.
    let mut kept: Vec<SharedAxis> = Vec::new();
    for part in parts {
        let overlaps = |other: &SharedAxis| {
            part.digits.iter().zip(&other.digits).any(|(a, b)| {
                a.at == b.at
                    && a.unit % (b.unit * other.extent) != 0
                    && b.unit % (a.unit * part.extent) != 0
            })
        };
        if !kept.iter().any(overlaps) {
            kept.push(part);
        }
    }
    kept
}

/// Whether, in each buffer that the drafts both write and read, the position of an element tells
/// its index on `axis`, and every region agrees on it. Two tiles then share no element.
///
/// Sums of 60 rows are stored at `i`. A draft that reads them at `i` agrees. One that reads them at
/// `59 - i` has another stride, and one that reads them at `i + 1` spills into the next index.
pub fn keeps_tiles_apart(axis: &SharedAxis, drafts: &[&Draft], buffers: &[Buffer]) -> bool {
    let all = || {
        drafts.iter().enumerate().flat_map(|(number, draft)| {
            draft.regions.iter().map(move |region| (number, *draft, region))
        })
    };
    all().filter(|(.., region)| region.is_store).all(|(writer, _, store)| {
        let sharers = || all().filter(|(.., region)| region.buffer == store.buffer);
        if sharers().all(|(.., region)| region.is_store) {
            return true;
        }
        let lowest =
            sharers().map(|(_, draft, region)| region.position.range(&draft.space.extents).0);
        let base = if let Home::Port(_) = buffers[store.buffer].home {
            lowest.min().unwrap_or(0)
        } else {
            0
        };
        let stride = axis.stride(writer, &store.position);
        sharers().all(|(number, draft, region)| {
            if stride == 0 || region.is_indexed || axis.stride(number, &region.position) != stride {
                return false;
            }
            // What is left without the digit must neither reach into it nor borrow from it.
            let Digit { at, unit } = axis.digits[number];
            let mut extents = draft.space.extents.clone();
            extents[at] = unit;
            let mut rest = region.position.clone();
            rest.offset += (stride * (axis.extent - 1)).min(0) - base;
            let (low, high) = rest.reduced(stride.abs() * axis.extent).range(&extents);
            low >= 0 && high + region.run as i64 <= stride.abs()
        })
    })
}

#[test]
fn an_element_has_one_index_on_each_axis_that_keeps_tiles_apart() {
    use crate::affine::{PerLoop, Space, tests::values};
    use crate::fuse::{DraftWork, Region};
    let graph = stridefuse_ir::text::parse("x = input f32[]\noutput x").unwrap();
    let dtype = stridefuse_ir::DType::F32;
    let node = graph.inputs()[0];
    let buffers = [Buffer {
        home: Home::Temporaries,
        start: 0,
        dtype,
        len: 1000,
        node,
        reason: None,
        prim: None,
    }];
    let rng = &mut fastrand::Rng::with_seed(0);
    let mut found = 0;
    for _ in 0..30_000 {
        let [reader, writer] = [false, true].map(|is_store| {
            let extents: PerLoop =
                (0..rng.usize(1..3)).map(|_| [2, 3, 4, 6, 12][rng.usize(..5)]).collect();
            let strides =
                extents.iter().map(|_| [0, 1, 1, 2, 3, 4, 6, 12][rng.usize(..8)]).collect();
            let position = Affine { offset: rng.i64(-3..3).max(0), strides };
            let regions = vec![Region {
                buffer: 0,
                position: position.clone(),
                run: 1,
                is_indexed: false,
                is_store,
            }];
            let space = Space { extents, index: position, fold: None };
            Draft { space, regions, work: DraftWork::Loop(Default::default()), nodes: Vec::new() }
        });
        let read =
            Side { axes: &SharedAxis::all_of(&reader), draft: 0, index: &reader.space.index };
        let written =
            Side { axes: &SharedAxis::all_of(&writer), draft: 0, index: &writer.space.index };
        let axes = common(read, written);
        for axis in
            axes.iter().filter(|axis| keeps_tiles_apart(axis, &[&reader, &writer], &buffers))
        {
            let mut indices = std::collections::HashMap::new();
            for (draft, Digit { at, unit }) in
                [&reader, &writer].into_iter().zip(axis.digits.clone())
            {
                let Space { extents, index, .. } = &draft.space;
                let counter = Affine {
                    offset: 0,
                    strides: (0..extents.len()).map(|each| (each == at).into()).collect(),
                };
                for (element, count) in
                    values(index, extents).into_iter().zip(values(&counter, extents))
                {
                    let digit = count / unit % axis.extent;
                    assert_eq!(
                        *indices.entry(element).or_insert(digit),
                        digit,
                        "{axis:?} of {index:?}"
                    );
                }
            }
            found += 1;
        }
    }
    assert!(found > 500, "{found}");
}
