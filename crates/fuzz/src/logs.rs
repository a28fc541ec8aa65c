//! What the targets for a job's output share.

use std::fs::File;

use stockade_output::{Log, LogWriter, Order, Size, Stream, Transcript};
use tempfile::TempDir;

/// Larger than any input, so nothing is rotated out.
pub const NO_CAP: u64 = 1 << 30;

pub const SAMPLES: [&[u8]; 5] = [
    b"\x1b[1;31merror\x1b[0m: no\r\n --> a.rs:1\r\n10%\r100%\nsame\nsame\nthread panicked at x\nFAILED t\n",
    b"a 1\nb 1\n\x1b[2A\x1b[2Ka 2\x1b7\x1b[9;1Hbar\x1b8\x1b[40C\x1b[3P\x1b[1K\x1bM\x1b[J\x08\tz\n",
    b"$ vi\r\n\x1b[?1049h\x1b[6n\x1b[2;3r\x1b[4@\x1b[2L\x1b]11;?\x07~\x1b[?1049l> ",
    b"\0\x01\x02\x03\x04\x05\x06\xff\xfe\x80\x81\x82\x83\x84\x85\x86\x87\x88\x10\x11\x12\x13\x14\x15\x16 and then words\n",
    "plain é 漢 😀 e\u{301}\n\n\nlast".as_bytes(),
];

/// A job's folder, with the writer of its output.
pub struct Store {
    folder: TempDir,
    writer: LogWriter,
}

impl Store {
    pub fn new(cap: u64) -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { writer: LogWriter::new(File::open(folder.path()).unwrap().into(), cap), folder }
    }

    pub fn write(&mut self, stream: Stream, bytes: &[u8]) {
        self.writer.write(stream, bytes);
    }

    pub fn transcript(&self, terminal: Option<Size>) -> Transcript {
        Transcript::new(
            self.logs(true),
            Order::read(File::open(self.folder.path()).unwrap()).unwrap(),
            terminal,
        )
    }

    pub fn logs(&self, has_ended: bool) -> [Log; 2] {
        let produced = has_ended.then(|| self.writer.produced());
        Log::open_both(File::open(self.folder.path()).unwrap(), produced).unwrap()
    }
}

/// A pipe if `rows` is 0.
pub fn terminal(rows: usize, columns: usize) -> Option<Size> {
    let side = |length| if length == 255 { u16::MAX } else { length as u16 };
    (rows > 0).then(|| Size { rows: side(rows), columns: side(columns) })
}

pub fn is_printable(text: &str) -> bool {
    !text.contains(|character: char| character.is_control() && !matches!(character, '\n' | '\t'))
}
