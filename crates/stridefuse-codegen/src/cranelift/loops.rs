//! The loops around the steps, as [`crate::vectorize`] lays them out.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I32X4, I64};
use cranelift_codegen::ir::{
    Block, Function, InstBuilder, StackSlotData, StackSlotKind, UserFuncName, Value,
};
use cranelift_codegen::isa::TargetIsa;
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext, Variable};
use stridefuse_plan::lanes::{Binary, Inst, Leaf};
use target_lexicon::Architecture;

use super::translator::{Pointer, Translator, float_type, int_type};
use crate::vectorize::{Arithmetic, RegisterFile, Schedule, Step, Vectorizer};

/// The leaf as a function, and the names of its main blocks.
pub(super) fn translate(
    leaf: &Leaf,
    isa: &dyn TargetIsa,
) -> (Function, Vec<(Block, &'static str)>) {
    let is_x86 = isa.triple().architecture == Architecture::X86_64;
    let (count, pointer_registers) = if is_x86 { (16, 9) } else { (32, 20) };
    let schedule = Schedule::new(leaf, RegisterFile { count, bytes: 16 });

    let name = UserFuncName::testcase("leaf");
    let mut function = Function::with_name_signature(name, super::signature(isa));
    let mut context = FunctionBuilderContext::new();
    let builder = FunctionBuilder::new(&mut function, &mut context);
    let mut nest = Nest {
        code: enter(builder, isa, &schedule, pointer_registers),
        schedule: &schedule,
        vectorizer: Vectorizer::new(&schedule),
        names: Vec::new(),
    };
    nest.hoist_constants();
    nest.planes();

    let Nest { code: Translator { mut builder, .. }, names, .. } = nest;
    builder.seal_all_blocks();
    builder.finalize(isa.frontend_config());
    (function, names)
}

/// Starts the function, and gives each pointer its place.
fn enter<'a>(
    mut builder: FunctionBuilder<'a>,
    isa: &'a dyn TargetIsa,
    schedule: &Schedule,
    pointer_registers: usize,
) -> Translator<'a> {
    let entry = builder.create_block();
    builder.append_block_params_for_function_params(entry);
    builder.switch_to_block(entry);
    let [first_addresses, steps, counts] = [0, 1, 2].map(|i| builder.block_params(entry)[i]);

    let leaf = schedule.leaf;
    let mut in_register = vec![false; leaf.accesses.len()];
    for access in schedule.accesses_by_heat().into_iter().take(pointer_registers) {
        in_register[access] = true;
    }
    let place = |in_register| {
        if in_register {
            return Pointer::Variable(builder.declare_var(I64));
        }
        let word = StackSlotData::new(StackSlotKind::ExplicitSlot, 8, 3);
        Pointer::Frame(builder.create_sized_stack_slot(word))
    };
    let pointers = in_register.into_iter().map(place).collect();
    let accumulator_type = leaf.fold.map_or(I32X4, |fold| {
        let width = leaf.insts[fold.value.index()].1;
        let is_float = matches!(fold.op, Binary::FAdd | Binary::FMax);
        if is_float { float_type(width) } else { int_type(width) }
    });
    let mut code = Translator {
        isa,
        pointers,
        steps,
        counts,
        remaining: builder.declare_var(I64),
        accumulators: (0..schedule.accumulators)
            .map(|_| builder.declare_var(accumulator_type))
            .collect(),
        accumulator_type,
        rare: None,
        hoisted: Default::default(),
        offsets: Default::default(),
        bases: Default::default(),
        strides: Default::default(),
        builder,
    };
    for access in 0..leaf.accesses.len() {
        let address = code.word(first_addresses, access);
        code.set_pointer(access, address);
    }
    code
}

struct Nest<'a> {
    code: Translator<'a>,
    schedule: &'a Schedule<'a>,
    vectorizer: Vectorizer<'a, Translator<'a>>,
    names: Vec<(Block, &'static str)>,
}

impl Nest<'_> {
    /// Gives spare registers to constants. The rest are loaded where they are used, which beats
    /// what Cranelift does with too many: it spills them.
    fn hoist_constants(&mut self) {
        let schedule = self.schedule;
        let mut invariants: Vec<_> =
            schedule.reads(true).filter(|v| schedule.invariant[v.index()]).collect();
        invariants.sort();
        invariants.dedup();
        let constant = |v: &stridefuse_plan::lanes::Value| match schedule.leaf.insts[v.index()] {
            (Inst::Const(bits), width) => Some((width, bits)),
            _ => None,
        };
        let constants: Vec<_> = invariants.iter().filter_map(constant).collect();
        let spare = schedule.spare_registers.saturating_sub(invariants.len() - constants.len());
        for (width, bits) in constants.into_iter().take(spare) {
            let value = self.code.constant(width, &[bits]);
            self.code.hoisted.insert((width, bits), value);
        }
    }

    fn planes(&mut self) {
        let planes = self.counter(2);
        let plane = self.fall_into("plane");
        let rows = self.counter(1);
        let row = self.fall_into("row");
        self.row();
        self.repeat(1, rows, row, "plane_end");
        self.repeat(2, planes, plane, "done");
        self.code.builder.ins().return_(&[]);
    }

    fn row(&mut self) {
        let schedule = self.schedule;
        let lanes = schedule.lanes();
        self.vectorizer.start_row(&mut self.code);
        let count = self.code.word(self.code.counts, 0);
        self.code.builder.def_var(self.code.remaining, count);
        let dispatch = schedule.has_rare.then(|| self.fall_into("dispatch"));
        self.code.rare = dispatch.map(|_| self.block("rare"));

        if schedule.unroll > 1 {
            self.step_loop(Step::Unrolled, "unrolled", "after_unrolled");
        }
        let vector = self.step_loop(Step::Vector, "vector", "after_vector");

        let [tail, row_end] = ["tail", "row_end"].map(|name| self.block(name));
        if schedule.overlaps_tail() {
            let [leftover, overlap] = ["leftover", "overlap"].map(|name| self.block(name));
            self.branch_on_remaining(1, leftover, row_end);
            self.switch_to(leftover);
            let count = self.code.word(self.code.counts, 0);
            self.branch_if_at_least(count, lanes, overlap, tail);
            self.switch_to(overlap);
            self.step_back();
            self.code.builder.ins().jump(vector, &[]);
        } else {
            self.branch_on_remaining(1, tail, row_end);
        }
        self.step(tail, Step::Element);
        self.branch_on_remaining(1, tail, row_end);

        if let (Some(rare), Some(dispatch)) = (self.code.rare, dispatch) {
            self.code.builder.set_cold_block(rare);
            self.step(rare, Step::Rare);
            self.code.builder.ins().jump(dispatch, &[]);
        }
        self.switch_to(row_end);
        self.vectorizer.finish_row(&mut self.code);
    }

    /// Repeats a step while enough elements remain, and returns the loop's head.
    fn step_loop(&mut self, step: Step, name: &'static str, after: &'static str) -> Block {
        let [head, after] = [name, after].map(|name| self.block(name));
        let elements = self.schedule.elements(step);
        self.branch_on_remaining(elements, head, after);
        self.step(head, step);
        self.branch_on_remaining(elements, head, after);
        self.switch_to(after);
        head
    }

    fn step(&mut self, block: Block, step: Step) {
        self.switch_to(block);
        self.vectorizer.step(&mut self.code, step);
        let elements = self.schedule.elements(step) as i64;
        self.advance(|code, access, stride| match stride {
            Some(stride) => code.builder.ins().iconst(I64, elements * i64::from(stride)),
            None => {
                let stride = code.stride(access);
                code.builder.ins().imul_imm_s(stride, elements)
            }
        });
        self.add(self.code.remaining, -elements);
    }

    /// Moves back until exactly one vector remains.
    fn step_back(&mut self) {
        let lanes = self.schedule.lanes() as i64;
        let elements = self.add(self.code.remaining, -lanes);
        self.advance(|code, access, _| {
            let stride = code.stride(access);
            code.builder.ins().imul(stride, elements)
        });
        let lanes = self.code.builder.ins().iconst(I64, lanes);
        self.code.builder.def_var(self.code.remaining, lanes);
    }

    /// Adds a distance to each pointer that moves along a row.
    fn advance(&mut self, distance: impl Fn(&mut Translator, usize, Option<i32>) -> Value) {
        for access in 0..self.code.pointers.len() {
            let stride = self.schedule.stride(access);
            if stride != Some(0) {
                let distance = distance(&mut self.code, access, stride);
                self.move_pointer(access, distance);
            }
        }
    }

    fn move_pointer(&mut self, access: usize, distance: Value) {
        let pointer = self.code.pointer(access);
        let moved = self.code.builder.ins().iadd(pointer, distance);
        self.code.set_pointer(access, moved);
    }

    fn counter(&mut self, level: usize) -> Variable {
        let counter = self.code.builder.declare_var(I64);
        let count = self.code.word(self.code.counts, level);
        self.code.builder.def_var(counter, count);
        counter
    }

    /// Ends one of the two outer loops.
    fn repeat(&mut self, level: usize, counter: Variable, head: Block, after: &'static str) {
        for access in 0..self.code.pointers.len() {
            let distance = self.code.word(self.code.steps, 3 * access + level);
            self.move_pointer(access, distance);
        }
        let left = self.add(counter, -1);
        let after = self.block(after);
        self.code.builder.ins().brif(left, head, &[], after, &[]);
        self.switch_to(after);
    }

    fn add(&mut self, variable: Variable, amount: i64) -> Value {
        let old = self.code.builder.use_var(variable);
        let new = self.code.builder.ins().iadd_imm_s(old, amount);
        self.code.builder.def_var(variable, new);
        new
    }

    fn branch_on_remaining(&mut self, least: usize, enough: Block, too_few: Block) {
        let remaining = self.code.builder.use_var(self.code.remaining);
        self.branch_if_at_least(remaining, least, enough, too_few);
    }

    fn branch_if_at_least(&mut self, value: Value, least: usize, then: Block, otherwise: Block) {
        let builder = &mut self.code.builder;
        let holds =
            builder.ins().icmp_imm_u(IntCC::UnsignedGreaterThanOrEqual, value, least as i64);
        builder.ins().brif(holds, then, &[], otherwise, &[]);
    }

    fn block(&mut self, name: &'static str) -> Block {
        let block = self.code.builder.create_block();
        self.names.push((block, name));
        block
    }

    fn fall_into(&mut self, name: &'static str) -> Block {
        let block = self.block(name);
        self.code.builder.ins().jump(block, &[]);
        self.switch_to(block);
        block
    }

    fn switch_to(&mut self, block: Block) {
        self.code.builder.switch_to_block(block);
        self.code.bases.clear();
        self.code.strides.clear();
    }
}
