//! The traces of a workspace's runs, and what a resumed run takes from its own.

use std::collections::HashMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use stockade_toolbox::{ErrorCode, Refusal, Toolbox};

use super::{Event, FORMAT, Line, Timeline, Trace};
use crate::money::Usd;
use crate::{RunOptions, StepReport, StepStatus, Usage};

const RUNS: &str = "runs";
const KEPT_FOR: Duration = Duration::from_secs(30 * 86_400);

#[derive(Debug, Default)]
pub(crate) struct Past {
    /// By identity, or by name for an attempt that never ended.
    pub spent: HashMap<String, (Usd, Usage)>,
    /// By identity: those whose latest attempt completed, each with its digest and its line.
    pub completed: HashMap<String, (String, usize, StepReport)>,
    /// By step: the line at which it, or one of its items, last began.
    pub started: HashMap<String, usize>,
    /// Those of tasks that never ended, each with its session.
    pub jobs: HashMap<String, Vec<(String, u64)>>,
}

impl Past {
    pub(super) fn of(lines: Vec<Line>) -> Self {
        let (mut past, mut session, mut reserved) = (Self::default(), String::new(), HashMap::new());
        for (line, Line { event, .. }) in lines.into_iter().enumerate() {
            match event {
                Event::RunStarted { session: name, .. } => session = name,
                Event::StepStarted { step, .. } => {
                    past.completed.remove(&step);
                    past.started.insert(step.split('[').next().unwrap_or_default().into(), line);
                }
                Event::Request { step, reserved_usd, .. } => {
                    past.spent.entry(step.clone()).or_default().0 += Usd::of(reserved_usd);
                    reserved.insert(step, Usd::of(reserved_usd));
                }
                Event::Reply { step, cost_usd, usage, .. } => {
                    let released = reserved.remove(&step).unwrap_or_default();
                    let (spent, tokens) = past.spent.entry(step).or_default();
                    *spent = *spent - released + Usd::of(cost_usd);
                    *tokens += usage;
                }
                Event::Job { step, job_id } => {
                    past.jobs.entry(step).or_default().push((session.clone(), job_id))
                }
                Event::StepEnded { step, identity, digest, report } => {
                    past.jobs.remove(&step);
                    let (spent, usage) = past.spent.remove(&step).unwrap_or_default();
                    let sum = past.spent.entry(identity.clone()).or_default();
                    sum.0 += spent;
                    sum.1 += usage;
                    match report.status {
                        StepStatus::Completed => past.completed.insert(identity, (digest, line, *report)),
                        _ => past.completed.remove(&identity),
                    };
                }
                _ => {}
            }
        }
        past
    }

    pub fn total(&self) -> Usd {
        self.spent.values().fold(Usd::ZERO, |sum, (spent, _)| sum + *spent)
    }
}

/// Starts a trace, or takes over that of the run to resume.
pub(crate) fn open_run(
    toolbox: &Toolbox,
    flow: Option<&Path>,
    options: &RunOptions,
) -> Result<(Trace, Past), Refusal> {
    let folder = toolbox.shared_folder(RUNS)?;
    let is_wanted = |path: &PathBuf| match &options.run {
        Some(run) => id_of(path) == *run,
        None => flow.is_some() && started_from(path).as_deref() == flow,
    };
    let is_resumed = options.resume || options.run.is_some();
    let path = match is_resumed {
        true => newest_first(&folder).into_iter().find(is_wanted).ok_or_else(|| {
            Refusal::new(
                ErrorCode::NotFound,
                "There is no such run in this workspace to resume. Start one without --resume.",
            )
        })?,
        false => {
            let time = humantime::format_rfc3339_millis(SystemTime::now())
                .to_string()
                .replace(['-', ':', '.', 'Z'], "");
            folder.join(format!("{time}-{:04x}.jsonl", getrandom::u32().unwrap_or(0) as u16))
        }
    };
    let unusable = |error: io::Error| {
        let message = format!("The trace {} cannot be used: {error}. Nothing was spent.", path.display());
        Refusal::new(ErrorCode::StateUnavailable, message)
    };
    let file = File::options()
        .read(true)
        .append(true)
        .create_new(!is_resumed)
        .mode(0o600)
        .open(&path)
        .map_err(unusable)?;
    lock(&file).map_err(|error| match error {
        TryLockError::Error(error) => unusable(error),
        TryLockError::WouldBlock => Refusal::new(
            ErrorCode::Conflict,
            format!("The run {} is still going. Wait for it.", id_of(&path)),
        ),
    })?;
    let (lines, length) = read_lines(&file).map_err(unusable)?;
    file.set_len(length).and_then(|()| File::open(&folder)?.sync_all()).map_err(unusable)?;
    let trace =
        Trace { run: id_of(&path), path, file: file.into(), scrub: Box::new(str::to_owned), listener: None };
    Ok((trace, Past::of(lines)))
}

/// Whoever asks whether a run is alive holds its lock for an instant.
fn lock(file: &File) -> Result<(), TryLockError> {
    file.try_lock().or_else(|_| {
        std::thread::sleep(Duration::from_millis(100));
        file.try_lock()
    })
}

/// Also returns their length. A last line that a kill cut short was never acted on, and is left out.
fn read_lines(file: &File) -> io::Result<(Vec<Line>, u64)> {
    let (mut reader, mut lines, mut length, mut text) = (BufReader::new(file), Vec::new(), 0, Vec::new());
    while reader.read_until(b'\n', &mut text)? > 0 && text.ends_with(b"\n") {
        match serde_json::from_slice(&text) {
            Ok(line @ Line { version: FORMAT, .. }) => lines.push(line),
            _ => {
                return Err(io::Error::other(format!(
                    "line {} is damaged, or from a newer Stockade",
                    lines.len() + 1
                )));
            }
        }
        length += text.len() as u64;
        text.clear();
    }
    Ok((lines, length))
}

fn started_from(trace: &Path) -> Option<PathBuf> {
    match serde_json::from_str(&BufReader::new(File::open(trace).ok()?).lines().next()?.ok()?).ok()? {
        Event::RunStarted { flow, .. } => flow,
        _ => None,
    }
}

fn id_of(trace: &Path) -> String {
    trace.file_stem().unwrap_or_default().to_string_lossy().into()
}

fn newest_first(folder: &Path) -> Vec<PathBuf> {
    let mut traces: Vec<PathBuf> =
        fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    traces.sort_unstable_by(|one, other| other.cmp(one));
    traces
}

/// One run's trace, for someone who watches.
#[derive(Debug)]
pub struct RunLog {
    pub run: String,
    pub is_alive: bool,
    /// It changes whenever the trace does.
    pub length: u64,
    path: PathBuf,
}

impl RunLog {
    fn at(path: PathBuf) -> Option<Self> {
        let file = File::open(&path).ok()?;
        Some(Self {
            run: id_of(&path),
            is_alive: file.try_lock_shared().is_err(),
            length: file.metadata().ok()?.len(),
            path,
        })
    }

    pub fn timeline(&self) -> io::Result<Timeline> {
        Ok(Timeline::of(self, read_lines(&File::open(&self.path)?)?.0))
    }
}

/// Newest first.
pub fn recent_runs(toolbox: &Toolbox) -> Result<impl Iterator<Item = RunLog> + use<>, Refusal> {
    Ok(newest_first(&toolbox.shared_folder(RUNS)?).into_iter().filter_map(RunLog::at))
}

/// Returns the bytes freed.
pub fn remove_old_runs(toolbox: &Toolbox) -> Result<u64, Refusal> {
    let age = |log: &RunLog| log.path.metadata().ok()?.modified().ok()?.elapsed().ok();
    let old = recent_runs(toolbox)?.filter(|log| !log.is_alive && age(log) > Some(KEPT_FOR));
    Ok(old.filter(|log| fs::remove_file(&log.path).is_ok()).map(|log| log.length).sum())
}
