//! A graph in Graphviz's DOT, with the plan's kernels as clusters.

use super::{Home, Listing};
use std::collections::BTreeSet;
use std::fmt::{self, Write};
use stridefuse_ir::{List, NodeId, Op};

impl Listing<'_> {
    /// The last kernel that computes each node. A view goes with its last user.
    fn kernel_of_each_node(&self) -> Vec<Option<usize>> {
        let mut kernels = vec![None; self.graph.nodes().len()];
        for (number, sweeps) in self.plan.kernels().enumerate() {
            let nodes = sweeps.iter().flat_map(|sweep| &sweep.nests).flat_map(|nest| &nest.nodes);
            nodes.for_each(|node| kernels[node.index()] = Some(number));
        }
        for (id, node) in self.graph.nodes().rev() {
            let of_user = kernels[id.index()];
            node.operands.iter().for_each(|operand| {
                kernels[operand.index()] = kernels[operand.index()].or(of_user)
            });
        }
        self.graph.inputs().iter().for_each(|input| kernels[input.index()] = None);
        kernels
    }

    /// Writes the picture.
    pub fn write_dot(&self, out: &mut dyn Write) -> fmt::Result {
        let graph = self.graph;
        let kernel_of = self.kernel_of_each_node();
        let is_drawn = |id: NodeId| !matches!(graph[id].op, Op::Constant(..));
        let nodes_of = |out: &mut dyn Write, kernel: Option<usize>, indent: &str| {
            graph
                .nodes()
                .filter(|(id, _)| is_drawn(*id) && kernel_of[id.index()] == kernel)
                .try_for_each(|(id, node)| {
                    let (title, style) = match (&node.op, &node.name) {
                        (Op::Input(..), Some(name)) => {
                            (name.to_string(), r##", fillcolor="#dbeafe""##)
                        }
                        (op, Some(name)) => (format!("{name} = {}", op.name()), ""),
                        (op, None) => (op.name().into(), ""),
                    };
                    writeln!(
                        out,
                        r#"{indent}n{} [label="{}\n{}{}"{style}];"#,
                        id.index(),
                        escaped(title),
                        node.dtype,
                        escaped(List(&node.shape))
                    )
                })
        };

        writeln!(out, "digraph stridefuse {{\n  graph [fontname=Helvetica, fontsize=11];")?;
        writeln!(
            out,
            r#"  node [shape=box, style="rounded,filled", fillcolor=white, fontname=Helvetica, fontsize=10];"#
        )?;
        nodes_of(out, None, "  ")?;
        let mut edges = String::new();
        for (number, sweeps) in self.plan.kernels().enumerate() {
            writeln!(out, "  subgraph cluster_{number} {{")?;
            writeln!(
                out,
                r##"    label="kernel {number}"; labeljust=l; style="rounded,filled"; fillcolor="#f3f4f6";"##
            )?;
            nodes_of(out, Some(number), "    ")?;
            let nests = sweeps.iter().flat_map(|sweep| &sweep.nests);
            for id in self.stored(nests, |home| home == Home::Temporaries) {
                writeln!(
                    out,
                    r##"    t{id} [label="{}", shape=cylinder, fillcolor="#fde68a"];"##,
                    escaped(self.buffer_name(id))
                )?;
                let mut touching = BTreeSet::new();
                for nest in self.plan.nests() {
                    let accesses = (0..nest.touched().len())
                        .filter(|&access| nest.pointers[access].buffer == id);
                    touching
                        .extend(accesses.map(|access| (nest.stores(access), nest.nodes.last())));
                }
                for (stores, node) in
                    touching.into_iter().filter_map(|(stores, node)| Some((stores, *node?)))
                {
                    match stores {
                        _ if !is_drawn(node) => {}
                        false => writeln!(edges, "  t{id} -> n{} [style=dashed];", node.index())?,
                        // A table that is only a part of its node has nothing drawn before it.
                        true if kernel_of[node.index()] != Some(number) => {}
                        true => writeln!(edges, "  n{} -> t{id} [style=dashed];", node.index())?,
                    }
                }
            }
            writeln!(out, "  }}")?;
        }
        for (id, node) in graph.nodes() {
            let mut operands = node.operands.iter().filter(|operand| is_drawn(**operand));
            operands.try_for_each(|operand| {
                writeln!(edges, "  n{} -> n{};", operand.index(), id.index())
            })?;
        }

        let outputs = graph
            .outputs()
            .iter()
            .map(|output| (format!("output {}", output.name), vec![output.node]));
        let stores = graph.stores().iter().map(|store| {
            let name = graph[graph.viewed(store.target)].name.as_deref().unwrap_or_default();
            (format!("store to {name}"), store.operands().collect())
        });
        for (number, (label, sources)) in outputs.chain(stores).enumerate() {
            let label = escaped(label);
            writeln!(out, r##"  r{number} [label="{label}", fillcolor="#dcfce7"];"##)?;
            let mut sources = sources.into_iter().filter(|&source| is_drawn(source));
            sources
                .try_for_each(|source| writeln!(edges, "  n{} -> r{number};", source.index()))?;
        }
        writeln!(out, "{edges}}}")
    }
}

/// `text` as the inside of one of Graphviz's strings.
fn escaped(text: impl fmt::Display) -> String {
    text.to_string().replace('\\', r"\\").replace('"', r#"\""#)
}
