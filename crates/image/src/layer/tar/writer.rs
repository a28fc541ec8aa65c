//! Writes ustar, with a PAX header for whatever does not fit.

use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;

use tar::{EntryType, Header};

use super::{BLOCK, Entry, Kind, XATTR, padding};

pub(crate) struct Writer<W> {
    output: W,
    /// What the latest entry still needs to be as long as its header says, with its padding.
    owed: u64,
}

impl<W: Write> Writer<W> {
    pub fn new(output: W) -> Self {
        Self { output, owed: 0 }
    }

    /// A file's content follows. What is missing of it when the next entry begins is filled with zeros.
    pub fn begin(&mut self, Entry { path, kind, attributes }: &Entry) -> io::Result<()> {
        let (entry_type, size, link) = match kind {
            Kind::File { size } => (EntryType::Regular, *size, None),
            Kind::Folder => (EntryType::Directory, 0, None),
            Kind::Symlink(target) => (EntryType::Symlink, 0, Some(target)),
            Kind::HardLink(target) => (EntryType::Link, 0, Some(target)),
            Kind::Fifo => (EntryType::Fifo, 0, None),
            Kind::Device => (EntryType::Char, 0, None),
        };
        let (mut header, mut records) = (Header::new_ustar(), Vec::new());
        let mut text = |key, field: &mut [u8], text: &[u8]| {
            let length = text.len().min(field.len());
            field[..length].copy_from_slice(&text[..length]);
            if length < text.len() {
                add_record(&mut records, key, text);
            }
        };
        let mut name =
            Vec::from(if path.as_os_str().is_empty() { b"." } else { path.as_os_str().as_bytes() });
        name.extend((*kind == Kind::Folder).then_some(b'/'));
        text("path", &mut header.as_old_mut().name, &name);
        text(
            "linkpath",
            &mut header.as_old_mut().linkname,
            link.map_or(b"", |link| link.as_os_str().as_bytes()),
        );

        let mut number = |key, value: i128, octal_digits: u32| {
            let fitting = u64::try_from(value).ok().filter(|value| *value < 8u64.pow(octal_digits));
            fitting.unwrap_or_else(|| {
                add_record(&mut records, key, value.to_string().as_bytes());
                0
            })
        };
        header.set_size(number("size", size.into(), 11));
        header.set_uid(number("uid", attributes.owner[0].into(), 7));
        header.set_gid(number("gid", attributes.owner[1].into(), 7));
        // Whole seconds, as other tools write. A fraction would cost every entry a PAX header.
        header.set_mtime(number("mtime", attributes.modified.0.into(), 11));
        header.set_mode(attributes.mode);
        header.set_entry_type(entry_type);
        for (name, value) in attributes.extended.iter().filter(|(name, _)| !name.contains('=')) {
            add_record(&mut records, &format!("{XATTR}{name}"), value);
        }

        if !records.is_empty() {
            let mut extension = Header::new_ustar();
            extension.set_path("PaxHeader")?;
            extension.set_entry_type(EntryType::XHeader);
            extension.set_size(records.len() as u64);
            self.put(extension, records.len() as u64)?;
            self.content(&records)?;
        }
        self.put(header, size)
    }

    /// No more in all than the entry's size.
    pub fn content(&mut self, piece: &[u8]) -> io::Result<()> {
        self.owed -= piece.len() as u64;
        self.output.write_all(piece)
    }

    pub fn finish(mut self) -> io::Result<W> {
        self.owed += 2 * BLOCK;
        self.settle().map(|()| self.output)
    }

    fn put(&mut self, mut header: Header, size: u64) -> io::Result<()> {
        self.settle()?;
        header.set_cksum();
        self.owed = size + padding(size);
        self.output.write_all(header.as_bytes())
    }

    fn settle(&mut self) -> io::Result<()> {
        while self.owed > 0 {
            self.content(&[0; 4096][..self.owed.min(4096) as usize])?;
        }
        Ok(())
    }
}

fn add_record(records: &mut Vec<u8>, key: &str, value: &[u8]) {
    // The length counts its own digits.
    let rest = key.len() + value.len() + " =\n".len();
    let with_digits_of = |length: usize| rest + length.to_string().len();
    records.extend(format!("{} {key}=", with_digits_of(with_digits_of(rest))).bytes());
    records.extend(value);
    records.push(b'\n');
}
