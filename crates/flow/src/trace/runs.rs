//! The traces of a workspace's runs.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use stockade_api::{ErrorCode, Refusal};
use stockade_toolbox::Toolbox;

use super::file::TraceFile;
use super::{Event, FORMAT, Line, Past, Timeline, Trace};

const RUNS: &str = "runs";
const KEPT_FOR: Duration = Duration::from_secs(30 * 86_400);

/// Starts a trace, or takes over that of the run to resume.
pub fn open_run(
    toolbox: &Toolbox,
    flow: Option<&Path>,
    resume: bool,
    run: Option<&str>,
) -> Result<(Trace, Past), Refusal> {
    let folder = toolbox.shared_folder(RUNS)?;
    let is_resumed = resume || run.is_some();
    let path = match is_resumed {
        true => run_to_resume(&folder, flow, run)?,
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
    Ok((Trace::new(id_of(&path), path, Arc::new(TraceFile((file, length).into()))), Past::of(lines)))
}

/// What a run's trace says so far, whoever is writing it.
pub fn read_run(toolbox: &Toolbox, run: &str) -> Result<Past, Refusal> {
    let traces = newest_first(&toolbox.shared_folder(RUNS)?)?;
    let Some(path) = traces.iter().find(|trace| id_of(trace) == run) else {
        let latest: Vec<String> = traces.iter().take(3).map(|trace| id_of(trace)).collect();
        let known = if latest.is_empty() { "none".into() } else { latest.join(", ") };
        let message = format!("This workspace has no run {run:.80}. Its latest runs: {known}.");
        return Err(Refusal::new(ErrorCode::NotFound, message));
    };
    let (lines, _) = File::open(path).and_then(read_lines).map_err(|error| unreadable(path, error))?;
    Ok(Past::of(lines))
}

/// Whoever asks whether a run is alive holds its lock for an instant.
fn lock(file: &File) -> Result<(), TryLockError> {
    file.try_lock().or_else(|_| {
        std::thread::sleep(Duration::from_millis(100));
        file.try_lock()
    })
}

/// Also returns their length. A last line that a kill cut short was never acted on, and is left out.
fn read_lines(file: impl Read) -> io::Result<(Vec<Line>, u64)> {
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

/// A trace that cannot be read may be the latest. Going on with an older one would forget what it spent.
fn run_to_resume(folder: &Path, flow: Option<&Path>, run: Option<&str>) -> Result<PathBuf, Refusal> {
    for trace in newest_first(folder)? {
        let unsure = |error| {
            let refusal = unreadable(&trace, error);
            Refusal::new(refusal.code, format!("{refusal} Remove it, or name the run with --run."))
        };
        let is_wanted = match run {
            Some(run) => id_of(&trace) == run,
            None => flow.is_some() && started_from(&trace).map_err(unsure)?.as_deref() == flow,
        };
        if is_wanted {
            return Ok(trace);
        }
    }
    let message = "There is no such run in this workspace to resume. Start one without --resume.";
    Err(Refusal::new(ErrorCode::NotFound, message))
}

fn started_from(trace: &Path) -> io::Result<Option<PathBuf>> {
    let mut first = Vec::new();
    BufReader::new(File::open(trace)?).read_until(b'\n', &mut first)?;
    Ok(match read_lines(&first[..])?.0.pop() {
        Some(Line { event: Event::RunStarted { flow, .. }, .. }) => flow,
        _ => None,
    })
}

fn id_of(trace: &Path) -> String {
    trace.file_stem().unwrap_or_default().to_string_lossy().into()
}

fn newest_first(folder: &Path) -> Result<Vec<PathBuf>, Refusal> {
    let listed = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut traces: Vec<PathBuf> = listed.map_err(|error| unreadable(folder, error))?;
    traces.retain(|path| path.extension().is_some_and(|extension| extension == "jsonl"));
    traces.sort_unstable_by(|one, other| other.cmp(one));
    Ok(traces)
}

fn unreadable(path: &Path, error: io::Error) -> Refusal {
    Refusal::new(ErrorCode::StateUnavailable, format!("{} cannot be read: {error}.", path.display()))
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
    fn at(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        let (is_alive, length) = (file.try_lock_shared().is_err(), file.metadata()?.len());
        Ok(Self { run: id_of(path), is_alive, length, path: path.into() })
    }

    pub fn timeline(&self) -> Result<Timeline, Refusal> {
        let (lines, _) =
            File::open(&self.path).and_then(read_lines).map_err(|error| unreadable(&self.path, error))?;
        Ok(Timeline::of(&self.run, self.is_alive, lines))
    }
}

/// Newest first. One that cannot be opened is an error in its own entry.
pub fn recent_runs(
    toolbox: &Toolbox,
) -> Result<impl Iterator<Item = Result<RunLog, Refusal>> + use<>, Refusal> {
    let traces = newest_first(&toolbox.shared_folder(RUNS)?)?;
    Ok(traces.into_iter().map(|path| RunLog::at(&path).map_err(|error| unreadable(&path, error))))
}

/// Returns the bytes freed.
pub fn remove_old_runs(toolbox: &Toolbox) -> Result<u64, Refusal> {
    let age = |log: &RunLog| log.path.metadata().ok()?.modified().ok()?.elapsed().ok();
    // Only its trace leads to the results of a run on other machines.
    let is_uncollected =
        |log: &RunLog| read_run(toolbox, &log.run).is_ok_and(|past| past.submission.is_some());
    let old = recent_runs(toolbox)?.flatten();
    let old = old.filter(|log| !log.is_alive && age(log) > Some(KEPT_FOR) && !is_uncollected(log));
    let remove = |log: RunLog| match fs::remove_file(&log.path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            let message = format!("{} cannot be removed: {error}.", log.path.display());
            Err(Refusal::new(ErrorCode::StateUnavailable, message))
        }
        _ => Ok(log.length),
    };
    old.map(remove).sum()
}
