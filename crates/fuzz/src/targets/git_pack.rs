//! A repository's packed and loose objects, which any command can write. What is read has the hash that was asked for.
//!
//! A mutated file would seldom get past zlib. So the input is a blob and a delta, which are packed soundly, and then
//! some damage to the files.

use std::fs;
use std::io::Write;

use flate2::write::ZlibEncoder;
use sha1::{Digest, Sha1};
use stockade_forks::parsers::read_blob;

use crate::input::{fields, numbers, seed};

pub fn check(input: &[u8]) {
    let ([kind], rest) = numbers(input);
    let [base, delta, damage, loose] = fields(rest);
    let made = apply(base, delta).filter(|made| made != base);
    let (base_id, made_id) = (id_of(base), made.as_deref().map_or([1; 20], id_of));

    let mut pack = [b"PACK\0\0\0\x02\0\0\0\x02".into(), entry(3, &[], base)].concat();
    let second = pack.len();
    pack.extend(match second - 12 {
        distance @ ..128 if kind % 2 == 0 => entry(6, &[distance as u8], delta),
        _ => entry(7, &base_id, delta),
    });
    let mut files = [index([(base_id, 12), (made_id, second as u32)]), pack];
    for &[which, high, low, byte] in damage.as_chunks().0 {
        let file = &mut files[usize::from(which % 2)];
        let at = usize::from(u16::from_be_bytes([high, low])) % file.len();
        if which < 200 { file[at] = byte } else { file.truncate(at + 1) }
    }

    let folder = tempfile::tempdir().unwrap();
    let git = folder.path().canonicalize().unwrap();
    let loose_content = loose.splitn(2, |&byte| byte == 0).nth(1).unwrap_or_default();
    let loose_id = id_of(loose_content);
    let loose_name = format!("{:02x}/{}", loose_id[0], hex::encode(&loose_id[1..]));
    let [index, pack] = files;
    for (name, bytes) in [("pack/p.idx", index), ("pack/p.pack", pack), (&loose_name, compressed(loose))] {
        let path = git.join("objects").join(name);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(&path, bytes)).unwrap();
    }
    for (id, is_sound) in [(base_id, true), (made_id, made.is_some()), (loose_id, false)] {
        match read_blob(&git, id) {
            Some(bytes) => assert_eq!(id_of(&bytes), id),
            None => assert!(!is_sound || damage.len() >= 4 || id == loose_id, "a sound object is not found"),
        }
    }
}

/// Git's format for deltas, written afresh. It knows only sizes below 128.
fn apply(base: &[u8], delta: &[u8]) -> Option<Vec<u8>> {
    let [..128, size @ ..128, instructions @ ..] = delta else { return None };
    let (mut bytes, mut made) = (instructions.iter().map(|&byte| usize::from(byte)), Vec::new());
    while let Some(instruction) = bytes.next() {
        if instruction < 128 {
            (0..instruction).try_for_each(|_| bytes.next().map(|byte| made.push(byte as u8)))?;
            continue;
        }
        let mut field = |bits: std::ops::Range<usize>| {
            let present = bits.enumerate().filter(|(_, bit)| instruction >> bit & 1 == 1);
            present.map(|(place, _)| Some(bytes.next()? << (8 * place))).sum::<Option<usize>>()
        };
        let (start, length) = (field(0..4)?, field(4..7).filter(|&length| length > 0)?);
        made.extend(base.get(start..start + length)?);
    }
    (made.len() == usize::from(*size)).then_some(made)
}

fn id_of(blob: &[u8]) -> [u8; 20] {
    Sha1::digest([format!("blob {}\0", blob.len()).as_bytes(), blob].concat()).into()
}

fn compressed(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = ZlibEncoder::new(Vec::new(), flate2::Compression::none());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap()
}

fn entry(kind: u8, base: &[u8], content: &[u8]) -> Vec<u8> {
    let size = content.len();
    let header = [0x80 | kind << 4 | size as u8 & 15, 0x80 | (size >> 4) as u8, (size >> 11) as u8];
    [&header, base, &compressed(content)].concat()
}

fn index(mut objects: [([u8; 20], u32); 2]) -> Vec<u8> {
    objects.sort();
    let counts = (0..=255).map(|byte| objects.iter().filter(|(id, _)| id[0] <= byte).count() as u32);
    let mut index = Vec::from(b"\xfftOc\0\0\0\x02");
    index.extend(counts.flat_map(u32::to_be_bytes).chain(objects.iter().flat_map(|(id, _)| *id)));
    index.extend([0, 0, objects[0].1, objects[1].1].into_iter().flat_map(u32::to_be_bytes));
    index
}

pub fn seeds() -> Vec<Vec<u8>> {
    vec![
        seed(&[0], &[b"abcdef", b"\x06\x05\x91\x02\x03\x02xy", b"", b"blob 3\0abc"]),
        seed(
            &[1],
            &[b"abcdef", b"\x06\x07\x90\x06\x01z", b"\0\x04\x38\x80\x01\0\x0c\xf0", b"blob 9999999999\0"],
        ),
    ]
}
