//! The dtype rules of every op.

use super::{Type, products};
use crate::op::{Composite, Domain, Internal, ReduceOp};
use crate::{DType, Error, ErrorKind, Op, Result};

pub fn check_domain(domain: Domain, dtype: DType) -> Result<()> {
    let expected = match domain {
        _ if domain.contains(dtype) => return Ok(()),
        _ if !Domain::Any.contains(dtype) => "a dtype that has arithmetic",
        Domain::Floats => "a float dtype",
        Domain::Integers => "an integer dtype",
        Domain::Bits => "an integer dtype or bool",
        Domain::Numbers | Domain::Any | Domain::Stored => "a float or integer dtype",
    };
    Err(Error::new(ErrorKind::DType, expected, dtype).with_help("convert it with `cast`"))
}

pub fn check_same_dtype(a: DType, b: DType) -> Result<()> {
    if a == b {
        return Ok(());
    }
    let error = Error::new(ErrorKind::DType, "operands of one dtype", format_args!("{a} and {b}"));
    Err(error.with_help("convert one with `cast`"))
}

fn are_carrier_bits(dtype: DType, bits: u64) -> bool {
    match dtype.integer_range() {
        _ if dtype.size() == 8 => true,
        Some((low, high)) => (low..=high).contains(&(bits as i64).into()),
        None => bits <= u32::MAX.into(),
    }
}

/// The dtype of the result.
pub fn dtype(op: &Op, operands: &[Type]) -> Result<DType> {
    if let Some(position) = op.integer_operand() {
        check_domain(Domain::Integers, operands[position].dtype)?;
    }
    let data = match op {
        Op::Constant(dtype, bits) if !are_carrier_bits(*dtype, *bits) => {
            let expected = format!("the bits of one {}", dtype.carrier());
            return Err(Error::new(ErrorKind::DType, expected, format_args!("{bits:#x}")));
        }
        Op::Composite(
            Composite::LeakyRelu(real) | Composite::Norm(_, real) | Composite::Var(_, real),
        ) if real.0.is_nan() => {
            return Err(Error::new(ErrorKind::Graph, "an attribute that is a number", "nan"));
        }
        Op::Bitcast(DType::Bool) => {
            let error =
                Error::new(ErrorKind::DType, "a dtype in which any bits are a value", "bool");
            return Err(error.with_help("`cast` to bool tests for a byte other than 0"));
        }
        Op::Input(dtype, _) | Op::Constant(dtype, _) | Op::Cast(dtype) | Op::Bitcast(dtype) => {
            return Ok(*dtype);
        }
        Op::Internal(Internal::Carried(dtype) | Internal::Unpacked(dtype, _)) => return Ok(*dtype),
        Op::Composite(Composite::Attend) => {
            check_domain(Domain::Floats, operands[0].dtype)?;
            return products::matmul_dtype(operands[0].dtype, operands[1].dtype);
        }
        Op::Matmul | Op::Convolution(_) => {
            return products::matmul_dtype(operands[0].dtype, operands[1].dtype);
        }
        Op::QuantizedLinear(_) => {
            return products::blocks_dtype(Some(operands[0].dtype), operands[1].dtype);
        }
        Op::Composite(Composite::Dequantize(_)) => {
            return products::blocks_dtype(None, operands[0].dtype);
        }
        Op::IotaLike(_) => return Ok(DType::I64),
        Op::Composite(Composite::Random(_)) => return Ok(DType::F32),
        Op::Iota(dtype, _) => return check_domain(op.domain(), *dtype).map(|()| *dtype),
        Op::Select if operands[0].dtype != DType::Bool => {
            let error = Error::new(ErrorKind::DType, "a bool condition", operands[0].dtype);
            return Err(error.with_help("compare it, or convert it with `cast`"));
        }
        Op::Select => &operands[1..],
        Op::Rope(_) if operands[1].dtype == operands[0].dtype.carrier() => {
            check_same_dtype(operands[1].dtype, operands[2].dtype)?;
            &operands[..1]
        }
        _ => op.data_operands(operands),
    };
    let dtype = data[0].dtype;
    let mut others =
        data.iter().enumerate().filter(|(position, _)| Some(*position) != op.integer_operand());
    others.try_for_each(|(_, operand)| check_same_dtype(dtype, operand.dtype))?;
    check_domain(op.domain(), dtype)?;
    Ok(match op {
        Op::Reduce(ReduceOp::Argmax | ReduceOp::Argmin, _) | Op::Argsort(..) | Op::TopK(..) => {
            DType::I64
        }
        _ if op.is_predicate() => DType::Bool,
        _ => dtype,
    })
}
