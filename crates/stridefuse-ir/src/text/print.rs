//! Prints a graph as text that parses back to it.

use super::default;
use super::names::{Number, Spelling, spellings};
use crate::graph::Place;
use crate::op::{
    Composite, ConvolutionKind, Internal, Interpolation, Like, Padding, PerSpatialAxis,
    PoolingKind, ScatterOp, Sliding,
};
use crate::quoting::Name;
use crate::rope::{Angles, Frequencies, Rope, Rotation, SectionOrder};
use crate::{Axis, Graph, List, NodeId, Op, Real};
use std::fmt::{self, Display};

impl Display for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let spellings = spellings(self);
        let spell = |id: NodeId| spellings[id.index()].to_string();
        for (id, node) in self.nodes() {
            let name @ Spelling::Name(_) = &spellings[id.index()] else { continue };
            if let Op::Input(dtype, shape) = &node.op {
                writeln!(f, "{name} = input {dtype}{}", List(shape))?;
                continue;
            }
            let mut call = Call(node.operands.iter().copied().map(spell).collect());
            let is_literal = |id: &NodeId| matches!(spellings[id.index()], Spelling::Inline(_));
            let pads =
                matches!(node.op, Op::Pad(_)) && node.operands.get(1).is_some_and(is_literal);
            let value = call.0.pop_if(|_| pads);
            call.attributes(&node.op);
            call.set_some("value", value);
            writeln!(f, "{name} = {}{call}", node.op.name())?;
        }
        for store in self.stores() {
            let mut call = Call(vec![spell(store.target), spell(store.value)]);
            if let Some((axis, index)) = store.index() {
                call.set("axis", axis.0);
                let name = if matches!(store.place, Place::Rows(..)) { "rows" } else { "offset" };
                call.set(name, spell(index));
            }
            writeln!(f, "store{call}")?;
        }
        let outputs = self.outputs().iter().map(|output| Name(&output.name).to_string());
        let outputs: Vec<String> = outputs.collect();
        for (name, output) in outputs.iter().zip(self.outputs()) {
            if *name != spell(output.node) {
                writeln!(f, "{name} = {}", spell(output.node))?;
            }
        }
        if outputs.is_empty() { Ok(()) } else { writeln!(f, "output {}", outputs.join(", ")) }
    }
}

impl Display for Real {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shortest = format!("{:?}", self.0);
        f.write_str(shortest.strip_suffix(".0").unwrap_or(&shortest))
    }
}

impl Display for PerSpatialAxis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0[..] {
            [all] => all.fmt(f),
            each => List(each).fmt(f),
        }
    }
}

/// The arguments of a call, as text.
struct Call(Vec<String>);

impl Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "({})", self.0.join(", "))
    }
}

impl Call {
    fn set(&mut self, name: &str, value: impl Display) {
        self.0.push(format!("{name}={value}"));
    }

    fn set_some(&mut self, name: &str, value: Option<impl Display>) {
        value.into_iter().for_each(|value| self.set(name, value));
    }

    fn set_unless<T: Display + PartialEq>(&mut self, name: &str, value: T, default: T) {
        self.set_some(name, (value != default).then_some(value));
    }

    fn attributes(&mut self, op: &Op) {
        match op {
            Op::Input(..) | Op::Unary(_) | Op::Binary(_) => {}
            Op::Select | Op::Fma | Op::Matmul => {}
            Op::Composite(Composite::Function(_) | Composite::Clamp | Composite::Attend) => {}
            Op::QuantizedLinear(format) | Op::Composite(Composite::Dequantize(format)) => {
                self.set("format", format)
            }
            Op::Constant(dtype, bits) => {
                match Number::of(op) {
                    Some(number) => self.0.push(number.to_string()),
                    None => self.set("bits", format_args!("{bits:#x}")),
                }
                self.set("dtype", dtype);
            }
            Op::Composite(Composite::LeakyRelu(slope)) => {
                self.set_unless("slope", *slope, default::SLOPE)
            }
            Op::Cast(dtype) | Op::Bitcast(dtype) | Op::Internal(Internal::Carried(dtype)) => {
                self.set("to", dtype)
            }
            Op::Reshape(shape) | Op::Broadcast(shape) | Op::Composite(Composite::Random(shape)) => {
                self.set("shape", crate::shape::spelt(shape));
            }
            Op::Permute(axes) => self.axes(axes),
            Op::Flip(axis) | Op::Squeeze(axis) | Op::Unsqueeze(axis) => self.set("axis", axis.0),
            Op::Pad(pad) => {
                self.set("axis", pad.axis.0);
                self.set_unless("before", pad.before, 0);
                self.set_unless("after", pad.after, 0);
                self.set_unless("mode", pad.mode, Padding::Constant);
            }
            Op::Windows(windows) => {
                self.set("axis", windows.axis.0);
                self.set("size", windows.size);
                self.set_unless("step", windows.step, 1);
            }
            Op::Gather(axis) | Op::Scatter(ScatterOp::IndexAdd, axis) => {
                self.set_unless("axis", axis.0, default::FIRST_AXIS.0)
            }
            Op::Reduce(_, axes)
            | Op::Composite(Composite::LogSumExp(axes))
            | Op::Internal(Internal::Greatest(axes) | Internal::First(axes)) => self.reduced(axes),
            Op::Composite(Composite::Var(axes, correction)) => {
                self.reduced(axes);
                self.set_unless("correction", *correction, Real(0.0));
            }
            Op::Argsort(axis, descending) => {
                self.reduced(&[*axis]);
                self.set_unless("descending", *descending, false);
            }
            Op::TopK(axis, count) => {
                self.set("k", count);
                self.reduced(&[*axis]);
            }
            Op::Like(Like::Reshape | Like::Broadcast | Like::Repeats) => {}
            Op::Slice(slice) | Op::Like(Like::Unslice(slice)) => {
                self.set("axis", slice.axis.0);
                self.set_some("start", slice.start.as_ref());
                self.set_some("stop", slice.stop.as_ref());
                self.set_unless("step", slice.step, 1);
            }
            Op::Concat(axis)
            | Op::Like(Like::Part(axis))
            | Op::IotaLike(axis)
            | Op::TakeAlong(axis)
            | Op::Scatter(_, axis)
            | Op::Scan(_, axis)
            | Op::Composite(
                Composite::Softmax(axis)
                | Composite::LogSoftmax(axis)
                | Composite::Updated(axis)
                | Composite::UpdatedRows(axis),
            ) => self.reduced(&[*axis]),
            Op::Iota(dtype, length) => {
                self.set("length", length);
                self.set_unless("dtype", *dtype, default::IOTA_DTYPE);
            }
            Op::Composite(Composite::Norm(_, eps)) => self.set_unless("eps", *eps, default::EPS),
            Op::Convolution(op) => {
                self.sliding(&op.sliding);
                if let ConvolutionKind::Transposed { output_padding } = &op.kind {
                    self.set_unless("output_padding", output_padding, &PerSpatialAxis::all(0));
                }
                self.set_unless("groups", op.groups, 1);
            }
            Op::Composite(Composite::Pooling(op)) => {
                self.set("size", &op.size);
                self.sliding(&op.sliding);
                self.set_unless(
                    "counts_padding",
                    op.kind == PoolingKind::Average { counts_padding: true },
                    false,
                );
            }
            Op::Composite(Composite::Resize(op)) => {
                self.reduced(&[op.axis]);
                self.set("length", &op.length);
                self.set_unless("mode", op.mode, Interpolation::Nearest);
            }
            Op::Internal(Internal::Unpacked(_, shape)) => self.set("shape", List(shape)),
            Op::Rope(rotation) => self.rotation(rotation),
            Op::RopeAt(rope) => self.rope_at(rope),
        }
    }

    fn axes(&mut self, axes: &[Axis]) {
        self.set("axes", List(&axes.iter().map(|axis| axis.0).collect::<Vec<_>>()));
    }

    /// Axes whose default is the last one.
    fn reduced(&mut self, axes: &[Axis]) {
        match axes {
            [axis] => self.set_unless("axis", axis.0, default::AXIS.0),
            _ => self.axes(axes),
        }
    }

    fn sliding(&mut self, sliding: &Sliding) {
        let usual = Sliding::default();
        self.set_unless("stride", &sliding.stride, &usual.stride);
        self.set_unless("padding", &sliding.padding, &usual.padding);
        self.set_unless("padding_after", &sliding.padding_after, &sliding.padding);
        self.set_unless("dilation", &sliding.dilation, &usual.dilation);
    }

    fn rotation(&mut self, rotation: &Rotation) {
        self.set("pairing", rotation.pairing);
        self.set_unless("start", rotation.start, 0);
        self.set_unless("inverse", rotation.inverse, false);
    }

    fn rope_at(&mut self, rope: &Rope) {
        self.rotation(&rope.rotation);
        self.set_some("dim", rope.dim);
        self.set_unless("attention_factor", rope.attention_factor, Real(1.0));
        self.set_unless("angles", rope.angles, Angles::Exact);
        if let Some((order, sizes)) = &rope.sections {
            self.set("sections", List(sizes));
            self.set_unless("section_order", *order, SectionOrder::Chunked);
        }
        match &rope.frequencies {
            Frequencies::Base(base) => self.set_unless("base", *base, default::BASE),
            Frequencies::Given(given) => self.set("frequencies", List(given)),
        }
    }
}
