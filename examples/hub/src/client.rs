//! Requests to the hub for one model's files.

use super::is_commit;
use super::settings::{self, Settings};
use anyhow::{Context, Result, bail, ensure};
use std::io::{IsTerminal, Read, Write};
use std::time::Duration;
use ureq::config::RedirectAuthHeaders;
use ureq::http::{Method, Request, Response, StatusCode};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body};

pub struct Client {
    agent: Agent,
    settings: Settings,
    model: String,
}

pub enum Answer {
    File(Box<Download>),
    /// The hub says that the commit has no such file.
    Absent,
    /// Any other 404, as from a mirror. It may not last, so it is not worth recording.
    NotServed,
}

/// A file whose content is still to come.
pub struct Download {
    name: String,
    url: String,
    body: Body,
}

impl Client {
    pub fn new(settings: Settings, model: &str) -> Self {
        // This fails only if a provider is installed already.
        #[allow(deprecated, reason = "ring builds in seconds")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let config = Agent::config_builder()
            .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
            .timeout_connect(Some(Duration::from_secs(30)))
            .timeout_per_read(Some(settings.timeout))
            // The hub redirects small files within itself, and large ones to hosts that must not
            // see the token.
            .redirect_auth_headers(RedirectAuthHeaders::SameHost)
            .http_status_as_error(false);
        Self { agent: config.build().new_agent(), settings, model: model.into() }
    }

    /// The commit at the tip of the model's main branch.
    pub fn main(&self) -> Result<String> {
        let url = self.url("main", "config.json");
        let commit = || {
            let response = self.send(Method::HEAD, &url)?;
            check_status(&response)?;
            let commit = header(&response, "x-repo-commit").unwrap_or_default();
            ensure!(is_commit(commit), "expected a commit in X-Repo-Commit, found {commit:?}");
            Ok(commit.into())
        };
        commit().with_context(|| format!("cannot download {url}"))
    }

    pub fn get(&self, commit: &str, name: &str) -> Result<Answer> {
        let url = self.url(commit, name);
        let answer = || {
            let response = self.send(Method::GET, &url)?;
            if response.status() == StatusCode::NOT_FOUND {
                let is_absent = header(&response, "x-error-code") == Some("EntryNotFound");
                return Ok(if is_absent { Answer::Absent } else { Answer::NotServed });
            }
            check_status(&response)?;
            ensure!(
                response.body().content_length().is_some()
                    || header(&response, "transfer-encoding") == Some("chunked"),
                "the server gave no length, so a broken download would pass for a whole one"
            );
            let body = response.into_body();
            Ok(Answer::File(Box::new(Download { name: name.into(), url: url.clone(), body })))
        };
        answer().with_context(|| format!("cannot download {url}"))
    }

    fn url(&self, revision: &str, name: &str) -> String {
        format!("{}/{}/resolve/{revision}/{name}", self.settings.endpoint, self.model)
    }

    fn send(&self, method: Method, url: &str) -> Result<Response<Body>> {
        let Settings { offline, cache, .. } = &self.settings;
        ensure!(!offline, "HF_HUB_OFFLINE is set, and the file is not in {}", cache.display());
        let mut request = Request::builder().method(method).uri(url);
        if let Some(token) = settings::token()? {
            request = request.header("authorization", format!("Bearer {token}"));
        }
        Ok(self.agent.run(request.body(())?)?)
    }
}

impl Download {
    /// Shows its progress on standard error.
    pub fn copy_to(self, file: &mut impl Write) -> Result<()> {
        let Self { name, url, body } = self;
        let megabytes = |bytes: u64| format!("{:.1}", bytes as f64 / 1e6);
        let size = body.content_length().map_or("?".into(), megabytes);
        // A log gets a line now and then, and a terminal one line that changes.
        let (chunk, end) =
            if std::io::stderr().is_terminal() { (1 << 20, '\r') } else { (1 << 26, '\n') };
        let mut reader = body.into_reader();
        let mut done = 0;
        loop {
            let copied = std::io::copy(&mut reader.by_ref().take(chunk), file)
                .with_context(|| format!("cannot download {url}"))?;
            done += copied;
            let end = if copied < chunk { '\n' } else { end };
            eprint!("{name}: {} of {size} MB{end}", megabytes(done));
            if copied < chunk {
                return Ok(());
            }
        }
    }
}

fn header<'a>(response: &'a Response<Body>, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

fn check_status(response: &Response<Body>) -> Result<()> {
    match response.status() {
        StatusCode::OK => Ok(()),
        // The hub answers alike for a private model and for one that does not exist.
        status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => bail!(
            "the server answered {status}: check the name, and for a gated or private model set \
             HF_TOKEN to a token with access"
        ),
        status => bail!("the server answered {status}"),
    }
}
