//! A graph being written, and the choices that many rules make.

use super::elementwise::literal;
use super::size::{CALLS, Size, broadcasts};
use fastrand::Rng;
use std::collections::BTreeSet;
use std::fmt::{self, Display, Write};
use stridefuse::DType;

/// A value of the graph. It displays as its name.
#[derive(Clone)]
pub struct Value {
    name: String,
    pub dtype: DType,
    pub shape: Vec<Size>,
    pub is_input: bool,
}

impl Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

pub struct Writer {
    pub rng: Rng,
    text: String,
    values: Vec<Value>,
    outputs: BTreeSet<String>,
    /// The sizes that are spelled `n0`, `n1` and so on. Each is that of some input's axis.
    named: Vec<Size>,
    most_elements: usize,
}

impl Writer {
    pub fn new(rng: Rng, most_elements: usize) -> Self {
        Self {
            rng,
            text: String::new(),
            values: Vec::new(),
            outputs: BTreeSet::new(),
            named: Vec::new(),
            most_elements,
        }
    }

    /// The text, and the named dimensions of each call. Without any, there is one call.
    pub fn finish(self) -> (String, Vec<Vec<(String, usize)>>) {
        let dims = |call: usize| {
            let named = self.named.iter().enumerate();
            named.map(|(number, size)| (format!("n{number}"), size.0[call])).collect()
        };
        let calls = (0..if self.named.is_empty() { 1 } else { CALLS }).map(dims).collect();
        let outputs: String = self.outputs.iter().map(|name| format!("output {name}\n")).collect();
        (self.text + &outputs, calls)
    }

    pub fn fits(&self, shape: &[Size]) -> bool {
        let sizes = shape.iter().map(|size| size.map(|size| size.max(1)));
        Size::product(sizes).most() <= self.most_elements
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    pub fn one_in(&mut self, count: u8) -> bool {
        self.rng.u8(..count) == 0
    }

    pub fn write(&mut self, statement: impl Display) {
        writeln!(self.text, "{statement}").expect("a string takes anything");
    }

    pub fn output(&mut self, value: &Value) {
        self.outputs.insert(value.name.clone());
    }

    pub fn ends_with_a_store(&self) -> bool {
        self.text.lines().next_back().is_some_and(|line| line.starts_with("store("))
    }

    pub fn define(&mut self, dtype: DType, shape: &[Size], definition: impl Display) -> Value {
        let name = format!("v{}", self.values.len());
        self.add(Value { name, dtype, shape: shape.into(), is_input: false }, definition)
    }

    pub fn input(&mut self, dtype: DType, shape: &[Size]) -> Value {
        self.input_ending("", dtype, shape)
    }

    /// An input whose name ends in `suffix`, which can say what data it needs.
    pub fn input_ending(&mut self, suffix: &str, dtype: DType, shape: &[Size]) -> Value {
        for size in shape {
            if !size.is_fixed() && !self.named.contains(size) {
                self.named.push(*size);
            }
        }
        let definition = format!("input {dtype}[{}]", self.spell_shape(shape));
        let name = format!("v{}{suffix}", self.values.len());
        self.add(Value { name, dtype, shape: shape.into(), is_input: true }, definition)
    }

    fn add(&mut self, value: Value, definition: impl Display) -> Value {
        self.write(format_args!("{value} = {definition}"));
        self.values.push(value.clone());
        value
    }

    /// A number, a name or a product of the two. A new name gets an input to bind it.
    pub fn spell(&mut self, size: Size) -> String {
        if size.is_fixed() {
            return size.most().to_string();
        }
        if let Some(number) = self.named.iter().position(|named| *named == size) {
            return format!("n{number}");
        }
        for (number, named) in self.named.iter().enumerate() {
            let factor = size.most() / named.most();
            if named.map(|named| factor * named) == size {
                return format!("{factor}*n{number}");
            }
        }
        self.input(DType::Bool, &[size]);
        self.spell(size)
    }

    pub fn spell_shape(&mut self, shape: &[Size]) -> String {
        shape.iter().map(|&size| self.spell(size)).collect::<Vec<_>>().join(", ")
    }

    /// One of the values so far that pass `test`.
    pub fn earlier(&mut self, test: impl Fn(&Value) -> bool) -> Option<Value> {
        let passing: Vec<_> = self.values.iter().filter(|value| test(value)).collect();
        self.rng.choice(passing).cloned()
    }

    /// An axis of `x`, and a spelling of it that may count from the end.
    pub fn axis(&mut self, x: &Value) -> Option<(usize, isize)> {
        let axis = self.rng.choice(0..x.shape.len())?;
        Some((axis, axis as isize - self.pick(&[0, x.shape.len() as isize])))
    }

    /// A shape that broadcasts to `shape`.
    pub fn narrower(&mut self, shape: &[Size]) -> Vec<Size> {
        let dropped = if self.one_in(3) { self.rng.usize(..=shape.len()) } else { 0 };
        shape[dropped..].iter().map(|&size| self.pick(&[size, size, size, Size::ONE])).collect()
    }

    /// An operand to stand beside `x`: a literal, an earlier value or a new input.
    pub fn partner(&mut self, x: &Value) -> String {
        match self.rng.u8(..5) {
            0 => literal(self, x.dtype),
            1 | 2 => self
                .earlier(|other| other.dtype == x.dtype && broadcasts(&other.shape, &x.shape))
                .expect("x itself will do")
                .to_string(),
            _ => {
                let shape = self.narrower(&x.shape);
                self.input(x.dtype, &shape).to_string()
            }
        }
    }

    /// An integer dtype that holds `number`.
    pub fn dtype_holding(&mut self, number: usize) -> DType {
        let holds = |dtype: &&DType| {
            dtype.is_integer()
                && dtype.integer_range().is_some_and(|(_, high)| number as i128 <= high)
        };
        self.pick(&DType::ALL.iter().filter(holds).copied().collect::<Vec<_>>())
    }

    /// Random integers below `end`, straight from the caller's memory or computed.
    pub fn indices(&mut self, shape: &[Size], end: usize) -> Value {
        let dtype = self.dtype_holding(end);
        if self.rng.bool() {
            return self.input_ending(&format!("_below_{end}"), dtype, shape);
        }
        let any = self.input(dtype, shape);
        self.define(dtype, shape, format!("mod({any}, {end})"))
    }
}
