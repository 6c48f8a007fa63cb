//! Layout analysis and views, against brute force over positions.

use fastrand::Rng;
use std::collections::HashSet;
use stridefuse_ir::layout::{Blocks, LayoutKind, MatrixClass};
use stridefuse_ir::{ErrorKind, Layout};

/// The layout with these strides whose lowest position is 3.
fn layout(shape: &[usize], strides: &[isize]) -> Layout {
    let back =
        |(&size, &stride): (&usize, &isize)| size.saturating_sub(1) * -stride.min(0) as usize;
    Layout::new(shape, strides, 3 + shape.iter().zip(strides).map(back).sum::<usize>()).unwrap()
}

/// Dense layouts in any order, with some strides reversed or replaced.
fn random_layouts() -> impl Iterator<Item = Layout> {
    let mut random = Rng::with_seed(1);
    (0..10_000).map(move |_| {
        let size = |_| if random.usize(..40) == 0 { 0 } else { 1 + random.usize(..4) };
        let mut shape: Vec<_> = (0..4).map(size).collect();
        shape.truncate(random.usize(..7));
        let mut order: Vec<_> = (0..shape.len()).rev().collect();
        if random.bool() {
            random.shuffle(&mut order);
        }
        let (mut strides, mut covered, wild) = (vec![0; shape.len()], 1, random.usize(..4) == 0);
        for axis in order {
            strides[axis] = match random.usize(..10) {
                0 => -covered,
                1 => 0,
                choice if wild || choice == 2 => random.isize(-30..30),
                _ => covered,
            };
            covered *= shape[axis] as isize;
        }
        layout(&shape, &strides)
    })
}

fn positions(layout: &Layout) -> Vec<isize> {
    let axes = layout.shape().iter().zip(layout.strides());
    axes.fold(vec![layout.offset() as isize], |outer, (&size, &stride)| {
        outer.iter().flat_map(|at| (0..size as isize).map(move |k| at + k * stride)).collect()
    })
}

fn consecutive(positions: &[isize]) -> bool {
    positions.windows(2).all(|pair| pair[1] == pair[0] + 1)
}

#[test]
fn analysis_agrees_with_the_positions() {
    let mut kinds = HashSet::new();
    for layout in random_layouts() {
        let all = positions(&layout);
        let shape = layout.shape();
        let mut sorted = all.clone();
        sorted.sort();
        assert!(layout.positions().map(|at| at as isize).eq(all.iter().copied()));
        let span = sorted.last().map_or(0..0, |&last| sorted[0] as usize..last as usize + 1);
        assert_eq!(layout.span(), span);
        assert_eq!(layout.is_contiguous(), consecutive(&all), "{layout}");
        assert_eq!(layout.overlaps_itself(), sorted.windows(2).any(|p| p[0] == p[1]), "{layout}");

        let inner = |axis: usize| shape[axis..].iter().product::<usize>();
        let axes_where = |test: fn(isize) -> bool| -> Vec<usize> {
            let moving = (0..shape.len()).filter(|&axis| shape[axis] > 1 && !all.is_empty());
            moving.filter(|&axis| test(all[inner(axis + 1)] - all[0])).collect()
        };
        let reversed = axes_where(|step| step < 0);
        let broadcast = axes_where(|step| step == 0);
        assert_eq!(layout.reversed_axes().collect::<Vec<_>>(), reversed);
        assert_eq!(layout.broadcast_axes().collect::<Vec<_>>(), broadcast);

        let mut lengths = (0..=shape.len()).map(inner);
        let length = lengths.find(|&n| n == 0 || all.chunks(n).all(consecutive)).unwrap();
        assert_eq!(layout.blocks(), Blocks { length, count: all.len() / length.max(1) });

        let dense = consecutive(&sorted) && reversed.is_empty();
        assert_eq!(layout.dense_order().is_some(), dense, "{layout}");
        if let Some(order) = layout.dense_order() {
            assert_eq!(order.is_sorted(), consecutive(&all), "{layout}");
            let order: Vec<_> = order.iter().map(|&axis| axis as isize).collect();
            assert_eq!(positions(&layout.permute(&order).unwrap()), sorted);
        }

        let holds = [
            (LayoutKind::Contiguous, consecutive(&all)),
            (LayoutKind::Permuted, dense),
            (LayoutKind::Reversed, consecutive(&sorted)),
            (LayoutKind::Broadcast, !broadcast.is_empty()),
            (LayoutKind::Blocks, length > 1),
            (LayoutKind::Strided, true),
        ];
        assert_eq!(layout.kind(), holds.iter().find(|kind| kind.1).unwrap().0, "{layout}");
        kinds.insert(layout.kind());
    }
    assert_eq!(kinds.len(), 6);
}

#[test]
fn a_reshape_copies_only_where_no_strides_fit() {
    let mut random = Rng::with_seed(2);
    for source in random_layouts().filter(|layout| !layout.is_empty()) {
        let all = positions(&source);
        let mut shape = vec![];
        let mut left = source.len();
        let mut strides = vec![];
        while left > 1 {
            let size = random.usize(1..=left);
            if left % size == 0 {
                left /= size;
                shape.push(size);
                strides.push(all.get(left).map_or(0, |next| next - all[0]));
            }
        }
        let fits =
            Layout::new(&shape, &strides, source.offset()).is_ok_and(|x| positions(&x) == all);
        assert_eq!(source.reshape_needs_copy(&shape).unwrap(), !fits, "{source} to {shape:?}");
        assert_eq!(source.reshape(&shape).unwrap().map(|x| positions(&x)), fits.then_some(all));
    }
}

#[test]
fn overlap_is_exact_on_large_layouts_until_the_search_gives_up() {
    assert!(!layout(&[1 << 20, 1 << 30], &[-1, 1 << 21]).overlaps_itself());
    assert!(!layout(&[1000, 1002], &[1001, 1000]).overlaps_itself());
    assert!(layout(&[1001, 1002], &[1001, 1000]).overlaps_itself());
    // Like the second, this has no overlap, but it takes too many steps to tell.
    assert!(layout(&[1 << 24, 1 << 24], &[(1 << 24) + 1, 1 << 24]).overlaps_itself());
}

#[test]
fn matrix_classes() {
    use MatrixClass::{Contiguous, HighlyPermuted};
    let mildly = |transposed, batch_swap| MatrixClass::MildlyPermuted { transposed, batch_swap };
    let cases: [(_, _, &[&[isize]]); 8] = [
        (Contiguous, None, &[&[8, 4, 2, 1], &[], &[0], &[-3], &[100, 10, 2]]),
        (mildly(true, false), None, &[&[8, 4, 1, 2]]),
        (mildly(false, true), None, &[&[4, 8, 2, 1], &[0, 4, 1], &[0, 0, 4, 1]]),
        (mildly(true, true), None, &[&[4, 8, 1, 2]]),
        (
            HighlyPermuted,
            None,
            &[&[8, 2, 4, 1], &[1, 4, 2, 8], &[0, 0, 1], &[0, 1], &[1, 0], &[2, -1], &[-4, 2, 1]],
        ),
        (Contiguous, Some(0), &[&[2, 1], &[1, 2]]),
        (mildly(true, false), Some(1), &[&[2, 1], &[1, 2]]),
        (HighlyPermuted, Some(2), &[&[4, 2, 1]]),
    ];
    for (class, packing_axis, lists) in cases {
        for strides in lists {
            let found = layout(&vec![2; strides.len()], strides).matrix_class(packing_axis);
            assert_eq!(found, class, "{strides:?}");
        }
    }
}

#[test]
fn the_matrix_class_ignores_strides_of_unit_axes() {
    let mut random = Rng::with_seed(3);
    for source in random_layouts() {
        let axes = source.shape().iter().zip(source.strides());
        let strides: Vec<_> = axes
            .map(|(&size, &stride)| if size == 1 { random.isize(-9..9) } else { stride })
            .collect();
        assert_eq!(layout(source.shape(), &strides).matrix_class(None), source.matrix_class(None));
        assert!(!source.is_contiguous() || source.matrix_class(None) == MatrixClass::Contiguous);
    }
}

#[test]
fn slices_follow_python() {
    let line = Layout::contiguous(&[5]).unwrap();
    for (start, stop, step, expected) in [
        (Some(1), None, 2, &[1, 3][..]),
        (Some(-2), Some(99), 1, &[3, 4]),
        (Some(99), Some(-99), -2, &[4, 2, 0]),
        (None, Some(-1), -1, &[]),
        (Some(3), Some(1), 1, &[]),
        (None, None, isize::MIN, &[4]),
    ] {
        assert_eq!(positions(&line.slice(0, start, stop, step).unwrap()), expected);
    }
}

#[test]
fn bad_layouts_and_views_are_refused() {
    let matrix = Layout::contiguous(&[2, 3]).unwrap();
    for (result, kind) in [
        (Layout::new(&[2], &[1, 1], 0), ErrorKind::Layout),
        (Layout::new(&[2], &[-1], 0), ErrorKind::Layout),
        (Layout::new(&[3], &[isize::MAX], usize::MAX), ErrorKind::Layout),
        (Layout::contiguous(&[0, usize::MAX]), ErrorKind::Limit),
        (matrix.permute(&[0, -2]), ErrorKind::Shape),
        (matrix.flip(2), ErrorKind::Shape),
        (matrix.slice(0, None, None, 0), ErrorKind::Shape),
        (matrix.broadcast(&[3, 3]), ErrorKind::Shape),
    ] {
        assert_eq!(result.unwrap_err().kind(), kind);
    }
    assert!(matrix.reshape_needs_copy(&[5]).is_err());
}
