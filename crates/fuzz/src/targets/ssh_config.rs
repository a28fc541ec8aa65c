//! The user's SSH configuration, from which the files that a job may see are taken. A comment names none.

use stockade_view::parsers::ssh_settings;

use crate::input::text;

pub fn check(input: &[u8]) {
    let config = text(input);
    let settings = ssh_settings(&config);
    assert!(settings.iter().all(|(keyword, _)| config.to_ascii_lowercase().contains(keyword)));
    assert_eq!(settings, Vec::from_iter(config.lines().flat_map(ssh_settings)));
    let commented = String::from_iter(config.lines().map(|line| format!("#{line}\n")));
    assert!(ssh_settings(&commented).iter().all(|(keyword, _)| keyword.starts_with('#')));
}

pub fn seeds() -> Vec<Vec<u8>> {
    vec![
        "Host a b\n  IdentityFile = \"~/.ssh/my key\" # own\r\nInclude conf.d/* 'x'\nIdentityAgent=%d/a\\ b"
            .into(),
    ]
}
