//! A change as it is stored: JSON Lines, with a header and then one line for each entry.

use std::io::{self, BufRead, BufWriter, Write};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::{Changes, Entry, Node};

const FORMAT: u32 = 1;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Header {
    version: u32,
    pub change_id: u64,
    pub unix_ms: u64,
    /// The start of the command, or the tool.
    pub cause: String,
    pub job_id: Option<u64>,
    /// It belongs to no call: the job was running, and anyone may have made it.
    pub between_calls: bool,
    pub changes: Changes,
    pub not_covered: Vec<String>,
    entries: usize,
    /// The most disk space that it keeps in use.
    pub bytes: u64,
}

#[derive(Debug, Clone)]
pub struct Change {
    pub header: Header,
    /// In the order of their paths, which start at the workspace.
    pub entries: Vec<Entry>,
}

impl Header {
    pub fn read(file: &mut impl BufRead) -> io::Result<Self> {
        let mut line = Vec::new();
        file.read_until(b'\n', &mut line)?;
        match serde_json::from_slice(&line)? {
            header @ Self { version: FORMAT, .. } => Ok(header),
            _ => Err(io::Error::other("it needs a newer Stockade")),
        }
    }
}

impl Change {
    /// It gets its id when it is stored.
    pub fn new(cause: String, entries: Vec<Entry>, not_covered: Vec<String>) -> Self {
        let blobs = entries.iter().flat_map(Entry::nodes).filter_map(Node::blob);
        let header = Header {
            version: FORMAT,
            change_id: 0,
            unix_ms: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64,
            cause,
            job_id: None,
            between_calls: false,
            changes: Changes::of(&entries),
            not_covered,
            entries: entries.len(),
            bytes: blobs.map(|(_, size)| size.next_multiple_of(4096)).sum::<u64>()
                + 4096
                + 400 * entries.len() as u64,
        };
        Self { header, entries }
    }

    pub fn read(mut file: impl BufRead) -> io::Result<Self> {
        let header = Header::read(&mut file)?;
        let entries: Vec<Entry> =
            serde_json::Deserializer::from_reader(file).into_iter().collect::<Result<_, _>>()?;
        if entries.len() != header.entries {
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "it is cut short"));
        }
        Ok(Self { header, entries })
    }

    pub fn write(&self, file: impl Write) -> io::Result<()> {
        let mut file = BufWriter::new(file);
        serde_json::to_writer(&mut file, &self.header)?;
        for entry in &self.entries {
            file.write_all(b"\n")?;
            serde_json::to_writer(&mut file, entry)?;
        }
        file.write_all(b"\n").and_then(|()| file.flush())
    }
}
