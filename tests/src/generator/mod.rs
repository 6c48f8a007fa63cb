//! Random graphs, as `.sf` text. To widen them, add a row to a table in `rules`.

mod rows;
mod rules;

pub use rules::{BINARY_OPS, UNARY_OPS};

use fastrand::Rng;
use std::fmt::{self, Display, Write};
use stridefuse::DType;

/// Sizes of axes: small ones, and those around the vector widths.
const SIZES: &[usize] =
    &[1, 1, 2, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 9, 12, 16, 17, 32, 33, 64, 100, 1100];
/// No value has more elements, so that a graph takes milliseconds.
const MOST_ELEMENTS: usize = 6000;
/// One graph in this many is large enough to be cut into tiles and shared among threads.
const LARGE_EVERY: u64 = 12;
const LARGE_SIZES: &[usize] = &[2, 3, 6, 16, 24, 40, 64, 130, 257, 600, 1100, 40_000];
const LARGE_ELEMENTS: std::ops::RangeInclusive<usize> = 20_000..=150_000;

/// A graph that is sound, and the same for the same `seed`.
pub fn random_graph(seed: u64) -> String {
    let (sizes, elements) = if seed.is_multiple_of(LARGE_EVERY) {
        (LARGE_SIZES, LARGE_ELEMENTS)
    } else {
        (SIZES, 0..=MOST_ELEMENTS)
    };
    let most_elements = *elements.end();
    let mut graph = Writer {
        rng: Rng::with_seed(seed),
        text: String::new(),
        values: Vec::new(),
        most_elements,
    };
    let dtype = rules::dtype(&mut graph);
    let shape = loop {
        let rank = graph.pick(&[0, 1, 1, 2, 2, 2, 3, 3, 3, 4]);
        let size = |_| if graph.rng.u8(..60) == 0 { 0 } else { graph.pick(sizes) };
        let shape: Vec<_> = (0..rank).map(size).collect();
        if graph.fits(&shape) && elements.contains(&shape.iter().product()) {
            break shape;
        }
    };
    let mut last = graph.input(dtype, shape);

    let rules: Vec<_> =
        rules::RULES.iter().flat_map(|&(weight, rule)| vec![rule; weight]).collect();
    let mut outputs = Vec::new();
    for _ in 0..graph.rng.usize(1..=12) {
        // Mostly a chain. Now and then it ends, and another branches off an earlier value.
        if graph.rng.u8(..8) == 0 {
            outputs.push(last.id);
            last = graph.earlier(|_| true).expect("there is an input");
        }
        last = graph.pick(&rules)(&mut graph, &last).unwrap_or(last);
    }
    outputs.push(last.id);
    outputs.sort_unstable();
    outputs.dedup();
    let outputs: Vec<_> = outputs.iter().map(|&id| graph.values[id].to_string()).collect();
    format!("{}output {}\n", graph.text, outputs.join(", "))
}

/// A value of the graph being written. It displays as its name.
#[derive(Clone)]
struct Value {
    id: usize,
    dtype: DType,
    shape: Vec<usize>,
}

impl Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "v{}", self.id)
    }
}

struct Writer {
    rng: Rng,
    text: String,
    values: Vec<Value>,
    most_elements: usize,
}

impl Writer {
    fn fits(&self, shape: &[usize]) -> bool {
        shape.iter().map(|&size| size.max(1)).product::<usize>() <= self.most_elements
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn define(&mut self, dtype: DType, shape: Vec<usize>, definition: impl Display) -> Value {
        let value = Value { id: self.values.len(), dtype, shape };
        writeln!(self.text, "{value} = {definition}").expect("a string takes anything");
        self.values.push(value.clone());
        value
    }

    fn input(&mut self, dtype: DType, shape: Vec<usize>) -> Value {
        let definition = format!("input {dtype}{shape:?}");
        self.define(dtype, shape, definition)
    }

    /// One of the values so far that pass `test`.
    fn earlier(&mut self, test: impl Fn(&Value) -> bool) -> Option<Value> {
        let passing: Vec<_> = self.values.iter().filter(|value| test(value)).collect();
        self.rng.choice(passing).cloned()
    }

    /// An axis of `x`, and a spelling of it that may count from the end.
    fn axis(&mut self, x: &Value) -> Option<(usize, isize)> {
        let axis = self.rng.choice(0..x.shape.len())?;
        Some((axis, axis as isize - self.pick(&[0, x.shape.len() as isize])))
    }

    /// A shape that broadcasts to `shape`.
    fn narrower(&mut self, shape: &[usize]) -> Vec<usize> {
        let dropped = if self.rng.u8(..3) == 0 { self.rng.usize(..=shape.len()) } else { 0 };
        shape[dropped..].iter().map(|&size| self.pick(&[size, size, size, 1])).collect()
    }

    /// An operand to stand beside `x`: a literal, an earlier value or a new input.
    fn partner(&mut self, x: &Value) -> String {
        let broadcasts = |other: &Value| {
            let mut sizes = other.shape.iter().rev().zip(x.shape.iter().rev());
            other.shape.len() <= x.shape.len() && sizes.all(|(from, to)| *from == 1 || from == to)
        };
        match self.rng.u8(..5) {
            0 => self.pick(rules::literals(x.dtype)).into(),
            1 | 2 => {
                let other = self.earlier(|other| other.dtype == x.dtype && broadcasts(other));
                other.expect("x itself will do").to_string()
            }
            _ => {
                let shape = self.narrower(&x.shape);
                self.input(x.dtype, shape).to_string()
            }
        }
    }
}
