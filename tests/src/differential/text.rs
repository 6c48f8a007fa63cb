//! A case as a `.sf` file, with all but the graph in comments.

use super::{Call, Case, Form};
use crate::{Quirk, Values};
use std::fmt::{self, Debug, Display};
use std::str::FromStr;

impl Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "# threads {}", self.threads)?;
        let oracle = self.oracle();
        for call in &self.calls {
            let Call { dims, seed, form, values, quirks, plain } = call;
            let dims: Vec<_> = dims.iter().map(|(name, size)| format!("{name}={size}")).collect();
            let quirks: Vec<_> = quirks.iter().map(|quirk| format!("{quirk:?}")).collect();
            let [dims, quirks, plain] = [&dims, &quirks, plain].map(|list| list.join(","));
            writeln!(
                f,
                "# call dims:{dims} seed:{seed} form:{form:?} values:{values:?} \
                 quirks:{quirks} plain:{plain}"
            )?;
            // These follow from the line above, and are for the reader.
            for (port, layout) in oracle.iter().flat_map(|oracle| call.layouts(oracle)).flatten() {
                writeln!(f, "#   {}: {layout}", port.name())?;
            }
        }
        writeln!(f, "{}", self.graph.trim())
    }
}

impl FromStr for Case {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut case = Self { graph: String::new(), threads: 1, calls: Vec::new() };
        for line in text.lines() {
            let malformed = || format!("a malformed line: {line}");
            if let Some(threads) = line.strip_prefix("# threads ") {
                case.threads = threads.parse().map_err(|_| malformed())?;
            } else if let Some(fields) = line.strip_prefix("# call ") {
                case.calls.push(call(fields).ok_or_else(malformed)?);
            } else if !line.starts_with('#') {
                case.graph += &format!("{line}\n");
            }
        }
        if case.calls.is_empty() { Err("no `# call` line".into()) } else { Ok(case) }
    }
}

fn call(fields: &str) -> Option<Call> {
    let field = |key: &str| fields.split(' ').find_map(|field| field.strip_prefix(key));
    let list = |key: &str| Some(field(key)?.split_terminator(','));
    let dim = |dim: &str| {
        let (name, size) = dim.split_once('=')?;
        Some((name.into(), size.parse().ok()?))
    };
    Some(Call {
        dims: list("dims:")?.map(dim).collect::<Option<_>>()?,
        seed: field("seed:")?.parse().ok()?,
        form: variant(Form::ALL, field("form:")?)?,
        values: variant(Values::ALL, field("values:")?)?,
        quirks: list("quirks:")?.map(|name| variant(Quirk::ALL, name)).collect::<Option<_>>()?,
        plain: list("plain:")?.map(String::from).collect(),
    })
}

fn variant<T: Debug>(all: impl IntoIterator<Item = T>, name: &str) -> Option<T> {
    all.into_iter().find(|variant| format!("{variant:?}") == name)
}
