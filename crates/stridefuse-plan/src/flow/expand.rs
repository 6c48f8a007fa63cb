//! Spells each op of the graph in primitives.

use super::{Edge, Flow, Kind, Prim, PrimId};
use crate::body::Calc;
use crate::plan::{Buffer, BufferId, Check, Home, Limit, Reason};
use crate::ports::{Direction, Port};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use stridefuse_ir::op::{BinaryOp, UnaryOp};
use stridefuse_ir::rope::Rope;
use stridefuse_ir::{DType, Extents, Graph, Layout, Literal, NodeId, Op, Result};

/// Past this, more cost changes no decision.
const COST_CEILING: u32 = 1000;

/// A view of a primitive that still has its axes.
#[derive(Clone)]
pub(super) struct View {
    pub prim: PrimId,
    pub layout: Layout,
}

impl View {
    pub fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    pub fn with(&self, layout: Layout) -> Self {
        Self { prim: self.prim, layout }
    }

    pub fn narrow(&self, axis: usize, first: usize, length: usize) -> Self {
        self.with(self.layout.narrow(axis, first, length))
    }

    pub fn edge(&self) -> Edge {
        Edge { prim: self.prim, map: (&self.layout).into() }
    }

    pub fn broadcast_edge(&self, shape: &[usize]) -> Result<Edge> {
        if self.shape() == shape {
            return Ok(self.edge());
        }
        Ok(Edge { prim: self.prim, map: (&self.layout.broadcast(shape)?).into() })
    }
}

pub(super) struct Expander<'a> {
    pub graph: &'a Graph,
    pub shapes: &'a [Extents],
    pub flow: Flow,
    /// The value of each node so far.
    pub views: Vec<View>,
    /// The node being expanded.
    pub node: NodeId,
    /// The tables of `rope_at` so far, by positions, carrier and settings.
    pub angle_tables: FxHashMap<(NodeId, DType, Rope), View>,
}

/// The flow of a call whose nodes have these `shapes` and whose `ports` have these `layouts`.
pub fn expand(
    graph: &Graph,
    shapes: &[Extents],
    ports: &[Port],
    layouts: &[&Layout],
) -> Result<Flow> {
    let Some((first, _)) = graph.nodes().next() else { return Ok(Flow::default()) };
    let flow = Flow { prims: Vec::with_capacity(shapes.len() + 8), ..Flow::default() };
    let mut expander = Expander {
        graph,
        shapes,
        flow,
        views: Vec::with_capacity(shapes.len()),
        node: first,
        angle_tables: FxHashMap::default(),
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
            None => {
                expander.op(&node.op, &node.operands).map_err(|error| graph.blame(id, error))?
            }
        };
        expander.views.push(view);
    }
    expander.roots(ports, &memory)?;
    Ok(expander.flow)
}

/// The layout of a view op's result, or `None` for a reshape that needs a copy.
pub(super) fn view_layout(op: &Op, source: &Layout, shape: &[usize]) -> Result<Option<Layout>> {
    match op {
        Op::Permute(axes) => {
            source.permute(&axes.iter().map(|axis| axis.0).collect::<SmallVec<[_; 6]>>()).map(Some)
        }
        Op::Flip(axis) => source.flip(axis.0).map(Some),
        Op::Slice(slice) => {
            source.slice(slice.axis.0, slice.start, slice.stop, slice.step).map(Some)
        }
        Op::Broadcast(_) => source.broadcast(shape).map(Some),
        _ => source.reshape(shape),
    }
}

impl Expander<'_> {
    /// Declares the port's buffer, and returns its layout counted from its lowest element.
    fn port(&mut self, port: &Port, layout: &Layout) -> Result<Layout> {
        let span = layout.span();
        let origin = if span.is_empty() { 0 } else { layout.offset() - span.start };
        let dtype = self.graph[port.node].dtype;
        self.node = port.node;
        self.buffer(
            Home::Port(self.flow.buffers.len()),
            -((origin * dtype.size()) as i64),
            dtype,
            span.len(),
        );
        Layout::new(layout.shape(), layout.strides(), origin)
    }

    fn buffer(&mut self, home: Home, start: i64, dtype: DType, len: usize) -> BufferId {
        self.flow.buffers.push(Buffer {
            home,
            start,
            dtype,
            len: len as i64,
            node: self.node,
            materialised: None,
        });
        self.flow.buffers.len() - 1
    }

    fn op(&mut self, op: &Op, operands: &[NodeId]) -> Result<View> {
        let shapes = self.shapes;
        let shape = &shapes[self.node.index()][..];
        let dtype = self.graph[self.node].dtype.carrier();
        let operands: SmallVec<[View; 3]> =
            operands.iter().map(|id| self.views[id.index()].clone()).collect();
        let all: SmallVec<[&View; 3]> = operands.iter().collect();
        match op {
            Op::Gather => self.gather(all[0], all[1], shape),
            Op::Input(..) => unreachable!("an input is a port"),
            // Nothing ever asks for an element of it.
            _ if shape.contains(&0) => self.filled(dtype, 0, shape),
            Op::Constant(_, bits) => Ok(self.constant(dtype, *bits)),
            Op::Unary(op) => self.calc(Calc::Unary(*op), dtype, &all),
            Op::Binary(op) => self.calc(Calc::Binary(*op), dtype, &all),
            Op::Select => self.calc(Calc::Select, dtype, &all),
            Op::Fma => self.calc(Calc::Fma, dtype, &all),
            Op::Clamp => {
                let raised = self.binary(BinaryOp::Max, all[0], all[1])?;
                self.binary(BinaryOp::Min, &raised, all[2])
            }
            Op::LeakyRelu(slope) => {
                let (zero, slope) = (self.constant(dtype, 0), self.number(dtype, slope.0)?);
                let positive =
                    self.calc(Calc::Binary(BinaryOp::Gt), DType::Bool, &[all[0], &zero])?;
                let leaked = self.binary(BinaryOp::Mul, all[0], &slope)?;
                self.calc(Calc::Select, dtype, &[&positive, all[0], &leaked])
            }
            Op::Cast(to) => self.cast(all[0], *to),
            Op::Reshape(_) => self.reshape(all[0], shape),
            Op::Permute(_) | Op::Flip(_) | Op::Slice(_) | Op::Broadcast(_) => Ok(all[0].with(
                view_layout(op, &all[0].layout, shape)?.expect("only a reshape can need a copy"),
            )),
            Op::Concat(axis) => Ok(self.concat(&all, axis.index(shape.len()))),
            Op::Like(like) => self.like(like, all[0], &all[1..], shape),
            Op::Iota(to, _) => {
                let narrow = i32::try_from(shape[0]).is_ok();
                let counter = Kind::Counter(self.buffer(Home::Nowhere, 0, DType::U8, shape[0]));
                let count =
                    self.push(counter, if narrow { DType::I32 } else { DType::I64 }, shape, []);
                self.cast(&count, *to)
            }
            Op::Reduce(op, axis) => self.reduce(*op, all[0], axis.index(shape.len())),
            Op::Softmax(axis) => self.softmax(all[0], axis.index(shape.len())),
            Op::RmsNorm(eps) => self.rms_norm(all[0], all[1], eps.0),
            Op::LayerNorm(eps) => self.layer_norm(all[0], all[1], all[2], eps.0),
            Op::Rope(rotation) => self.rope(all[0], all[1], all[2], *rotation),
            Op::RopeAt(rope) => self.rope_at(all[0], all[1], rope),
        }
    }

    pub fn dtype(&self, view: &View) -> DType {
        self.flow.prims[view.prim].dtype
    }

    pub fn push(
        &mut self,
        kind: Kind,
        dtype: DType,
        shape: &[usize],
        operands: impl IntoIterator<Item = Edge>,
    ) -> View {
        let operands: SmallVec<[Edge; 2]> = operands.into_iter().collect();
        let costs = operands.iter().map(|edge| self.flow.prims[edge.prim].cost);
        let cost = match kind {
            Kind::Calc(calc) => {
                calc.cost(self.flow.prims[operands[0].prim].dtype) + costs.sum::<u32>()
            }
            Kind::Copy | Kind::Concat { .. } => costs.max().unwrap_or(0),
            _ => 0,
        };
        let layout = Layout::row_major(shape);
        let (len, cost) = (layout.len() as i64, cost.min(COST_CEILING));
        self.flow.prims.push(Prim {
            kind,
            operands,
            dtype,
            len,
            node: self.node,
            cost,
            stored: None,
        });
        View { prim: self.flow.prims.len() - 1, layout }
    }

    fn load(&mut self, buffer: BufferId, layout: Layout) -> View {
        let Buffer { dtype, len, .. } = self.flow.buffers[buffer];
        self.push(Kind::Load(buffer), dtype.carrier(), &[len as usize], []).with(layout)
    }

    /// A constant that is part of the code.
    pub fn constant(&mut self, dtype: DType, bits: u64) -> View {
        self.push(Kind::Constant(bits), dtype, &[], [])
    }

    pub fn number(&mut self, dtype: DType, value: f64) -> Result<View> {
        Ok(self.constant(dtype, Literal::from(value).bits(dtype)?))
    }

    pub fn filled(&mut self, dtype: DType, bits: u64, shape: &[usize]) -> Result<View> {
        let constant = self.constant(dtype, bits);
        Ok(constant.with(constant.layout.broadcast(shape)?))
    }

    /// Eight-byte constants that are part of the plan, so that the code does not depend on them.
    pub fn table(&mut self, dtype: DType, words: &[u64], shape: &[usize]) -> View {
        let buffer =
            self.buffer(Home::Constants, 8 * self.flow.constants.len() as i64, dtype, words.len());
        self.flow.constants.extend(words);
        self.load(buffer, Layout::row_major(shape))
    }

    pub fn calc(&mut self, calc: Calc, dtype: DType, operands: &[&View]) -> Result<View> {
        let rank = operands.iter().map(|operand| operand.layout.rank()).max().unwrap_or(0);
        let mut shape = Extents::from_elem(1, rank);
        for operand in operands {
            let sizes = shape.iter_mut().rev().zip(operand.shape().iter().rev());
            sizes.filter(|(joint, _)| **joint == 1).for_each(|(joint, size)| *joint = *size);
        }
        let edges: Result<SmallVec<[Edge; 3]>> =
            operands.iter().map(|operand| operand.broadcast_edge(&shape)).collect();
        Ok(self.push(Kind::Calc(calc), dtype, &shape, edges?))
    }

    /// An op whose result has its operand's dtype.
    pub fn unary(&mut self, op: UnaryOp, x: &View) -> Result<View> {
        self.calc(Calc::Unary(op), self.dtype(x), &[x])
    }

    /// An op whose result has its operands' dtype.
    pub fn binary(&mut self, op: BinaryOp, a: &View, b: &View) -> Result<View> {
        self.calc(Calc::Binary(op), self.dtype(a), &[a, b])
    }

    pub fn cast(&mut self, x: &View, to: DType) -> Result<View> {
        if self.dtype(x) == to {
            Ok(x.clone())
        } else {
            self.calc(Calc::Cast(to), to.carrier(), &[x])
        }
    }

    pub fn copy(&mut self, x: &View) -> View {
        self.push(Kind::Copy, self.dtype(x), x.shape(), [x.edge()])
    }

    pub fn reshape(&mut self, x: &View, shape: &[usize]) -> Result<View> {
        Ok(match x.layout.reshape(shape)? {
            Some(layout) => x.with(layout),
            None => self.copy(x).with(Layout::row_major(shape)),
        })
    }

    /// Joins `parts`, of which at least one has elements.
    pub fn concat(&mut self, parts: &[&View], axis: usize) -> View {
        let parts: SmallVec<[&View; 4]> =
            parts.iter().copied().filter(|part| !part.layout.is_empty()).collect();
        if let [only] = parts[..] {
            return only.clone();
        }
        let mut shape = Extents::from_slice(parts[0].shape());
        shape[axis] = parts.iter().map(|part| part.shape()[axis]).sum();
        let mut seams = vec![0];
        for part in &parts {
            seams.push(
                seams[seams.len() - 1] + part.shape()[axis..].iter().product::<usize>() as i64,
            );
        }
        self.push(
            Kind::Concat { seams },
            self.dtype(parts[0]),
            &shape,
            parts.iter().map(|part| part.edge()),
        )
    }

    /// Has `indices` checked before use, and returns them times `bytes`.
    pub fn checked_offsets(&mut self, indices: &View, limit: Limit, bytes: isize) -> Result<View> {
        if !indices.layout.is_empty() {
            let buffer = self.flow.store(indices.prim, Reason::Indices);
            self.flow.checks.push(Check {
                buffer,
                layout: indices.layout.clone(),
                limit,
                node: self.node,
            });
        }
        let (wide, bytes) =
            (self.cast(indices, DType::I64)?, self.table(DType::I64, &[bytes as u64], &[]));
        self.binary(BinaryOp::Mul, &wide, &bytes)
    }

    fn gather(&mut self, table: &View, indices: &View, shape: &[usize]) -> Result<View> {
        let (dtype, rows) = (self.dtype(table), table.shape()[0]);
        if table.layout.is_empty() || indices.layout.is_empty() {
            self.checked_offsets(indices, Limit::Gather { rows }, 0)?;
            return self.filled(dtype, 0, shape);
        }
        let buffer = self.flow.store(table.prim, Reason::Gathered);
        let stride = if rows > 1 { table.layout.strides()[0] } else { 0 };
        let bytes = stride * self.flow.buffers[buffer].dtype.size() as isize;
        let offsets = self.checked_offsets(indices, Limit::Gather { rows }, bytes)?;
        let mut column = Extents::from_slice(indices.shape());
        column.resize(shape.len(), 1);
        let offsets = self.reshape(&offsets, &column)?;
        let first_row = self.reshape(&table.narrow(0, 0, 1), &table.shape()[1..])?;
        let operands = [first_row.broadcast_edge(shape)?, offsets.broadcast_edge(shape)?];
        Ok(self.push(
            Kind::Gather { reach: stride as i64 * (rows as i64 - 1) },
            dtype,
            shape,
            operands,
        ))
    }
}
