//! What a back end provides: operations on single vector registers.

use stridefuse_lanes::{Binary, Element, Fused, Shift, Unary, Width};

/// A number that the loops keep.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Scalar {
    /// Where an access is at the start of this step.
    Pointer(usize),
    /// The bytes from one element of an access to the next.
    Stride(usize),
    /// The elements in a row.
    Count,
    /// The elements of this row still to do, this step included.
    Remaining,
}

/// An access's pointer, plus `strides` times its stride, plus `bytes`, plus `offset` elements.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Address<R> {
    pub access: usize,
    pub strides: usize,
    pub bytes: i32,
    pub offset: Option<Lane<R>>,
}

/// One lane of a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Lane<R> {
    pub register: R,
    pub width: Width,
    pub number: usize,
}

/// Where a shuffle takes a lane from: its number among the lanes of the first register and then of
/// the second, or `None` if any will do.
pub(crate) type Pick = Option<u8>;

/// Operations from registers to a new register.
pub(crate) trait Arithmetic {
    /// A virtual register.
    type Reg: Copy + Eq + std::hash::Hash;

    /// From here on only this many bytes of each register count, so a narrower instruction will do.
    fn use_bytes(&mut self, _bytes: usize) {}
    /// These lanes, repeated until the register is full.
    fn constant(&mut self, width: Width, lanes: &[u64]) -> Self::Reg;
    /// An operation that keeps the width.
    fn unary(&mut self, op: Unary, width: Width, a: Self::Reg) -> Self::Reg;
    /// The lower (0) or upper (1) half of the 32-bit lanes, as 64-bit lanes.
    fn widen(&mut self, op: Unary, a: Self::Reg, half: usize) -> Self::Reg;
    /// The 64-bit lanes of two registers, as 32-bit lanes.
    fn narrow(&mut self, op: Unary, halves: [Self::Reg; 2]) -> Self::Reg;
    fn binary(&mut self, op: Binary, width: Width, a: Self::Reg, b: Self::Reg) -> Self::Reg;
    fn shift(&mut self, op: Shift, width: Width, a: Self::Reg, bits: u8) -> Self::Reg;
    fn fma(&mut self, op: Fused, width: Width, operands: [Self::Reg; 3]) -> Self::Reg;
    fn dot(&mut self, bits: u8, operands: [Self::Reg; 3]) -> Self::Reg;
    /// See [`Multiplication::Bf16Pairs`](stridefuse_lanes::Multiplication::Bf16Pairs).
    fn bf16_dot(&mut self, _operands: [Self::Reg; 3]) -> Self::Reg {
        unreachable!("only a back end that has the ability is asked")
    }
    fn select(&mut self, width: Width, mask: Self::Reg, a: Self::Reg, b: Self::Reg) -> Self::Reg;

    /// One pick for each lane. Lanes that keep their place are the cheapest.
    fn shuffle(&mut self, width: Width, from: [Self::Reg; 2], picks: &[Pick]) -> Self::Reg;
    /// A register whose first `bytes` bytes are the `bytes` that follow those in `a`.
    fn move_down(&mut self, a: Self::Reg, bytes: usize) -> Self::Reg;
}

/// Operations on memory. Only a back end with [masks](stridefuse_lanes::Machine::has_masks) is given a `mask`, and it
/// leaves the memory of the other lanes alone.
pub(crate) trait Memory: Arithmetic {
    /// A register of consecutive elements.
    fn load(
        &mut self,
        element: Element,
        at: Address<Self::Reg>,
        mask: Option<Self::Reg>,
    ) -> Self::Reg;
    /// One element in every lane.
    fn load_splat(&mut self, element: Element, at: Address<Self::Reg>) -> Self::Reg;
    /// A 64-bit element that is only ever an [`Address::offset`], and so needs no vector.
    fn load_offset(&mut self, at: Address<Self::Reg>) -> Self::Reg;
    /// Each lane from its own address.
    fn load_lanes(&mut self, element: Element, at: &[Address<Self::Reg>]) -> Self::Reg;
    /// Writes consecutive elements from one register, or from two if they are integers that are
    /// narrower than their 32-bit lanes and there is no mask.
    fn store(
        &mut self,
        element: Element,
        at: Address<Self::Reg>,
        from: &[Self::Reg],
        mask: Option<Self::Reg>,
    );
    /// Writes the first lanes in order, each to its own address.
    fn store_lanes(&mut self, element: Element, at: &[Address<Self::Reg>], from: Self::Reg);
}

/// Operations on the state of the loops.
pub(crate) trait Assembler: Memory {
    /// The number in every lane, cut to the width.
    fn splat(&mut self, width: Width, scalar: Scalar) -> Self::Reg;
    /// Notes that the steps of this row read the register, perhaps as an [`Address::offset`].
    fn keep(&mut self, invariant: Self::Reg, width: Width, is_offset: bool);
    /// Abandons the step for [`RARE`](super::RARE) if a lane of one of the masks is set.
    fn exit_if_any(&mut self, masks: &[(Width, Self::Reg)]);
    /// Those of each fold in turn.
    fn accumulators(&mut self) -> Vec<Self::Reg>;
    /// No value may be an accumulator that comes earlier than the one that it replaces.
    fn set_accumulators(&mut self, values: &[Self::Reg]);
}
