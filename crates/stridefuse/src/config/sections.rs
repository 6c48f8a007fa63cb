//! How multimodal RoPE deals a config's pairs out to its streams of positions.

use super::keys::Keys;
use super::table::Streams;
use crate::{Result, SectionOrder};

const KEY: &str = "mrope_section";

/// A known model deals out pairs in its own order, whatever `mrope_interleaved` says.
pub fn of(
    streams: Option<&Streams>,
    parameters: &Keys,
    pairs: usize,
) -> Result<Option<(SectionOrder, Vec<usize>)>> {
    let total = |sizes: &[usize]| sizes.iter().fold(0usize, |all, &size| all.saturating_add(size));
    let (order, sizes) = match (streams, parameters.counts(KEY)?) {
        (Some(Streams { order, count, sections: None }), _) => {
            (*order, in_turns(&vec![pairs; *count], pairs))
        }
        (Some(Streams { order, count, sections: Some(default) }), given) => {
            let sizes = given.unwrap_or_else(|| default.clone());
            let elastic = *order == SectionOrder::Interleaved && sizes.len() == *count;
            let refit = elastic && total(&sizes) != pairs;
            (*order, if refit { in_turns(&sizes, pairs) } else { sizes })
        }
        (None, Some(given)) if parameters.flag("mrope_interleaved")? == Some(true) => {
            (SectionOrder::Interleaved, given)
        }
        (None, Some(given)) => (SectionOrder::Chunked, given),
        (None, None) => return Ok(None),
    };
    if total(&sizes) != pairs {
        let error = parameters.refuse(KEY, format_args!("sections that add up to {pairs} pairs"));
        let help = format_args!("the model type's default is {sizes:?}");
        return Err(if parameters.has(KEY) { error } else { error.with_help(help) });
    }
    Ok(Some((order, sizes)))
}

/// How many pairs each stream really gets when they take turns. The others stop at their size or at
/// the end of the head, and the first takes the rest, so the sizes need not add up.
fn in_turns(sizes: &[usize], pairs: usize) -> Vec<usize> {
    let turns = |stream: usize| pairs.saturating_sub(stream).div_ceil(sizes.len());
    let others = || (1..sizes.len()).map(|stream| sizes[stream].min(turns(stream)));
    [pairs - others().sum::<usize>()].into_iter().chain(others()).collect()
}
