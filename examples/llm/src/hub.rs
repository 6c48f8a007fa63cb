//! Finds a model's files, and downloads them from the Hugging Face hub if need be.

use anyhow::{Context, Result, ensure};
use std::io::{IsTerminal, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};
use ureq::tls::{RootCerts, TlsConfig};

const FILES: [&str; 3] = ["config.json", "tokenizer.json", "model.safetensors"];

/// The folder that `model` names, or the one that holds the download of that hub name.
pub fn folder(model: &str) -> Result<PathBuf> {
    if Path::new(model).is_dir() {
        return Ok(model.into());
    }
    ensure!(is_hub_name(model), "`{model}` is neither a folder nor a hub name like `owner/model`");
    let home = env::var_os("HF_HOME").map(PathBuf::from);
    let home = home.or_else(|| Some(env::home_dir()?.join(".cache/huggingface")));
    let folder = home.context("no home folder: set HF_HOME")?.join("stridefuse").join(model);
    let hub = env::var("HF_ENDPOINT").unwrap_or_else(|_| "https://huggingface.co".into());
    for file in FILES.into_iter().filter(|file| !folder.join(file).exists()) {
        let url = format!("{hub}/{model}/resolve/main/{file}");
        download(&url, &folder, file).with_context(|| format!("cannot download {url}"))?;
    }
    Ok(folder)
}

fn is_hub_name(name: &str) -> bool {
    let is_part = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric())
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    name.split_once('/').is_some_and(|(owner, model)| is_part(owner) && is_part(model))
}

/// The file appears under its name only once it is whole.
fn download(url: &str, folder: &Path, name: &str) -> Result<()> {
    // This fails only if a provider is installed already.
    #[allow(deprecated, reason = "ring builds in seconds, and these files are no secret")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build();
    let config = ureq::Agent::config_builder().timeout_connect(Some(Duration::from_secs(30)));
    let body = config.tls_config(tls).build().new_agent().get(url).call()?.into_body();
    let size = body.content_length().map_or("?".into(), |size| format!("{:.1}", size as f64 / 1e6));

    fs::create_dir_all(folder)?;
    let (mut reader, mut file) = (body.into_reader(), tempfile::NamedTempFile::new_in(folder)?);
    // A log gets a line now and then, and a terminal one line that changes.
    let (chunk, end) =
        if std::io::stderr().is_terminal() { (1 << 20, '\r') } else { (1 << 26, '\n') };
    let mut done = 0;
    loop {
        let copied = std::io::copy(&mut reader.by_ref().take(chunk), &mut file)?;
        done += copied;
        let end = if copied < chunk { '\n' } else { end };
        eprint!("{name}: {:.1} of {size} MB{end}", done as f64 / 1e6);
        if copied < chunk {
            break;
        }
    }
    file.flush()?;
    file.persist(folder.join(name))?;
    Ok(())
}

#[test]
fn a_hub_name_cannot_leave_the_cache() {
    assert!(is_hub_name("HuggingFaceTB/SmolLM2-1.7B"));
    assert!(!["../x", "x/..", "/x", "x/y/z", "x", ""].into_iter().any(is_hub_name));
}
