//! The namespaces that a session's jobs share.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::process::{Pid, WaitOptions, getegid, geteuid};
use rustix::thread::{LinkNameSpaceType, UnshareFlags, move_into_link_name_space};

use crate::error::{SetupError, Step};
use crate::sys::{self, Channel};
use crate::users::{Users, may_set_ids};

pub(crate) const ALLOW_USER_NAMESPACES: &str = "Allow user namespaces. On Ubuntu, put \
    `abi <abi/4.0>, profile stockade /PATH/TO/stockade flags=(unconfined) { userns, }` in the AppArmor profile \
    /etc/apparmor.d/stockade and load it with `apparmor_parser -r`. In Docker, add --security-opt seccomp=unconfined \
    --security-opt apparmor=unconfined --security-opt systempaths=unconfined. Elsewhere, set the sysctl \
    user.max_user_namespaces above 0.";

const KEEP_IDS: &str = "The session's files belong to the ids that /etc/subuid and /etc/subgid gave this user when it \
    began. Put those lines back, or use a new session.";
const OUTLAST_OLD_JOBS: &str = "Use another session, or stop this one's jobs and leave it idle for a minute.";
const USER_NAMESPACE_LIMIT: &str = "/proc/sys/user/max_user_namespaces";

/// Kept alive by these descriptors alone: no process needs to stay inside.
#[derive(Debug)]
pub struct SessionNamespaces {
    user: OwnedFd,
    network: OwnedFd,
    /// Where the caches' overlays and the shared memory are mounted.
    pub(crate) mounts: OwnedFd,
    /// Those of Stockade 0.1.0 have only the limit, and no seccomp rule, to keep them from making user namespaces.
    may_hold_old_jobs: bool,
}

impl SessionNamespaces {
    /// For an image session, `image` has its users, and the ids of its workspace's owner if it has one on the host.
    pub fn create(image: Option<(Users, Option<[u32; 2]>)>) -> Result<Self, SetupError> {
        let (pid, channel) = sys::fork(c"stockade-setup", &[], build).step("start the namespace helper")?;
        let namespaces = collect(pid, channel, image);
        let _ = rustix::process::waitpid(Some(pid), WaitOptions::empty());
        namespaces
    }

    pub fn descriptors(&self) -> [BorrowedFd<'_>; 3] {
        [self.user.as_fd(), self.network.as_fd(), self.mounts.as_fd()]
    }

    /// For another keeper. Stockade 0.1.0 takes only three, so a fourth keeps its jobs out, and says that it did.
    pub fn lend(&self) -> Vec<BorrowedFd<'_>> {
        self.descriptors().into_iter().chain((!self.may_hold_old_jobs).then(|| self.user.as_fd())).collect()
    }

    /// The inverse of [`Self::lend`], in another process.
    pub fn borrow(mut descriptors: Vec<OwnedFd>) -> Option<Self> {
        let may_hold_old_jobs = descriptors.len() < 4;
        descriptors.truncate(3);
        let [user, network, mounts] = descriptors.try_into().ok()?;
        Some(Self { user, network, mounts, may_hold_old_jobs })
    }

    /// Call it from inside. From then on, seccomp alone keeps the session's other jobs from making them.
    pub(crate) fn allow_user_namespaces(&self) -> Result<(), SetupError> {
        const STEP: &str = "allow user namespaces";
        if self.may_hold_old_jobs {
            let cause =
                "that would allow them for the jobs that an earlier version of Stockade started here too";
            return Err(SetupError::new(STEP, &cause).fix(OUTLAST_OLD_JOBS));
        }
        // The host's own limit still applies.
        fs::write(USER_NAMESPACE_LIMIT, i32::MAX.to_string()).step(STEP)
    }

    pub fn enter(&self) -> Result<(), SetupError> {
        self.enter_user_only()?.enter()
    }

    /// Stays in the host's network. A thread that is started later can then enter the session's.
    pub fn enter_user_only(&self) -> Result<NetworkNamespace, SetupError> {
        move_into_link_name_space(self.user.as_fd(), Some(LinkNameSpaceType::User))
            .step("enter the session's user namespace")?;
        self.network.try_clone().map(NetworkNamespace).step("keep the session's network namespace")
    }

    /// Tells these namespaces from all others that exist.
    pub fn identity(&self) -> u64 {
        rustix::fs::fstat(&self.network).map_or(0, |stat| stat.st_ino)
    }
}

#[derive(Debug)]
pub struct NetworkNamespace(OwnedFd);

impl NetworkNamespace {
    /// Moves the calling thread alone.
    pub fn enter(self) -> Result<(), SetupError> {
        move_into_link_name_space(self.0.as_fd(), Some(LinkNameSpaceType::Network))
            .step("enter the session's network namespace")
    }
}

type Report = Result<(), SetupError>;

/// The helper's side. It waits twice: for its ids to be mapped, and for its namespaces to be opened.
fn build(mut parent: Channel) {
    let mut stage = |report: Report| parent.send(&report).is_ok() && parent.receive::<()>(None).is_ok();
    let created = sys::unshare(UnshareFlags::NEWUSER | UnshareFlags::NEWNET | UnshareFlags::NEWNS);
    if stage(created.step("create user and network namespaces")) {
        stage(configure());
    }
}

fn configure() -> Report {
    sys::bring_up_loopback().step("bring up the loopback interface")?;
    // Under `AI_ADDRCONFIG`, glibc resolves nothing in a family whose only address is the usual loopback.
    sys::add_loopback_address([127, 0, 0, 2].into()).step("give the loopback a second address")?;
    // Not every machine has IPv6.
    let _ = sys::add_loopback_address([0xfe80, 0, 0, 0, 0, 0, 0, 1].into());
    // A nested user namespace would hand mount rights back.
    fs::write(USER_NAMESPACE_LIMIT, "0").step("forbid nested user namespaces")?;
    fs::write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0").step("open the loopback's low ports")
}

fn collect(
    pid: Pid,
    mut helper: Channel,
    image: Option<(Users, Option<[u32; 2]>)>,
) -> Result<SessionNamespaces, SetupError> {
    let folder = format!("/proc/{}", pid.as_raw_nonzero());
    let forbidden = |error: SetupError| error.fix(ALLOW_USER_NAMESPACES).for_want_of_user_namespaces();
    let heard = |report: io::Result<Report>| {
        report.step("hear from the namespace helper").flatten().map_err(forbidden)
    };
    heard(helper.receive(None))?;
    match image {
        Some((users, owner)) => {
            users.map(pid, owner).step("map the image's users").map_err(|error| error.fix(KEEP_IDS))?
        }
        None => {
            let mapped = fs::write(format!("{folder}/setgroups"), "deny").and_then(|()| map_ids(&folder));
            mapped.step("map the user and group ids").map_err(forbidden)?
        }
    }
    heard(helper.send(&()).and_then(|()| helper.receive(None)))?;
    let open = |kind| {
        File::open(format!("{folder}/ns/{kind}"))
            .map(OwnedFd::from)
            .step("open the new namespaces")
            .map_err(forbidden)
    };
    Ok(SessionNamespaces {
        user: open("user")?,
        network: open("net")?,
        mounts: open("mnt")?,
        may_hold_old_jobs: false,
    })
}

/// Ids mean the same inside as outside. Root maps every id, so that files keep their owners.
pub(crate) fn map_ids(folder: &str) -> io::Result<()> {
    let may_map_all = may_set_ids();
    for (file, own) in [("uid_map", geteuid().as_raw()), ("gid_map", getegid().as_raw())] {
        let map = if may_map_all {
            let ours = fs::read_to_string(format!("/proc/self/{file}"))?;
            let fields: Vec<&str> = ours.split_whitespace().collect();
            fields.chunks_exact(3).map(|range| format!("{0} {0} {1}\n", range[0], range[2])).collect()
        } else {
            format!("{own} {own} 1\n")
        };
        fs::write(format!("{folder}/{file}"), map)?;
    }
    Ok(())
}
