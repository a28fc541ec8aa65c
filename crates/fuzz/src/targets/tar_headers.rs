//! The bytes of a tar's headers, which `layer` always writes soundly. Nothing is unpacked.

use stockade_image::parsers::tar_paths;
use tar::{Builder, EntryType, Header};

pub fn check(input: &[u8]) {
    let mut tar = input.to_vec();
    // A mutated header would seldom have its checksum right.
    for block in tar.as_chunks_mut::<512>().0.iter_mut().filter(|block| block[257..].starts_with(b"ustar")) {
        let mut header = Header::from_byte_slice(block).clone();
        header.set_cksum();
        *block = *header.as_bytes();
    }
    let Some(paths) = tar_paths(&tar) else { return };
    assert!(paths.len() <= tar.len().div_ceil(512));
    // A tar that is cut short may be refused, and never lists anything else.
    assert!(tar_paths(&tar[..tar.len() / 2]).is_none_or(|some| paths.starts_with(&some)));
}

pub fn seeds() -> Vec<Vec<u8>> {
    let entry = |mut header: Header, kind, content: &[u8]| {
        let mut tar = Builder::new(Vec::new());
        header.set_entry_type(EntryType::new(kind));
        header.set_size(content.len() as u64);
        tar.append_data(&mut header, "a/b", content).unwrap();
        tar.get_ref().clone()
    };
    let pax = b"12 path=c/d\n16 mtime=-1.250\n10 size=2\n27 SCHILY.xattr.user.a=b\0c\n";
    vec![
        [entry(Header::new_ustar(), b'x', pax), entry(Header::new_ustar(), b'0', b"hi"), vec![0; 1024]]
            .concat(),
        [entry(Header::new_gnu(), b'L', b"long\0"), entry(Header::new_gnu(), b'5', b"")].concat(),
    ]
}
