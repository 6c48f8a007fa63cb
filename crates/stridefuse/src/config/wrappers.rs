//! Finds the language model in a config.

use super::keys::Keys;
use super::table::{ModelType, Row, Wrapper};
use super::value::Object;
use crate::{Error, ErrorKind, Result};

const TYPE: &str = "model_type";

/// The type of a config's language model, and that model's keys.
pub fn language_model(root: &Object, has_pairing: bool) -> Result<(ModelType, Keys<'_>)> {
    let mut keys = Keys::root(root);
    let mut name = keys.text(TYPE)?;
    // The config that has the name, and every name on the way, for errors.
    let mut named = keys.clone();
    let mut names = Vec::from_iter(name);
    loop {
        let inner;
        (keys, inner) =
            match (name.map(Row::of).transpose()?.flatten(), keys.object("text_config")?) {
                (Some(Row::Refused(reason)), _) => return Err(refusal(&names, reason)),
                (Some(Row::Wrapper(wrapper)), _) => unwrap(&wrapper, keys)?,
                (_, Some(text)) => (text.clone(), text.text(TYPE)?),
                (Some(Row::Model(model_type)), None) => return Ok((*model_type, keys)),
                (None, None) if has_pairing => return Ok((ModelType::unknown()?, keys)),
                (None, None) => {
                    let help = "give the pairing to read it anyway. The known types are those with \
                    RoPE in transformers 5.27";
                    let error = named.refuse_as(ErrorKind::ModelType, TYPE, "a known model type");
                    return Err(error.with_help(help));
                }
            };
        if inner.is_some() {
            name = inner;
            named = keys.clone();
            names.extend(inner);
        }
    }
}

/// The keys and the type of the model inside a wrapper.
fn unwrap<'a>(wrapper: &Wrapper, mut keys: Keys<'a>) -> Result<(Keys<'a>, Option<&'a str>)> {
    let place = wrapper.places.split(' ').find(|place| keys.has(place));
    let Some(mut text) = place.map(|place| keys.object(place)).transpose()?.flatten() else {
        // Older configs have the language model's keys beside the wrapper's.
        keys.entries.retain(|key, _| !wrapper.outer_keys.split(' ').any(|outer| outer == *key));
        keys.fill_from(&wrapper.defaults);
        return Ok((keys, Some(wrapper.inner)));
    };
    if wrapper.merged {
        text.fill_from(&wrapper.defaults);
    }
    let name = text.text(TYPE)?.filter(|_| !wrapper.fixed).unwrap_or(wrapper.inner);
    Ok((text, Some(wrapper.aliases.text(name)?.unwrap_or(name))))
}

fn refusal(names: &[&str], reason: &str) -> Error {
    let names: Vec<_> = names.iter().rev().map(|name| format!("{name:?}")).collect();
    Error::new(ErrorKind::Config, "a model with a RoPE that can be read", names.join(" in "))
        .about(format_args!("`{TYPE}`"))
        .with_help(reason)
}
