//! Commands that Stockade carries out itself, as a job's process. They see and may do exactly what a program would
//! there, and need nothing of the sandbox's files, so they work in any image.
//!
//! Each goes by the words of the program that it stands for, so the rules, the records and the audit log take it for
//! one. Its standard input is a [`Channel`] to its caller.

mod files;
mod moving;
mod upload;

use std::ffi::OsString;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use stockade_api::v1::Entry;

use crate::Command;
use crate::sys::Channel;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Builtin {
    Read(PathBuf),
    Write(PathBuf),
    Stat(PathBuf),
    Resolve(PathBuf),
    List(PathBuf),
    MakeFolder(PathBuf),
    Remove(PathBuf),
    RemoveAll(PathBuf),
    Move(PathBuf, PathBuf),
    /// To a port of the loopback.
    Connect(u16),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum BuiltinReply {
    /// The file or the connection comes with it.
    Opened,
    Entries(Vec<Entry>),
    Path(String),
    /// A write waits for its [`UploadPiece`]s.
    Ready,
    Done,
    Failed {
        errno: Option<i32>,
        message: String,
    },
}

/// A file's new content is put in place only after an `End`.
#[derive(Debug, Serialize, Deserialize)]
pub enum UploadPiece {
    Bytes(ByteBuf),
    End,
}

/// An error, and what it is about.
struct Failure(String, io::Error);

trait About<T> {
    fn about(self, path: &Path) -> Result<T, Failure>;
}

impl<T, E: Into<io::Error>> About<T> for Result<T, E> {
    fn about(self, path: &Path) -> Result<T, Failure> {
        self.map_err(|error| Failure(path.display().to_string(), error.into()))
    }
}

impl Builtin {
    pub fn argv(&self) -> Vec<OsString> {
        let words = |start: &[&str], paths: &[&PathBuf]| {
            start.iter().chain(&["--"]).map(OsString::from).chain(paths.iter().map(OsString::from)).collect()
        };
        match self {
            Self::Read(path) => words(&["cat"], &[path]),
            Self::Write(path) => words(&["tee"], &[path]),
            Self::Stat(path) => words(&["stat"], &[path]),
            Self::Resolve(path) => words(&["realpath", "-m"], &[path]),
            Self::List(path) => words(&["ls"], &[path]),
            Self::MakeFolder(path) => words(&["mkdir", "-p"], &[path]),
            Self::Remove(path) => words(&["rm"], &[path]),
            Self::RemoveAll(path) => words(&["rm", "-r"], &[path]),
            Self::Move(from, to) => words(&["mv", "-T"], &[from, to]),
            Self::Connect(port) => words(&["nc"], &[&"localhost".into(), &port.to_string().into()]),
        }
    }

    /// The one whose [`Self::argv`] this is.
    fn of(argv: &[OsString]) -> Option<Self> {
        let [.., before, last] = argv else { return None };
        let of_one_path = [
            Self::Read,
            Self::Write,
            Self::Stat,
            Self::Resolve,
            Self::List,
            Self::MakeFolder,
            Self::Remove,
            Self::RemoveAll,
        ];
        let port = last.to_str().and_then(|port| port.parse().ok());
        let all = of_one_path.map(|make| make(last.into())).into_iter();
        all.chain([Self::Move(before.into(), last.into())])
            .chain(port.map(Self::Connect))
            .find(|builtin| builtin.argv() == argv)
    }

    fn run(&self, tmp: &Path, caller: &mut Channel) -> Result<(), Failure> {
        let (mut reply, mut opened) = (BuiltinReply::Done, None);
        match self {
            Self::Read(path) => opened = Some(files::open(path).about(path)?),
            Self::Write(path) => upload::receive(path, tmp, caller)?,
            Self::Stat(path) => reply = BuiltinReply::Entries(vec![files::stat(path).about(path)?]),
            Self::Resolve(path) => {
                let whole = std::env::current_dir().about(path)?.join(path);
                reply = BuiltinReply::Path(stockade_links::resolve(&whole).to_string_lossy().into());
            }
            Self::List(path) => reply = BuiltinReply::Entries(files::list(path).about(path)?),
            Self::MakeFolder(path) => std::fs::create_dir_all(path).about(path)?,
            Self::Remove(path) => std::fs::remove_file(path).about(path)?,
            Self::RemoveAll(path) => files::remove_all(path).about(path)?,
            Self::Move(from, to) => moving::move_to(from, to)?,
            Self::Connect(port) => {
                let connected =
                    TcpStream::connect(SocketAddr::from((Ipv4Addr::LOCALHOST, *port))).or_else(|error| {
                        TcpStream::connect(SocketAddr::from((Ipv6Addr::LOCALHOST, *port))).map_err(|_| error)
                    });
                opened = Some(connected.map_err(|error| Failure(format!("port {port}"), error))?.into());
            }
        }
        let sent = match opened {
            Some(opened) => caller.send_with(&BuiltinReply::Opened, &[opened.as_fd()]),
            None => caller.send(&reply),
        };
        sent.map_err(|error| Failure("cannot answer".into(), error))
    }
}

/// Returns the exit code.
pub(crate) fn main(Command { argv, environment, .. }: &Command) -> i32 {
    let tmp = environment
        .iter()
        .rfind(|(name, _)| name == "TMPDIR")
        .map_or(Path::new("/tmp"), |(_, path)| path.as_ref());
    let (Some(builtin), Ok(stdin)) = (Builtin::of(argv), io::stdin().as_fd().try_clone_to_owned()) else {
        return 126;
    };
    let mut caller = Channel::new(stdin);
    let Err(Failure(subject, error)) = builtin.run(tmp, &mut caller) else { return 0 };
    // As a program would put it, which is how the supervisor tells a denial.
    let cause = error.to_string();
    let message = format!("{subject}: {}", cause.split(" (os error").next().unwrap_or_default());
    crate::command::complain(&format!("{}: {message}", argv[0].display()));
    let _ = caller.send(&BuiltinReply::Failed { errno: error.raw_os_error(), message });
    1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_is_read_back_from_its_words_whatever_its_paths_look_like() {
        for path in ["a", "--", "-r", "80", "localhost"].map(PathBuf::from) {
            let makers = [Builtin::Read, Builtin::Write, Builtin::List, Builtin::Remove, Builtin::RemoveAll];
            let others = [Builtin::Move(path.clone(), "--".into()), Builtin::Connect(80)];
            for builtin in makers.map(|make| make(path.clone())).into_iter().chain(others) {
                assert_eq!(Builtin::of(&builtin.argv()), Some(builtin));
            }
        }
        assert_eq!(Builtin::of(&["rm", "-rf", "--", "a"].map(Into::into)), None);
    }
}
