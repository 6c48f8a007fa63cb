//! Models by name: the hub's conventions, and servers that fail.

use crate::mock_hub::{COMMIT, Fault, MockHub};
use crate::tiny_model::{Files, TEXT, files, files_with_template};
use crate::{assert_fails, assert_prints};
use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use tempfile::TempDir;

const WEIGHTS: &str = "model.safetensors";
const GENERATION: &str = "generation_config.json";

/// A hub, and a user with an empty home folder.
struct World {
    hub: MockHub,
    home: TempDir,
}

impl World {
    fn new(files: Files) -> Self {
        Self { hub: MockHub::start(files), home: tempfile::tempdir().unwrap() }
    }

    fn command(&self) -> Command {
        let mut command = crate::command(self.home.path());
        command.env("HF_ENDPOINT", self.hub.url()).args(["--model", "tiny/model", "one"]);
        command
    }

    fn path(&self, path: &str) -> PathBuf {
        self.home.path().join(path)
    }

    fn in_cache(&self, path: &str) -> PathBuf {
        self.path(".cache/huggingface/hub/models--tiny--model").join(path)
    }

    /// The cache holds what came before the weights, and the next run fetches only the rest.
    #[track_caller]
    fn assert_recovers(&self) {
        let mut names = file_names(self.home.path());
        // Where the weights were not found, the hub has said that they are not in parts either.
        names.retain(|name| name != "model.safetensors.index.json");
        assert_eq!(names, ["config.json", "main", "tokenizer.json"]);
        self.hub.set_fault(None);
        self.hub.requests();
        assert_prints(&mut self.command(), TEXT);
        let is_new = |path: &str| path.ends_with(WEIGHTS) || path.ends_with(GENERATION);
        assert!(self.hub.requests().iter().all(|request| is_new(&request.path)));
    }
}

/// The files at any depth, sorted.
fn file_names(folder: &Path) -> Vec<String> {
    let mut names = Vec::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        match entry.path().is_dir() {
            true => names.extend(file_names(&entry.path())),
            false => names.push(entry.file_name().into_string().unwrap()),
        }
    }
    names.sort();
    names
}

fn write(path: PathBuf, content: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

#[test]
fn a_download_lands_in_the_hubs_cache_and_is_reused() {
    for (variable, cache) in [
        ("UNRELATED", ".cache/huggingface/hub"),
        ("XDG_CACHE_HOME", "set/huggingface/hub"),
        ("HF_HOME", "set/hub"),
        ("HF_HUB_CACHE", "set"),
    ] {
        let world = World::new(files());
        assert_prints(world.command().env(variable, world.path("set")), TEXT);
        let model = world.path(cache).join("models--tiny--model");
        assert_eq!(fs::read_to_string(model.join("refs/main")).unwrap(), COMMIT);
        for (name, content) in files() {
            assert_eq!(fs::read(model.join("snapshots").join(COMMIT).join(name)).unwrap(), content);
        }
        world.hub.requests();
        assert_prints(world.command().env(variable, world.path("set")), TEXT);
        assert!(world.hub.requests().is_empty());
    }
}

#[test]
fn the_home_folder_and_variables_are_expanded_in_paths() {
    for (variable, value, cache) in [
        ("HF_HOME", "~/set", "set/hub"),
        ("HF_HUB_CACHE", "~/set", "set"),
        ("XDG_CACHE_HOME", "${HOME}/set", "set/huggingface/hub"),
    ] {
        let world = World::new(files());
        assert_prints(world.command().current_dir(&world.home).env(variable, value), TEXT);
        assert!(world.path(cache).join("models--tiny--model").exists(), "{variable}");
    }
}

#[cfg(unix)]
#[test]
fn what_another_client_cached_is_used() {
    let world = World::new(Files::new());
    let snapshot = world.in_cache("snapshots").join(COMMIT);
    fs::create_dir_all(&snapshot).unwrap();
    write(world.in_cache("refs/main"), COMMIT);
    for (blob, (name, content)) in files().into_iter().enumerate() {
        write(world.in_cache(&format!("blobs/{blob}")), content);
        std::os::unix::fs::symlink(format!("../../blobs/{blob}"), snapshot.join(name)).unwrap();
    }
    assert_prints(&mut world.command(), TEXT);
    assert!(world.hub.requests().is_empty());
}

#[test]
fn files_of_two_revisions_never_mix() {
    let world = World::new(files());
    let old = "a".repeat(40);
    write(world.in_cache("refs/main"), &old);
    write(world.in_cache(&format!("snapshots/{old}/config.json")), &files()["config.json"]);
    assert_fails(&mut world.command(), &["tokenizer.json", &old]);
    fs::remove_file(world.in_cache("refs/main")).unwrap();
    assert_prints(&mut world.command(), TEXT);
}

#[test]
fn offline_makes_no_request() {
    let world = World::new(files_with_template(Some("two")));
    let offline = |value| {
        let mut command = world.command();
        command.env("HF_HUB_OFFLINE", value);
        command
    };
    for value in ["1", "true"] {
        assert_fails(&mut offline(value), &["HF_HUB_OFFLINE", "config.json"]);
    }
    assert!(world.hub.requests().is_empty());
    assert_prints(&mut offline("0"), TEXT);
    world.hub.requests();
    assert_prints(&mut offline("1"), TEXT);
    // A template that is not cached yet must not pass for none.
    assert_fails(offline("1").arg("--chat"), &["HF_HUB_OFFLINE", "tokenizer_config.json"]);
    assert!(world.hub.requests().is_empty());
    assert_prints(world.command().arg("--chat"), "three café\n");
    assert_prints(offline("1").arg("--chat"), "three café\n");
}

#[test]
fn the_absence_of_a_template_is_cached_too() {
    let world = World::new(files());
    assert_prints(world.command().arg("--chat"), TEXT);
    assert_prints(world.command().arg("--chat").env("HF_HUB_OFFLINE", "1"), TEXT);
}

#[test]
fn the_token_is_sent() {
    for (variable, value, expected) in [
        ("HF_TOKEN", "given", Some("Bearer given")),
        ("HF_TOKEN", "", Some("Bearer saved")),
        ("HF_TOKEN_PATH", "elsewhere", Some("Bearer moved")),
        ("HF_TOKEN_PATH", "nowhere", None),
        ("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1", None),
    ] {
        let world = World::new(files());
        write(world.path(".cache/huggingface/token"), "saved\n");
        write(world.path("elsewhere"), "moved");
        assert_prints(world.command().current_dir(&world.home).env(variable, value), TEXT);
        let requests = world.hub.requests();
        assert!(requests.iter().any(|request| request.path.ends_with(WEIGHTS)));
        for request in requests {
            assert_eq!(request.authorization.as_deref(), expected, "{request:?}");
        }
    }
}

#[test]
fn the_token_stays_with_the_hub() {
    let world = World::new(files());
    world.hub.set_fault(Some((WEIGHTS, Fault::OtherHost)));
    assert_prints(world.command().env("HF_TOKEN", "given"), TEXT);
    let last = world.hub.requests().into_iter().rfind(|each| each.path.ends_with(WEIGHTS)).unwrap();
    assert!(last.host.starts_with("localhost") && last.authorization.is_none(), "{last:?}");
}

#[test]
fn bad_settings_are_named() {
    let world = World::new(files());
    for value in ["soon", "0", "-1"] {
        let name = "HF_HUB_DOWNLOAD_TIMEOUT";
        assert_fails(world.command().env(name, value), &[name, value]);
    }
    let message = assert_fails(world.command().env("HF_TOKEN", "top\nsecret"), &["HF_TOKEN"]);
    assert!(!message.contains("secret"), "{message}");
}

#[test]
fn a_bad_first_answer_stores_nothing() {
    for (fault, word) in [
        (Fault::Silent, "timeout"),
        (Fault::Status(401), "HF_TOKEN"),
        (Fault::Status(404), "404"),
        (Fault::Commit("../../outside"), "X-Repo-Commit"),
    ] {
        let world = World::new(files());
        world.hub.set_fault(Some(("config.json", fault)));
        assert_fails(world.command().env("HF_HUB_DOWNLOAD_TIMEOUT", "2"), &["config.json", word]);
        assert!(file_names(world.home.path()).is_empty());
    }
}

#[test]
fn a_failed_download_leaves_nothing() {
    for (fault, word) in [
        (Fault::Silent, "timeout"),
        (Fault::StallsHalfway, "timeout"),
        (Fault::ClosesHalfway, "cannot download"),
        (Fault::ClosesHalfwayWithNoLength, "no length"),
        (Fault::Status(500), "500"),
        (Fault::Status(404), "has no"),
    ] {
        let world = World::new(files());
        world.hub.set_fault(Some((WEIGHTS, fault)));
        assert_fails(world.command().env("HF_HUB_DOWNLOAD_TIMEOUT", "2"), &[WEIGHTS, word]);
        world.assert_recovers();
    }
}

#[test]
fn a_killed_download_leaves_nothing() {
    // Half of this is enough for a line of progress, which shows that the file is being written.
    let mut large = files();
    large.insert(WEIGHTS, vec![0; 130 << 20]);
    let mut world = World::new(large);
    world.hub.set_fault(Some((WEIGHTS, Fault::StallsHalfway)));
    let mut child = world.command().stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
    let is_under_way = lines.any(|line| line.unwrap().starts_with(WEIGHTS));
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(is_under_way);
    world.hub = MockHub::start(files());
    world.assert_recovers();
}
