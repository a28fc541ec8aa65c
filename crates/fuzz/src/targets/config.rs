//! A configuration file, with its durations, sizes and counts. One that is not trusted widens nothing.

use std::time::Instant;

use stockade_policy::{Config, ConfigFile, Mode};

use crate::input::text;

pub fn check(input: &[u8]) {
    let file = match ConfigFile::parse("/w/stockade.toml".as_ref(), &text(input)) {
        Ok(file) => file,
        Err(refusal) => return assert!(refusal.message.chars().count() <= 700, "{refusal}"),
    };
    let [usual, mut trusted, mut narrowed] = [(); 3].map(|()| Config::default());
    trusted.apply(&file);
    assert!(!trusted.limits.timeout.is_zero() && trusted.limits.stored_output > 0);
    assert!(Instant::now().checked_add(trusted.limits.timeout + trusted.limits.grace).is_some());

    narrowed.narrow(&file);
    assert!(
        narrowed.mode != Mode::FullAccess && narrowed.allow.iter().all(|each| usual.allow.contains(each))
    );
    assert!(narrowed.limits.timeout <= usual.limits.timeout);
}

pub fn seeds() -> Vec<Vec<u8>> {
    let files = [
        "mode = \"full-access\"\nallow = [\"net:a.example\", \"write:../x\"]\ndeny = [\"read:.env\"]\nimage = \"oci:./l:v1\"\n",
        "[limits]\ntimeout = \"1h 30m\"\ngrace = \"0.5s\"\nstored_output = \"1.5 GiB\"\nmemory = 4096\nprocesses = 9\n",
        "credential_headers = [\"X-A\"]\n[[rules]]\nprefix = [\"git\", \"push\"]\ndecision = \"ask\"\n",
    ];
    files.map(Vec::from).into()
}
