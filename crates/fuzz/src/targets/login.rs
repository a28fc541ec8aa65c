//! Docker's config file gives no login to a registry that it does not name, and no helper is a path.

use stockade_image::parsers::{Challenge, saved_login};

use crate::input::{fields, seed, text};

pub fn check(input: &[u8]) {
    let [config, header] = fields(input);
    if let Ok(saved) = saved_login(config, "h.test", "team/app") {
        let may_name_it = text(config).to_ascii_lowercase().contains("h.test") || config.contains(&b'\\');
        assert!(saved.login.is_none() || may_name_it);
        assert!(saved.helper.is_none_or(|(program, server)| !program.contains('/') && server == "h.test"));
    }
    if let Some(Challenge::Bearer { realm, .. }) = Challenge::parse(&text(header)) {
        let quoted = realm.replace('\\', r"\\").replace('"', r#"\""#);
        let again = Challenge::parse(&format!(r#"Bearer realm="{quoted}""#));
        assert_eq!(again, Some(Challenge::Bearer { realm, service: None, scope: None }));
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let pairs = [
        [
            r#"{"auths":{"https://h.test/v1/":{"auth":"YTpi"}}}"#,
            r#"Bearer realm="https://h/t",scope="a,\"b""#,
        ],
        [
            r#"{"auths":{"h.test/team":{"identitytoken":"t"}},"credsStore":"s"}"#,
            "Basic realm=x, Bearer realm=y",
        ],
        [r#"{"auths":{"i.test":{"username":"a","password":"b"}},"credHelpers":{"h.test":"h"}}"#, ""],
    ];
    pairs.map(|pair| seed(&[], &pair.map(str::as_bytes))).into()
}
