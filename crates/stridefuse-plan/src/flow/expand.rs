//! Spells each op of the graph in primitives.

use super::build::memory_order;
use super::products::{RoundedRows, Weights};
use super::shaped::Shaped;
use super::{Flow, PrimId};
use crate::Request;
use crate::body::{Calc, Join};
use crate::plan::Home;
use crate::ports::{Direction, Port};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::ops::Range;
use stridefuse_ir::op::{BinaryOp, BlockFormat, Internal, UnaryOp};
use stridefuse_ir::rope::Rope;
use stridefuse_ir::{
    Axis, Bindings, DType, Error, ErrorKind, Extents, Graph, Layout, NodeId, Op, Result, positions,
};

pub(super) struct Expander<'a> {
    pub graph: &'a Graph,
    pub shapes: &'a [Extents],
    pub bindings: &'a Bindings,
    pub flow: Flow,
    /// The value of each node so far.
    pub values: Vec<Shaped>,
    /// The ports that stores write to.
    pub updated: Range<usize>,
    /// The node being expanded.
    pub node: NodeId,
    /// The tables of `rope_at` so far, by positions, carrier and settings.
    pub angle_tables: FxHashMap<(NodeId, DType, Rope), Shaped>,
    /// The codes and the side words of each input of `quantized_linear` so far.
    pub rounded_rows: FxHashMap<(NodeId, BlockFormat), RoundedRows>,
    /// Each view of a primitive whose rows have been dealt so far.
    pub dealt_rows: FxHashMap<(PrimId, Layout), Shaped>,
}

/// The flow of a call. See [`Flow::recomputed_from`].
pub fn expand(request: Request, recomputed_from: i64) -> Result<Flow> {
    let flow = Flow::new(request, recomputed_from);
    let Some((first, _)) = request.graph.nodes().next() else { return Ok(flow) };
    let (mut expander, memory) = expand_nodes(request, flow, first)?;
    expander.roots(request.ports, &memory)?;
    Ok(expander.flow)
}

/// See [`Request::output_orders`].
pub fn output_orders(request: Request) -> Result<Vec<Extents>> {
    let Some((first, _)) = request.graph.nodes().next() else { return Ok(Vec::new()) };
    let (expander, _) = expand_nodes(request, Flow::new(request, i64::MAX), first)?;
    let outputs = request.graph.outputs().iter();
    Ok(outputs.map(|output| memory_order(&expander.values[output.node.index()])).collect())
}

/// The value of each node, and the layout of each port in its buffer.
fn expand_nodes(
    request: Request<'_>,
    flow: Flow,
    first: NodeId,
) -> Result<(Expander<'_>, Vec<Layout>)> {
    let Request { graph, shapes, bindings, ports, layouts, .. } = request;
    let mut expander = Expander {
        graph,
        shapes,
        bindings,
        flow,
        values: Vec::with_capacity(shapes.len()),
        updated: ports.partition_point(|port| port.direction != Direction::Update)..ports.len(),
        node: first,
        angle_tables: FxHashMap::default(),
        rounded_rows: FxHashMap::default(),
        dealt_rows: FxHashMap::default(),
    };
    let memory: Vec<Layout> = ports
        .iter()
        .zip(layouts)
        .map(|(port, layout)| expander.port(port, layout))
        .collect::<Result<_>>()?;

    let mut inputs: Vec<_> =
        (0..ports.len()).filter(|&port| ports[port].direction != Direction::Write).collect();
    inputs.sort_by_key(|&port| std::cmp::Reverse(ports[port].node));
    for (id, node) in graph.nodes() {
        expander.node = id;
        let view = match inputs.pop_if(|port| ports[*port].node == id) {
            Some(port) => expander.load(port, memory[port].clone()),
            None => expander
                .expand_node(&node.op, &node.operands)
                .map_err(|error| graph.blame(id, error))?,
        };
        expander.values.push(view);
        expander.flow.check_steps()?;
    }
    Ok((expander, memory))
}

impl Expander<'_> {
    /// Declares the port's buffer, and returns its layout counted from its lowest element.
    fn port(&mut self, port: &Port, layout: &Layout) -> Result<Layout> {
        let span = layout.span();
        let origin = if span.is_empty() { 0 } else { layout.offset() - span.start };
        let dtype = port.dtype;
        self.node = port.node;
        self.buffer(
            Home::Port(self.flow.buffers.len()),
            -((origin * dtype.size()) as i64),
            dtype,
            span.len(),
        );
        Layout::new(layout.shape(), layout.strides(), origin)
    }

    /// The value of the current node.
    fn expand_node(&mut self, op: &Op, operands: &[NodeId]) -> Result<Shaped> {
        let shapes = self.shapes;
        let shape = &shapes[self.node.index()][..];
        let mut values: SmallVec<[Shaped; 3]> =
            operands.iter().map(|id| self.values[id.index()].clone()).collect();
        match op {
            // These check their indices even if they have no elements.
            Op::Gather(axis) => {
                return self.gather(
                    operands[0],
                    &values[1],
                    axis.index(values[0].layout.rank()),
                    shape,
                );
            }
            Op::TakeAlong(axis) => {
                return self.take_along(operands[0], &values[1], axis.index(shape.len()), shape);
            }
            Op::Scatter(op, axis) => return self.scatter(*op, &values, axis.index(shape.len())),
            Op::Slice(slice) => {
                if let Some(part) = self.pick_slice(operands[0], slice)? {
                    return Ok(part);
                }
            }
            Op::Reduce(_, axes)
                if axes
                    .iter()
                    .any(|axis| self.needs_huge_scratch(&values[0], axis.index(shape.len()))) =>
            {
                values[0] = self.pick_elements(operands[0])?;
            }
            _ => {}
        }
        self.apply(self.node, op, &values, shape)
    }

    /// `op`, which is that of `node` or the same on other axes, of these values.
    pub fn apply(
        &mut self,
        node: NodeId,
        op: &Op,
        operands: &[Shaped],
        shape: &[usize],
    ) -> Result<Shaped> {
        let dtype = self.graph[node].dtype.carrier();
        let all: SmallVec<[&Shaped; 3]> = operands.iter().collect();
        match op {
            Op::Gather(_) | Op::TakeAlong(_) | Op::Scatter(..) => unreachable!("it takes indices"),
            Op::Composite(_) => {
                Err(Error::new(ErrorKind::Graph, "an op that is spelt out", op.name()))
            }
            Op::Input(..) => unreachable!("an input is a port"),
            // Nothing ever asks for an element of it.
            _ if shape.contains(&0) => self.filled(dtype, 0, shape),
            Op::Constant(_, bits) => Ok(self.constant(dtype, *bits)),
            Op::Unary(UnaryOp::StopGradient)
            | Op::Internal(Internal::Carried(_) | Internal::Unpacked(..)) => Ok(all[0].clone()),
            Op::Unary(op) => self.calc(Calc::Unary(*op), dtype, &all),
            Op::Binary(BinaryOp::Pow) if dtype.is_float() && self.graph.ends_in_literal(node) => {
                self.calc(Calc::LiteralPower, dtype, &all)
            }
            Op::Binary(op) => self.calc(Calc::Binary(*op), dtype, &all),
            Op::Select => self.calc(Calc::Select, dtype, &all),
            Op::Fma => self.calc(Calc::Fma, dtype, &all),
            Op::Cast(to) => self.cast(all[0], *to),
            Op::Bitcast(to) => {
                self.bitcast(all[0], self.graph[self.graph[node].operands[0]].dtype, *to, shape)
            }
            Op::Reshape(_)
            | Op::Squeeze(_)
            | Op::Unsqueeze(_)
            | Op::Permute(_)
            | Op::Flip(_)
            | Op::Slice(_)
            | Op::Broadcast(_)
            | Op::Windows(_) => self.view(op, all[0], shape),
            Op::Pad(pad) => self.pad(pad, all[0], operands.get(1)),
            Op::Concat(axis) => self.concat_in_memory_order(&all, axis.index(shape.len())),
            Op::Like(like) => self.like(like, all[0], &all[1..], shape),
            Op::Iota(to, _) => self.iota(*to, shape[0]),
            Op::IotaLike(axis) => {
                let indices = self.iota(DType::I64, shape[axis.index(shape.len())])?;
                self.reshape(&indices, shape)
            }
            Op::Reduce(op, axes) => self.reduce(*op, all[0], &positions(axes, shape.len())?),
            Op::Matmul => match self.weights_of(node, all[1]) {
                Weights::Plain(weights) => self.matmul(all[0], &weights, shape),
                packed => self.matmul_packed(node, all[0], &packed, shape),
            },
            Op::Convolution(op) => {
                self.convolution(op, all[0], self.weights_of(node, all[1]), shape)
            }
            Op::QuantizedLinear(format) => {
                self.quantized_linear(node, all[0], all[1], *format, shape)
            }
            Op::Scan(op, axis) => self.scan(*op, all[0], axis.index(shape.len())),
            Op::Argsort(axis, descending) => {
                self.order(all[0], axis.index(shape.len()), *descending, shape)
            }
            Op::TopK(axis, _) => self.order(all[0], axis.index(shape.len()), true, shape),
            Op::Internal(Internal::Greatest(axes)) => {
                self.join_axes(Join::Max, all[0].clone(), &positions(axes, shape.len())?)
            }
            Op::Internal(Internal::First(axes)) => {
                let narrow = |x: Shaped, axis: &Axis| x.narrow(axis.index(shape.len()), 0, 1);
                Ok(axes.iter().fold(all[0].clone(), narrow))
            }
            Op::Rope(rotation) => self.rope(all[0], all[1], all[2], *rotation),
            Op::RopeAt(rope) => self.rope_at(all[0], all[1], rope),
        }
    }
}
