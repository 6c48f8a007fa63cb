//! The algebra against plain enumeration.

use super::*;
use fastrand::Rng;

/// The value of `index` at every iteration.
pub fn values(index: &Affine, extents: &[i64]) -> Vec<i64> {
    index.strides.iter().zip(extents).fold(vec![index.offset], |values, (stride, &extent)| {
        values.iter().flat_map(|value| (0..extent).map(move |i| value + i * stride)).collect()
    })
}

#[test]
fn removing_obstacles_ends_in_pieces_that_give_every_position_once() {
    let rng = &mut Rng::with_seed(0);
    for _ in 0..2000 {
        let shape: Vec<usize> = (0..rng.usize(1..4)).map(|_| rng.usize(1..7)).collect();
        let strides: Vec<isize> = shape.iter().map(|_| rng.isize(-9..10)).collect();
        let layout = Layout::new(&shape, &strides, 200).unwrap();
        let map = Map::from(&layout);
        let expected = Vec::from_iter(layout.positions());
        // Some of the view's elements, forwards or backwards.
        let step = rng.i64(1..4);
        let len = layout.len() as i64;
        let first = rng.i64(0..len);
        let (step, count) = if rng.bool() {
            (step, (len - 1 - first) / step + 1)
        } else {
            (-step, first / step + 1)
        };

        let mut pending = vec![Space::whole(Around::flat(count as usize))];
        let mut seen = Vec::new();
        while let Some(space) = pending.pop() {
            let mut index =
                Affine { offset: first, strides: PerLoop::from_elem(0, space.extents.len()) };
            index.add_scaled(&space.index, step);
            match map.apply(&index, &space.extents) {
                Ok(position) => {
                    let [indices, found] =
                        [&index, &position].map(|each| values(each, &space.extents));
                    assert!(
                        indices.iter().map(|&at| expected[at as usize] as i64).eq(found.clone())
                    );
                    let ends = (*found.iter().min().unwrap(), *found.iter().max().unwrap());
                    assert_eq!(position.range(&space.extents), ends);
                    seen.extend(values(&space.index, &space.extents));
                }
                Err(Obstacle::Split { at, inner }) => pending.push(space.split(at, inner)),
                Err(Obstacle::Cut { at, first }) => pending.extend(space.cut(at, first)),
            }
        }
        seen.sort();
        assert!(seen.into_iter().eq(0..count), "{layout:?} from {first} by {step}");
    }
}
