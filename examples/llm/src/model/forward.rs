//! The whole forward pass as one graph, for a prompt and for a single token alike.

use super::weights::{EMBEDDINGS, HEAD};
use super::{Config, Model};
use anyhow::{Context, Result};
use stridefuse::{BlockFormat, Graph, Rope, Value};

/// From the `ids` of some tokens and their `positions` to the `logits` of the next. `slots` count all
/// tokens so far.
pub fn graph(model: &Model, rope: &Rope) -> Result<Graph> {
    let graph = Graph::new();
    let ids = graph.input::<u32>("ids", ["tokens"]);
    let positions = graph.input::<u32>("positions", ["tokens"]);
    let slots = graph.input::<u32>("slots", ["length"]);
    let pass = Pass { model, graph: &graph, rope, positions };

    // With a window of 3, the token at position 5 sees the slots 3, 4 and 5. The subtraction wraps
    // for later slots, which puts them outside any window.
    let is_past = slots.le(positions.unsqueeze(1));
    let is_in_window = |size: usize| (positions.unsqueeze(1) - slots).lt(size as u32);

    let embeddings = pass.weight(EMBEDDINGS)?;
    let mut x = floats((embeddings.0.gather(ids), embeddings.1));
    for layer in 0..model.config.layers {
        let name = |part: &str| format!("blk.{layer}.{part}");
        let is_visible = model.config.window_of(layer).map_or(is_past, is_in_window);
        x += pass.attention(pass.norm(x, &name("attn_norm"))?, is_visible, name)?;
        let normed = pass.norm(x, &name("ffn_norm"))?;
        let gated = pass.linear(normed, &name("ffn_gate"))?.silu()
            * pass.linear(normed, &name("ffn_up"))?;
        x += pass.linear(gated, &name("ffn_down"))?;
    }
    let last = pass.norm(x.slice(0, -1..).reshape((1, model.config.hidden)), "output_norm")?;
    let head = if pass.has("output") { pass.weight(HEAD)? } else { embeddings };
    graph.output("logits", pass.product(last, head).squeeze(0));
    Ok(graph)
}

/// A tensor of the model as an input, with the format of its blocks if it has any.
type Weight<'g> = (Value<'g>, Option<BlockFormat>);

fn floats((values, format): Weight) -> Value {
    format.map_or_else(|| values.to::<f32>(), |format| values.dequantize(format))
}

struct Pass<'g> {
    model: &'g Model<'g>,
    graph: &'g Graph,
    rope: &'g Rope,
    positions: Value<'g>,
}

impl<'g> Pass<'g> {
    fn has(&self, module: &str) -> bool {
        self.model.weights.contains_key(&format!("{module}.weight"))
    }

    fn weight(&self, name: &str) -> Result<Weight<'g>> {
        let weight =
            self.model.weights.get(name).with_context(|| format!("the model has no `{name}`"))?;
        let view = weight.view();
        Ok((self.graph.input_of(view.dtype(), name, view.shape()), weight.format))
    }

    fn norm(&self, x: Value<'g>, module: &str) -> Result<Value<'g>> {
        Ok(x.rms_norm(floats(self.weight(&format!("{module}.weight"))?), self.model.config.eps))
    }

    fn product(&self, x: Value<'g>, weight: Weight<'g>) -> Value<'g> {
        match weight {
            (blocks, Some(format)) if !self.model.dequantizes => x.quantized_linear(blocks, format),
            _ => x.matmul(floats(weight).transpose(0, 1)),
        }
    }

    fn linear(&self, x: Value<'g>, module: &str) -> Result<Value<'g>> {
        let y = self.product(x, self.weight(&format!("{module}.weight"))?);
        Ok(self.weight(&format!("{module}.bias")).map_or(y, |bias| y + floats(bias)))
    }

    /// `is_visible` is `[tokens, length]`.
    fn attention(
        &self,
        x: Value<'g>,
        is_visible: Value<'g>,
        name: impl Fn(&str) -> String,
    ) -> Result<Value<'g>> {
        let Config { heads, kv_heads, head, score_scale, .. } = self.model.config;
        let project = |part: &str, heads: usize| -> Result<Value<'g>> {
            let y = self.linear(x, &name(part))?.reshape(("tokens", heads, head));
            let norm = name(&format!("{part}_norm"));
            Ok(if self.has(&norm) { self.norm(y, &norm)? } else { y }.transpose(0, 1))
        };
        // The new rows go straight into the cache, which is then read where it lies.
        let remember = |part: &str, rows: Value<'g>| {
            let cache = self.graph.input::<f32>(&name(part), (kv_heads, "capacity", head));
            let filled = cache.scatter(self.positions.reshape((1, "tokens", 1)), rows, 1);
            self.graph.store(cache, filled);
            filled.slice_between(1, 0, "length").reshape((kv_heads, 1, "length", head))
        };
        let queries = project("attn_q", heads)?.rope_at(self.positions, self.rope) * score_scale;
        let keys =
            remember("keys", project("attn_k", kv_heads)?.rope_at(self.positions, self.rope));
        let values = remember("values", project("attn_v", kv_heads)?);

        let queries = queries.reshape((kv_heads, heads / kv_heads, "tokens", head));
        let scores = is_visible.select(queries.matmul(keys.transpose(2, 3)), f32::NEG_INFINITY);
        let weights = (scores - scores.amax(-1)).exp();
        // Unlike a long `sum`, a product stays the same bits however many zeros follow. So a token gets
        // the same result wherever its text is cut into pieces.
        let totals = weights.matmul(self.graph.constant(x.dtype(), 1).broadcast(("length", 1)));
        let mixed = (weights.matmul(values) / totals).permute([2, 0, 1, 3]);
        self.linear(mixed.reshape(("tokens", heads * head)), &name("attn_output"))
    }
}
