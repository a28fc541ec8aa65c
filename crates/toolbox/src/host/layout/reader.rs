//! Reads what decides which paths are protected, and remembers a read that proved nothing.

use std::cell::RefCell;
use std::fs::{self, DirEntry, File};
use std::io::{self, Read};
use std::path::Path;

use rustix::fs::OFlags;
use rustix::io::Errno;
use stockade_changes::disk::is_shortage;
use stockade_policy::{ErrorCode, Refusal};

const MAX_BYTES: u64 = 1 << 20;

/// What cannot be read counts as absent, unless the cause was a shortage: then there is no layout.
#[derive(Debug, Default)]
pub(super) struct Reader {
    shortage: RefCell<Option<String>>,
}

impl Reader {
    /// The start of a file. Never blocks, whatever a command has put there.
    pub fn text(&self, path: &Path) -> Option<String> {
        self.text_within(path, MAX_BYTES)
    }

    pub fn text_within(&self, path: &Path, most: u64) -> Option<String> {
        let (flags, mut bytes) =
            (OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC, Vec::with_capacity(4 << 10));
        let file = rustix::fs::open(path, flags, 0.into()).map(File::from).map_err(io::Error::from);
        self.check(path, file.and_then(|file| file.take(most).read_to_end(&mut bytes)))?;
        Some(String::from_utf8_lossy(&bytes).into())
    }

    pub fn entries(&self, folder: &Path) -> Vec<DirEntry> {
        self.check(folder, fs::read_dir(folder).and_then(Iterator::collect)).unwrap_or_default()
    }

    pub fn finish(self) -> Result<(), Refusal> {
        self.shortage.into_inner().map_or(Ok(()), |cause| {
            let message =
                format!("Nothing ran: what to protect cannot be worked out just now ({cause}). Try again.");
            Err(Refusal::new(ErrorCode::Internal, message))
        })
    }

    fn check<T>(&self, path: &Path, result: io::Result<T>) -> Option<T> {
        if let Err(error) = &result
            && Errno::from_io_error(error).is_some_and(is_shortage)
        {
            self.shortage.replace(Some(format!("{}: {error}", path.display())));
        }
        result.ok()
    }
}

#[test]
fn a_shortage_is_not_taken_for_absence() {
    for (error, is_absence) in [(Errno::NOENT, true), (Errno::ACCESS, true), (Errno::MFILE, false)] {
        let reader = Reader::default();
        reader.check::<()>(Path::new(".git/config"), Err(error.into()));
        assert_eq!(reader.finish().is_ok(), is_absence, "{error}");
    }
}
