//! Loads and stores.

use cranelift_codegen::ir::types::{I8X16, I32, I32X4, I64};
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Value};
use stridefuse_lanes::{Element, Width};

use super::translator::{Base, Translator, float_type, int_type};
use crate::vectorize::{Address, Memory};

/// Elements are not aligned as vectors, and may change between a load and the next.
const DATA: MemFlagsData = MemFlagsData::new().with_notrap();

impl Translator<'_> {
    /// The address, less its constant bytes.
    fn base(&mut self, element: Element, at: Address<Value>) -> Value {
        let key: Base = (at.access, at.offset, at.strides);
        if let Some(&base) = self.bases.get(&key) {
            return base;
        }
        let previous = at.strides.checked_sub(1).and_then(|n| self.bases.get(&(key.0, key.1, n)));
        let base = if let Some(&previous) = previous {
            let stride = self.stride(at.access);
            self.builder.ins().iadd(previous, stride)
        } else {
            let mut base = self.pointer(at.access);
            if let Some(lane) = at.offset {
                let kept = self.offsets.get(&lane.register).copied();
                let offset = kept.unwrap_or_else(|| self.offset(lane));
                let bytes =
                    self.builder.ins().ishl_imm_u(offset, i64::from(element.size().ilog2()));
                base = self.builder.ins().iadd(base, bytes);
            }
            if at.strides > 0 {
                let stride = self.stride(at.access);
                let distance = self.builder.ins().imul_imm_s(stride, at.strides as i64);
                base = self.builder.ins().iadd(base, distance);
            }
            base
        };
        self.bases.insert(key, base);
        base
    }

    fn load_scalar(&mut self, element: Element, at: Address<Value>) -> Value {
        let base = self.base(element, at);
        let ins = self.builder.ins();
        match element {
            Element::U8 => ins.uload8(I32, DATA, base, at.bytes),
            Element::I8 => ins.sload8(I32, DATA, base, at.bytes),
            Element::U16 => ins.uload16(I32, DATA, base, at.bytes),
            Element::I16 => ins.sload16(I32, DATA, base, at.bytes),
            Element::B32 => ins.load(I32, DATA, base, at.bytes),
            Element::B64 => ins.load(I64, DATA, base, at.bytes),
            Element::F16 => unreachable!("declined"),
        }
    }
}

impl Memory for Translator<'_> {
    fn load(&mut self, element: Element, at: Address<Value>, _: Option<Value>) -> Value {
        let base = self.base(element, at);
        let width = element.width(self.narrowest);
        let ins = self.builder.ins();
        match element {
            Element::B32 | Element::B64 => ins.load(float_type(width), DATA, base, at.bytes),
            _ if element.size() == width.bytes() => ins.load(int_type(width), DATA, base, at.bytes),
            Element::U8 if width == Width::W16 => ins.uload8x8(DATA, base, at.bytes),
            Element::I8 if width == Width::W16 => ins.sload8x8(DATA, base, at.bytes),
            Element::U16 => ins.uload16x4(DATA, base, at.bytes),
            Element::I16 => ins.sload16x4(DATA, base, at.bytes),
            Element::U8 | Element::I8 => {
                let four = ins.load(I32, DATA, base, at.bytes);
                let vector = self.builder.ins().scalar_to_vector(I32X4, four);
                let bytes = self.cast(I8X16, vector);
                (0..2).fold(bytes, |narrow, _| match element {
                    Element::U8 => self.builder.ins().uwiden_low(narrow),
                    _ => self.builder.ins().swiden_low(narrow),
                })
            }
            Element::F16 => unreachable!("declined"),
        }
    }

    fn load_splat(&mut self, element: Element, at: Address<Value>) -> Value {
        let width = element.width(self.narrowest);
        if matches!(element, Element::B32 | Element::B64) {
            // On aarch64 an `fma` takes the element itself, if no cast stands between it and the splat.
            let base = self.base(element, at);
            let scalar =
                self.builder.ins().load(float_type(width).lane_type(), DATA, base, at.bytes);
            return self.builder.ins().splat(float_type(width), scalar);
        }
        let mut scalar = self.load_scalar(element, at);
        if width < Width::W32 {
            scalar = self.builder.ins().ireduce(int_type(width).lane_type(), scalar);
        }
        self.builder.ins().splat(int_type(width), scalar)
    }

    fn load_offset(&mut self, at: Address<Value>) -> Value {
        let offset = self.load_scalar(Element::B64, at);
        self.offsets.insert(offset, offset);
        offset
    }

    fn load_lanes(&mut self, element: Element, at: &[Address<Value>]) -> Value {
        self.build_vector(element.width(self.narrowest), |this, lane| {
            this.load_scalar(element, at[lane])
        })
    }

    fn store(&mut self, element: Element, at: Address<Value>, from: &[Value], _: Option<Value>) {
        let base = self.base(element, at);
        let mut data = from[0];
        let width = element.width(self.narrowest);
        if element.size() < width.bytes() {
            let [low, high] =
                [from[0], from[from.len() - 1]].map(|v| self.cast(int_type(width), v));
            data = match element {
                _ if width == Width::W16 => low,
                Element::U16 => self.builder.ins().unarrow(low, high),
                _ => self.builder.ins().snarrow(low, high),
            };
            data = match element {
                Element::U8 => self.builder.ins().unarrow(data, data),
                Element::I8 => self.builder.ins().snarrow(data, data),
                _ => data,
            };
            data = match 16 / width.bytes() * from.len() * element.size() {
                4 => self.lane(Width::W32, data, 0),
                8 => self.lane(Width::W64, data, 0),
                _ => data,
            };
        }
        self.builder.ins().store(DATA, data, base, at.bytes);
    }

    fn store_lanes(&mut self, element: Element, at: &[Address<Value>], from: Value) {
        for (lane, &at) in at.iter().enumerate() {
            let base = self.base(element, at);
            let width = element.width(self.narrowest);
            let scalar = self.lane(width, from, lane);
            match element.size() {
                size if size == width.bytes() => {
                    self.builder.ins().store(DATA, scalar, base, at.bytes)
                }
                1 => self.builder.ins().istore8(DATA, scalar, base, at.bytes),
                _ => self.builder.ins().istore16(DATA, scalar, base, at.bytes),
            };
        }
    }
}
