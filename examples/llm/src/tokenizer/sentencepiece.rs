//! SentencePiece's way of merging characters into tokens.
//!
//! A text starts as single characters. Of all neighbours that together are a token, those whose token
//! has the highest score are merged, and the leftmost among equals, until none are left. With the
//! scores `bc` -1, `ab` -2 and `abc` -3:
//!
//! ```text
//! a b c a b   ->   a bc a b   ->   a bc ab   ->   abc ab
//! ```
//!
//! A ranked list of pairs, which is what the `tokenizers` crate takes, cannot express equal scores.
//! Llama's runs of spaces have those.

use anyhow::{Context, Result};
use std::cmp::Ordering;
use std::collections::{BTreeSet, BinaryHeap};
use tokenizers::{Model, OffsetReferential, OffsetType};

/// What stands for a space in a token.
pub const SPACE: &str = "▁";

pub struct SentencePiece {
    /// By id.
    pub scores: Vec<f32>,
    /// For a character that has no token, and none for its bytes either.
    pub unknown_id: Option<u32>,
}

/// Two neighbours that together are a token: the bytes `start..middle` and `middle..end` of a text.
struct Merge {
    score: f32,
    start: usize,
    middle: usize,
    end: usize,
}

impl SentencePiece {
    /// The `pipeline` has the tokens. It finds the special ones, and marks the spaces between them.
    pub fn encode(&self, pipeline: &tokenizers::Tokenizer, text: &str) -> Result<Vec<u32>> {
        let special_tokens = pipeline.get_added_vocabulary();
        let runs = special_tokens.extract_and_normalize(pipeline.get_normalizer(), text);
        let mut ids = Vec::new();
        for (run, _, special) in runs.get_splits(OffsetReferential::Original, OffsetType::Byte) {
            if let Some(tokens) = special {
                ids.extend(tokens.iter().map(|token| token.id));
                continue;
            }
            for piece in self.pieces(pipeline.get_model(), run) {
                ids.extend(self.ids_of(pipeline.get_model(), piece)?);
            }
        }
        Ok(ids)
    }

    /// What is left of `text` once nothing more can be merged.
    fn pieces<'a>(&self, vocabulary: &impl Model, text: &'a str) -> Vec<&'a str> {
        // The bytes at which pieces start or end. A merge removes one.
        let mut cuts: BTreeSet<_> = text.char_indices().map(|(at, _)| at).collect();
        cuts.insert(text.len());
        let merge_at = |cuts: &BTreeSet<usize>, middle: usize| {
            let start = *cuts.range(..middle).next_back()?;
            let end = *cuts.range(middle + 1..).next()?;
            let id = vocabulary.token_to_id(&text[start..end])?;
            Some(Merge { score: self.scores[id as usize], start, middle, end })
        };
        let mut queue: BinaryHeap<_> =
            cuts.iter().filter_map(|&cut| merge_at(&cuts, cut)).collect();
        while let Some(Merge { start, middle, end, .. }) = queue.pop() {
            // Either neighbour may have been merged with another since this was queued.
            if [start, middle, end].iter().all(|cut| cuts.contains(cut)) {
                cuts.remove(&middle);
                queue.extend(merge_at(&cuts, start));
                queue.extend(merge_at(&cuts, end));
            }
        }
        cuts.iter().zip(cuts.iter().skip(1)).map(|(&start, &end)| &text[start..end]).collect()
    }

    /// The token of a piece, or else those of its bytes.
    fn ids_of(&self, vocabulary: &impl Model, piece: &str) -> Result<Vec<u32>> {
        if let Some(id) = vocabulary.token_to_id(piece) {
            return Ok(vec![id]);
        }
        let bytes = piece.bytes().map(|byte| vocabulary.token_to_id(&format!("<0x{byte:02X}>")));
        let ids = bytes.collect::<Option<_>>().or_else(|| Some(vec![self.unknown_id?]));
        ids.with_context(|| format!("the tokenizer has no token for {piece:?}"))
    }
}

/// The merge to make first is the greatest.
impl Ord for Merge {
    fn cmp(&self, other: &Self) -> Ordering {
        // Adding 0 turns -0 into 0, which `total_cmp` would tell apart.
        let by_score = (self.score + 0.0).total_cmp(&(other.score + 0.0));
        by_score.then(other.start.cmp(&self.start))
    }
}

impl PartialOrd for Merge {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Merge {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Merge {}
