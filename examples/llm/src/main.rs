//! Generates text with a Llama-style model, whose whole forward pass is one stridefuse graph.

mod chat;
mod check;
mod checkpoint;
mod files;
mod generation_config;
mod gguf;
mod measure;
mod model;
mod sampler;
mod settings;
#[cfg(test)]
mod tests;
mod tokenizer;

use anyhow::{Result, ensure};
use checkpoint::Checkpoint;
use clap::{Parser, value_parser};
use files::Files;
use generation_config::GenerationConfig;
use model::{Model, Session};
use sampler::{Sampler, Sampling};
use std::collections::BTreeSet;
use std::io::{Write, stdout};
use std::path::PathBuf;
use stridefuse::{Backend, Options};
use tokenizer::Tokenizer;

/// What `--tokens` is by default.
const TOKENS: usize = 64;

/// Generates text with a Llama-style model, whose whole forward pass is one stridefuse graph.
#[derive(Parser)]
struct Arguments {
    /// The text to continue.
    #[arg(default_value = "The capital of France is")]
    prompt: String,
    /// A name on the Hugging Face hub, a folder with config.json and safetensors files, or a GGUF
    /// file. Of a split GGUF file, name any part.
    #[arg(long, default_value = "HuggingFaceTB/SmolLM2-135M-Instruct")]
    model: String,
    /// The most tokens to generate [default: 64, or as many as the context has room for]
    #[arg(long, value_parser = value_parser!(u32).range(1..))]
    tokens: Option<u32>,
    /// Send the prompt as a user's message, through the model's chat template (as ChatML if it has
    /// none).
    #[arg(long)]
    chat: bool,
    #[command(flatten)]
    sampling: Sampling,
    /// Do not read generation_config.json, with its end tokens and its repetition penalty.
    #[arg(long)]
    ignore_generation_config: bool,
    /// The most threads to use [default: one for each core]
    #[arg(long, value_parser = value_parser!(u16).range(1..))]
    threads: Option<u16>,
    /// The back end: auto, avx512, avx2 or cranelift.
    #[arg(long, default_value = "auto", value_parser = |name: &str| Backend::from_name(name).ok_or("no such back end"))]
    backend: Backend,
    /// Multiply by quantized weights in f32, which leaves the activations unrounded.
    #[arg(long)]
    dequantize: bool,
    /// Compare greedy tokens with a file of cases (by default PyTorch's for the default model), and
    /// exit 1 on a difference.
    #[arg(long, value_name = "CASES.jsonl", group = "job")]
    check: Option<Option<PathBuf>>,
    /// Print the model's perplexity on a text file.
    #[arg(long, value_name = "FILE", group = "job")]
    perplexity: Option<PathBuf>,
    /// Time a prompt and the tokens that follow it.
    #[arg(long, group = "job")]
    bench: bool,
    /// Print the figures of --bench as JSON.
    #[arg(long, requires = "bench")]
    json: bool,
    /// Time the same on each back end.
    #[arg(long, group = "job")]
    compare: bool,
    /// The length of the prompt that is timed.
    #[arg(long, default_value_t = 256, value_parser = value_parser!(u32).range(1..))]
    prefill: u32,
    /// How many runs a time is the best of.
    #[arg(long, default_value_t = 5, value_parser = value_parser!(u32).range(1..))]
    rounds: u32,
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let files = Files::open(&arguments.model)?;
    let checkpoint = Checkpoint::open(&files)?;
    let mut model = Model::load(&checkpoint)?;
    model.dequantizes = arguments.dequantize;
    let options =
        Options::new().backend(arguments.backend).threads(arguments.threads.map_or(0, usize::from));
    let trial = measure::Trial {
        prefill: arguments.prefill as usize,
        decode: arguments.tokens.map_or(TOKENS, |tokens| tokens as usize),
        rounds: arguments.rounds,
    };

    if let Some(cases) = &arguments.check {
        let tokenizer = Tokenizer::find(&files, &checkpoint, model.vocabulary())?;
        check::run(&model, &options, tokenizer.as_ref(), cases.as_deref())?;
    } else if let Some(file) = &arguments.perplexity {
        let tokenizer = Tokenizer::require(&files, &checkpoint, model.vocabulary())?;
        let ids = tokenizer.encode(&settings::read_text(file)?)?;
        let perplexity = measure::perplexity(&model, &ids, options)?;
        writeln!(stdout(), "{perplexity:.4}")?;
    } else if arguments.bench {
        let (speeds, _) = measure::speeds(&model, trial, options)?;
        let prefill = speeds.prefill_tokens_per_s;
        let decode = speeds.decode_tokens_per_s;
        let line = match arguments.json {
            true => serde_json::to_string(&speeds)?,
            false => format!("Tokens a second: {prefill:.1} in prefill, and {decode:.1} in decode"),
        };
        writeln!(stdout(), "{line}")?;
    } else if arguments.compare {
        measure::compare(&model, trial, &options)?;
    } else {
        generate(&files, &checkpoint, &model, options, &arguments)?;
    }
    Ok(())
}

fn generate(
    files: &Files,
    checkpoint: &Checkpoint,
    model: &Model,
    options: Options,
    arguments: &Arguments,
) -> Result<()> {
    let tokenizer = Tokenizer::require(files, checkpoint, model.vocabulary())?;
    let generation = match arguments.ignore_generation_config {
        true => GenerationConfig::default(),
        false => GenerationConfig::read(files, checkpoint, arguments.sampling.is_greedy())?,
    };
    let mut ids = match arguments.chat {
        true => chat::encode(files, checkpoint, &tokenizer, &arguments.prompt)?,
        false => tokenizer.encode(&arguments.prompt)?,
    };
    let context = model.config.context;
    let most_tokens = most_tokens(arguments.tokens, ids.len(), context)?;
    let mut session = Session::new(model, context.min(ids.len() + most_tokens), options)?;
    let mut sampler = Sampler::new(arguments.sampling, model.vocabulary())?;
    let mut decode = tokenizer.decoder();
    let mut stdout = stdout();
    if !arguments.chat {
        write!(stdout, "{}", arguments.prompt)?;
        // Llama 2's decoder drops the space at the start of a text, so it has to see that the
        // first new token is not the start.
        for &id in &ids {
            decode(id)?;
        }
    }
    let mut seen = BTreeSet::new();
    for _ in 0..most_tokens {
        stdout.flush()?;
        let logits = session.feed(&ids)?;
        seen.extend(ids);
        let id = sampler.draw(&generation.penalize(logits, &seen))?;
        if model.config.end_ids.contains(&id) || generation.end_ids.contains(&id) {
            return Ok(writeln!(stdout)?);
        }
        write!(stdout, "{}", decode(id)?)?;
        ids = vec![id];
    }
    writeln!(stdout)?;
    if arguments.tokens.is_none() && most_tokens < TOKENS {
        eprintln!("the text has filled the model's context of {context} tokens");
    }
    Ok(())
}

/// How many tokens may follow a `prompt` of this length, if the user has `asked` for a count or not.
fn most_tokens(asked: Option<u32>, prompt: usize, context: usize) -> Result<usize> {
    ensure!(
        prompt <= context,
        "the model takes {context} tokens at most, and the prompt has {prompt}"
    );
    // The last token is printed but never fed to the model, so it needs no room.
    let room = context - prompt + 1;
    let Some(asked) = asked.map(|asked| asked as usize) else { return Ok(room.min(TOKENS)) };
    ensure!(
        asked <= room,
        "the model takes {context} tokens at most, not {}: after this prompt, --tokens can be {room}",
        prompt + asked
    );
    Ok(asked)
}
