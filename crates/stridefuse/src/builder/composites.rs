//! The ops that are one function over others. Each is spelt out here, before a graph is compiled or
//! differentiated, and so fuses as a user's own version would.

use super::operand::Term;
use super::{Graph, Value};
use crate::{DType, Result};
use stridefuse_ir::op::{Composite, Like, ReduceOp};
use stridefuse_ir::{self as ir, Argument, Axes, Axis, Dim, NodeId, Op};

impl Graph {
    /// The finished graph, with other ops in place of each composite that is `wanted`.
    pub(crate) fn spelt_out(&self, wanted: impl Fn(&Composite) -> bool) -> Result<ir::Graph> {
        let old = self.finish()?;
        if !old.nodes().any(|(_, node)| matches!(node.op, Op::Composite(_) | Op::Bitcast(_))) {
            return Ok(old);
        }
        let (new, mut values, mut is_computed) = (Graph::new(), Vec::<Value>::new(), Vec::new());
        for (_, node) in old.nodes() {
            new.origin.set(Some(node.origin));
            let mut operands: Vec<_> = node.operands.iter().map(|id| values[id.index()]).collect();
            let has_computed =
                node.op.data_operands(&node.operands).iter().any(|id| is_computed[id.index()]);
            // Back ends differ in which NaN their arithmetic gives, and a bitcast would show that.
            if matches!(node.op, Op::Bitcast(_)) && has_computed {
                operands[0] = operands[0].is_nan_of_any_float().select(f64::NAN, operands[0]);
            }
            is_computed.push(
                node.dtype.is_float()
                    && (computes(&node.op) || has_computed && !matches!(node.op, Op::Bitcast(_))),
            );
            values.push(match &node.op {
                Op::Composite(op) if wanted(op) => {
                    let value = spell(op, &operands);
                    node.name.as_ref().map_or(value, |name| value.named(name))
                }
                op => new.value(|nodes, origin| {
                    let operands =
                        operands.iter().map(|&operand| new.own(operand).map(Argument::Node));
                    nodes.add(
                        op.clone(),
                        &operands.collect::<Result<Vec<_>>>()?,
                        node.name.as_deref(),
                        origin,
                    )
                }),
            });
        }
        old.outputs()
            .iter()
            .for_each(|output| new.output(&output.name, values[output.node.index()]));
        for store in old.stores() {
            new.origin.set(Some(store.origin));
            let moved =
                |id: NodeId| values[id.index()].node.expect("`edit` runs only on a sound graph");
            new.edit(|nodes, _| nodes.add_store(store.map(moved)));
        }
        new.finish()
    }
}

/// Whether the op does more than move elements.
fn computes(op: &Op) -> bool {
    matches!(op, Op::Cast(_) | Op::Composite(Composite::Random(_) | Composite::Dequantize(_)))
        || op.domain() != ir::op::Domain::Stored
}

fn spell<'g>(op: &Composite, operands: &[Value<'g>]) -> Value<'g> {
    let x = operands[0];
    match op {
        Composite::Var(axes, correction) => variance(x, axes, correction.0),
        Composite::LogSumExp(axes) => {
            let peak = x.peak(axes.clone());
            // An infinite shift would make NaN of a row that has an answer.
            let shift = peak.is_inf().select(0, peak);
            (x - shift).exp().along(axes).sum().log() + shift
        }
        Composite::LogSoftmax(axis) => {
            let shifted = x - x.peak([*axis].into_iter().collect());
            shifted - shifted.exp().sum(axis.0).log()
        }
        Composite::Random(shape) => {
            let count = shape.iter().fold(Dim::Fixed(1), |count, size| count.times(size));
            let index = x.graph.try_apply(Ok(Op::Iota(DType::I64, count)), &[]);
            let [word, _] = threefry(halves(x.to::<i64>()), halves(index));
            ((word >> 8).to::<i32>().to::<f32>() * 2f64.powi(-24))
                .apply(Op::Reshape(shape.clone()), &[])
        }
        Composite::Dequantize(format) => super::blocks::dequantize(x, *format),
        Composite::Updated(axis) => {
            let (value, offset) = (operands[1], operands[2].to::<i64>().reshape(()));
            let slots = x.iota_like(axis.0) - offset + 1;
            merged(
                x,
                value,
                (slots.gt(0) & slots.le(value.count(&[*axis]))).select(slots, 0),
                *axis,
            )
        }
        Composite::UpdatedRows(axis) => {
            let (indices, rows) = (x.iota_like(axis.0), operands[2]);
            let slots =
                indices.reshape([-1]).zeros(DType::I64).scatter(rows, rows.iota_like(0) + 1, 0);
            let value = operands[1].like(Like::Broadcast, x.take(rows, axis.0));
            merged(x, value, slots.like(Like::Reshape, indices), *axis)
        }
    }
}

fn variance<'g>(x: Value<'g>, axes: &Axes, correction: f64) -> Value<'g> {
    let variance = x.apply(Op::Reduce(ReduceOp::MeanSquaredDeviation, axes.clone()), &[]);
    if correction == 0.0 {
        return variance;
    }
    let (count, wide) = (x.count(axes).to::<f64>(), x.dtype().carrier());
    (variance.cast(wide) * (count / (count - correction).max(0)).cast(wide)).cast(x.dtype())
}

/// `old`, with slice `slot - 1` of `new` at each index of `axis` whose `slot` is not 0.
fn merged<'g>(old: Value<'g>, new: Value<'g>, slots: Value<'g>, axis: Axis) -> Value<'g> {
    // Slot 0 needs a slice too, even if `new` has none.
    let slices =
        new.pad_with(axis.0, 1, 0, crate::Padding::Constant).take(slots.reshape([-1]), axis.0);
    slots.gt(0).select(slices, old).like(Like::Broadcast, old)
}

/// The low and the high 32 bits of an `i64`.
fn halves(x: Value) -> [Value; 2] {
    [x, x >> 32].map(Value::to::<u32>)
}

/// Threefry-2x32 with 20 rounds, from "Parallel random numbers: as easy as 1, 2, 3" by Salmon, Moraes,
/// Dror and Shaw. It needs no wide product, so every step is one instruction on 32-bit lanes.
fn threefry<'g>(key: [Value<'g>; 2], counter: [Value<'g>; 2]) -> [Value<'g>; 2] {
    const ROTATIONS: [[u32; 4]; 2] = [[13, 15, 26, 6], [17, 29, 16, 24]];
    let keys = [key[0], key[1], key[0] ^ key[1] ^ 0x1bd1_1bda];
    let (mut a, mut b) = (counter[0] + keys[0], counter[1] + keys[1]);
    for group in 1..=5 {
        for rotation in ROTATIONS[(group - 1) % 2] {
            a += b;
            b = (b << rotation | b >> (32 - rotation)) ^ a;
        }
        a += keys[group % 3];
        b += keys[(group + 1) % 3] + group;
    }
    [a, b]
}

impl Value<'_> {
    /// The greatest element, as a shift that the result does not depend on.
    pub(super) fn peak(self, axes: Axes) -> Self {
        self.apply(Op::Reduce(ReduceOp::Peak, axes), &[]).stop_gradient()
    }

    /// The 8-bit floats have no `is_nan` of their own.
    fn is_nan_of_any_float(self) -> Self {
        self.cast(self.dtype().carrier()).is_nan()
    }

    /// How many elements lie along `axes`, as an `i64` scalar.
    pub(super) fn count(self, axes: &[Axis]) -> Self {
        let one = self.graph.constant(DType::I64, 1);
        let length = |axis: &Axis| {
            let ones = one.apply(Op::Like(Like::Broadcast), &[Term::Value(self.iota_like(axis.0))]);
            ones.sum(axis.0).reshape(())
        };
        axes.iter().map(length).reduce(|count, length| count * length).unwrap_or(one)
    }

    /// Zeros of `dtype`, in this value's shape.
    pub(super) fn zeros(self, dtype: DType) -> Self {
        self.graph.zero(dtype).like(Like::Broadcast, self)
    }
}

#[test]
fn threefry_gives_its_published_answers() {
    let answers: [[u32; 6]; 3] = [
        [0, 0, 0, 0, 0x6b20_0159, 0x99ba_4efe],
        [u32::MAX, u32::MAX, u32::MAX, u32::MAX, 0x1cb9_96fc, 0xbb00_2be7],
        [0x243f_6a88, 0x85a3_08d3, 0x1319_8a2e, 0x0370_7344, 0xc492_3a9c, 0x483d_f7a0],
    ];
    for answer in answers {
        let graph = Graph::new();
        let word = |at: usize| graph.constant(DType::U32, answer[at]);
        graph.output("y", graph.stack(&threefry([2, 3].map(word), [0, 1].map(word)), 0));
        let words = graph.compile().unwrap().eval(&[]).unwrap();
        assert_eq!(words[0].as_slice::<u32>().unwrap(), &answer[4..]);
    }
}
