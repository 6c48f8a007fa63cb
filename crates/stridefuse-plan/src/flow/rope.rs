//! RoPE as slices, arithmetic and a concat.

use super::expand::Expander;
use super::shaped::Shaped;
use crate::body::Calc;
use stridefuse_ir::op::BinaryOp::{Add, Eq, Mul, Sub};
use stridefuse_ir::op::UnaryOp::{Cos, Sin};
use stridefuse_ir::rope::{Angles, Pairing, Rope, Rotation};
use stridefuse_ir::{DType, Extents, Result};

/// `shape` with one more axis at the end.
fn extended(shape: &[usize], size: usize) -> Extents {
    shape.iter().copied().chain([size]).collect()
}

impl Expander<'_> {
    pub(super) fn rope(
        &mut self,
        x: &Shaped,
        cos: &Shaped,
        sin: &Shaped,
        rotation: Rotation,
    ) -> Result<Shaped> {
        let last = x.layout.rank() - 1;
        let pairs = cos.shape()[cos.layout.rank() - 1];
        if pairs == 0 {
            return Ok(x.clone());
        }
        let start = rotation.start;
        let end = rotation.start + 2 * pairs;
        let turned = x.narrow(last, start, 2 * pairs);
        let interleaved = rotation.pairing == Pairing::Interleaved;
        // The first or the second channel of each pair.
        let channel = |number: usize| -> Result<Shaped> {
            Ok(match interleaved {
                true => x.with(turned.layout.slice(-1, Some(number as isize), None, 2)?),
                false => turned.narrow(last, number * pairs, pairs),
            })
        };
        let a = channel(0)?;
        let b = channel(1)?;

        let toward_a = if rotation.inverse { Add } else { Sub };
        let toward_b = if rotation.inverse { Sub } else { Add };
        let a_cos = self.binary(Mul, &a, cos)?;
        let b_sin = self.binary(Mul, &b, sin)?;
        let a_turned = self.binary(toward_a, &a_cos, &b_sin)?;
        let b_cos = self.binary(Mul, &b, cos)?;
        let a_sin = self.binary(Mul, &a, sin)?;
        let b_turned = self.binary(toward_b, &b_cos, &a_sin)?;

        let before = x.narrow(last, 0, start);
        let after = x.narrow(last, end, x.shape()[last] - end);
        if !interleaved {
            return Ok(self.concat(&[&before, &a_turned, &b_turned, &after], last));
        }
        let column = extended(a.shape(), 1);
        let a_turned = self.reshape(&a_turned, &column)?;
        let b_turned = self.reshape(&b_turned, &column)?;
        let zipped = self.concat(&[&a_turned, &b_turned], last + 1);
        let zipped = self.reshape(&zipped, turned.shape())?;
        Ok(self.concat(&[&before, &zipped, &after], last))
    }

    pub(super) fn rope_at(
        &mut self,
        x: &Shaped,
        positions: &Shaped,
        rope: &Rope,
    ) -> Result<Shaped> {
        let channels = x.shape()[x.layout.rank() - 1];
        let dim = rope.rotated(Some(channels)).unwrap_or(channels);
        if dim == 0 {
            return Ok(x.clone());
        }
        // Queries and keys at the same positions share one table.
        let dtype = self.dtype(x);
        let positions_node = self.graph[self.node].operands[1];
        let settings = Rope { dim: Some(dim), rotation: rope.rotation.start(0), ..rope.clone() };
        let key = (positions_node, dtype, settings);
        let known = self.angle_tables.get(&key).cloned();
        let both = known.map_or_else(|| self.angle_table(positions, rope, dim, dtype), Ok)?;
        let last = both.layout.rank() - 1;
        let cos = both.narrow(last, 0, dim / 2);
        let sin = both.narrow(last, dim / 2, dim / 2);
        self.angle_tables.insert(key, both);
        self.rope(x, &cos, &sin, rope.rotation)
    }

    /// For each position, the cos of each pair's angle and then the sin.
    fn angle_table(
        &mut self,
        positions: &Shaped,
        rope: &Rope,
        dim: usize,
        dtype: DType,
    ) -> Result<Shaped> {
        let frequencies: Vec<u64> =
            rope.pair_frequencies(dim).into_iter().map(f64::to_bits).collect();
        let frequencies = self.table(DType::F64, &frequencies, &[dim / 2]);
        let positions = self.pair_positions(positions, rope)?;
        let precision = if rope.angles == Angles::F32 { DType::F32 } else { DType::F64 };
        let positions = self.cast(&positions, precision)?;
        let frequencies = self.cast(&frequencies, precision)?;
        let angles = self.binary(Mul, &positions, &frequencies)?;
        let angles = self.cast(&angles, DType::F64)?;

        let mut table = |function| {
            let mut values = self.unary(function, &angles)?;
            if rope.attention_factor.0 != 1.0 {
                let factor = self.table(DType::F64, &[rope.attention_factor.0.to_bits()], &[]);
                values = self.binary(Mul, &values, &factor)?;
            }
            self.cast(&values, dtype)
        };
        // As halves of one value, the two are computed in one loop and share their range reduction.
        let cos = table(Cos)?;
        let sin = table(Sin)?;
        let last = cos.layout.rank() - 1;
        Ok(self.concat(&[&cos, &sin], last))
    }

    /// The positions with a last axis for the pairs, of size 1 unless there are sections.
    fn pair_positions(&mut self, positions: &Shaped, rope: &Rope) -> Result<Shaped> {
        let streams: Vec<u64> =
            rope.pair_streams().into_iter().map(|stream| stream as u64).collect();
        if streams.is_empty() {
            return self.reshape(positions, &extended(positions.shape(), 1));
        }
        let streams = self.table(DType::I64, &streams, &[streams.len()]);
        let column = extended(&positions.shape()[1..], 1);
        let mut chosen = self.reshape(&positions.narrow(0, 0, 1), &column)?;
        for stream in 1..positions.shape()[0] {
            let of_stream = self.reshape(&positions.narrow(0, stream, 1), &column)?;
            let stream = self.constant(DType::I64, stream as u64);
            let follows = self.calc(Calc::Binary(Eq), DType::Bool, &[&streams, &stream])?;
            chosen =
                self.calc(Calc::Select, self.dtype(&chosen), &[&follows, &of_stream, &chosen])?;
        }
        Ok(chosen)
    }
}
