//! From text to tokens and back, with the tokenizer that belongs to the model.

mod gguf;
mod sentencepiece;
mod word_patterns;

pub use gguf::{end_ids as gguf_end_ids, named_tokens as gguf_named_tokens};

use crate::checkpoint::Checkpoint;
use crate::files::Files;
use crate::settings::{Settings, read_text, unreadable};
use anyhow::{Context, Error, Result, ensure};
use sentencepiece::SentencePiece;
use std::path::Path;
use tokenizers::ModelWrapper;

const FILE: &str = "tokenizer.json";

pub struct Tokenizer {
    /// It finds special tokens, normalizes, encodes and decodes.
    pipeline: tokenizers::Tokenizer,
    /// It encodes in place of the pipeline's model, which cannot merge by scores.
    sentencepiece: Option<SentencePiece>,
    /// What a GGUF file puts before a text. A `tokenizer.json` has that in its pipeline.
    first_id: Option<u32>,
    /// The same for after a text.
    last_id: Option<u32>,
}

impl Tokenizer {
    /// The model's tokenizer, if it has one. `vocabulary` is the count of its embeddings.
    pub fn find(files: &Files, checkpoint: &Checkpoint, vocabulary: usize) -> Result<Option<Self>> {
        let path = files.folder.join(FILE);
        let metadata = match checkpoint {
            Checkpoint::Gguf(file) => Some(&file.metadata),
            Checkpoint::Safetensors { .. } => None,
        };
        if let Some(metadata) = metadata
            && let Some(tokens) = gguf::Tokens::read(metadata)?
        {
            check_size(tokens.len(), vocabulary, &metadata.path)?;
            return Self::for_gguf(metadata, &tokens, &path).map(Some);
        }
        if !path.exists() {
            return Ok(None);
        }
        let tokenizer = Self::from_json(&path)?;
        // A token that was added without an embedding does no harm until a text has it.
        let with_added = tokenizer.pipeline.get_vocab_size(true).min(vocabulary);
        check_size(tokenizer.pipeline.get_vocab_size(false).max(with_added), vocabulary, &path)?;
        if let Some(metadata) = metadata {
            eprintln!(
                "{} has no tokenizer, so {} is used",
                metadata.path.display(),
                path.display()
            );
        }
        Ok(Some(tokenizer))
    }

    /// As [`Self::find`], for work that needs one.
    pub fn require(files: &Files, checkpoint: &Checkpoint, vocabulary: usize) -> Result<Self> {
        Self::find(files, checkpoint, vocabulary)?.with_context(|| {
            format!(
                "the model has no tokenizer, and there is no {}",
                files.folder.join(FILE).display()
            )
        })
    }

    /// The file's own tokenizer. Only where that is not implemented, or not fully stated, does a
    /// `tokenizer.json` at `beside` stand in, and only if it has the same tokens.
    fn for_gguf(metadata: &Settings, tokens: &gguf::Tokens, beside: &Path) -> Result<Self> {
        let built = gguf::build(metadata, tokens);
        let doubt = match &built {
            Ok(_) => gguf::guess(metadata)?,
            Err(error) => Some(format!("{error:#}")),
        };
        let Some(doubt) = doubt else { return built };
        if let Ok(stand_in) = Self::from_json(beside)
            && tokens.are_those_of(&stand_in.pipeline)
        {
            eprintln!("{doubt}. {} has the same tokens, so it is used", beside.display());
            return Ok(stand_in);
        }
        let built = built.context(format!("the model needs its own {FILE} beside it"))?;
        eprintln!("{doubt}, so words are cut by llama.cpp's default, which may not be the model's");
        Ok(built)
    }

    fn from_json(path: &Path) -> Result<Self> {
        let pipeline = read_text(path)?.parse::<tokenizers::Tokenizer>();
        let mut pipeline = pipeline.map_err(Error::msg).with_context(|| unreadable(path))?;
        // These are left over from whichever batch was encoded last before the file was saved.
        pipeline.with_padding(None).with_truncation(None).map_err(Error::msg)?;
        if let ModelWrapper::BPE(model) = pipeline.get_model() {
            let is_random = model.dropout.is_some_and(|share| share > 0.0);
            ensure!(!is_random, "`dropout` in {} would make tokens random", path.display());
        }
        Ok(Self { pipeline, sentencepiece: None, first_id: None, last_id: None })
    }

    /// The tokens of a whole text, with those that the model puts around one.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        let ids = self.ids(text, true)?;
        Ok(self.first_id.into_iter().chain(ids).chain(self.last_id).collect())
    }

    /// The tokens of a text that spells out all its special tokens, as a chat template does.
    pub fn encode_verbatim(&self, text: &str) -> Result<Vec<u32>> {
        self.ids(text, false)
    }

    fn ids(&self, text: &str, adds_special_tokens: bool) -> Result<Vec<u32>> {
        if let Some(sentencepiece) = &self.sentencepiece {
            return sentencepiece.encode(&self.pipeline, text);
        }
        let encoding = self.pipeline.encode(text, adds_special_tokens).map_err(Error::msg)?;
        Ok(encoding.get_ids().to_vec())
    }

    /// A function that takes the tokens of a text in turn, and gives the characters that each completes.
    /// Special tokens give none.
    pub fn decoder(&self) -> impl FnMut(u32) -> Result<String> {
        let mut stream = self.pipeline.decode_stream(true);
        move |id| {
            if let Ok(text) = stream.step(id) {
                return Ok(text.unwrap_or_default());
            }
            // The bytes before this token were not UTF-8, and the stream cannot go on after those. A
            // new one drops the space that starts its text, so it first gets a token for nothing.
            stream = self.pipeline.decode_stream(true);
            let text = stream.step(id).and_then(|_| stream.step(id)).map_err(Error::msg)?;
            Ok(format!("{}{}", char::REPLACEMENT_CHARACTER, text.unwrap_or_default()))
        }
    }
}

/// Refuses the tokenizer at `path` if its count of `tokens` shows that it is another model's.
fn check_size(tokens: usize, embeddings: usize, path: &Path) -> Result<()> {
    // Models round their count of embeddings up: Qwen2.5 has 152,064 for 151,665 tokens.
    let most_spare = (embeddings / 16).max(1024);
    ensure!(
        tokens <= embeddings && embeddings - tokens <= most_spare,
        "the tokenizer in {} has {tokens} tokens, but the model's vocabulary has {embeddings}",
        path.display()
    );
    Ok(())
}
