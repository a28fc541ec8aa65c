use std::io::Read;

use super::*;
use crate::error::{Error, Result};

fn read_all(tar: &[u8]) -> Result<Vec<(Entry, Vec<u8>)>> {
    let (mut reader, mut all) = (Reader::new(tar), Vec::new());
    while let Some(entry) = reader.next()? {
        let mut content = Vec::new();
        reader.copy_content(&mut content)?;
        all.push((entry, content));
    }
    Ok(all)
}

fn write_all(entries: &[(Entry, Vec<u8>)]) -> Vec<u8> {
    let mut writer = Writer::new(Vec::new());
    for (entry, content) in entries {
        writer.begin(entry).and_then(|()| writer.content(content)).unwrap();
    }
    writer.finish().unwrap()
}

fn file(path: &str, size: u64) -> Entry {
    Entry { path: path.into(), kind: Kind::File { size }, attributes: Attributes::default() }
}

#[test]
fn what_is_written_is_read_back_whatever_its_lengths() {
    let mut random = fastrand::Rng::with_seed(1);
    // These lengths pass each point at which a name leaves the header, or a record's length gains a digit.
    for length in (1..130).chain(975..1005) {
        let text: String = (0..length).map(|_| random.choice(['a', '\n', '=', ' ']).unwrap()).collect();
        let attributes = Attributes {
            mode: random.u32(..0o10000),
            owner: [random.u32(..) >> random.u32(..32), random.u32(..70_000)],
            modified: (random.i64(..) >> random.u32(..64), 0),
            extended: vec![("user.a".into(), text.clone().into())],
        };
        let kinds = [Kind::Folder, Kind::Fifo, Kind::Symlink((&text).into()), Kind::HardLink((&text).into())];
        let mut entries = vec![(file(&text, length), text.clone().into_bytes())];
        entries.extend(
            kinds.map(|kind| (Entry { path: (&text).into(), kind, attributes: attributes.clone() }, vec![])),
        );
        assert_eq!(read_all(&write_all(&entries)).unwrap(), entries);
    }
}

#[test]
fn a_file_that_has_shrunk_is_filled_up_so_that_other_readers_stay_in_step() {
    let long = "n".repeat(300);
    let tar = write_all(&[(file("shrunk", 5000), b"start".into()), (file(&long, 3), b"end".into())]);
    let mut archive = tar::Archive::new(&tar[..]);
    let read = archive.entries().unwrap().map(|entry| {
        let (mut entry, mut content) = (entry.unwrap(), String::new());
        entry.read_to_string(&mut content).unwrap();
        (entry.path().unwrap().display().to_string(), content)
    });
    assert_eq!(
        Vec::from_iter(read),
        [("shrunk".into(), format!("{:\0<5000}", "start")), (long, "end".into())]
    );
}

#[test]
fn only_the_padding_and_the_end_may_be_missing() {
    let entries = [(file("a", 600), vec![1; 600])];
    let tar = write_all(&entries);
    for length in 1..=tar.len() {
        match read_all(&tar[..length]) {
            Ok(read) => assert!(length >= 512 + 600 && read == entries, "{length}"),
            Err(error) => assert!(length < 512 + 600 && matches!(error, Error::Corrupt(_)), "{length}"),
        }
    }
}

#[test]
fn a_huge_extension_header_is_refused_before_it_is_read() {
    for (kind, size, count) in [(b'x', 1 << 40, 1), (b'L', u64::MAX, 1), (b'g', 0, 3000)] {
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(tar::EntryType::new(kind));
        header.set_size(size);
        header.set_cksum();
        assert!(matches!(read_all(&header.as_bytes().repeat(count)), Err(Error::TooLarge(_))));
    }
}
