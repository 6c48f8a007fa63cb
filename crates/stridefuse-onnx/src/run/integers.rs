//! The arithmetic that exporters write on shapes, done at once. A model has hundreds of such nodes, and a program for
//! each would take far longer.
//!
//! It takes only the usual cases. Whatever it declines goes to the node's op, which has the errors.

use super::node::{Node, axis_in};
use stridefuse::{DType, Layout, Result, Tensor};

/// Twice the highest rank, which `Pad` takes.
const MOST: usize = 64;

/// A tensor of a few integers.
#[derive(Clone)]
pub struct Integers {
    /// `I64`, `I32` or `Bool`.
    dtype: DType,
    pub shape: Vec<usize>,
    /// In row-major order.
    pub numbers: Vec<i64>,
}

impl Integers {
    fn list(numbers: Vec<i64>) -> Self {
        Self { dtype: DType::I64, shape: vec![numbers.len()], numbers }
    }

    pub fn of(tensor: &Tensor) -> Option<Self> {
        if tensor.shape().iter().any(|&size| size > MOST) || tensor.layout().len() > MOST {
            return None;
        }
        let numbers = match tensor.dtype() {
            DType::I64 => tensor.as_slice::<i64>().ok()?.to_vec(),
            DType::I32 => tensor.as_slice::<i32>().ok()?.iter().copied().map(i64::from).collect(),
            DType::Bool => tensor.as_slice::<bool>().ok()?.iter().copied().map(i64::from).collect(),
            _ => return None,
        };
        Some(Self { dtype: tensor.dtype(), shape: tensor.shape().into(), numbers })
    }

    pub fn to_tensor(&self) -> Result<Tensor> {
        let low_bytes = |number: &i64| number.to_le_bytes().into_iter().take(self.dtype.size());
        Tensor::from_bytes(
            &Vec::from_iter(self.numbers.iter().flat_map(low_bytes)),
            self.dtype,
            &self.shape,
        )
    }

    /// The elements that `view` picks of the tensor's layout.
    fn viewed(self, view: impl FnOnce(Layout) -> Result<Layout>) -> Option<Self> {
        let layout = Layout::contiguous(&self.shape).and_then(view).ok()?;
        let numbers = layout.positions().map(|position| self.numbers[position]).collect();
        Some(Self { dtype: self.dtype, shape: layout.shape().into(), numbers })
    }

    fn cast(self, dtype: DType) -> Option<Self> {
        let convert: fn(i64) -> i64 = match dtype {
            DType::I64 => |number| number,
            DType::I32 => |number| (number as i32).into(),
            DType::Bool => |number| (number != 0).into(),
            _ => return None,
        };
        Some(Self { dtype, numbers: self.numbers.into_iter().map(convert).collect(), ..self })
    }
}

/// The indices that `Slice` takes of one axis.
pub struct Taken {
    pub first: usize,
    pub count: usize,
}

/// `step` is not 0.
pub fn slice_range(length: usize, start: i64, end: i64, step: i64) -> Taken {
    let length = length as i64;
    let from_the_front = |index: i64| if index < 0 { index + length } else { index };
    let start = from_the_front(start);
    let end = from_the_front(end);
    let first = if step > 0 { start.clamp(0, length) } else { start.min(length - 1).max(0) };
    let distance =
        if step > 0 { end.clamp(0, length) - first } else { first - end.clamp(-1, length) };
    let count =
        if length == 0 { 0 } else { (distance.max(0) as u64).div_ceil(step.unsigned_abs()) };
    Taken { first: first as usize, count: count as usize }
}

/// The result of `node`, if it is one of the usual cases.
pub fn evaluate(node: &Node) -> Option<Integers> {
    let input = |place: usize| node.known_integers(place);
    let arithmetic = |op: fn(i64, i64) -> Option<i64>| {
        let first = input(0).filter(|first| first.dtype != DType::Bool)?;
        elementwise(node, 2, first.dtype, |numbers| op(numbers[0], numbers[1]))
    };
    let test = |op: fn(&i64, &i64) -> bool| {
        elementwise(node, 2, DType::Bool, |numbers| Some(op(&numbers[0], &numbers[1]).into()))
    };
    match node.step.op.name {
        "Shape" => crate::ops::sizes_in_shape(node).ok().map(Integers::list),
        "Size" => Some(Integers {
            shape: Vec::new(),
            ..Integers::list(vec![node.shape(0).ok()?.iter().product::<usize>() as i64])
        }),
        "Cast" => input(0)?.cast(node.dtype("to").ok()??),
        "Add" => arithmetic(i64::checked_add),
        "Sub" => arithmetic(i64::checked_sub),
        "Mul" => arithmetic(i64::checked_mul),
        "Div" => arithmetic(i64::checked_div),
        "Mod" if !node.flag("fmod", false).ok()? => {
            arithmetic(|a, b| (b > 0).then(|| a.rem_euclid(b)))
        }
        "Equal" => test(i64::eq),
        "Less" => test(i64::lt),
        "Greater" => test(i64::gt),
        "Where" => elementwise(node, 3, input(1)?.dtype, |numbers| {
            Some(numbers[if numbers[0] == 0 { 2 } else { 1 }])
        }),
        "Gather" => gather(node),
        "Slice" => slice(node),
        "Concat" => concat(node),
        "Transpose" => {
            let order: Vec<_> =
                node.list("perm").ok()??.iter().map(|&axis| axis as isize).collect();
            input(0)?.viewed(|layout| layout.permute(&order))
        }
        "Unsqueeze" | "Squeeze" | "Reshape" => reshape(node),
        "ConstantOfShape" => {
            let element = Integers::of(node.element("value").ok()??)?;
            let [length @ 0..=64] = input(0)?.numbers[..] else { return None };
            Some(Integers {
                shape: vec![length as usize],
                numbers: element.numbers.repeat(length as usize),
                ..element
            })
        }
        _ => None,
    }
}

/// An op of so many inputs, of which the last two have one dtype.
fn elementwise(
    node: &Node,
    arity: usize,
    dtype: DType,
    op: impl Fn(&[i64]) -> Option<i64>,
) -> Option<Integers> {
    let inputs: Vec<_> =
        (0..arity).map(|place| node.known_integers(place)).collect::<Option<_>>()?;
    let length =
        inputs.iter().map(|input| input.numbers.len()).find(|&length| length != 1).unwrap_or(1);
    let broadcasts = inputs.iter().all(|input| [1, length].contains(&input.numbers.len()));
    if !broadcasts
        || inputs.iter().any(|input| input.shape.len() > 1)
        || inputs[arity - 2].dtype != inputs[arity - 1].dtype
    {
        return None;
    }
    let at = |index: usize| {
        op(&Vec::from_iter(inputs.iter().map(|input| input.numbers[index % input.numbers.len()])))
    };
    let numbers = (0..length).map(at).collect::<Option<_>>()?;
    let is_list = inputs.iter().any(|input| !input.shape.is_empty());
    Integers { dtype, shape: Vec::from_iter(is_list.then_some(length)), numbers }.cast(dtype)
}

fn first_as_a_list(node: &Node) -> Option<Integers> {
    node.axis(0, 1).ok()?;
    node.known_integers(0).filter(|list| list.shape.len() == 1)
}

fn gather(node: &Node) -> Option<Integers> {
    let list = first_as_a_list(node)?;
    let indices = node.known_integers(1)?;
    let at = |&index: &i64| Some(list.numbers[axis_in(index, list.numbers.len()).ok()?]);
    Some(Integers {
        dtype: list.dtype,
        shape: indices.shape.clone(),
        numbers: indices.numbers.iter().map(at).collect::<Option<_>>()?,
    })
}

fn slice(node: &Node) -> Option<Integers> {
    let input = node.known_integers(0)?;
    let only = |place: usize, default: Option<i64>| match node.has_input(place) {
        true => {
            <[i64; 1]>::try_from(node.known_integers(place)?.numbers).ok().map(|[number]| number)
        }
        false => default,
    };
    let axis = axis_in(only(3, Some(0))?, input.shape.len()).ok()?;
    let step = only(4, Some(1)).filter(|step| matches!(step, -1 | 1))?;
    let Taken { first, count } =
        slice_range(input.shape[axis], only(1, None)?, only(2, None)?, step);
    let lowest = if step > 0 || count == 0 { first } else { first + 1 - count } as isize;
    input.viewed(|layout| {
        let taken = layout.slice(axis as isize, Some(lowest), Some(lowest + count as isize), 1)?;
        if step > 0 { Ok(taken) } else { taken.flip(axis as isize) }
    })
}

fn concat(node: &Node) -> Option<Integers> {
    let mut all = first_as_a_list(node)?;
    for place in 1..node.input_count() {
        let next = node
            .known_integers(place)
            .filter(|next| next.shape.len() == 1 && next.dtype == all.dtype)?;
        all.numbers.extend(next.numbers);
    }
    all.shape = vec![all.numbers.len()];
    (all.numbers.len() <= MOST).then_some(all)
}

fn reshape(node: &Node) -> Option<Integers> {
    let input = node.known_integers(0)?;
    let setting = match node.list("axes").ok()? {
        Some(axes) => Some(axes.to_vec()),
        None if node.has_input(1) => Some(node.known_integers(1)?.numbers),
        None => None,
    };
    let length = input.numbers.len();
    let shape = match (node.step.op.name, setting.as_deref(), &input.shape[..]) {
        ("Unsqueeze", Some([0 | -1]), []) => vec![1],
        ("Squeeze", None | Some([0 | -1]), [1]) | ("Reshape", Some([]), [] | [1]) => Vec::new(),
        ("Reshape", Some(&[size]), _) if size == -1 || size == length as i64 && length > 0 => {
            vec![length]
        }
        ("Reshape", Some([-1, 2]), _) if length.is_multiple_of(2) => vec![length / 2, 2],
        _ => return None,
    };
    Some(Integers { shape, ..input })
}

#[test]
fn the_ends_of_a_slice_are_clamped() {
    let taken = |start, end, step| {
        let Taken { first, count } = slice_range(5, start, end, step);
        [first, count]
    };
    assert_eq!(taken(1, i64::MAX, 2), [1, 2]);
    assert_eq!(taken(-1, i64::MIN, -1), [4, 5]);
    assert_eq!(taken(9, 0, i64::MIN), [4, 1]);
    assert_eq!(taken(3, 1, 1)[1], 0);
}
