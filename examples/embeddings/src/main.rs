//! Ranks lines by how near they are to a query in meaning, with a sentence encoder from its ONNX file.

use anyhow::{Context, Result, anyhow, ensure};
use clap::Parser;
use stridefuse::{Graph, Tensor, View};
use stridefuse_hub::Snapshot;
use stridefuse_onnx::{Model, Options};
use tokenizers::{Encoding, PaddingParams, Tokenizer, TruncationParams};

const MODEL: &str = "Xenova/all-MiniLM-L6-v2";
/// The model was trained on no longer texts.
const MOST_TOKENS: usize = 256;
/// A query and some lines, with the similarities that PyTorch gives.
const CASE: &str = include_str!("../../../tests/cases/onnx/embeddings.json");

/// Ranks lines by how near they are to a query in meaning. The first run downloads 91 MB.
#[derive(Parser)]
struct Args {
    /// What to look for [default: an example, with its lines]
    #[arg(requires = "lines")]
    query: Option<String>,
    /// Where to look. Only the first 256 tokens of each count
    lines: Vec<String>,
    /// Compare the example's similarities with PyTorch's, and exit 1 on a difference
    #[arg(long, conflicts_with = "query")]
    check: bool,
}

#[derive(serde::Deserialize)]
struct Case {
    query: String,
    lines: Vec<String>,
    similarities: Vec<f32>,
}

/// The tokens of some texts, each padded to the longest.
fn tokenize(snapshot: &Snapshot, texts: Vec<&str>) -> Result<Vec<Encoding>> {
    let failure = |error| anyhow!("cannot tokenize: {error}");
    let mut tokenizer =
        Tokenizer::from_file(snapshot.require("tokenizer.json")?).map_err(failure)?;
    let truncation = TruncationParams { max_length: MOST_TOKENS, ..TruncationParams::default() };
    tokenizer
        .with_padding(Some(PaddingParams::default()))
        .with_truncation(Some(truncation))
        .map_err(failure)?;
    tokenizer.encode_batch(texts, true).map_err(failure)
}

/// One of the `field`s of the tokens, as `[text, token]`.
fn matrix(texts: &[Encoding], field: fn(&Encoding) -> &[u32]) -> Result<Tensor> {
    let numbers: Vec<_> = texts.iter().flat_map(field).map(|&number| i64::from(number)).collect();
    Ok(Tensor::from_slice(&numbers, &[texts.len(), texts[0].len()])?)
}

/// The cosine between the first text and each other one. A text's embedding is the mean of its tokens' `states`.
fn cosines(states: View, mask: View) -> Result<Vec<f32>> {
    let graph = Graph::new();
    let each_token = graph.input::<f32>("states", ("texts", "tokens", "channels"));
    let counts = graph.input::<i64>("mask", ("texts", "tokens")).to::<f32>().unsqueeze(1);
    let sums = counts.matmul(each_token).squeeze(1);
    let directions = sums / (sums * sums).sum(1).sqrt();
    graph
        .output("cosines", directions.slice(0, 1..).matmul(directions.slice(0, ..1).reshape([-1])));
    Ok(graph.compile()?.eval(&[states, mask])?[0].to_vec()?)
}

fn similarities(query: &str, lines: &[String]) -> Result<Vec<f32>> {
    let snapshot = Snapshot::of(MODEL)?;
    let texts =
        tokenize(&snapshot, [query].into_iter().chain(lines.iter().map(String::as_str)).collect())?;
    let ids = matrix(&texts, Encoding::get_ids)?;
    let types = matrix(&texts, Encoding::get_type_ids)?;
    let mask = matrix(&texts, Encoding::get_attention_mask)?;

    let model = Model::open(snapshot.require("onnx/model.onnx")?, Options::new())?;
    let inputs = [
        ("input_ids", ids.view()),
        ("token_type_ids", types.view()),
        ("attention_mask", mask.view()),
    ];
    let outputs = model.run(&inputs)?;
    cosines(
        outputs.get("last_hidden_state").context("the model has other outputs")?.view(),
        mask.view(),
    )
}

fn main() -> Result<()> {
    let args = Args::parse();
    let example: Case = serde_json::from_str(CASE)?;
    let query = args.query.as_ref().unwrap_or(&example.query);
    let lines = if args.query.is_some() { &args.lines } else { &example.lines };
    let found = similarities(query, lines)?;

    let mut ranked: Vec<_> = found.iter().zip(lines).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(a.0));
    println!("{query}");
    for (similarity, line) in ranked {
        println!("{similarity:6.3}  {line}");
    }
    if args.check {
        let is_near = |(ours, theirs): (&f32, &f32)| (ours - theirs).abs() < 1e-5;
        ensure!(
            found.iter().zip(&example.similarities).all(is_near),
            "PyTorch gives {:?}",
            example.similarities
        );
        println!("These are PyTorch's similarities.");
    }
    Ok(())
}
