//! The ids that `/etc/subuid` and `/etc/subgid` give this user, and the two programs that may map them.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rustix::process::{Pid, geteuid};

use super::{LAST_ID, ranges};

const FILES: [&str; 2] = ["/etc/subuid", "/etc/subgid"];
const PROGRAMS: [(&str, &str); 2] = [("newuidmap", "uid_map"), ("newgidmap", "gid_map")];
/// A keeper has no `PATH`. The first is NixOS's.
const FOLDERS: [&str; 4] = ["/run/wrappers/bin", "/usr/bin", "/bin", "/usr/local/bin"];

/// The first user id and the first group id.
pub(super) fn find() -> Result<[u32; 2], String> {
    let uid = geteuid().as_raw().to_string();
    let text = |file| fs::read_to_string(file).unwrap_or_default();
    // An account from a directory service is not in the file. The programs check the name for themselves.
    let name =
        name_of(&text("/etc/passwd"), &uid).or_else(|| std::env::var("USER").ok()).unwrap_or(uid.clone());
    let [Some(user), Some(group)] = FILES.map(|file| first_id(&text(file), [&name, &uid])) else {
        return Err(format!(
            "/etc/subuid and /etc/subgid do not give {name} a range of 65536 ids. As root, install the package uidmap, \
             and run `usermod --add-subuids 200000-265535 --add-subgids 200000-265535 {name}` with a range that is free"
        ));
    };
    if let Some((missing, _)) = PROGRAMS.iter().find(|(name, _)| program(name).is_none()) {
        return Err(format!("{missing} is not installed. Install the package uidmap, or shadow-utils"));
    }
    if rustix::thread::no_new_privs() != Ok(false) {
        return Err(
            "newuidmap is setuid, and Stockade was started with no_new_privs. Start it without".into()
        );
    }
    Ok([user, group])
}

pub fn name_of(passwd: &str, uid: &str) -> Option<String> {
    let own = passwd.lines().find(|line| line.split(':').nth(2) == Some(uid))?;
    own.split(':').next().map(String::from)
}

pub fn first_id(file: &str, names: [&str; 2]) -> Option<u32> {
    file.lines().find_map(|line| {
        let [name, first, count] = Vec::from_iter(line.split(':').map(str::trim)).try_into().ok()?;
        let (first, count): (u32, u32) = first.parse().ok().zip(count.parse().ok())?;
        (names.contains(&name) && count >= LAST_ID && first.checked_add(count).is_some()).then_some(first)
    })
}

fn program(name: &str) -> Option<PathBuf> {
    FOLDERS.iter().map(|folder| Path::new(folder).join(name)).find(|path| path.is_file())
}

/// Runs the two side by side.
pub(super) fn map(process: Pid, maps: &[Vec<[u32; 3]>; 2]) -> io::Result<()> {
    let pid = process.as_raw_pid().to_string();
    let start = |((name, _), map): (&(&str, _), &Vec<[u32; 3]>)| {
        Command::new(program(name).ok_or_else(|| io::Error::other(format!("{name} is not installed")))?)
            .arg(&pid)
            .args(map.as_flattened().iter().map(u32::to_string))
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
    };
    let started: Vec<_> = PROGRAMS.iter().zip(maps).map(start).collect();
    let finish = |child: io::Result<std::process::Child>| {
        let mut child = child?;
        let said = child.stderr.take().map(io::read_to_string).transpose();
        let _ = child.wait();
        said
    };
    let said: Vec<_> = started.into_iter().map(finish).collect();
    // A caller that ignores `SIGCHLD` gets no exit status, so the result itself is looked at.
    for (((name, file), map), said) in PROGRAMS.iter().zip(maps).zip(said) {
        let said = said?.unwrap_or_default();
        if ranges(&fs::read_to_string(format!("/proc/{pid}/{file}"))?) != *map {
            return Err(io::Error::other(format!("{name} has refused ({})", said.trim())));
        }
    }
    Ok(())
}

#[test]
fn a_range_counts_if_it_is_this_users_and_large_enough() {
    let file =
        "# comment\nbob:100000:65536\nada:200000:1000\n1000:4294967000:65536\n ada : 300000 : 65536\r\n";
    assert_eq!(first_id(file, ["ada", "1000"]), Some(300_000));
    assert_eq!(first_id("1000:500000:65536", ["ada", "1000"]), Some(500_000));
    assert_eq!(first_id(file, ["eve", "1001"]), None);
    assert_eq!(name_of("root:x:0:1000:\nada:x:1000:5:", "1000").as_deref(), Some("ada"));
}
