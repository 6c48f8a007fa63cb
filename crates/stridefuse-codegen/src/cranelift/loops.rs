//! Makes a function of the control flow that [`crate::vectorize`] lays out.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{
    Block, Function, InstBuilder, StackSlotData, StackSlotKind, UserFuncName, Value,
};
use cranelift_codegen::isa::TargetIsa;
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext, Variable};
use stridefuse_lanes::{Binary, Inst, Leaf, Multiplication};
use target_lexicon::Architecture;

use super::translator::{Holder, Translator, float_type, int_type};
use crate::vectorize::{
    Arithmetic, Control, Distance, Label, Outer, RARE, Schedule, Test, Vectorizer, control_flow,
};

/// The leaf as a function, and the names of its main blocks.
pub(super) fn translate(leaf: &Leaf, isa: &dyn TargetIsa) -> (Function, Vec<(Block, Label)>) {
    let is_x86 = isa.triple().architecture == Architecture::X86_64;
    let pointer_registers = if is_x86 { 9 } else { 20 };
    let schedule = Schedule::new(leaf, &super::machine(is_x86));

    let name = UserFuncName::testcase("leaf");
    let mut function = Function::with_name_signature(name, super::signature(isa));
    let mut context = FunctionBuilderContext::new();
    let builder = FunctionBuilder::new(&mut function, &mut context);
    let mut code = enter(builder, isa, &schedule, pointer_registers);
    let mut loops = Loops {
        counters: [(); 2].map(|()| code.builder.declare_var(I64)),
        code,
        schedule: &schedule,
        vectorizer: Vectorizer::new(&schedule),
        names: Vec::new(),
        falls_through: true,
    };
    loops.hoist_constants();
    loops.code.rare = schedule.has_rare.then(|| loops.block(RARE));
    let flow = control_flow(&schedule);
    for (number, &control) in flow.iter().enumerate() {
        loops.translate(control, flow.get(number + 1));
    }

    let Loops { code: Translator { mut builder, .. }, names, .. } = loops;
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
            return Holder::Variable(builder.declare_var(I64));
        }
        let word = StackSlotData::new(StackSlotKind::ExplicitSlot, 8, 3);
        Holder::Frame(builder.create_sized_stack_slot(word))
    };
    let pointers = in_register.into_iter().map(place).collect();
    let mut accumulators = Vec::new();
    for fold in schedule.row_folds() {
        let width = leaf.width_of(fold.access);
        let is_float = matches!(fold.op, Binary::FAdd | Binary::FMul | Binary::FMax);
        let held_as = if is_float { float_type(width) } else { int_type(width) };
        let declare = |_| (builder.declare_var(held_as), held_as);
        accumulators.extend((0..schedule.accumulators_each()).map(declare));
    }
    if let Some(sums) = &leaf.sums {
        let width = leaf.width_of(sums.from);
        let held_as = if sums.multiplication == Multiplication::Bytes {
            int_type(width)
        } else {
            float_type(width)
        };
        accumulators
            .extend((0..schedule.accumulators).map(|_| (builder.declare_var(held_as), held_as)));
    }
    let mut code = Translator {
        isa,
        pointers,
        steps,
        counts,
        remaining: builder.declare_var(I64),
        narrowest: leaf.narrowest,
        accumulators,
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

struct Loops<'a> {
    code: Translator<'a>,
    schedule: &'a Schedule<'a>,
    vectorizer: Vectorizer<'a, Translator<'a>>,
    names: Vec<(Block, Label)>,
    /// The rows and the planes that are left.
    counters: [Variable; 2],
    /// Whether the current block has yet to be ended.
    falls_through: bool,
}

impl Loops<'_> {
    /// Gives spare registers to constants. The rest are loaded where they are used, which beats
    /// what Cranelift does with too many: it spills them.
    fn hoist_constants(&mut self) {
        let schedule = self.schedule;
        let mut invariants: Vec<_> =
            schedule.reads(true).filter(|v| schedule.invariant[v.index()]).collect();
        invariants.sort();
        invariants.dedup();
        let constant = |v: &stridefuse_lanes::Value| match schedule.leaf.insts[v.index()] {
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

    fn translate(&mut self, control: Control, next: Option<&Control>) {
        match control {
            Control::Label(label) => {
                let block = self.block(label);
                if self.falls_through {
                    self.code.builder.ins().jump(block, &[]);
                }
                if label == RARE {
                    self.code.builder.set_cold_block(block);
                }
                self.switch_to(block);
            }
            Control::Jump(_) if !self.falls_through => {}
            Control::Jump(label) => {
                let block = self.block(label);
                self.code.builder.ins().jump(block, &[]);
                self.falls_through = false;
            }
            Control::Branch(test, label) => {
                let holds = self.test(test);
                self.branch(holds, label, next);
            }
            Control::Begin(outer) => {
                let count = self.code.word(self.code.counts, outer as usize);
                self.code.builder.def_var(self.counter(outer), count);
            }
            Control::Repeat(outer, head) => {
                for access in 0..self.code.pointers.len() {
                    let distance = self.code.word(self.code.steps, 3 * access + outer as usize);
                    self.move_pointer(access, distance);
                }
                let left = self.add(self.counter(outer), -1);
                self.branch(left, head, next);
            }
            Control::StartRow => {
                self.vectorizer.start_row(&mut self.code);
                let count = self.code.word(self.code.counts, 0);
                self.code.builder.def_var(self.code.remaining, count);
            }
            Control::Step(step) => self.vectorizer.step(&mut self.code, step),
            Control::Advance(distance) => self.advance(distance),
            Control::FinishRow => self.vectorizer.finish_row(&mut self.code),
            Control::Return => {
                self.code.builder.ins().return_(&[]);
                self.falls_through = false;
            }
            // CLIF cannot say these, and none changes a result.
            Control::Align | Control::Prefetch(_) | Control::Fence => {}
        }
    }

    /// A value that is not zero if the test holds.
    fn test(&mut self, test: Test) -> Value {
        use IntCC::{UnsignedGreaterThanOrEqual as AtLeast, UnsignedLessThan as Below};
        let code = &mut self.code;
        let remaining = code.builder.use_var(code.remaining);
        let (condition, value, bound) = match test {
            Test::RemainingBelow(bound) => (Below, remaining, bound),
            Test::RemainingAtLeast(bound) => (AtLeast, remaining, bound),
            Test::RowBelow(bound) => (Below, code.word(code.counts, 0), bound),
            Test::DoneUneven(multiple) => {
                let count = code.word(code.counts, 0);
                let done = code.builder.ins().isub(count, remaining);
                return code.builder.ins().band_imm_u(done, multiple as i64 - 1);
            }
            Test::Unaligned(_) => unreachable!("its stores do not stream"),
        };
        code.builder.ins().icmp_imm_u(condition, value, bound as i64)
    }

    /// CLIF has no fall-through, so the other way needs a block too: that of the `next` item,
    /// if that names one.
    fn branch(&mut self, condition: Value, to: Label, next: Option<&Control>) {
        let taken = self.block(to);
        if let Some(&(Control::Label(label) | Control::Jump(label))) = next {
            let otherwise = self.block(label);
            self.code.builder.ins().brif(condition, taken, &[], otherwise, &[]);
            self.falls_through = false;
        } else {
            let otherwise = self.code.builder.create_block();
            self.code.builder.ins().brif(condition, taken, &[], otherwise, &[]);
            self.switch_to(otherwise);
        }
    }

    fn advance(&mut self, distance: Distance) {
        let beyond = match distance {
            Distance::Elements(elements) => self.add(self.code.remaining, -(elements as i64)),
            Distance::Leaving(elements) => {
                let beyond = self.add(self.code.remaining, -(elements as i64));
                let elements = self.code.builder.ins().iconst(I64, elements as i64);
                self.code.builder.def_var(self.code.remaining, elements);
                beyond
            }
        };
        for access in 0..self.code.pointers.len() {
            let bytes = match (distance, self.schedule.stride(access)) {
                (_, Some(0)) => continue,
                (Distance::Elements(elements), Some(stride)) => {
                    self.code.builder.ins().iconst(I64, elements as i64 * i64::from(stride))
                }
                (Distance::Elements(elements), None) => {
                    let stride = self.code.stride(access);
                    self.code.builder.ins().imul_imm_s(stride, elements as i64)
                }
                (Distance::Leaving(_), _) => {
                    let stride = self.code.stride(access);
                    self.code.builder.ins().imul(stride, beyond)
                }
            };
            self.move_pointer(access, bytes);
        }
    }

    fn move_pointer(&mut self, access: usize, distance: Value) {
        let pointer = self.code.pointer(access);
        let moved = self.code.builder.ins().iadd(pointer, distance);
        self.code.set_pointer(access, moved);
    }

    fn counter(&self, outer: Outer) -> Variable {
        self.counters[outer as usize - 1]
    }

    fn add(&mut self, variable: Variable, amount: i64) -> Value {
        let old = self.code.builder.use_var(variable);
        let new = self.code.builder.ins().iadd_imm_s(old, amount);
        self.code.builder.def_var(variable, new);
        new
    }

    fn block(&mut self, label: Label) -> Block {
        let known = self.names.iter().find(|named| named.1 == label).map(|named| named.0);
        known.unwrap_or_else(|| {
            let block = self.code.builder.create_block();
            self.names.push((block, label));
            block
        })
    }

    fn switch_to(&mut self, block: Block) {
        self.code.builder.switch_to_block(block);
        self.code.bases.clear();
        self.code.strides.clear();
        self.falls_through = true;
    }
}
