//! The tokenizer that the `tokenizer.ggml` keys of a GGUF file describe. A key that is absent has the
//! default that llama.cpp gives it.

use super::Tokenizer;
use super::sentencepiece::{SPACE, SentencePiece};
use super::word_patterns;
use crate::settings::Settings;
use anyhow::{Context, Error, Result, ensure};
use std::collections::BTreeMap;
use tokenizers::decoders::{self, byte_fallback::ByteFallback, fuse::Fuse, strip::Strip};
use tokenizers::models::bpe::{BPE, Vocab};
use tokenizers::normalizers::{self, NFC, Prepend, Replace};
use tokenizers::pre_tokenizers::split::{Split, SplitPattern};
use tokenizers::pre_tokenizers::{self, byte_level::ByteLevel};
use tokenizers::{AddedToken, SplitDelimiterBehavior};

const MODEL: &str = "tokenizer.ggml.model";
const PRE: &str = "tokenizer.ggml.pre";
const TOKENS: &str = "tokenizer.ggml.tokens";

// The values of `tokenizer.ggml.token_type`. Type 6, a byte, needs no care here.
const NORMAL: i32 = 1;
const UNKNOWN: i32 = 2;
const CONTROL: i32 = 3;
const USER_DEFINED: i32 = 4;
/// A filler for an embedding that has no token.
const UNUSED: i32 = 5;

const NOT_IMPLEMENTED: [&str; 5] = [
    "tokenizer.ggml.normalizer.lowercase",
    "tokenizer.ggml.normalizer.strip_accents",
    "tokenizer.ggml.precompiled_charsmap",
    "tokenizer.ggml.remove_extra_whitespaces",
    "tokenizer.ggml.suppress_tokens",
];

/// The tokens that end a turn even where no key says so, as in the first files of Llama 3.
const END_TOKENS: [&str; 7] = [
    "<|eot_id|>",
    "<|eom_id|>",
    "<|im_end|>",
    "<|end|>",
    "<end_of_turn>",
    "<|endoftext|>",
    "<|end_of_text|>",
];

/// A file's tokens, in the order of their ids.
pub struct Tokens<'a> {
    texts: Vec<&'a str>,
    types: Vec<i32>,
}

struct Token<'a> {
    id: u32,
    text: &'a str,
    kind: i32,
}

impl<'a> Tokens<'a> {
    /// `None` if the file has no tokenizer.
    pub fn read(metadata: &'a Settings) -> Result<Option<Self>> {
        if matches!(metadata.get(MODEL)?, None | Some("none" | "no_vocab")) {
            return Ok(None);
        }
        let Some(texts) = metadata.get::<Vec<&str>>(TOKENS)? else { return Ok(None) };
        let types = per_token(metadata, "tokenizer.ggml.token_type", texts.len(), NORMAL)?;
        Ok(Some(Self { texts, types }))
    }

    pub fn len(&self) -> usize {
        self.texts.len()
    }

    /// Whether `other` gives each ordinary token the same id.
    pub fn are_those_of(&self, other: &tokenizers::Tokenizer) -> bool {
        let mut ordinary = self.used().filter(|token| token.kind == NORMAL);
        ordinary.all(|token| other.id_to_token(token.id).is_some_and(|text| text == token.text))
    }

    fn used(&self) -> impl Iterator<Item = Token<'a>> {
        let all = (0..).zip(&self.texts).zip(&self.types);
        all.map(|((id, text), &kind)| Token { id, text, kind }).filter(|token| token.kind != UNUSED)
    }

    fn vocabulary(&self) -> Vocab {
        self.used().map(|token| (token.text.into(), token.id)).collect()
    }

    /// The id of the token that has this `role`, such as `bos`.
    fn id_of(&self, metadata: &Settings, role: &str) -> Result<Option<u32>> {
        let key = format!("tokenizer.ggml.{role}_token_id");
        let is_in_range = |id: &u32| (*id as usize) < self.len();
        match metadata.get::<i64>(&key)?.map(|id| id as u32) {
            // Some converters write -1 for a token that the model lacks.
            Some(u32::MAX) => Ok(None),
            Some(id) if is_in_range(&id) => Ok(Some(id)),
            Some(_) => metadata.expected(&key, format!("an id below {}", self.len())),
            None if metadata.get(MODEL)? == Some("llama") => {
                // SentencePiece numbers these three from 0.
                let id = ["unknown", "bos", "eos"].iter().position(|&each| each == role);
                Ok(id.map(|id| id as u32).filter(is_in_range))
            }
            None => Ok(None),
        }
    }

    /// The token with this `role`, if every text gets it.
    fn added_id(&self, metadata: &Settings, role: &str, by_default: bool) -> Result<Option<u32>> {
        if !metadata.get(&format!("tokenizer.ggml.add_{role}_token"))?.unwrap_or(by_default) {
            return Ok(None);
        }
        let id = self.id_of(metadata, role)?.with_context(|| {
            let key = metadata.name(&format!("tokenizer.ggml.{role}_token_id"));
            format!("each text gets a `{role}` token, but there is no {key}")
        })?;
        Ok(Some(id))
    }
}

/// A list with one entry for each of `count` tokens.
fn per_token<T>(metadata: &Settings, key: &str, count: usize, default: T) -> Result<Vec<T>>
where
    T: Clone + serde::de::DeserializeOwned,
{
    let list = metadata.get(key)?.unwrap_or_else(|| vec![default; count]);
    let length = list.len();
    ensure!(length == count, "{} has {length} entries for {count} tokens", metadata.name(key));
    Ok(list)
}

/// The tokens that end a text or a turn.
pub fn end_ids(metadata: &Settings) -> Result<Vec<u32>> {
    let tokens = Tokens::read(metadata)?;
    let mut ids = Vec::new();
    for role in ["eos", "eot", "eom"] {
        ids.extend(match &tokens {
            Some(tokens) => tokens.id_of(metadata, role)?,
            None => metadata.get(&format!("tokenizer.ggml.{role}_token_id"))?,
        });
    }
    let known =
        tokens.iter().flat_map(Tokens::used).filter(|token| END_TOKENS.contains(&token.text));
    ids.extend(known.map(|token| token.id));
    Ok(ids)
}

/// The special tokens, under the names that a chat template knows them by.
pub fn named_tokens(metadata: &Settings) -> Result<BTreeMap<String, String>> {
    let mut named = BTreeMap::new();
    let Some(tokens) = Tokens::read(metadata)? else { return Ok(named) };
    for (name, role) in [
        ("bos_token", "bos"),
        ("eos_token", "eos"),
        ("unk_token", "unknown"),
        ("pad_token", "padding"),
        // So GGUF spells it.
        ("sep_token", "seperator"),
        ("mask_token", "mask"),
    ] {
        if let Some(id) = tokens.id_of(metadata, role)? {
            named.insert(name.into(), tokens.texts[id as usize].into());
        }
    }
    Ok(named)
}

/// What the file leaves open, if [`build`] has to guess.
pub fn guess(metadata: &Settings) -> Result<Option<String>> {
    let is_open = metadata.get(MODEL)? == Some("gpt2") && metadata.get::<&str>(PRE)?.is_none();
    Ok(is_open.then(|| format!("{} has no `{PRE}`", metadata.path.display())))
}

pub fn build(metadata: &Settings, tokens: &Tokens) -> Result<Tokenizer> {
    for key in NOT_IMPLEMENTED {
        metadata.refuse_unless(key, 0.0)?;
    }
    let mut tokenizer = match metadata.require(MODEL)? {
        "gpt2" => byte_pairs(metadata, tokens)?,
        "llama" => sentencepiece(metadata, tokens)?,
        _ => return metadata.refuse(MODEL),
    };
    tokenizer.last_id = tokens.added_id(metadata, "eos", false)?;

    // These are found in a text as they stand, before anything else is done to it.
    let whole =
        tokens.used().filter(|token| matches!(token.kind, UNKNOWN | CONTROL | USER_DEFINED));
    let added = whole.map(|token| {
        let is_hidden = token.kind != USER_DEFINED;
        AddedToken::from(token.text, is_hidden).normalized(false)
    });
    tokenizer.pipeline.add_tokens(added).map_err(Error::msg)?;
    Ok(tokenizer)
}

/// GPT-2's kind: a text is cut into words, whose bytes are merged by a ranked list of pairs.
fn byte_pairs(metadata: &Settings, tokens: &Tokens) -> Result<Tokenizer> {
    let Some(family) = word_patterns::family(metadata.get(PRE)?.unwrap_or("default")) else {
        return metadata.refuse(PRE);
    };
    let vocabulary = tokens.vocabulary();
    let key = "tokenizer.ggml.merges";
    let mut merges = Vec::new();
    for merge in metadata.require::<Vec<&str>>(key)? {
        let pair = merge.split_once(' ').filter(|&(left, right)| {
            [left, right, &[left, right].concat()].iter().all(|&text| vocabulary.contains_key(text))
        });
        let (left, right) = pair.with_context(|| {
            format!(
                "{} has {merge:?}, which is not two tokens that make a third",
                metadata.name(key)
            )
        })?;
        merges.push((left.into(), right.into()));
    }
    let model = BPE::builder().vocab_and_merges(vocabulary, merges);
    let model = model.ignore_merges(family.prefers_whole_words).build().map_err(Error::msg)?;

    let mut steps = Vec::new();
    for &pattern in family.patterns {
        let pattern = SplitPattern::Regex(pattern.into());
        let split = Split::new(pattern, SplitDelimiterBehavior::Isolated, false);
        steps.push(split.map_err(Error::msg)?.into());
    }
    let bytes_as_characters = ByteLevel::default().add_prefix_space(false).use_regex(false);
    steps.push(bytes_as_characters.into());

    let mut pipeline = tokenizers::Tokenizer::new(model);
    let composes = metadata.get("tokenizer.ggml.normalizer.nfc")?.unwrap_or(family.composes);
    pipeline.with_normalizer(composes.then_some(NFC)).map_err(Error::msg)?;
    pipeline.with_pre_tokenizer(Some(pre_tokenizers::sequence::Sequence::new(steps)));
    pipeline.with_decoder(Some(bytes_as_characters));
    metadata.refuse_unless("tokenizer.ggml.add_space_prefix", 0.0)?;
    let first_id = tokens.added_id(metadata, "bos", family.adds_bos)?;
    Ok(Tokenizer { pipeline, sentencepiece: None, first_id, last_id: None })
}

/// Llama 2's kind: see [`SentencePiece`].
fn sentencepiece(metadata: &Settings, tokens: &Tokens) -> Result<Tokenizer> {
    metadata.refuse_unless("tokenizer.ggml.normalizer.nfc", 0.0)?;
    let mut encoding = vec![Replace::new(" ", SPACE).map_err(Error::msg)?.into()];
    let mut decoding = vec![
        Replace::new(SPACE, " ").map_err(Error::msg)?.into(),
        ByteFallback::new().into(),
        Fuse::new().into(),
    ];
    if metadata.get("tokenizer.ggml.add_space_prefix")?.unwrap_or(true) {
        encoding.push(Prepend::new(SPACE.into()).into());
        decoding.push(Strip::new(' ', 1, 0).into());
    }
    let mut pipeline = tokenizers::Tokenizer::new(BPE::new(tokens.vocabulary(), Vec::new()));
    pipeline.with_normalizer(Some(normalizers::Sequence::new(encoding))).map_err(Error::msg)?;
    pipeline.with_decoder(Some(decoders::sequence::Sequence::new(decoding)));

    let sentencepiece = SentencePiece {
        scores: per_token(metadata, "tokenizer.ggml.scores", tokens.len(), 0.0)?,
        unknown_id: tokens.id_of(metadata, "unknown")?,
    };
    let first_id = tokens.added_id(metadata, "bos", true)?;
    Ok(Tokenizer { pipeline, sentencepiece: Some(sentencepiece), first_id, last_id: None })
}
