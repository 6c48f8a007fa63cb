//! Each stage of compilation, as text.

use super::interface::Sizes;
use super::jit::{Lowered, Planned, backend_error, lower, plan_here};
use crate::runtime::{Call, Executable, Tensors, tensors_of};
use crate::{Backend, Layout, Program, Result, Stage, Target, View, ViewMut};
use std::fmt;
use std::sync::Arc;
use stridefuse_codegen::{self as codegen, Emitter, Extensions, Isa};
use stridefuse_ir::Graph;
use stridefuse_ir::layout::row_major;
use stridefuse_lanes::Leaf;
use stridefuse_plan::Request;
use stridefuse_plan::parts::Part;
use stridefuse_plan::plan::{LeafSource, Listing, Nest, Plan};
use stridefuse_plan::ports::Port;

/// A plan with more nests than this is shown without them.
const FEW_NESTS: usize = 32;

/// How a program runs one call. It prints as [`Stage::Plan`]. The text is for people and
/// snapshots, and may change between versions.
///
/// Once calls of a large graph have differed in some sizes, it runs in parts, of which a new size plans
/// only a few. The explanation then shows each part.
///
/// ```
/// use stridefuse::{Graph, Stage};
///
/// let graph = Graph::new();
/// let x = graph.input::<f32>("x", ("rows", 64));
/// graph.output("y", x.flip(1).exp() * x);
///
/// let explanation = graph.compile()?.explain(&[("rows", 100)])?;
/// assert_eq!((explanation.kernels(), explanation.temporary_bytes()), (1, 0));
/// println!("{explanation}{}", explanation.stage(Stage::Lanes)?);
/// # Ok::<(), stridefuse::Error>(())
/// ```
pub struct Explanation {
    program: Program,
    sizes: Sizes,
    /// Of each port.
    layouts: Vec<Layout>,
    plans: Plans,
    /// What takes the plans, and what for.
    emitter: Emitter,
    target: codegen::Target,
}

enum Plans {
    Whole(Plan),
    InParts(Arc<Executable>),
}

/// One plan, and what it is of.
struct Section<'a> {
    plan: &'a Plan,
    graph: &'a Graph,
    ports: &'a [Port],
    /// Unless it is of the whole graph.
    part: Option<&'a Part>,
}

impl Section<'_> {
    fn listing(&self) -> Listing<'_> {
        Listing::new(self.plan, self.graph, self.ports)
    }
}

impl Program {
    /// Explains a call on contiguous tensors, whose named dimensions have these sizes.
    ///
    /// # Errors
    /// As for [`Self::shapes`].
    pub fn explain(&self, dims: &[(&str, usize)]) -> Result<Explanation> {
        let interface = &self.0.interface;
        let sizes = interface.resolve_dims(dims)?;
        let layout = |port: &Port| row_major(&sizes.shapes[port.node.index()]);
        let layouts = interface.ports.iter().map(layout).collect();
        Explanation::new(self, sizes, layouts, self.backend().emitter(), codegen::Target::Host)
    }

    /// Explains the call on these tensors, without running it.
    ///
    /// # Errors
    /// If a tensor does not fit its [`Port`](crate::Port).
    pub fn explain_call(&self, inputs: &[View], targets: &[ViewMut]) -> Result<Explanation> {
        let call = Call { inputs, targets };
        let sizes = self.0.interface.resolve_call(call)?;
        let layouts = call.tensors().map(|(_, layout)| layout.clone()).collect();
        Explanation::new(self, sizes, layouts, self.backend().emitter(), codegen::Target::Host)
    }
}

impl Explanation {
    fn new(
        program: &Program,
        sizes: Sizes,
        layouts: Vec<Layout>,
        emitter: Emitter,
        target: codegen::Target,
    ) -> Result<Self> {
        let interface = &program.0.interface;
        let borrowed = Vec::from_iter(&layouts);
        let plan = |machine| interface.request(&sizes, &borrowed, machine).plan();
        let mut emitter = emitter;
        let plans = if target != codegen::Target::Host {
            Plans::Whole(plan(emitter.machine(target))?)
        } else if let Some(executable) =
            program.0.jit.in_parts(interface, &tensors(program, &layouts))?
        {
            let is_for = |other: &Emitter| {
                executable
                    .plans()
                    .all(|(compiled, _)| compiled.plan.machine == other.machine(target))
            };
            emitter = emitter.for_waiting().filter(is_for).unwrap_or(emitter);
            Plans::InParts(executable)
        } else {
            let Planned { plan, emitter: chosen } = plan_here(emitter, plan)?;
            emitter = chosen;
            Plans::Whole(plan)
        };
        Ok(Self { program: program.clone(), sizes, layouts, plans, emitter, target })
    }

    /// In the order in which they run.
    fn sections(&self) -> Vec<Section<'_>> {
        let interface = &self.program.0.interface;
        match &self.plans {
            Plans::Whole(plan) => {
                vec![Section { plan, graph: &interface.graph, ports: &interface.ports, part: None }]
            }
            Plans::InParts(executable) => {
                let parts = executable.plans().filter_map(|(compiled, part)| {
                    let Part { graph, ports, .. } = part?;
                    Some(Section { plan: &compiled.plan, graph, ports, part })
                });
                parts.filter(|section| !section.plan.tasks.is_empty()).collect()
            }
        }
    }

    fn each_plan(&self) -> impl Iterator<Item = &Plan> {
        self.sections().into_iter().map(|section| section.plan)
    }

    /// The number of passes over memory.
    pub fn kernels(&self) -> usize {
        self.each_plan().map(|plan| plan.kernels().count()).sum()
    }

    /// The memory that holds values from one kernel to another.
    pub fn temporary_bytes(&self) -> usize {
        let within_a_plan = self.each_plan().map(|plan| plan.temporary_bytes).max().unwrap_or(0);
        match &self.plans {
            Plans::Whole(_) => within_a_plan,
            Plans::InParts(executable) => {
                within_a_plan + executable.passing().map_or(0, |passing| passing.bytes)
            }
        }
    }

    /// The memory that each thread needs for the rows that it is working on.
    pub fn scratch_bytes(&self) -> usize {
        self.each_plan().map(|plan| plan.scratch_bytes).max().unwrap_or(0)
    }

    /// The bytes that the kernels read and write outside their scratch.
    pub fn bytes_moved(&self) -> usize {
        self.each_plan().map(Plan::all_bytes_moved).fold(0, usize::saturating_add)
    }

    /// One stage, for this machine.
    ///
    /// # Errors
    /// If no code can be made for this machine.
    pub fn stage(&self, stage: Stage) -> Result<String> {
        self.stage_for(stage, Target::Host)
    }

    /// One stage, for `target`. It is shown through the back end that the program asked for if the
    /// target has that, and else through the fastest that it has.
    ///
    /// # Errors
    /// If this build cannot make code for the target.
    pub fn stage_for(&self, stage: Stage, target: Target) -> Result<String> {
        let target = match target {
            Target::Host => return self.show(stage),
            Target::X86_64V3 => codegen::Target::X86_64V3,
            Target::X86_64V4 => codegen::Target::X86_64V4,
            Target::Aarch64 => codegen::Target::Aarch64,
        };
        let emitter = match (self.program.0.requested, target) {
            (Backend::Cranelift, _) | (_, codegen::Target::Aarch64) => Emitter::Cranelift,
            (Backend::Avx2, _) | (_, codegen::Target::X86_64V3) => Emitter::X86(Isa::AVX2),
            _ => Emitter::X86(Isa::Avx512(Extensions::default())),
        };
        Self::new(&self.program, self.sizes.clone(), self.layouts.clone(), emitter, target)?
            .show(stage)
    }

    fn show(&self, stage: Stage) -> Result<String> {
        let sections = self.sections();
        match &sections[..] {
            _ if stage == Stage::Graph => {
                return Ok(self.program.0.interface.interpreted()?.to_string());
            }
            [whole @ Section { part: None, .. }] => {
                return self.show_section(whole, stage, FEW_NESTS);
            }
            _ => {}
        }
        // Graphviz takes such lines as comments.
        let mut text =
            format!("# It runs in {} parts, as some of its sizes keep changing.\n", sections.len());
        for (number, section) in sections.iter().enumerate() {
            let varies = section.part.is_some_and(|part| part.varies);
            let follows = if varies { ", which follows those sizes" } else { "" };
            text +=
                &format!("\n# Part {number}{follows}\n{}", self.show_section(section, stage, 0)?);
        }
        Ok(text)
    }

    /// [`Stage::Plan`] has the loops too, if there are at most `few_nests`.
    fn show_section(&self, section: &Section, stage: Stage, few_nests: usize) -> Result<String> {
        let Self { emitter, target, .. } = *self;
        let plan_text =
            |most_nests| fmt::from_fn(|f| self.write_plan(f, section, most_nests)).to_string();
        match stage {
            Stage::Graph => Ok(section.graph.to_string()),
            Stage::Flow => self.plan_again(section, |request| request.flow_text()),
            Stage::Passes => self.plan_again(section, |request| request.passes_text()),
            Stage::Plan => Ok(plan_text(few_nests)),
            Stage::Loops => Ok(plan_text(usize::MAX)),
            Stage::Dot => Ok(fmt::from_fn(|f| section.listing().write_dot(f)).to_string()),
            Stage::Lanes => each_leaf(section, emitter, |leaf, _| Ok(leaf.to_string())),
            Stage::Clif => each_leaf(section, Emitter::Cranelift, |leaf, _| {
                codegen::clif(leaf, target).map_err(backend_error)
            }),
            Stage::Asm => each_leaf(section, emitter, |leaf, emitter| {
                codegen::assembly(emitter, leaf, target).map_err(backend_error)
            }),
        }
    }

    /// A plan does not keep its early stages, so `show` gets the request that it came from.
    fn plan_again(
        &self,
        section: &Section,
        show: impl Fn(Request) -> Result<String>,
    ) -> Result<String> {
        let Section { graph, ports, part, plan } = *section;
        let all = tensors(&self.program, &self.layouts);
        let passing = match &self.plans {
            Plans::Whole(_) => None,
            Plans::InParts(executable) => executable.passing(),
        };
        let tensors = part.zip(passing).map_or_else(
            || Tensors::from_slice(&all),
            |(part, passing)| tensors_of(part, passing, &all),
        );
        let layouts = &Vec::from_iter(tensors.iter().map(|&(_, layout)| layout));
        let of_the_part = part.and_then(|part| part.bindings(&self.sizes.bindings, layouts));
        let bindings = of_the_part.as_ref().unwrap_or(&self.sizes.bindings);
        let shapes = &graph.resolve(bindings)?;
        show(Request { graph, shapes, bindings, ports, layouts, machine: plan.machine })
    }

    /// With the loops, if there are at most `most_nests`.
    fn write_plan(
        &self,
        f: &mut fmt::Formatter<'_>,
        section: &Section,
        most_nests: usize,
    ) -> fmt::Result {
        let emitter = self.emitter;
        let note = |nest: &Nest| {
            let reason = lower(LeafSource::Body(nest.body()?), emitter).declined?;
            let advice = "divide by a literal, or in 32 bits";
            Some(format!("Cranelift takes it, as {emitter} declines: {reason}; {advice}"))
        };
        let listing = section.listing();
        listing.write_summary(f, &note)?;
        if self.target == codegen::Target::Host && emitter != self.program.backend().emitter() {
            writeln!(
                f,
                "It waits for memory, so it runs as {emitter}: wider vectors lower this CPU's clock."
            )?;
        }
        match section.plan.nests().count() {
            nests if nests <= most_nests => listing.write_loops(f, &note),
            _ if section.part.is_some() => Ok(()),
            nests => writeln!(f, "\nThe stage `loops` shows its {nests} nests."),
        }
    }
}

fn tensors<'a>(program: &Program, layouts: &'a [Layout]) -> Tensors<'a> {
    program.0.interface.ports.iter().map(|port| port.dtype).zip(layouts).collect()
}

fn each_leaf(
    section: &Section,
    emitter: Emitter,
    show: impl Fn(&Leaf, Emitter) -> Result<String>,
) -> Result<String> {
    let listing = section.listing();
    let mut texts = Vec::new();
    for (number, nest) in section.plan.nests().enumerate() {
        if let Some(name) = nest.work.built_in_name() {
            texts.push(format!("; nest {number} is built in: {name}\n"));
        }
        for source in nest.leaves() {
            let Lowered { leaf, emitter, .. } = lower(source, emitter);
            let about = match source {
                LeafSource::Microkernel(microkernel, _) => microkernel.name().into(),
                LeafSource::Body(_) => {
                    let names =
                        nest.pointers.iter().map(|pointer| listing.buffer_name(pointer.buffer));
                    let named =
                        names.enumerate().map(|(access, name)| format!("a{access} = {name}"));
                    Vec::from_iter(named).join(", ")
                }
            };
            texts
                .push(format!("; nest {number} for {emitter}: {about}\n{}", show(&leaf, emitter)?));
        }
    }
    Ok(texts.join("\n"))
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.show(Stage::Plan).expect("this stage makes no code, and so cannot fail"))
    }
}

impl fmt::Debug for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Explanation").field("program", &self.program).finish_non_exhaustive()
    }
}
