//! The state of a function under construction.

use cranelift_codegen::ir::types::{F32X4, F64X2, I8X16, I16X8, I32, I32X4, I64, I64X2};
use cranelift_codegen::ir::{Block, Endianness, InstBuilder, MemFlagsData, StackSlot, Type, Value};
use cranelift_codegen::isa::TargetIsa;
use cranelift_frontend::{FunctionBuilder, Variable};
use rustc_hash::FxHashMap;
use stridefuse_lanes::{Binary, Width};

use crate::vectorize::{Arithmetic, Assembler, Lane, Scalar};

/// Where a pointer lives. Thousands of variables would make register allocation slow.
#[derive(Clone, Copy)]
pub(super) enum Holder {
    Variable(Variable),
    Frame(StackSlot),
}

/// An [`crate::vectorize::Address`] without its constant bytes: access, offset and strides.
pub(super) type Base = (usize, Option<Lane<Value>>, usize);

pub(super) struct Translator<'a> {
    pub builder: FunctionBuilder<'a>,
    pub isa: &'a dyn TargetIsa,
    pub pointers: Vec<Holder>,
    /// The `steps` and `counts` arguments.
    pub steps: Value,
    pub counts: Value,
    pub remaining: Variable,
    pub narrowest: Width,
    pub accumulators: Vec<(Variable, Type)>,
    /// Where a fast step exits to.
    pub rare: Option<Block>,
    /// The constants that stay in registers throughout.
    pub hoisted: FxHashMap<(Width, u64), Value>,
    /// The invariant offsets of this row, as scalars.
    pub offsets: FxHashMap<Value, Value>,
    /// What the current step has worked out already.
    pub bases: FxHashMap<Base, Value>,
    pub strides: FxHashMap<usize, Value>,
}

pub(super) fn int_type(width: Width) -> Type {
    [I8X16, I16X8, I32X4, I64X2][width as usize]
}

pub(super) fn float_type(width: Width) -> Type {
    if width == Width::W32 { F32X4 } else { F64X2 }
}

impl Translator<'_> {
    pub fn type_of(&self, value: Value) -> Type {
        self.builder.func.dfg.value_type(value)
    }

    /// The same bits as another type, which costs no instruction.
    pub fn cast(&mut self, to: Type, value: Value) -> Value {
        if self.type_of(value) == to {
            return value;
        }
        let flags = MemFlagsData::new().with_endianness(Endianness::Little);
        self.builder.ins().bitcast(to, flags, value)
    }

    pub fn pointer(&mut self, access: usize) -> Value {
        match self.pointers[access] {
            Holder::Variable(variable) => self.builder.use_var(variable),
            Holder::Frame(slot) => self.builder.ins().stack_load(I64, I64, slot, 0),
        }
    }

    pub fn set_pointer(&mut self, access: usize, value: Value) {
        match self.pointers[access] {
            Holder::Variable(variable) => self.builder.def_var(variable, value),
            Holder::Frame(slot) => _ = self.builder.ins().stack_store(I64, value, slot, 0),
        }
    }

    /// One word of an argument. Reading it again is cheaper than holding a register for it.
    pub fn word(&mut self, array: Value, index: usize) -> Value {
        self.builder.ins().load(I64, MemFlagsData::trusted(), array, 8 * index as i32)
    }

    pub fn stride(&mut self, access: usize) -> Value {
        if let Some(&stride) = self.strides.get(&access) {
            return stride;
        }
        let stride = self.word(self.steps, 3 * access);
        self.strides.insert(access, stride);
        stride
    }

    pub fn lane(&mut self, width: Width, vector: Value, lane: usize) -> Value {
        let vector = self.cast(int_type(width), vector);
        self.builder.ins().extractlane(vector, lane as u8)
    }

    /// A lane as a signed word.
    pub fn offset(&mut self, Lane { register, width, number }: Lane<Value>) -> Value {
        let lane = self.lane(width, register, number);
        if width == Width::W64 { lane } else { self.builder.ins().sextend(I64, lane) }
    }

    /// A vector of these integer lanes.
    pub fn build_vector(
        &mut self,
        width: Width,
        mut lane: impl FnMut(&mut Self, usize) -> Value,
    ) -> Value {
        let first = lane(self, 0);
        let mut vector = match width {
            Width::W8 | Width::W16 => self.builder.ins().splat(int_type(width), first),
            _ => self.builder.ins().scalar_to_vector(int_type(width), first),
        };
        for index in 1..int_type(width).lane_count() as usize {
            let next = lane(self, index);
            vector = self.builder.ins().insertlane(vector, next, index as u8);
        }
        vector
    }
}

impl Assembler for Translator<'_> {
    fn splat(&mut self, width: Width, scalar: Scalar) -> Value {
        let mut value = match scalar {
            Scalar::Pointer(access) => self.pointer(access),
            Scalar::Stride(access) => self.stride(access),
            Scalar::Count => self.word(self.counts, 0),
            Scalar::Remaining => self.builder.use_var(self.remaining),
        };
        if width == Width::W32 {
            value = self.builder.ins().ireduce(I32, value);
        }
        self.builder.ins().splat(int_type(width), value)
    }

    fn keep(&mut self, invariant: Value, width: Width, is_offset: bool) {
        if is_offset {
            let scalar = self.offset(Lane { register: invariant, width, number: 0 });
            self.offsets.insert(invariant, scalar);
        }
    }

    fn exit_if_any(&mut self, masks: &[(Width, Value)]) {
        let rare = self.rare.expect("the schedule has a rare step");
        let either = |any, &(width, mask): &_| self.binary(Binary::Or, width, any, mask);
        let mask = masks[1..].iter().fold(masks[0].1, either);
        let mask = self.cast(I32X4, mask);
        let any = self.builder.ins().vany_true(mask);
        let usual = self.builder.create_block();
        self.builder.ins().brif(any, rare, &[], usual, &[]);
        self.builder.switch_to_block(usual);
        self.builder.seal_block(usual);
    }

    fn accumulators(&mut self) -> Vec<Value> {
        self.accumulators.iter().map(|&(variable, _)| self.builder.use_var(variable)).collect()
    }

    fn set_accumulators(&mut self, values: &[Value]) {
        for (index, &value) in values.iter().enumerate() {
            let (variable, held_as) = self.accumulators[index];
            let value = self.cast(held_as, value);
            self.builder.def_var(variable, value);
        }
    }
}
