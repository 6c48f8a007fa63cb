//! Whether two tiles of a sweep could touch the same element, when one of them writes it.
//!
//! Two accesses meet where their addresses are equal, which is one linear equation in their loop
//! counters. A store of `[60, 100]` elements, in tiles of rows, meets itself in another row if
//!
//! ```text
//! 100 * (row - other_row) + (column - other_column) = 0      with row != other_row
//! ```
//!
//! That has no solution with columns below 100. [`has_solution`] decides such equations exactly.

use crate::plan::{Nest, Pointer, Sweep};
use smallvec::SmallVec;
use std::ops::RangeInclusive;

/// What one load or store of a nest touches.
pub struct Footprint<'a> {
    pub nest: &'a Nest,
    pub pointer: &'a Pointer,
    /// The elements from the pointer to the first one.
    pub first: usize,
    /// The consecutive elements from there.
    pub run: usize,
}

/// `coefficient` times a whole number in `range`.
#[derive(Clone)]
struct Summand {
    coefficient: i128,
    range: RangeInclusive<i128>,
}

type Summands = SmallVec<[Summand; 12]>;

/// A loop of `count` iterations.
fn counter(stride: i128, count: usize) -> Summand {
    Summand { coefficient: stride, range: 0..=count as i128 - 1 }
}

impl Footprint<'_> {
    fn start(&self) -> i128 {
        self.pointer.offset as i128 + (self.first * self.pointer.dtype.size()) as i128
    }

    /// Its loops at one index of each of the sweep's axes, with their strides times `sign`.
    fn inner_loops(&self, sign: i128) -> impl Iterator<Item = Summand> {
        let loops = self.nest.loops.iter().zip(&self.pointer.strides);
        let loops = loops.map(move |(each, &stride)| counter(sign * stride as i128, each.extent));
        loops.chain([counter(sign * self.pointer.dtype.size() as i128, self.run)])
    }

    /// Whether a step along each axis moves it as far within a tile as from tile to tile.
    fn is_linear_in_the_axes(&self) -> bool {
        self.nest.loops.iter().zip(&self.pointer.strides).all(|(each, &stride)| {
            let within_a_tile = each.extent as i128 * stride as i128;
            each.axis.is_none_or(|axis| within_a_tile == self.pointer.tile_strides[axis] as i128)
        })
    }
}

/// False only if `a` and `b`, which are in one buffer, share no element at different indices of the
/// sweep's axes. Different tiles have different indices.
pub fn may_meet_across_tiles(sweep: &Sweep, a: &Footprint, b: &Footprint) -> bool {
    if !a.is_linear_in_the_axes() || !b.is_linear_in_the_axes() {
        return true;
    }
    // The equation is `address of a - address of b = 0`.
    let distance = b.start() - a.start();
    let mut summands = Summands::new();
    if a.pointer.tile_strides != b.pointer.tile_strides {
        // They do not move together, so they must not meet at all.
        for (number, axis) in sweep.axes.iter().enumerate() {
            summands.push(counter(a.pointer.tile_strides[number] as i128, axis.extent));
            summands.push(counter(-(b.pointer.tile_strides[number] as i128), axis.extent));
        }
        summands.extend(a.inner_loops(1).chain(b.inner_loops(-1)));
        return has_solution(&summands, distance);
    }
    // The difference of the two indices on each axis.
    for (axis, &stride) in sweep.axes.iter().zip(&a.pointer.tile_strides) {
        let most = axis.extent as i128 - 1;
        summands.push(Summand { coefficient: stride as i128, range: -most..=most });
    }
    summands.extend(a.inner_loops(1).chain(b.inner_loops(-1)));
    (0..sweep.axes.len()).any(|axis| {
        let most = *summands[axis].range.end();
        [1..=most, -most..=-1].into_iter().any(|not_zero| {
            let mut summands = summands.clone();
            summands[axis].range = not_zero;
            has_solution(&summands, distance)
        })
    })
}

/// A positive coefficient, times a number from 0 to `most`.
#[derive(Clone, Copy)]
struct Normal {
    coefficient: i128,
    most: i128,
}

/// Whether the `summands` can add up to `total`.
fn has_solution(summands: &[Summand], mut total: i128) -> bool {
    let mut normals = SmallVec::<[Normal; 12]>::new();
    for Summand { coefficient, range } in summands {
        total -= (coefficient * range.start()).min(coefficient * range.end());
        if *coefficient != 0 && range.start() < range.end() {
            normals
                .push(Normal { coefficient: coefficient.abs(), most: range.end() - range.start() });
        }
    }
    normals.sort_unstable_by_key(|normal| normal.coefficient);
    // Two that leave no gap between them are one: 4 * (0..=2) and 12 * (0..=5) are 4 * (0..=17).
    let mut merged = SmallVec::<[Normal; 12]>::new();
    for larger in normals {
        let fills_its_gaps = |smaller: &&mut Normal| {
            larger.coefficient <= smaller.coefficient * (smaller.most + 1)
                && larger.coefficient % smaller.coefficient == 0
        };
        match merged.iter_mut().find(fills_its_gaps) {
            Some(smaller) => smaller.most += larger.coefficient / smaller.coefficient * larger.most,
            None => merged.push(larger),
        }
    }
    search(&merged, total)
}

/// Tries each value of the last and largest summand that leaves a total which the others can reach. In a
/// layout that does not overlap itself, there are two at most.
fn search(normals: &[Normal], total: i128) -> bool {
    let Some((largest, others)) = normals.split_last() else { return total == 0 };
    let divisor = normals.iter().fold(0, |all, normal| gcd(all, normal.coefficient));
    if total < 0 || total % divisor != 0 {
        return false;
    }
    let others_reach: i128 = others.iter().map(|normal| normal.coefficient * normal.most).sum();
    let least = ((total - others_reach).max(0) + largest.coefficient - 1) / largest.coefficient;
    let most = largest.most.min(total / largest.coefficient);
    (least..=most).any(|value| search(others, total - value * largest.coefficient))
}

fn gcd(a: i128, b: i128) -> i128 {
    if b == 0 { a } else { gcd(b, a % b) }
}

#[test]
fn an_equation_has_a_solution_just_when_enumeration_finds_one() {
    let rng = &mut fastrand::Rng::with_seed(0);
    let mut solved = 0;
    for _ in 0..20_000 {
        let mut summand = || {
            let low = rng.i128(-3..3);
            let coefficient = [-24, -7, -2, 0, 1, 2, 4, 6, 12, 25][rng.usize(..10)];
            Summand { coefficient, range: low..=low + rng.i128(0..4) }
        };
        let summands = [summand(), summand(), summand(), summand()];
        let mut totals = vec![0];
        for Summand { coefficient, range } in &summands {
            let with = |total: i128| range.clone().map(move |value| total + coefficient * value);
            totals = totals.into_iter().flat_map(with).collect();
        }
        let total = rng.i128(-40..40);
        assert_eq!(has_solution(&summands, total), totals.contains(&total));
        solved += usize::from(totals.contains(&total));
    }
    assert!((2_000..18_000).contains(&solved), "{solved}");
}
