//! Runs a chat template with the settings, names and functions that transformers gives one.

use super::to_json::to_json;
use anyhow::Result;
use minijinja::machinery::{Token, tokenize};
use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, Error, ErrorKind, Value, context};
use std::collections::BTreeMap;
use std::fmt::Write;

/// The text of a conversation of one `message`. `tokens` are the special ones, by name.
pub fn conversation(
    source: &str,
    tokens: &BTreeMap<String, String>,
    message: &str,
) -> Result<String> {
    let syntax = SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?;
    // Jinja reads every kind of line ending as `\n`.
    let source = without_generation_tags(&source.replace("\r\n", "\n"), syntax.clone());

    let mut jinja = Environment::new();
    jinja.set_syntax(syntax);
    jinja.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    jinja.add_filter("tojson", to_json);
    jinja.add_function("raise_exception", raise_exception);
    jinja.add_function("strftime_now", strftime_now);
    for (name, text) in tokens {
        jinja.add_global(name.clone(), text.clone());
    }
    let names = context! {
        messages => vec![context! { role => "user", content => message }],
        add_generation_prompt => true,
        tools => Value::from(()),
        documents => Value::from(()),
    };
    Ok(jinja.render_str(&source, names)?)
}

/// `{% generation %}` marks the model's own words for training, and renders its body in a scope of its
/// own. That is what `{% with %}` does.
fn without_generation_tags(source: &str, syntax: SyntaxConfig) -> String {
    let mut rewritten = String::new();
    let mut copied = 0;
    let mut starts_tag = false;
    // A syntax error is left for the renderer, which says where it is.
    for (token, span) in tokenize(source, false, syntax).map_while(Result::ok) {
        if starts_tag && let Token::Ident(name @ ("generation" | "endgeneration")) = token {
            rewritten += &source[copied..span.start_offset as usize];
            rewritten += &name.replace("generation", "with");
            copied = span.end_offset as usize;
        }
        starts_tag = matches!(token, Token::BlockStart);
    }
    rewritten + &source[copied..]
}

fn raise_exception(reason: String) -> Result<(), Error> {
    Err(Error::new(ErrorKind::InvalidOperation, reason))
}

/// The local time, which Llama 3 puts in its system turn.
fn strftime_now(format: &str) -> Result<String, Error> {
    let mut text = String::new();
    write!(text, "{}", chrono::Local::now().format(format)).map_err(|_| {
        Error::new(ErrorKind::InvalidOperation, format!("{format:?} is no format of a time"))
    })?;
    Ok(text)
}

/// The right texts are those of transformers' `apply_chat_template`.
#[cfg(test)]
mod tests {
    use super::*;

    fn render(source: &str) -> Result<String> {
        let tokens = [("bos_token", "<s>"), ("eos_token", "</s>")];
        let tokens = tokens.map(|(name, text)| (name.to_owned(), text.to_owned()));
        conversation(source, &tokens.into(), " é < {{ b }} ")
    }

    #[test]
    fn a_template_gets_what_transformers_gives_it() -> Result<()> {
        let template = "\
{{ bos_token }}{{ pad_token }}
  {% for message in messages %}
    {% if tools is not none %}{% break %}{% endif %}
{{ message.role | tojson }}: {{ message['content'].strip() + eos_token }}
  {% endfor %}
{% if add_generation_prompt %}assistant:{% endif %}
";
        for template in [template.to_owned(), template.replace('\n', "\r\n")] {
            assert_eq!(render(&template)?, "<s>\n\"user\": é < {{ b }}</s>\nassistant:");
        }
        Ok(())
    }

    #[test]
    fn generation_tags_render_their_body() -> Result<()> {
        for (template, text) in [
            ("é {%- generation -%} b {%endgeneration%}\nc", "éb c"),
            ("{% set x = 1 %}{% generation %}{% set x = 2 %}{% endgeneration %}{{ x }}", "1"),
            (
                "{{ '{% generation %}' }}{% set generation = 3 %}{{ generation }}",
                "{% generation %}3",
            ),
        ] {
            assert_eq!(render(template)?, text);
        }
        Ok(())
    }

    #[test]
    fn json_is_pythons() -> Result<()> {
        for (expression, text) in [
            ("messages | tojson", r#"[{"role": "user", "content": " é < {{ b }} "}]"#),
            ("'é😀\\n' | tojson(ensure_ascii=true)", r#""\u00e9\ud83d\ude00\n""#),
            ("{'b': none, 'a': 1.0} | tojson(sort_keys=true)", r#"{"a": 1.0, "b": null}"#),
            ("{'a': [true, 2]} | tojson(separators=(',', ':'))", r#"{"a":[true,2]}"#),
            ("{'a': [1, []]} | tojson(indent=1)", "{\n \"a\": [\n  1,\n  []\n ]\n}"),
        ] {
            assert_eq!(render(&format!("{{{{ {expression} }}}}"))?, text);
        }
        Ok(())
    }

    #[test]
    fn a_template_can_ask_for_the_date() -> Result<()> {
        let date = render("{{ strftime_now('%d %b %Y') }}")?;
        chrono::NaiveDate::parse_from_str(&date, "%d %b %Y")?;
        assert!(render("{{ strftime_now('%!') }}").is_err());
        Ok(())
    }
}
