//! Ops that take indices, or give them. A negative index counts from the end, and one out of range is an error.

use super::along;
use super::shapes::as_matrix;
use crate::errors::{misfit, past_limit};
use crate::limits;
use crate::run::{Node, Outcome, axis_in, shape_of};
use stridefuse::{DType, Error, ErrorKind, Result, Value};

/// The `indices` of an axis of this `length`, counted from its start. Those before it stay as they are.
fn from_the_start<'g>(node: &Node<'_, 'g>, indices: Value<'g>, length: usize) -> Result<Value<'g>> {
    if !indices.dtype().is_integer() {
        return Err(Error::new(ErrorKind::DType, "integers as indices", indices.dtype()));
    }
    let indices = indices.to::<i64>();
    let wrapped = indices + node.table(&[length as i64], &[])?;
    Ok((indices.lt(0) & wrapped.ge(0)).select(wrapped, indices))
}

pub fn gather<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let shape = node.shape(0)?;
    let axis = node.axis(0, shape.len())?;
    let x = node.input(0)?;
    if let Some(known) = node.known_integers(1)
        && node.shape(1)?.is_empty()
        && let Ok(index) = axis_in(known.numbers[0], shape[axis])
    {
        return Ok(x.slice(axis as isize, index..=index).squeeze(axis as isize));
    }
    Ok(x.take(from_the_start(node, node.input(1)?, shape[axis])?, axis as isize))
}

/// Checks the indices of `GatherElements` or `ScatterElements`, which may be shorter than the data on any other axis.
fn check_elements(data: &[usize], indices: &[usize], axis: usize) -> Result<()> {
    if data.len() == indices.len()
        && (0..data.len()).all(|each| each == axis || indices[each] <= data[each])
    {
        return Ok(());
    }
    Err(misfit(format_args!("indices within the shape {data:?}"), format_args!("{indices:?}")))
}

pub fn gather_elements<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let shape = node.shape(0)?;
    let wanted = node.shape(1)?;
    let axis = node.axis(0, shape.len())?;
    check_elements(&shape, &wanted, axis)?;
    let shorter = (0..shape.len()).filter(|&each| each != axis && wanted[each] < shape[each]);
    let x = shorter.fold(node.input(0)?, |x, each| x.slice(each as isize, ..wanted[each]));
    Ok(x.take_along(from_the_start(node, node.input(1)?, shape[axis])?, axis as isize))
}

fn adds_up(node: &Node) -> Result<bool> {
    Ok(node.choice("reduction", &["none", "add"])? == "add")
}

pub fn scatter_elements<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let shape = node.shape(0)?;
    let given = node.shape(1)?;
    let axis = node.axis(0, shape.len())?;
    check_elements(&shape, &given, axis)?;
    if node.shape(2)? != given {
        return Err(misfit(
            format_args!("updates of the shape {given:?}"),
            format_args!("{:?}", node.shape(2)?),
        )
        .into());
    }
    let indices = node.input(1)?;
    let coordinate = |each: usize| match each == axis {
        true => indices,
        false => along(node.graph().iota(DType::I64, given[each]), each, shape.len()),
    };
    let places = flat_places(node, (0..shape.len()).map(coordinate), &shape)?
        .broadcast(&given)
        .reshape([-1]);
    let flat = node.input(0)?.reshape([-1]);
    let updates = node.input(2)?.reshape([-1]);
    let result = if adds_up(node)? {
        flat.scatter_add(places, updates, 0)
    } else {
        flat.scatter(places, updates, 0)
    };
    Ok(result.named(node.label()).reshape(shape))
}

/// The row-major places of these `coordinates` among axes of these `sizes`. One that is out of range gives -1.
fn flat_places<'g>(
    node: &Node<'_, 'g>,
    coordinates: impl Iterator<Item = Value<'g>>,
    sizes: &[usize],
) -> Result<Value<'g>> {
    let mut place = node.graph().constant(DType::I64, 0);
    let mut is_inside = node.graph().constant(DType::Bool, true);
    for (coordinate, &size) in coordinates.zip(sizes) {
        let coordinate = from_the_start(node, coordinate, size)?;
        let size = node.table(&[size as i64], &[])?;
        place = place * size + coordinate;
        is_inside = is_inside & coordinate.ge(0) & coordinate.lt(size);
    }
    Ok(is_inside.select(place, -1))
}

/// The data of `GatherND` or `ScatterND` as a matrix, and the row that each tuple of indices stands for.
struct Rows<'g> {
    matrix: Value<'g>,
    numbers: Value<'g>,
    /// That of all those rows, before they are flattened.
    shape: Vec<usize>,
}

fn rows<'g>(node: &Node<'_, 'g>, batch_axes: usize) -> Result<Rows<'g>> {
    let shape = node.shape(0)?;
    let mut tuples = node.shape(1)?;
    let addressed = tuples.pop().map(|length| length.saturating_add(batch_axes));
    let fits = |&addressed: &usize| {
        addressed <= shape.len() && tuples.get(..batch_axes) == Some(&shape[..batch_axes])
    };
    let Some(addressed) = addressed.filter(fits) else {
        return Err(misfit(
            format_args!("tuples of indices into {shape:?}"),
            format_args!("{:?}", node.shape(1)?),
        ));
    };
    let indices = node.input(1)?;
    let batch = (0..batch_axes)
        .map(|axis| along(node.graph().iota(DType::I64, shape[axis]), axis, tuples.len()));
    let given =
        (0..addressed - batch_axes).map(|number| indices.slice(-1, number..=number).squeeze(-1));
    Ok(Rows {
        matrix: as_matrix(node.input(0)?, addressed)?,
        numbers: flat_places(node, batch.chain(given), &shape)?.broadcast(&tuples).reshape([-1]),
        shape: [&tuples, &shape[addressed..]].concat(),
    })
}

pub fn gather_nd<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let batch_axes = axis_in(node.int("batch_dims", 0)?, node.shape(1)?.len())?;
    let Rows { matrix, numbers, shape } = rows(node, batch_axes)?;
    Ok(matrix.gather(numbers).named(node.label()).reshape(shape))
}

pub fn scatter_nd<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let Rows { matrix, numbers, shape } = rows(node, 0)?;
    if node.shape(2)? != shape {
        return Err(misfit(
            format_args!("updates of the shape {shape:?}"),
            format_args!("{:?}", node.shape(2)?),
        )
        .into());
    }
    let updates = as_matrix(node.input(2)?, node.shape(1)?.len() - 1)?;
    let result = match adds_up(node)? {
        true => matrix.index_add(numbers, updates, 0),
        false => matrix.scatter(numbers.unsqueeze(1).broadcast(shape_of(updates)?), updates, 0),
    };
    Ok(result.named(node.label()).reshape(node.shape(0)?))
}

pub fn one_hot<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let depth = node.number(1)? as i64;
    let rank = node.shape(0)?.len() + 1;
    let axis = node.axis(-1, rank)?;
    let indices = node.input(0)?.to::<i64>().unsqueeze(axis as isize);
    let indices =
        if node.opset() >= 11 { indices.lt(0).select(indices + depth, indices) } else { indices };
    let [off, on] = node.input(2)?.split(0, [1, 1]);
    Ok(indices.eq(along(node.graph().iota(DType::I64, depth), axis, rank)).select(on, off))
}

pub fn triangle<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let [.., rows, columns] = node.shape(0)?[..] else {
        return Err(misfit("matrices", "fewer axes").into());
    };
    let graph = node.graph();
    let diagonal = graph.iota(DType::I64, columns) - graph.iota(DType::I64, rows).unsqueeze(1);
    let last_kept = node.optional(1)?.map_or(graph.constant(DType::I64, 0), |k| k.reshape(()));
    let is_kept =
        if node.flag("upper", true)? { diagonal.ge(last_kept) } else { diagonal.le(last_kept) };
    let x = node.input(0)?;
    Ok(is_kept.select(x, graph.constant(DType::U8, 0).cast(x.dtype())))
}

/// The row-major places at which input `place` is not 0.
fn true_places(node: &Node, place: usize) -> Outcome<Vec<i64>> {
    Ok((0..)
        .zip(node.floats(place)?)
        .filter(|(_, number)| *number != 0.0)
        .map(|(place, _)| place)
        .collect())
}

pub fn non_zero<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let shape = node.shape(0)?;
    let places = true_places(node, 0)?;
    if places.len() * shape.len() > 4 * limits::TABLE {
        return Err(past_limit(4 * limits::TABLE, "coordinates").into());
    }
    let mut coordinates = Vec::new();
    for (axis, &size) in shape.iter().enumerate().filter(|_| !places.is_empty()) {
        let stride = shape[axis + 1..].iter().product::<usize>() as i64;
        coordinates.extend(places.iter().map(|place| place / stride % size as i64));
    }
    Ok(node.table(&coordinates, &[shape.len(), places.len()])?)
}

pub fn compress<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let places = true_places(node, 1)?;
    let places = node.table(&places, &[places.len()])?;
    let x = node.input(0)?;
    Ok(match node.optional_int("axis")? {
        Some(axis) => x.take(places, axis_in(axis, x.rank())? as isize),
        None => x.reshape([-1]).gather(places),
    })
}
