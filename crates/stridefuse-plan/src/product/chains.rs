//! Cuts the inner axis into *chains*: the products that one call of a microkernel adds up in registers.
//!
//! Between two chains, the sums of a register tile wait in a *slot* of the work area. In the order of
//! [`Order::Lanes`] a chain is one lane. The lanes go in such an order that each can join those before it while it
//! is still in registers:
//!
//! | Lane | Then adds | And goes to |
//! |---|---|---|
//! | 0 | | slot 0 |
//! | 4 | slot 0 | slot 0 |
//! | 2 | | slot 1 |
//! | 6 | slots 1 and 0 | slot 0 |
//! | 1 | | slot 1 |
//! | 5 | slot 1 | slot 1 |
//! | 3 | | slot 2 |
//! | 7 | slots 2, 1 and 0, and zero | the result |
//!
//! That gives `((s0 + s4) + (s2 + s6)) + ((s1 + s5) + (s3 + s7)) + 0`. A lane that is too long for L1 takes
//! several chains, and waits between them in a slot from 3 on. A short inner axis is one chain,
//! whose lanes are [unrolled](unrolled_iterations).

use super::{Gemm, Order};
use std::ops::Range;
use stridefuse_lanes::order::{CONVOLUTION_RUN, PRODUCT_LANES};

/// Where sums come from.
#[derive(Clone, Copy)]
pub enum Source {
    Zeros,
    Slot(usize),
}

/// Where sums go.
#[derive(Clone, Copy)]
pub enum Target {
    Slot(usize),
    Result,
}

/// What becomes of the sums after a chain.
#[derive(Clone, Copy)]
pub struct Ending {
    pub added: &'static [Source],
    pub target: Target,
}

#[derive(Clone, Copy)]
pub struct Chain {
    /// Its first step of the inner axis. It takes every [`Order::stride`]th from there.
    pub first_step: usize,
    pub steps: usize,
    pub start: Source,
    pub ending: Ending,
}

const SLOT_0: Source = Source::Slot(0);
const SLOT_1: Source = Source::Slot(1);
const SLOT_2: Source = Source::Slot(2);
/// The slots that joining the lanes takes.
const JOINING_SLOTS: usize = 3;

/// The order in which the lanes are computed. It reverses the three bits of a number, so it is its own inverse.
pub const LANES_IN_TURN: [usize; PRODUCT_LANES] = [0, 4, 2, 6, 1, 5, 3, 7];
/// For each lane, by its number.
const LANE_ENDINGS: [Ending; PRODUCT_LANES] = [
    Ending { added: &[], target: Target::Slot(0) },
    Ending { added: &[], target: Target::Slot(1) },
    Ending { added: &[], target: Target::Slot(1) },
    Ending { added: &[], target: Target::Slot(2) },
    Ending { added: &[SLOT_0], target: Target::Slot(0) },
    Ending { added: &[SLOT_1], target: Target::Slot(1) },
    Ending { added: &[SLOT_1, SLOT_0], target: Target::Slot(0) },
    Ending { added: &[SLOT_2, SLOT_1, SLOT_0, Source::Zeros], target: Target::Result },
];

/// Where step `k` of so many `steps` lies once they are *dealt* to the lanes, so that the lanes in their turn are
/// one run of memory. Of 11 steps that makes `0 8 4 2 10 6 1 9 5 3 7`.
#[inline]
pub fn dealt_position(k: usize, steps: usize) -> usize {
    let turn = LANES_IN_TURN[k % PRODUCT_LANES];
    let longer_lanes_before = LONGER_LANES_BEFORE[steps % PRODUCT_LANES][turn];
    turn * (steps / PRODUCT_LANES) + usize::from(longer_lanes_before) + k / PRODUCT_LANES
}

/// For each number of lanes that have one more step than the rest, and each turn.
const LONGER_LANES_BEFORE: [[u8; PRODUCT_LANES]; PRODUCT_LANES] = [
    [0, 0, 0, 0, 0, 0, 0, 0],
    [0, 1, 1, 1, 1, 1, 1, 1],
    [0, 1, 1, 1, 1, 2, 2, 2],
    [0, 1, 1, 2, 2, 3, 3, 3],
    [0, 1, 1, 2, 2, 3, 3, 4],
    [0, 1, 2, 3, 3, 4, 4, 5],
    [0, 1, 2, 3, 3, 4, 5, 6],
    [0, 1, 2, 3, 4, 5, 6, 7],
];

/// The iterations of a microkernel that has so many `steps` [unrolled](Gemm::is_unrolled). If that is even,
/// the even lanes are one iteration and the odd ones another. Half the code fits the CPU's cache of decoded instructions.
#[inline]
pub(super) fn unrolled_iterations(steps: usize) -> usize {
    if steps.is_multiple_of(2) { 2 } else { 1 }
}

/// The consecutive ranges of `most` items that cover `all`.
#[inline]
pub(super) fn in_ranges(all: Range<usize>, most: usize) -> impl Iterator<Item = Range<usize>> {
    let range_from = move |first: usize| {
        (first < all.end).then(|| first..all.end.min(first.saturating_add(most)))
    };
    std::iter::successors(range_from(all.start), move |range| range_from(range.end))
}

impl Order {
    /// The steps of the inner axis from one product of a chain to the next.
    #[inline]
    pub(super) fn stride(self) -> usize {
        match self {
            Self::Lanes => PRODUCT_LANES,
            Self::Runs => 1,
        }
    }

    /// How many sums the chain that reaches the result adds.
    pub(super) fn added_at_the_end(self) -> usize {
        match self {
            Self::Lanes => LANE_ENDINGS[PRODUCT_LANES - 1].added.len(),
            Self::Runs => 1,
        }
    }
}

impl Gemm {
    /// The slots that each register tile of strips has.
    pub(super) fn slots(&self) -> usize {
        match self.product.order {
            Order::Runs => 1,
            Order::Lanes if self.is_unrolled => 1,
            Order::Lanes if self.has_several_k_blocks => JOINING_SLOTS + PRODUCT_LANES,
            Order::Lanes => JOINING_SLOTS + 1,
        }
    }

    /// Where a lane waits between two of its chains. Within one K block, a lane is finished before the next starts.
    #[inline]
    pub(super) fn slot_of_a_lane(&self, lane: usize) -> usize {
        JOINING_SLOTS + if self.has_several_k_blocks { lane } else { 0 }
    }

    /// Gives `visit` each chain of one K `block` of an inner axis of this `length`.
    #[inline]
    pub(super) fn chains(&self, block: Range<usize>, length: usize, mut visit: impl FnMut(Chain)) {
        match self.product.order {
            Order::Lanes if self.is_unrolled => {
                let ending = Ending { added: &[], target: Target::Result };
                visit(Chain {
                    first_step: 0,
                    steps: unrolled_iterations(length),
                    start: Source::Zeros,
                    ending,
                });
            }
            Order::Lanes => {
                for lane in LANES_IN_TURN {
                    self.chains_of_a_lane(lane, block.clone(), length, &mut visit);
                }
            }
            Order::Runs => {
                for run in in_ranges(block, CONVOLUTION_RUN) {
                    let first_step = run.start;
                    let steps = run.len();
                    let ending = Ending {
                        added: if first_step == 0 { &[Source::Zeros] } else { &[SLOT_0] },
                        target: if first_step + steps == length {
                            Target::Result
                        } else {
                            Target::Slot(0)
                        },
                    };
                    visit(Chain { first_step, steps, start: Source::Zeros, ending });
                }
            }
        }
    }

    #[inline]
    fn chains_of_a_lane(
        &self,
        lane: usize,
        block: Range<usize>,
        length: usize,
        visit: &mut impl FnMut(Chain),
    ) {
        let slot = self.slot_of_a_lane(lane);
        let mut first_step = block.start + lane;
        while first_step < block.end {
            let steps = (block.end - first_step).div_ceil(PRODUCT_LANES).min(self.longest_chain);
            let next_step = first_step + steps * PRODUCT_LANES;
            let start = if first_step == lane { Source::Zeros } else { Source::Slot(slot) };
            let goes_on = Ending { added: &[], target: Target::Slot(slot) };
            let ending = if next_step >= length { LANE_ENDINGS[lane] } else { goes_on };
            visit(Chain { first_step, steps, start, ending });
            first_step = next_step;
        }
    }
}

#[test]
fn steps_are_dealt_lane_by_lane() {
    for steps in 1..40 {
        let in_turn =
            LANES_IN_TURN.into_iter().flat_map(|lane| (lane..steps).step_by(PRODUCT_LANES));
        assert!(in_turn.map(|k| dealt_position(k, steps)).eq(0..steps), "{steps}");
    }
}
