//! Reads ustar, PAX and GNU archives in flat memory.

use std::ffi::OsString;
use std::io::{self, BufRead, Read, Seek, SeekFrom, Write};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use tar::{EntryType, Header};

use super::{Attributes, BLOCK, Entry, Kind, XATTR, padding};
use crate::error::{Error, Result, quoted};
use crate::limits::{MAX_EXTENSION_BYTES, check_bytes};

pub(crate) struct Reader<R> {
    input: R,
    /// Of the latest entry.
    unread: u64,
    padding: u64,
}

/// What extension headers say of the next entry.
#[derive(Default)]
struct Overrides {
    path: Option<Vec<u8>>,
    link: Option<Vec<u8>>,
    size: Option<u64>,
    owner: [Option<u64>; 2],
    modified: Option<(i64, u32)>,
    extended: Vec<(String, Vec<u8>)>,
    is_sparse: bool,
}

impl<R: Read> Reader<R> {
    pub fn new(input: R) -> Self {
        Self { input, unread: 0, padding: 0 }
    }

    pub fn next(&mut self) -> Result<Option<Entry>> {
        let (mut overrides, mut extension_bytes) = (Overrides::default(), 0u64);
        loop {
            let Some(header) = self.header()? else {
                return if extension_bytes == 0 { Ok(None) } else { Err(cut_short()) };
            };
            let kind = header.entry_type();
            if !matches!(kind.as_byte(), b'x' | b'g' | b'L' | b'K') {
                let entry = entry(&header, overrides)?;
                (self.unread, self.padding) = (entry.size(), padding(entry.size()));
                return Ok(Some(entry));
            }
            let size = header.entry_size().map_err(|_| malformed("size"))?;
            extension_bytes = extension_bytes.saturating_add(size).saturating_add(BLOCK);
            check_bytes("an extension header of the tar", extension_bytes, MAX_EXTENSION_BYTES)?;
            let mut content = Vec::new();
            if (&mut self.input).take(size).read_to_end(&mut content)? as u64 != size {
                return Err(cut_short());
            }
            self.padding = padding(size);
            let before_nul = |text: &[u8]| text.split(|byte| *byte == 0).next().map(Vec::from);
            match kind {
                EntryType::GNULongName => overrides.path = before_nul(&content),
                EntryType::GNULongLink => overrides.link = before_nul(&content),
                EntryType::XHeader => overrides.add(&content).ok_or_else(|| malformed("PAX record"))?,
                // A global header says nothing that container tools heed.
                _ => {}
            }
        }
    }

    /// `None` at the end. Some tools leave out the blocks that mark it, and the last file's padding.
    fn header(&mut self) -> Result<Option<Header>> {
        let mut skip = |bytes| io::copy(&mut (&mut self.input).take(bytes), &mut io::sink());
        if self.unread > 0 && skip(self.unread)? != self.unread {
            return Err(cut_short());
        }
        let padding = std::mem::take(&mut self.padding) as usize;
        self.unread = 0;
        let mut header = Header::new_old();
        self.fill(&mut header.as_mut_bytes()[..padding])?;
        let length = self.fill(header.as_mut_bytes())?;
        let bytes = header.as_bytes();
        if bytes[..length].iter().all(|byte| *byte == 0) {
            return Ok(None);
        }
        // The checksum's own field counts as spaces.
        let sum = |part: &[u8]| part.iter().map(|byte| u32::from(*byte)).sum::<u32>();
        let checksum = sum(&bytes[..148]) + sum(b"        ") + sum(&bytes[156..]);
        match length as u64 {
            BLOCK if header.cksum().ok() == Some(checksum) => Ok(Some(header)),
            BLOCK => Err(Error::Corrupt("it is no tar archive, or a header is corrupt".into())),
            _ => Err(cut_short()),
        }
    }

    fn fill(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut length = 0;
        while length < buffer.len() {
            match self.input.read(&mut buffer[length..])? {
                0 => break,
                more => length += more,
            }
        }
        Ok(length)
    }
}

impl<R: BufRead> Reader<R> {
    /// Of the latest entry.
    pub fn copy_content(&mut self, to: &mut impl Write) -> Result<()> {
        while self.unread > 0 {
            let piece = self.input.fill_buf()?;
            let length = self.unread.min(piece.len() as u64) as usize;
            if length == 0 {
                return Err(cut_short());
            }
            to.write_all(&piece[..length])?;
            self.input.consume(length);
            self.unread -= length as u64;
        }
        Ok(())
    }
}

impl<R: Seek> Reader<R> {
    /// Returns where the latest entry's content starts.
    pub fn seek_past_content(&mut self) -> Result<u64> {
        let (start, length) = (self.input.stream_position()?, self.input.seek(SeekFrom::End(0))?);
        let end = start.checked_add(std::mem::take(&mut self.unread)).filter(|end| *end <= length);
        self.input.seek(SeekFrom::Start(end.ok_or_else(cut_short)?))?;
        Ok(start)
    }
}

fn entry(header: &Header, overrides: Overrides) -> Result<Entry> {
    let as_path = |bytes: Vec<u8>| PathBuf::from(OsString::from_vec(bytes));
    let path = overrides.path.unwrap_or_else(|| header.path_bytes().into());
    let ends_in_slash = path.ends_with(b"/");
    let path = as_path(path);
    let link = as_path(overrides.link.unwrap_or_else(|| header.link_name_bytes().unwrap_or_default().into()));
    let old = header.as_old();
    // A field that is left blank is 0.
    let number = |given: Option<u64>, field: &[u8], parsed: io::Result<u64>, name| match given {
        Some(given) => Ok(given),
        None if field.iter().all(|byte| matches!(byte, 0 | b' ')) => Ok(0),
        None => parsed.map_err(|_| malformed(name)),
    };
    let kind = match old.linkflag[0] {
        flag if flag == b'S' || overrides.is_sparse => {
            return Err(Error::Unsupported(format!(
                "{} is stored as a sparse file. Build the layer without tar's --sparse",
                quoted(&path)
            )));
        }
        0 if ends_in_slash => Kind::Folder,
        0 | b'0' | b'7' => {
            Kind::File { size: number(overrides.size, &old.size, header.entry_size(), "size")? }
        }
        b'1' => Kind::HardLink(link),
        b'2' => Kind::Symlink(link),
        b'3' | b'4' => Kind::Device,
        b'5' => Kind::Folder,
        b'6' => Kind::Fifo,
        flag => return Err(Error::Corrupt(format!("{} has the unknown tar type {flag}", quoted(&path)))),
    };
    let id = |id: Result<u64>| u32::try_from(id?).map_err(|_| malformed("owner"));
    let attributes = Attributes {
        mode: number(None, &old.mode, header.mode().map(u64::from), "mode")? as u32 & 0o7777,
        owner: [
            id(number(overrides.owner[0], &old.uid, header.uid(), "owner"))?,
            id(number(overrides.owner[1], &old.gid, header.gid(), "owner"))?,
        ],
        modified: overrides.modified.unwrap_or_else(|| (header.mtime().unwrap_or(0) as i64, 0)),
        extended: overrides.extended,
    };
    Ok(Entry { path, kind, attributes })
}

impl Overrides {
    /// Each record is `LENGTH KEY=VALUE\n`, where the length counts all of that.
    fn add(&mut self, mut records: &[u8]) -> Option<()> {
        while records.first().is_some_and(|byte| *byte != 0) {
            let space = records.iter().position(|byte| *byte == b' ')?;
            let length = str::from_utf8(&records[..space]).ok()?.parse().ok()?;
            let record;
            (record, records) = records.split_at_checked(length)?;
            let record = record.get(space + 1..)?.strip_suffix(b"\n")?;
            let equals = record.iter().position(|byte| *byte == b'=')?;
            let (Ok(key), value) = (str::from_utf8(&record[..equals]), &record[equals + 1..]) else {
                continue;
            };
            let number = || str::from_utf8(value).ok()?.parse().ok();
            match key {
                _ if key.starts_with(XATTR) => self.extended.push((key[XATTR.len()..].into(), value.into())),
                _ if key.starts_with("GNU.sparse.") => self.is_sparse = true,
                _ if value.is_empty() => {}
                "path" => self.path = Some(value.into()),
                "linkpath" => self.link = Some(value.into()),
                "size" => self.size = Some(number()?),
                "uid" => self.owner[0] = Some(number()?),
                "gid" => self.owner[1] = Some(number()?),
                "mtime" => self.modified = Some(parse_time(str::from_utf8(value).ok()?)?),
                _ => {}
            }
        }
        Some(())
    }
}

fn parse_time(text: &str) -> Option<(i64, u32)> {
    let (seconds, fraction) = text.split_once('.').unwrap_or((text, ""));
    let (seconds, nanoseconds): (i64, u32) =
        (seconds.parse().ok()?, format!("{fraction:0<9.9}").parse().ok()?);
    match text.starts_with('-') && nanoseconds > 0 {
        true => Some((seconds.checked_sub(1)?, 1_000_000_000 - nanoseconds)),
        false => Some((seconds, nanoseconds)),
    }
}

fn malformed(field: &str) -> Error {
    Error::Corrupt(format!("a header of the tar has a corrupt {field}"))
}

fn cut_short() -> Error {
    Error::Corrupt("the tar is cut short, or is no tar".into())
}
