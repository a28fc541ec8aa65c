//! An image's manifest and configuration, and the patterns that say which images a request may choose.

use serde_json::Value;
use stockade_image::parsers::rewrite_manifest;
use stockade_image::{ImagePattern, Reference};

use crate::input::{fields, seed, text};

pub fn check(input: &[u8]) {
    let [json, pattern] = fields(input);
    if let Some(written) = rewrite_manifest(json) {
        assert_eq!(rewrite_manifest(&written).as_ref(), Some(&written));
        // A digest becomes a file's name.
        let manifest: Value = serde_json::from_slice(&written).unwrap();
        for blob in manifest["layers"].as_array().unwrap().iter().chain([&manifest["config"]]) {
            let digits = blob["digest"].as_str().unwrap().strip_prefix("sha256:").unwrap();
            assert_eq!(hex::decode(digits).unwrap().len(), 32);
        }
    }
    let given = text(pattern);
    if let Ok(pattern) = given.parse::<ImagePattern>() {
        assert!(
            !pattern.takes("unnamed.test/other:1")
                || given == "*"
                || given.to_lowercase().contains("unnamed")
        );
        if let Some(only) = given.parse::<Reference>().ok().filter(|_| !given.contains('*')) {
            assert!(pattern.takes(&only.to_string()) && !pattern.takes(&format!("{only}x")));
        }
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let digest = format!("sha256:{}", "a1".repeat(32));
    let blob = format!(
        r#"{{"mediaType":"t","digest":"{digest}","size":1,"platform":{{"os":"linux","architecture":"arm"}}}}"#
    );
    let all = [
        [format!(r#"{{"schemaVersion":2,"config":{blob},"layers":[{blob}]}}"#), "h.test/team/*".into()],
        [format!(r#"{{"schemaVersion":2,"manifests":[{blob}]}}"#), "debian:*".into()],
        [
            format!(r#"{{"config":{{"Env":["A=b"]}},"rootfs":{{"diff_ids":["{digest}"]}}}}"#),
            "oci:/l:v1".into(),
        ],
    ];
    all.iter().map(|[json, pattern]| seed(&[], &[json.as_bytes(), pattern.as_bytes()])).collect()
}
