//! Makes a job's process one of its image's users, as the image's own files describe that user.

use std::ffi::OsString;
use std::io::{self, Read};

use rustix::fs::{Gid, Uid};

const MAX_FILE_BYTES: u64 = 16 << 20;

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Account {
    name: String,
    pub uid: u32,
    /// Its own comes first.
    pub groups: Vec<u32>,
    home: String,
}

impl Account {
    /// By its name or its number.
    pub fn find(user: &str) -> io::Result<Self> {
        let read = |path| {
            let mut bytes = Vec::new();
            // Without the file, the image has no such names.
            let _ =
                std::fs::File::open(path).and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut bytes));
            String::from_utf8_lossy(&bytes).into_owned()
        };
        Self::in_files(user, &read("/etc/passwd"), &read("/etc/group"))
            .ok_or_else(|| io::Error::other("the image's /etc/passwd has no such user"))
    }

    pub fn in_files(user: &str, passwd: &str, group: &str) -> Option<Self> {
        let listed = passwd.lines().find_map(|line| match line.split(':').collect::<Vec<_>>()[..] {
            [name, _, uid, gid, _, home, ..] if user == name || user == uid => {
                Some((name, uid.parse().ok()?, gid.parse().ok()?, home))
            }
            _ => None,
        });
        let (name, uid, gid, home) = listed.or_else(|| user.parse().ok().map(|id| (user, id, id, "/")))?;
        let others = group.lines().filter_map(|line| match line.split(':').collect::<Vec<_>>()[..] {
            [_, _, gid, members] if members.split(',').any(|member| member == name) => gid.parse().ok(),
            _ => None,
        });
        let groups: Vec<u32> = [gid].into_iter().chain(others).collect();
        // To the kernel, that one means "unchanged".
        (uid != u32::MAX && !groups.contains(&u32::MAX)).then(|| Self {
            name: name.into(),
            uid,
            groups,
            home: home.into(),
        })
    }

    /// For a process with one thread. It loses root's capabilities with root's id.
    pub fn enter(&self) -> io::Result<()> {
        let (uid, groups) =
            (Uid::from_raw(self.uid), Vec::from_iter(self.groups.iter().copied().map(Gid::from_raw)));
        rustix::thread::set_thread_groups(&groups)?;
        rustix::thread::set_thread_res_gid(groups[0], groups[0], groups[0])?;
        Ok(rustix::thread::set_thread_res_uid(uid, uid, uid)?)
    }

    /// Replaces the variables that are about root, and leaves those that the caller has set.
    pub fn adjust(&self, environment: &mut Vec<(OsString, OsString)>) {
        for (name, roots, own) in
            [("HOME", "/root", &self.home), ("USER", "root", &self.name), ("LOGNAME", "root", &self.name)]
        {
            environment.retain(|(key, value)| key != name || value != roots);
            if environment.iter().all(|(key, _)| key != name) {
                environment.push((name.into(), own.into()));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_user_is_found_by_name_or_number_with_all_its_groups() {
        let (passwd, group) = ("broken\nweb:x:33:34:Web:/srv:/bin/sh\n", "www:x:34:\nlogs:x:7:other,web\n");
        let web = Account { name: "web".into(), uid: 33, groups: vec![34, 7], home: "/srv".into() };
        assert_eq!(Account::in_files("web", passwd, group).as_ref(), Some(&web));
        assert_eq!(Account::in_files("33", passwd, group), Some(web));
        assert_eq!(Account::in_files("50", passwd, group).unwrap().groups, [50]);
        assert!(["we", "4294967295"].iter().all(|user| Account::in_files(user, passwd, group).is_none()));
    }
}
