//! A command as its caller asked for it.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use stockade_api::{ErrorCode, Refusal};

use crate::permission::Permission;

/// The most that a script, or input waiting to be read, may hold.
pub const MAX_INPUT_BYTES: usize = 4 << 20;
/// The kernel's `MAX_ARG_STRLEN`, less the terminating NUL.
const MAX_WORD_BYTES: usize = (128 << 10) - 1;
/// A terminal in canonical mode drops whatever a line holds beyond this.
pub const MAX_TERMINAL_LINE: usize = 4095;
const MAX_KEY_BYTES: usize = 1024;
pub const MAX_PERMISSIONS: usize = 100;
/// It is stored with its question, and shown whole each time that a person looks.
const MAX_JUSTIFICATION_BYTES: usize = 64 << 10;
const PREVIEW_CHARS: usize = 500;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Program {
    Script(String),
    Argv(Vec<OsString>),
}

impl Program {
    /// The start of the command as one would type it, for listings.
    pub fn preview(&self) -> String {
        self.start(PREVIEW_CHARS)
    }

    pub fn start(&self, characters: usize) -> String {
        let joined;
        let text = match self {
            Self::Script(script) => script,
            Self::Argv(argv) => {
                let words: Vec<_> = argv.iter().map(|word| word.to_string_lossy()).collect();
                joined = shlex::try_join(words.iter().map(AsRef::as_ref)).unwrap_or_default();
                &joined
            }
        };
        match text.char_indices().nth(characters) {
            Some((end, _)) => format!("{}…", &text[..end]),
            None => text.clone(),
        }
    }
}

/// Where a command's standard input comes from.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Input {
    /// This text, then the end of input.
    Text(String),
    /// A pipe that stays open for later calls.
    Open,
    /// A pipe that the caller hands over at launch.
    Caller,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Terminal {
    pub rows: u16,
    pub columns: u16,
    /// Which of standard input, output and error it is.
    pub streams: [bool; 3],
    /// What its Backspace key sends.
    pub erase: u8,
}

impl Default for Terminal {
    /// A screenful fits the default output budget.
    fn default() -> Self {
        Self { rows: 40, columns: 120, streams: [true; 3], erase: 0x7f }
    }
}

/// A named shell state, as the last call of that name left it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Context {
    pub name: String,
    /// Takes the place of the request's `workdir`.
    pub folder: Option<PathBuf>,
    /// Changes to the environment that a call would get anyway. `None` is an `unset`.
    pub variables: Vec<(OsString, Option<OsString>)>,
}

/// In bytes, without its line end.
pub fn longest_line(input: &[u8]) -> usize {
    input.split(|byte| matches!(byte, b'\n' | b'\r')).map(<[u8]>::len).max().unwrap_or(0)
}

#[derive(Debug, Clone)]
pub struct Request {
    pub program: Program,
    /// Stockade does the work of that program itself, inside the sandbox.
    pub is_builtin: bool,
    /// Which of its image's users it runs as, in place of root.
    pub user: Option<String>,
    /// Absolute, with its links resolved.
    pub workdir: PathBuf,
    /// `workdir` is as it was given, and may be wherever a `cd` could lead.
    pub starts_anywhere: bool,
    /// `NAME=value` pairs laid over the inherited environment.
    pub env: Vec<String>,
    pub input: Input,
    pub background: bool,
    pub timeout: Option<Duration>,
    /// The timeout is only for the command, and what it leaves running lasts as a background job would.
    pub keeps_leftovers: bool,
    pub key: Option<String>,
    /// Its client makes up a key for each call, so an approval must hold for a repeat that has another.
    pub is_key_for_transport: bool,
    pub terminal: Option<Terminal>,
    pub context: Option<Context>,
    /// A person runs it as if typed, so what it leaves running ends with it.
    pub attended: bool,
    /// With their paths resolved.
    pub permissions: Vec<Permission>,
    pub escalate: bool,
    pub justification: Option<String>,
}

impl Request {
    pub fn new(program: Program, workdir: PathBuf) -> Self {
        Self {
            program,
            is_builtin: false,
            user: None,
            workdir,
            starts_anywhere: false,
            env: Vec::new(),
            input: Input::Text(String::new()),
            background: false,
            timeout: None,
            keeps_leftovers: false,
            key: None,
            is_key_for_transport: false,
            terminal: None,
            context: None,
            attended: false,
            permissions: Vec::new(),
            escalate: false,
            justification: None,
        }
    }

    pub(crate) fn validate(&self) -> Result<(), Refusal> {
        match &self.program {
            Program::Script(script) => {
                check_size("the script", script.len(), MAX_INPUT_BYTES)?;
                check_no_nul("the script", script.as_bytes())?;
            }
            Program::Argv(argv) => {
                if argv.first().is_none_or(|program| program.is_empty()) {
                    return Err(Refusal::invalid("`argv` must start with the program to run."));
                }
                check_words("argv", argv.iter().map(|word| word.as_bytes()))?;
            }
        }
        check_words("env", self.env.iter().map(String::as_bytes))?;
        if let Input::Text(text) = &self.input {
            check_size("`stdin`", text.len(), MAX_INPUT_BYTES)?;
            if self.terminal.is_some() && longest_line(text.as_bytes()) > MAX_TERMINAL_LINE {
                let message =
                    "`stdin` has a line of over 4095 bytes, which a terminal would clip. Leave out `tty`.";
                return Err(Refusal::new(ErrorCode::TooLarge, message));
            }
        }
        check_size(
            "`justification`",
            self.justification.as_ref().map_or(0, String::len),
            MAX_JUSTIFICATION_BYTES,
        )?;
        if self.permissions.len() > MAX_PERMISSIONS {
            return Err(Refusal::new(
                ErrorCode::TooLarge,
                "`permissions` has over 100 entries. Ask for fewer.",
            ));
        }
        match &self.key {
            Some(key) if key.len() > MAX_KEY_BYTES => Err(Refusal::new(
                ErrorCode::TooLarge,
                format!(
                    "`key` is {} bytes, over the limit of {MAX_KEY_BYTES}. Use a shorter one.",
                    key.len()
                ),
            )),
            _ => Ok(()),
        }
    }

    /// Identifies what would run, so that a key can tell a retry from another request.
    ///
    /// Keys store this value. A field added later must leave it unchanged while at its default.
    pub fn fingerprint(&self) -> String {
        let mut hash = Sha256::new();
        let mut field = |name: &str, value: &[u8]| {
            hash.update(format!("{name}:{}:", value.len()));
            hash.update(value);
        };
        match &self.program {
            Program::Script(script) => field("script", script.as_bytes()),
            Program::Argv(argv) => argv.iter().for_each(|word| field("arg", word.as_bytes())),
        }
        field("workdir", self.workdir.as_os_str().as_bytes());
        self.env.iter().for_each(|pair| field("env", pair.as_bytes()));
        if let Input::Text(text) = &self.input
            && !text.is_empty()
        {
            field("stdin", text.as_bytes());
        }
        if self.background {
            field("background", b"");
        }
        // Whether a person's `run` has a terminal depends on where it is typed.
        if self.terminal.is_some() && !self.attended {
            field("tty", b"");
        }
        if let Some(context) = &self.context {
            field("context", context.name.as_bytes());
        }
        if let Some(timeout) = self.timeout {
            field("timeout", timeout.as_millis().to_string().as_bytes());
        }
        self.permissions.iter().for_each(|permission| field("permission", permission.to_string().as_bytes()));
        if self.escalate {
            field("escalate", b"");
        }
        if self.keeps_leftovers {
            field("leftovers", b"");
        }
        if self.is_builtin {
            field("builtin", b"");
        }
        self.user.iter().for_each(|user| field("user", user.as_bytes()));
        hex::encode(hash.finalize())
    }

    pub(crate) fn has_input(&self) -> bool {
        matches!(&self.input, Input::Text(text) if !text.is_empty())
    }

    /// Where the command starts.
    pub fn folder(&self) -> &Path {
        self.context.as_ref().and_then(|context| context.folder.as_deref()).unwrap_or(&self.workdir)
    }
}

fn check_words<'a>(list: &str, words: impl Iterator<Item = &'a [u8]>) -> Result<(), Refusal> {
    let mut total = 0;
    for (index, word) in words.enumerate() {
        let name = format!("`{list}[{index}]`");
        check_size(&name, word.len(), MAX_WORD_BYTES)?;
        check_no_nul(&name, word)?;
        // The kernel counts each word's terminator and pointer too.
        total += word.len() + 1 + size_of::<usize>();
    }
    check_size(&format!("`{list}`"), total, MAX_INPUT_BYTES)
}

fn check_size(what: &str, size: usize, limit: usize) -> Result<(), Refusal> {
    if size <= limit {
        return Ok(());
    }
    let limit = bytesize::ByteSize(limit as u64);
    let message =
        format!("{what} is too large: {size} bytes, over the limit of {limit}. Put the data in a file.");
    Err(Refusal::new(ErrorCode::TooLarge, message))
}

fn check_no_nul(what: &str, bytes: &[u8]) -> Result<(), Refusal> {
    match bytes.iter().position(|&byte| byte == 0) {
        None => Ok(()),
        Some(at) => Err(Refusal::invalid(format!(
            "{what} holds a NUL byte at offset {at}, which no command line can carry. Produce it with printf '\\0'."
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn argv(words: &[&str]) -> Request {
        Request::new(Program::Argv(words.iter().map(OsString::from).collect()), "/w".into())
    }

    #[test]
    fn word_boundaries_change_the_fingerprint() {
        assert_ne!(argv(&["ab", "c"]).fingerprint(), argv(&["a", "bc"]).fingerprint());
    }

    #[test]
    fn the_fingerprint_that_keys_store_is_stable() {
        assert_eq!(argv(&["true"]).fingerprint(), hex::encode(Sha256::digest("arg:4:trueworkdir:2:/w")));
    }

    #[test]
    fn a_preview_quotes_words_and_is_bounded() {
        assert_eq!(argv(&["echo", "a b"]).program.preview(), "echo 'a b'");
        assert_eq!(Program::Script("é".repeat(9000)).preview().chars().count(), PREVIEW_CHARS + 1);
    }
}
