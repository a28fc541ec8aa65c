//! What a job can have done between two moments.

use stockade_sandbox::Sandbox;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Done {
    Nothing,
    /// It has run, and so may have renamed or emptied a file.
    NoWrite,
    Anything,
}

/// `None` if the kernel keeps no counts.
#[derive(Debug, Default)]
pub(super) struct Activity(Option<Counts>);

#[derive(Debug)]
struct Counts {
    /// By process. Each takes in the children that it has waited for.
    writes: Vec<(i32, u64)>,
    runs: u64,
    /// An orphan's counts are lost with it, so its end may hide anything.
    orphans: u64,
}

impl Activity {
    pub fn of(sandbox: &Sandbox) -> Self {
        let processes = sandbox.processes();
        let count = || {
            let writes = processes.iter().map(|process| Some((process.pid.as_raw_pid(), process.writes()?)));
            Some(Counts {
                writes: writes.collect::<Option<_>>()?,
                runs: processes.iter().map(|process| process.runs()).sum::<Option<u64>>()?,
                orphans: sandbox.reaped_so_far()?,
            })
        };
        Self(count())
    }

    pub fn until(&self, later: &Self) -> Done {
        match self.0.as_ref().zip(later.0.as_ref()) {
            Some((then, now)) if (&then.writes, then.orphans) == (&now.writes, now.orphans) => {
                if then.runs == now.runs { Done::Nothing } else { Done::NoWrite }
            }
            _ => Done::Anything,
        }
    }
}
