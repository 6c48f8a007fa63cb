//! Help for a word that may be mistyped.

use crate::Error;

/// `error`, with the one of the `known` words that is nearest to `word` as its help, if that is near.
/// One slip in every four characters is, so `tokns` suggests `tokens`, and `pad` does not suggest `tan`.
pub fn suggest(
    error: Error,
    word: &str,
    known: impl IntoIterator<Item = impl AsRef<str>>,
) -> Error {
    let word = word.chars().take(64).collect::<String>().to_lowercase();
    let slips = |known: &str| strsim::osa_distance(&word, &known.to_lowercase());
    let length = word.chars().count();
    let each = known.into_iter().map(|known| (slips(known.as_ref()), known));
    match each.min_by_key(|(slips, _)| *slips) {
        Some((slips, nearest)) if slips <= (length + 1) / 4 => {
            error.with_help(format_args!("the nearest is `{}`", nearest.as_ref()))
        }
        _ => error,
    }
}
