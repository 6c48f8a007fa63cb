use super::{Config, Model, Session};
use crate::engine::{Engine, Fusing, Plain};
use anyhow::Result;
use candle_core::{Device, Tensor};
use std::time::Duration;

const CONFIG: &str = r#"{
    "model_type": "llama", "hidden_act": "silu", "hidden_size": 48, "num_hidden_layers": 2,
    "num_attention_heads": 6, "num_key_value_heads": 2, "max_position_embeddings": 16,
    "rms_norm_eps": 1e-5, "rope_theta": 100
}"#;

/// Every matrix has 48 columns, and the vocabulary has 48 tokens.
fn small_model() -> Result<Model> {
    let mut count = 0.0f64;
    Model::new(Config::parse(CONFIG)?, |name| {
        let shape = match name {
            _ if name.contains("norm") => vec![48],
            _ if name.contains("k_proj") || name.contains("v_proj") => vec![16, 48],
            _ => vec![48, 48],
        };
        let values = (0..shape.iter().product()).map(|_: usize| {
            count += 1.0;
            (count * count).sin() as f32 * 0.5
        });
        Ok(Tensor::from_vec(values.collect(), shape, &Device::Cpu)?)
    })
}

#[test]
fn logits_depend_neither_on_the_engine_nor_on_how_the_text_is_fed() -> Result<()> {
    let (model, ids) = (small_model()?, [3, 47, 0, 11, 11, 20, 5]);
    let logits = |engine: &dyn Engine, chunk| -> Result<Vec<f32>> {
        let (mut session, mut last) = (Session::new(&model, engine, 9)?, Vec::new());
        for ids in ids.chunks(chunk) {
            last = session.logits(ids, &mut Duration::default())?.flatten_all()?.to_vec1()?;
        }
        Ok(last)
    };
    let (expected, fusing) = (logits(&Plain, 7)?, Fusing::new(&model.config)?);
    assert!(expected.iter().any(|logit| logit.abs() > 0.5));
    for engine in [&Plain as &dyn Engine, &fusing] {
        for chunk in [1, 3, 7] {
            let found = logits(engine, chunk)?;
            assert!(found.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 1e-4), "{found:?}");
        }
    }
    Ok(())
}
