//! `stridefuse rope`.

use crate::args::one_of;
use crate::failure::{Failure, Result};
use crate::files::Source;
use serde_json::json;
use std::path::PathBuf;
use stridefuse::{Graph, Pairing, ResolvedRope, RopeConfig};

#[derive(clap::Args)]
pub struct Args {
    /// A Hugging Face config.json
    config: PathBuf,
    /// The layers to resolve for, such as sliding_attention, where they differ
    #[arg(long, value_name = "TYPE")]
    layer_type: Option<String>,
    /// The sequence length, for the dynamic and longrope scalings
    #[arg(long, value_name = "N")]
    length: Option<usize>,
    /// Override the model type's pairing, or give that of an unknown model type
    #[arg(long, value_parser = one_of(&["half", "interleaved"], Pairing::from_name))]
    pairing: Option<Pairing>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn execute(args: &Args) -> Result<String> {
    let source = Source::read(&args.config)?;
    let refuse = |error| Failure::in_file(&args.config, source.annotate(&error));
    let mut config = RopeConfig::from_json(&source.text).map_err(refuse)?;
    if let Some(name) = &args.layer_type {
        config = config.layer_type(name);
    }
    if let Some(length) = args.length {
        config = config.length(length);
    }
    if let Some(pairing) = args.pairing {
        config = config.pairing(pairing);
    }
    let resolved = config.resolve().map_err(refuse)?;
    Ok(if args.json { as_json(&resolved) } else { as_text(&resolved) })
}

fn as_json(resolved: &ResolvedRope) -> String {
    let sections = resolved.sections();
    json!({
        "pairing": resolved.pairing().name(),
        "head_dim": resolved.head_dim(),
        "start": resolved.start(),
        "dim": resolved.dim(),
        "scaling": resolved.scaling(),
        "attention_factor": resolved.attention_factor(),
        "inv_freq": resolved.inv_freq(),
        "sections": sections.map(|(_, sizes)| sizes),
        "section_order": sections.map(|(order, _)| order.name()),
    })
    .to_string()
}

fn as_text(resolved: &ResolvedRope) -> String {
    let start = resolved.start();
    let dim = resolved.dim();
    let head_dim = resolved.head_dim();
    let mut rows = vec![
        ("pairing", resolved.pairing().to_string()),
        ("dim", format!("{dim} (channels {start}..{} of {head_dim})", start + dim)),
        ("scaling", resolved.scaling().into()),
        ("attention factor", resolved.attention_factor().to_string()),
    ];
    if resolved.inv_freq().iter().any(|&frequency| frequency < 0.0) {
        rows.push(("direction", "backwards".into()));
    }
    rows.extend(
        resolved.sections().map(|(order, sizes)| ("sections", format!("{sizes:?}, {order}"))),
    );
    let table: String = rows.iter().map(|(name, value)| format!("{name:<18}{value}\n")).collect();
    format!("{table}\n{}", statement(resolved))
}

/// The rotation as a line of a `.sf` file, spelt by the printer of graphs.
fn statement(resolved: &ResolvedRope) -> String {
    let graph = Graph::new();
    let x = graph.input::<f32>("x", (1, resolved.head_dim()));
    let positions = match resolved.sections() {
        Some((_, sizes)) => graph.input::<i64>("positions", (sizes.len(), 1)),
        None => graph.scalar::<i64>("positions"),
    };
    graph.output("y", x.rope_at(positions, resolved.rope()));
    graph.to_string().lines().filter(|line| line.contains("rope_at(")).collect()
}
