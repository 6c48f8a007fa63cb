//! The calling convention of [leaves](stridefuse_lanes), which routines follow too.

/// The loops that a leaf runs itself.
pub const LEAF_LOOPS: usize = 3;
/// A pointer and its steps.
pub const ARGUMENT_BYTES: usize = size_of::<usize>() + size_of::<Steps>();

/// The iterations of each of those loops, the innermost first.
pub type Counts = [usize; LEAF_LOOPS];
/// The bytes that are added to a pointer after each iteration of each loop.
pub type Steps = [isize; LEAF_LOOPS];
/// The bytes from one iteration of each loop to the next.
pub type Strides = [isize; LEAF_LOOPS];

/// Each loop's step makes up for how far the loop inside it has moved the pointer. For rows of 10 floats
/// that start 64 bytes apart, the strides 4 and 64 are the steps 4 and 24.
#[inline]
pub fn steps_of(strides: Strides, counts: &Counts) -> Steps {
    let carry = |level: usize| {
        strides[level].wrapping_sub(strides[level - 1].wrapping_mul(counts[level - 1] as isize))
    };
    [strides[0], carry(1), carry(2)]
}

/// Undoes [`steps_of`].
#[inline]
pub fn strides_of(steps: Steps, counts: &Counts) -> Strides {
    let mut strides = steps;
    for level in 1..LEAF_LOOPS {
        let inner_distance = strides[level - 1].wrapping_mul(counts[level - 1] as isize);
        strides[level] = steps[level].wrapping_add(inner_distance);
    }
    strides
}
