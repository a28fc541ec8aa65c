//! Reads a run's progress from the bucket, on a thread of its own, so that a slow bucket holds up no page.

use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::{Duration, SystemTime};

use serde::Serialize;
use stockade_api::{Refusal, printable_lines};
use stockade_fleet::Onlooker;
use stockade_flow::parts::{Line, Submission};
use stockade_toolbox::Toolbox;

use crate::overview::unix_ms;

/// How long a page waits for a look. One that takes longer shows the next time.
const WAIT: Duration = Duration::from_millis(300);
const BETWEEN_LOOKS: Duration = Duration::from_secs(1);

#[derive(Clone, Default, Serialize)]
pub(super) struct Progress {
    /// When the bucket last answered.
    as_of: Option<u64>,
    has_ended: bool,
    problem: Option<String>,
}

pub(super) struct Remote {
    /// The thread ends with this.
    wishes: SyncSender<()>,
    looks: Receiver<Result<(Vec<Line>, bool), Refusal>>,
    progress: Progress,
}

impl Remote {
    pub fn start(toolbox: &Toolbox, run: &str, known: (Submission, usize)) -> Self {
        let ((wishes, wished), (report, looks)) = (mpsc::sync_channel(1), mpsc::channel());
        let (toolbox, run, mut kept) = (toolbox.clone(), run.to_owned(), None);
        let mut look = move || {
            let onlooker: &mut Onlooker = match &mut kept {
                Some(onlooker) => onlooker,
                none => none.insert(Onlooker::new(&toolbox, &run, known.clone())?),
            };
            Ok((onlooker.look()?, onlooker.has_ended()))
        };
        std::thread::spawn(move || {
            while wished.recv().is_ok() && report.send(look()).is_ok() {
                std::thread::sleep(BETWEEN_LOOKS);
            }
        });
        Self { wishes, looks, progress: Progress::default() }
    }

    /// What has happened since the last call, as far as it is known by now.
    pub fn look(&mut self) -> (Vec<Line>, Progress) {
        let (_, mut lines) = (self.wishes.try_send(()), Vec::new());
        for look in self.looks.recv_timeout(WAIT).into_iter().chain(self.looks.try_iter()) {
            match look {
                Ok((more, has_ended)) => {
                    lines.extend(more);
                    self.progress =
                        Progress { as_of: Some(unix_ms(SystemTime::now())), has_ended, problem: None };
                }
                Err(refusal) => self.progress.problem = Some(printable_lines(&refusal.message)),
            }
        }
        (lines, self.progress.clone())
    }
}
