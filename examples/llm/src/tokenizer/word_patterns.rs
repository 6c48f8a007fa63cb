//! How byte-pair tokenizers cut a text into words, within which alone tokens are merged.
//!
//! A GGUF file only names its way, in `tokenizer.ggml.pre`. The patterns are those in the
//! `tokenizer.json` of the models that the names stand for.

/// The models that treat a text alike.
pub struct Family {
    /// Each cuts the pieces of the one before it, at both ends of every match.
    pub patterns: &'static [&'static str],
    /// Whether a word that is a token stays whole, even if no merges lead to it.
    pub prefers_whole_words: bool,
    /// Whether a text starts with the `bos` token, where the file does not say.
    pub adds_bos: bool,
    /// Whether a text is put in Unicode's composed form, NFC, where the file does not say.
    pub composes: bool,
}

const GPT_2: &str = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+";

const LLAMA_3: &str = concat!(
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}",
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+",
);

/// As Llama 3, with each digit on its own.
const QWEN_2: &str = concat!(
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}",
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+",
);

/// A capital after a small letter starts a new word.
const TEKKEN: &str = concat!(
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+",
    r"|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*",
    r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+",
);

const DIGIT: &str = r"\p{N}";

/// Chinese and Korean characters, and the scripts that lie before them in Unicode.
const ASIAN: &str = r"[\x{800}-\x{9FA5}\x{AC00}-\x{D7FF}]+";

/// The family with this name in `tokenizer.ggml.pre`, if it is implemented.
pub fn family(name: &str) -> Option<Family> {
    let plain = |patterns| Family {
        patterns,
        prefers_whole_words: false,
        adds_bos: false,
        composes: false,
    };
    let like_llama_3 =
        |patterns| Family { prefers_whole_words: true, adds_bos: true, ..plain(patterns) };
    Some(match name {
        "default" => plain(&[r"[\p{P}$+<=>^~|]+", GPT_2, r"\p{N}+", "[0-9]{3}"]),
        "gpt-2" | "phi-2" | "mpt" | "olmo" | "mellum" | "trillion" => plain(&[GPT_2]),
        "smollm" | "starcoder" | "refact" | "command-r" | "codeshell" | "exaone" | "minerva-7b" => {
            plain(&[DIGIT, GPT_2])
        }
        "llama-bpe" | "llama3" | "llama-v3" | "falcon3" => like_llama_3(&[LLAMA_3]),
        "dbrx" | "smaug-bpe" => plain(&[LLAMA_3]),
        "qwen2" | "deepseek-r1-qwen" => Family { composes: true, ..plain(&[QWEN_2]) },
        "stablelm2" | "megrez" => plain(&[QWEN_2]),
        "tekken" => like_llama_3(&[TEKKEN]),
        "deepseek-coder" => plain(&[r"[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", ASIAN, DIGIT]),
        _ => return None,
    })
}
