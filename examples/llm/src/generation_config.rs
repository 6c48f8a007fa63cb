//! What a model asks of generation, in its `generation_config.json`.
//!
//! How tokens are drawn, and how many, is for the command's flags to say.

use crate::checkpoint::Checkpoint;
use crate::files::Files;
use crate::settings::Settings;
use anyhow::{Context, Result};
use std::collections::BTreeSet;

/// The settings that change even greedy tokens and are not implemented, each with the value that turns
/// it off. No token has the id -1.
const NOT_IMPLEMENTED: [(&str, f64); 21] = [
    ("bad_words_ids", 0.0),
    ("begin_suppress_tokens", 0.0),
    ("constraints", 0.0),
    ("dola_layers", 0.0),
    ("encoder_no_repeat_ngram_size", 0.0),
    ("encoder_repetition_penalty", 1.0),
    ("exponential_decay_length_penalty", 0.0),
    ("force_words_ids", 0.0),
    ("forced_bos_token_id", -1.0),
    ("forced_eos_token_id", -1.0),
    ("guidance_scale", 1.0),
    ("min_length", 0.0),
    ("min_new_tokens", 0.0),
    ("no_repeat_ngram_size", 0.0),
    ("num_beams", 1.0),
    ("penalty_alpha", 0.0),
    ("sequence_bias", 0.0),
    ("stop_strings", 0.0),
    ("suppress_tokens", 0.0),
    ("token_healing", 0.0),
    ("watermarking_config", 0.0),
];

/// The same for settings that matter only at a temperature above 0.
const NOT_IMPLEMENTED_IN_SAMPLING: [(&str, f64); 5] = [
    ("epsilon_cutoff", 0.0),
    ("eta_cutoff", 0.0),
    ("min_p", 0.0),
    ("top_h", 0.0),
    ("typical_p", 1.0),
];

/// The default is that of a model without such a file.
#[derive(Default)]
pub struct GenerationConfig {
    /// More tokens that end a text or a turn.
    pub end_ids: Vec<u32>,
    repetition_penalty: Option<f32>,
}

impl GenerationConfig {
    pub fn read(files: &Files, checkpoint: &Checkpoint, is_greedy: bool) -> Result<Self> {
        // A GGUF file stands alone, so a file beside it may be any model's.
        if let Checkpoint::Gguf(file) = checkpoint {
            let keys = &file.metadata.values;
            if keys.keys().any(|key| key.starts_with("general.sampling.")) {
                note_the_flags(&file.metadata, "general.sampling");
            }
            return Ok(Self::default());
        }
        let read = || match files.optional("generation_config.json")? {
            Some(path) => Self::from_settings(&Settings::from_json(&path)?, is_greedy),
            None => Ok(Self::default()),
        };
        read().context("cannot follow generation_config.json (--ignore-generation-config skips it)")
    }

    fn from_settings(settings: &Settings, is_greedy: bool) -> Result<Self> {
        let in_sampling = NOT_IMPLEMENTED_IN_SAMPLING.into_iter().filter(|_| !is_greedy);
        for (key, neutral) in NOT_IMPLEMENTED.into_iter().chain(in_sampling) {
            settings.refuse_unless(key, neutral)?;
        }
        if settings.get("do_sample")? == Some(true) {
            note_the_flags(settings, "do_sample");
        }
        let penalty = settings.positive("repetition_penalty")?;
        Ok(Self {
            end_ids: settings.ids("eos_token_id")?,
            repetition_penalty: penalty.map(|penalty| penalty as f32),
        })
    }

    /// The `logits`, with those of the tokens `seen` in the prompt or since made less likely.
    pub fn penalize(&self, logits: &[f32], seen: &BTreeSet<u32>) -> Vec<f32> {
        let mut logits = logits.to_vec();
        if let Some(penalty) = self.repetition_penalty {
            for &id in seen {
                let logit = &mut logits[id as usize];
                *logit = if *logit < 0.0 { *logit * penalty } else { *logit / penalty };
            }
        }
        logits
    }
}

fn note_the_flags(settings: &Settings, key: &str) {
    let setting = settings.name(key);
    eprintln!("{setting} suggests a way to sample, but --temperature, --top-k and --top-p decide");
}

#[test]
fn a_penalty_lowers_logits_of_either_sign() {
    let config = GenerationConfig { end_ids: Vec::new(), repetition_penalty: Some(2.0) };
    assert_eq!(config.penalize(&[3.0, -3.0, 3.0], &[0, 1].into()), [1.5, -6.0, 3.0]);
}
