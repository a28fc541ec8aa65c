//! Finds the user's login for a registry, where Docker or Podman keeps it.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use stockade_sandbox::sys::Poll;

use super::Environment;
use crate::error::{Result, quoted};
use crate::progress::{Progress, TICK};
use crate::reference::Name;
use crate::source::login::{Login, Saved, saved_login};

/// Of a file, and of a helper's answer.
const MAX_BYTES: u64 = 4 << 20;
/// A helper may ask a person to unlock a keyring.
const HELPER_PATIENCE: Duration = Duration::from_secs(120);
/// What a helper prints when it has nothing for the server.
const NOT_FOUND: &str = "credentials not found in native keychain";
/// In place of a user's name, it says that the secret is an identity token.
const TOKEN_USER: &str = "<token>";

pub(super) struct Credentials {
    pub login: Option<Login>,
    /// Sentences on where it came from, or why there is none, each with a space after it.
    pub story: String,
}

/// A broken file or helper does not stop a pull that needs no login. It is named if the registry refuses.
pub(super) fn find(name: &Name, environment: Environment, progress: &Progress) -> Result<Credentials> {
    let mut story = String::new();
    for file in files(environment) {
        let saved = read(&file).and_then(|json| saved_login(&json, &name.registry, &name.repository));
        let Saved { helper, login } = saved.unwrap_or_else(|cause| {
            story += &format!("{} cannot be used: {cause}. ", file.display());
            Saved { helper: None, login: None }
        });
        let helped =
            helper.and_then(|(program, server)| match ask(&program, &server, environment, progress) {
                Ok(login) => Some((login?, program)),
                Err(cause) => {
                    story += &format!("{program}, which {} names, failed: {cause}. ", file.display());
                    None
                }
            });
        progress.check()?;
        if let Some((login, place)) = helped.or_else(|| Some((login?, file.display().to_string()))) {
            return Ok(Credentials {
                login: Some(login),
                story: format!("{story}The login was that from {place}. "),
            });
        }
    }
    Ok(Credentials { login: None, story: story + "No login for it is saved. " })
}

fn files(environment: Environment) -> Vec<PathBuf> {
    let below = |variable, rest| environment.get(variable).map(|folder| Path::new(folder).join(rest));
    let files = [
        environment.get("REGISTRY_AUTH_FILE").map(PathBuf::from),
        below("DOCKER_CONFIG", "config.json").or_else(|| below("HOME", ".docker/config.json")),
        below("XDG_RUNTIME_DIR", "containers/auth.json"),
        below("XDG_CONFIG_HOME", "containers/auth.json")
            .or_else(|| below("HOME", ".config/containers/auth.json")),
    ];
    files.into_iter().flatten().collect()
}

/// One that is missing is empty.
fn read(path: &Path) -> Result<Vec<u8>, String> {
    let mut json = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAX_BYTES).read_to_end(&mut json));
    stockade_journal::found(read).map(|_| json).map_err(|error| error.to_string())
}

fn ask(
    program: &str,
    server: &str,
    environment: Environment,
    progress: &Progress,
) -> Result<Option<Login>, String> {
    let output = run(program, server, environment, progress).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => "it is not on the PATH".into(),
        _ => error.to_string(),
    })?;
    // A caller that ignores `SIGCHLD` gets no exit status, so only the output counts.
    let answer: Value = serde_json::from_slice(&output).unwrap_or_default();
    let text = String::from_utf8_lossy(&output);
    match (answer["Username"].as_str().unwrap_or_default(), answer["Secret"].as_str()) {
        (_, Some("")) => Ok(None),
        (TOKEN_USER, Some(token)) => Ok(Some(Login::IdentityToken(token.into()))),
        (user, Some(password)) => Ok(Some(Login::Password { user: user.into(), password: password.into() })),
        _ if text.contains(NOT_FOUND) => Ok(None),
        // What was meant as an answer may hold the secret.
        _ if text.contains('{') || text.trim().is_empty() => Err("it gave no login".into()),
        _ => Err(quoted(text.trim())),
    }
}

/// Returns what it printed.
fn run(program: &str, server: &str, environment: Environment, progress: &Progress) -> io::Result<Vec<u8>> {
    let (mut ours, theirs) = io::pipe()?;
    rustix::io::ioctl_fionbio(&ours, true)?;
    // Away from the workspace, where a relative entry of the PATH would find a file that a command wrote.
    let mut child = Command::new(program)
        .arg("get")
        .env_clear()
        .envs(environment.0.iter().cloned())
        .current_dir("/")
        .stdin(Stdio::piped())
        .stdout(theirs)
        .stderr(Stdio::null())
        .spawn()?;
    // It may answer without reading.
    let _ = child.stdin.take().map(|mut input| input.write_all(server.as_bytes()));
    let (mut output, start) = (Vec::new(), Instant::now());
    let outcome = loop {
        // An agent that it has started may hold its output open.
        let has_ended = !matches!(child.try_wait(), Ok(None));
        match (&mut ours).take(MAX_BYTES - output.len() as u64).read_to_end(&mut output) {
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => break Err(error),
            Err(_) if !has_ended && (start.elapsed() > HELPER_PATIENCE || progress.check().is_err()) => {
                break Err(io::Error::other("it did not answer in time"));
            }
            Err(_) if !has_ended => {
                drop(Poll::default().readable(&ours, ()).wait(Some(Instant::now() + TICK)))
            }
            _ => break Ok(output),
        }
    };
    if matches!(child.try_wait(), Ok(None)) {
        let _ = child.kill().and_then(|()| child.wait());
    }
    outcome
}
