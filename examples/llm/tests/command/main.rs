//! The command as its users run it, on a tiny model and against a hub on loopback.

mod downloads;
mod gguf;
mod gguf_file;
mod mock_hub;
mod text;
mod tiny_model;

use std::path::Path;
use std::process::Command;

/// The command, with none of the user's settings, token or cache in reach.
fn command(home: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_stridefuse-llm"));
    command.env_clear().env("HOME", home).env("USERPROFILE", home);
    // Windows opens no socket without this.
    command.envs(std::env::var_os("SYSTEMROOT").map(|root| ("SYSTEMROOT", root)));
    command
}

#[track_caller]
fn assert_prints(command: &mut Command, expected: &str) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert_eq!(String::from_utf8_lossy(&output.stdout), expected);
}

/// Returns the message.
#[track_caller]
fn assert_fails(command: &mut Command, words: &[&str]) -> String {
    let output = command.output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(1), "{message}");
    assert!(words.iter().all(|word| message.contains(word)), "{message}");
    message
}
