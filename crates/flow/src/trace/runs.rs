//! The traces of a workspace's runs.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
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
    let folder = runs_folder(toolbox)?;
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
    let traces = newest_first(&runs_folder(toolbox)?)?;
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

/// Also returns their length.
fn read_lines(file: impl Read) -> io::Result<(Vec<Line>, u64)> {
    let mut lines = Vec::new();
    let mut length = 0;
    each_line(file, 1, |line, bytes| {
        lines.push(line);
        length += bytes;
    })?;
    Ok((lines, length))
}

/// Gives `take` each with its length. A last line that a kill cut short was never acted on, and is left out.
fn each_line(file: impl Read, mut number: usize, mut take: impl FnMut(Line, u64)) -> io::Result<()> {
    let (mut reader, mut text) = (BufReader::new(file), Vec::new());
    while reader.read_until(b'\n', &mut text)? > 0 && text.ends_with(b"\n") {
        match serde_json::from_slice(&text) {
            Ok(line @ Line { version: FORMAT, .. }) => take(line, text.len() as u64),
            _ => return Err(io::Error::other(format!("line {number} is damaged, or from a newer Stockade"))),
        }
        number += 1;
        text.clear();
    }
    Ok(())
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
    /// `run` is one of the [`run_ids`] of that folder.
    pub fn open(folder: &Path, run: &str) -> Result<Self, Refusal> {
        let path = folder.join(format!("{run}.jsonl"));
        Self::at(&path).map_err(|error| unreadable(&path, error))
    }

    fn at(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        let (is_alive, length) = (file.try_lock_shared().is_err(), file.metadata()?.len());
        Ok(Self { run: id_of(path), is_alive, length, path: path.into() })
    }

    /// Gives this run's timeline the lines that it lacks.
    pub fn read_into(&self, timeline: &mut Timeline) -> Result<(), Refusal> {
        let mut read = || {
            let mut file = File::open(&self.path)?;
            file.seek(SeekFrom::Start(timeline.length))?;
            each_line(file, timeline.lines + 1, |line, bytes| {
                (timeline.length, timeline.lines) = (timeline.length + bytes, timeline.lines + 1);
                timeline.add(line);
            })
        };
        read().map_err(|error| unreadable(&self.path, error))?;
        timeline.conclude(self.is_alive);
        Ok(())
    }
}

pub fn runs_folder(toolbox: &Toolbox) -> Result<PathBuf, Refusal> {
    toolbox.shared_folder(RUNS)
}

/// Newest first.
pub fn run_ids(folder: &Path) -> Result<Vec<String>, Refusal> {
    Ok(newest_first(folder)?.iter().map(|trace| id_of(trace)).collect())
}

/// Returns the bytes freed.
pub fn remove_old_runs(toolbox: &Toolbox) -> Result<u64, Refusal> {
    let age = |log: &RunLog| log.path.metadata().ok()?.modified().ok()?.elapsed().ok();
    // Only its trace leads to the results of a run on other machines.
    let is_uncollected =
        |log: &RunLog| read_run(toolbox, &log.run).is_ok_and(|past| past.submission.is_some());
    let old = newest_first(&runs_folder(toolbox)?)?.into_iter().flat_map(|path| RunLog::at(&path));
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
