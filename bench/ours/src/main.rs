//! The benchmark's worker for stridefuse. It uses the public API alone, and `bench.py` drives it.

mod case;
#[path = "../../protocol.rs"]
mod protocol;
mod reference;
mod replan;

use case::Case;
use protocol::{Result, number, text};
use serde_json::json;
use std::collections::HashMap;
use stridefuse::Backend;

fn main() -> Result<()> {
    let mut cases = HashMap::new();
    let mut expected = Vec::new();
    protocol::serve(|request| {
        let id = request["id"].as_str().unwrap_or_default().to_owned();
        let unloaded = || format!("`{id}` is not loaded");
        Ok(match text(request, "op")? {
            "describe" => {
                let jits = [Backend::Avx512, Backend::Avx2, Backend::Cranelift];
                let jits = jits.into_iter().filter(|backend| backend.is_available());
                json!({
                    "backends": jits.map(Backend::name).collect::<Vec<_>>(),
                    "versions": { "stridefuse": env!("CARGO_PKG_VERSION") },
                })
            }
            "load" => {
                let (case, reply) = Case::load(request)?;
                cases.insert(id, case);
                reply
            }
            "check" => json!({ "agreement": cases.get(&id).ok_or_else(unloaded)?.check()? }),
            "time" => {
                let case = cases.get_mut(&id).ok_or_else(unloaded)?;
                json!({ "least_us": case.time(number(request, "seconds")?, request["bound"] == true)? })
            }
            "clear" => {
                cases.clear();
                json!({})
            }
            "reference" => {
                let reply;
                (expected, reply) =
                    reference::write(text(request, "graph")?, text(request, "prefix")?)?;
                reply
            }
            "compare" => {
                json!({ "error_share": reference::compare(&expected, text(request, "prefix")?)? })
            }
            "replan" => replan::measure(text(request, "graph")?, request["vary"] == "length")?,
            other => return Err(format!("no request is called `{other}`").into()),
        })
    })
}
