use crate::{assert_close, assert_refused, random};
use candle_core::{DType, Result, Tensor};
use candle_nn::{ops, rotary_emb};
use stridefuse_candle::{rms_norm, rope, rope_i, rope_thd, softmax_last_dim};

type Rope = fn(&Tensor, &Tensor, &Tensor) -> Result<Tensor>;

/// Ours, then candle's.
const ROPES: [(Rope, Rope); 3] =
    [(rope, rotary_emb::rope), (rope_i, rotary_emb::rope_i), (rope_thd, rotary_emb::rope_thd)];

/// candle rounds each 16-bit step.
const FLOATS: [(DType, f64); 4] =
    [(DType::F16, 4e-3), (DType::BF16, 3e-2), (DType::F32, 1e-6), (DType::F64, 1e-14)];

#[test]
fn ropes_match_candle_on_strided_input() -> Result<()> {
    for (ours, theirs) in ROPES {
        for (dtype, tolerance) in FLOATS {
            let make = |seed, shape: &[usize]| random(seed, shape).to_dtype(dtype);
            let xs = make(0, &[2, 5, 5, 40])?.transpose(1, 2)?.narrow(3, 3, 20)?;
            for shape in [&[5, 10][..], &[9, 10], &[2, 5, 10]] {
                let cos = make(1, shape)?;
                let sin = make(2, shape)?;
                let expected = theirs(&xs.contiguous()?, &cos, &sin)?;
                assert_close(&ours(&xs, &cos, &sin)?, &expected, tolerance);
            }
        }
        let xs = random(0, (2, 5, 5, 8));
        let cos = random(1, (5, 4));
        let sin = random(2, (2, 7, 4));
        let expected = theirs(&xs, &cos.repeat((2, 1, 1))?, &sin.narrow(1, 0, 5)?.contiguous()?)?;
        assert_close(&ours(&xs, &cos, &sin)?, &expected, 1e-6);
    }
    Ok(())
}

/// The docs say which rows each side reads, so a change in candle has to show here.
#[test]
fn candle_reads_other_rows_of_long_or_mixed_batched_tables() -> Result<()> {
    let xs = random(0, (2, 5, 5, 8));
    let cos = random(1, (2, 7, 4));
    let sin = random(2, (2, 7, 4));
    let first_rows = |table: &Tensor| table.narrow(1, 0, 5)?.contiguous();
    let flattened = |table: &Tensor| table.flatten_to(1)?.narrow(0, 0, 10)?.reshape((2, 5, 4));
    for (ours, theirs) in ROPES {
        let expected = theirs(&xs, &first_rows(&cos)?, &first_rows(&sin)?)?;
        assert_close(&ours(&xs, &cos, &sin)?, &expected, 1e-6);
        let expected = ours(&xs, &flattened(&cos)?, &flattened(&sin)?)?;
        assert_close(&theirs(&xs, &cos, &sin)?, &expected, 1e-6);
        let expected = ours(&xs, &cos.get(0)?, &sin.get(0)?)?;
        assert_close(&theirs(&xs, &cos.get(0)?, &sin)?, &expected, 1e-6);
    }
    Ok(())
}

#[test]
fn rows_match_candle_on_strided_input() -> Result<()> {
    for (dtype, tolerance) in FLOATS {
        let all = random(0, (3, 37, 4)).to_dtype(dtype)?.transpose(1, 2)?;
        let alpha = random(1, 37).to_dtype(dtype)?;
        for xs in [all.get(1)?.get(2)?, all.get(2)?, all] {
            let dense = xs.contiguous()?;
            assert_close(&softmax_last_dim(&xs)?, &ops::softmax_last_dim(&dense)?, tolerance);
            for eps in [1e-5, 0.5] {
                // candle's fused kernel has no f64.
                let theirs = if dtype == DType::F64 { ops::rms_norm_slow } else { ops::rms_norm };
                let expected = theirs(&dense, &alpha, eps)?;
                assert_close(&rms_norm(&xs, &alpha, eps)?, &expected, tolerance);
            }
        }
    }
    Ok(())
}

#[test]
fn refuses_what_candle_refuses() -> Result<()> {
    let xs = random(0, (2, 3, 5, 8));
    for shape in [&[4, 4][..], &[5, 3], &[3, 5, 4], &[4]] {
        assert_refused(rope(&xs, &random(1, (5, 4)), &random(2, shape)), &["`sin`"]);
    }
    assert_refused(rms_norm(&xs, &random(1, 1), 1e-5), &["alpha"]);
    assert_refused(softmax_last_dim(&xs.to_dtype(DType::U8)?), &["u8"]);
    assert_refused(softmax_last_dim(&random(0, ())), &["axis"]);
    Ok(())
}
