//! A reference's full form names the same image, and can change neither a URL nor a terminal.

use stockade_image::Reference;

use crate::input::text;

pub fn check(input: &[u8]) {
    let Ok(reference) = text(input).parse::<Reference>() else { return };
    let full = reference.to_string();
    assert!(!full.contains(char::is_control), "{full:?}");
    if !["oci:/", "oci-archive:/", "docker-archive:/"].iter().any(|prefix| full.starts_with(prefix)) {
        assert!(
            full.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"./_-:@[]".contains(&byte)),
            "{full}"
        );
        assert!(!full.contains("/.") && !full.contains("//"), "{full}");
    }
    // The current folder may take a path past the limit.
    if full.len() < 4000 {
        assert_eq!(full.parse(), Ok(reference));
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let pinned = format!("h.test/a__b/c-d:1.0@sha256:{}", "0f".repeat(32));
    let seeds = [
        "debian",
        "docker://[::1]:5000/a:b",
        "localhost/a",
        "oci:./a:b/c:d",
        "docker-archive:/a.tar",
        &pinned,
    ];
    seeds.map(Vec::from).into()
}
