//! `Attention` and `RotaryEmbedding`.

use super::layers::converted;
use crate::errors::misfit;
use crate::run::{Node, Outcome, shape_of, sizes_of};
use stridefuse::{DType, Pairing, Result, Value};

pub const ATTRIBUTES: &str = "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode \
    right_window_size scale softcap softmax_precision";

const MASK: usize = 3;
const PAST_KEYS: usize = 4;
const PAST_VALUES: usize = 5;
const VALID_KEYS: usize = 6;

/// Input `place` as `[batch, head, token, channel]`. With three axes, the `attribute` says how many heads the last has.
fn in_heads<'g>(node: &Node<'_, 'g>, place: usize, attribute: &str) -> Result<Value<'g>> {
    let x = node.input(place)?;
    let [batch, tokens, channels] = node.shape(place)?[..] else { return Ok(x) };
    let heads = node.count(attribute, None)?;
    Ok(x.reshape([batch, tokens, heads, channels / heads]).transpose(1, 2))
}

/// Undoes that for a result that goes with input 0.
fn like_the_input<'g>(node: &Node<'_, 'g>, y: Value<'g>) -> Result<Value<'g>> {
    let [batch, heads, tokens, channels] = sizes_of(y)?;
    Ok(if node.shape(0)?.len() == 3 {
        y.transpose(1, 2).reshape([batch, tokens, heads.saturating_mul(channels)])
    } else {
        y
    })
}

pub fn attention<'g>(node: &Node<'_, 'g>) -> Outcome<Vec<Value<'g>>> {
    let with_past = |place: usize, past: usize| -> Result<_> {
        let new = in_heads(node, place, "kv_num_heads")?;
        Ok(node.optional(past)?.map_or(new, |past| node.graph().concat(&[past, new], 2)))
    };
    let queries = in_heads(node, 0, "q_num_heads")?;
    let keys = with_past(1, PAST_KEYS)?;
    let values = with_past(2, PAST_VALUES)?;
    let [batch, heads, tokens, channels] = sizes_of(queries)?;
    let [_, key_heads, key_tokens, _] = sizes_of(keys)?;
    let [.., value_channels] = sizes_of::<4>(values)?;
    if key_heads == 0 || heads % key_heads != 0 {
        return Err(
            misfit(format_args!("a multiple of {key_heads} heads of queries"), heads).into()
        );
    }
    // The queries that share a head of keys get an axis of their own.
    let in_groups =
        |x: Value<'g>, last: usize| x.reshape([batch, key_heads, heads / key_heads, tokens, last]);
    let scale = node.optional_float("scale")?.unwrap_or((channels as f64).sqrt().recip());
    let products = in_groups(queries * scale, channels).matmul(keys.unsqueeze(2).transpose(-1, -2));
    let products = products.reshape([batch, heads, tokens, key_tokens]);
    let cap = node.float("softcap", 0.0)?;
    let capped = if cap > 0.0 { (products / cap).tanh() * cap } else { products };
    let masked = masked(node, capped)?;

    let dtype = queries.dtype();
    let is_precise = node.dtype("softmax_precision")? == Some(DType::F64);
    let common = if is_precise {
        DType::F64
    } else if values.dtype() == dtype {
        dtype
    } else {
        dtype.carrier()
    };
    let mixed = converted(in_groups(masked, key_tokens), common)
        .attend(converted(values, common).unsqueeze(2));
    let y = like_the_input(
        node,
        converted(mixed, dtype).reshape([batch, heads, tokens, value_channels]),
    )?;
    let scores = match node.int("qk_matmul_output_mode", 0)? {
        0 => products,
        1 => capped,
        2 => masked,
        _ => masked.amax(-1).eq(f64::NEG_INFINITY).select(0, masked.softmax(-1)),
    };
    Ok(vec![y, keys, values, scores])
}

/// The `scores` with the mask, and with -inf for the keys that are in the future, outside the window or padding.
fn masked<'g>(node: &Node<'_, 'g>, scores: Value<'g>) -> Result<Value<'g>> {
    let graph = node.graph();
    let shape @ [.., tokens, key_tokens] = sizes_of::<4>(scores)?;
    let mut scores = scores;
    let only_where =
        |scores: Value<'g>, is_allowed: Value<'g>| is_allowed.select(scores, f64::NEG_INFINITY);
    if let Some(mask) = node.optional(MASK)? {
        let missing =
            key_tokens.saturating_sub(shape_of(mask)?.last().copied().unwrap_or(key_tokens));
        let is_bool = mask.dtype() == DType::Bool;
        let mask = if is_bool { mask } else { converted(mask, scores.dtype()) };
        let barred = if is_bool {
            graph.constant(DType::Bool, false)
        } else {
            graph.constant(mask.dtype(), f64::NEG_INFINITY)
        };
        let mask =
            if missing > 0 { mask.pad(-1, 0, missing, barred) } else { mask }.broadcast(shape);
        scores = if is_bool { only_where(scores, mask) } else { scores + mask };
    }
    let key = graph.iota(DType::I64, key_tokens);
    let mut query = graph.iota(DType::I64, tokens).unsqueeze(1);
    if let Some(valid) = node.optional(VALID_KEYS)? {
        let valid = valid.reshape([-1, 1, 1, 1]);
        scores = only_where(scores, key.lt(valid));
        query += valid - node.table(&[tokens as i64], &[])?;
    } else if node.has_input(PAST_KEYS) {
        query += node.table(&[sizes_of::<4>(node.input(PAST_KEYS)?)?[2] as i64], &[])?;
    }
    if node.flag("is_causal", false)? {
        scores = only_where(scores, key.le(query));
    }
    for (name, distance) in [("left_window_size", query - key), ("right_window_size", key - query)]
    {
        if let most @ 0.. = node.int(name, -1)? {
            scores = only_where(scores, distance.le(most));
        }
    }
    Ok(scores)
}

pub fn rotary_embedding<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let x = in_heads(node, 0, "num_heads")?;
    let [.., channels] = sizes_of::<4>(x)?;
    let turned = if node.int("rotary_embedding_dim", 0)? == 0 {
        channels
    } else {
        node.count("rotary_embedding_dim", None)?
    };
    let table = |place: usize| -> Result<_> {
        let all = node.input(place)?;
        let rows =
            node.optional(3)?.map_or(all, |positions| all.gather(positions).named(node.label()));
        match sizes_of(rows)? {
            [_, _, pairs] if pairs == turned / 2 => Ok(rows.unsqueeze(1)),
            other => Err(misfit(
                format_args!("tables for {} pairs", turned / 2),
                format_args!("{other:?}"),
            )),
        }
    };
    let pairing =
        if node.flag("interleaved", false)? { Pairing::Interleaved } else { Pairing::Half };
    Ok(like_the_input(node, x.rope(table(1)?, table(2)?, pairing))?)
}
