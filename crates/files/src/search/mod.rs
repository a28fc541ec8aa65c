//! Finds files, and lines in them, with ripgrep's searcher.
//!
//! Threads take turns at one walk in the order of the paths, so that a cap cuts at the same place every time.

#[cfg(test)]
mod tests;
mod walk;

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, sinks};
use ignore::overrides::{Override, OverrideBuilder};
use rustix::fs::{CWD, FileType, OFlags};
use stockade_disk as disk;
use stockade_output::{MAX_PATTERN_BYTES, Masker, regex_fault};
use stockade_policy::Refusal;

use crate::View;
use crate::encoding::{Label, decoded};
use walk::SearchWalk;

const MAX_TIME: Duration = Duration::from_secs(30);
const MAX_LINE_BYTES: usize = 16 << 20;
const MAX_GLOB_BYTES: usize = 16 << 10;
const SHOWN_OVERLONG: usize = 5;
const SHOWN_BYTES: usize = 300;
const MAX_THREADS: usize = 8;
/// Names that a thread takes in one turn.
const BATCH: usize = 32;

#[derive(Debug)]
pub struct Query<'a> {
    pub pattern: Option<&'a str>,
    pub is_literal: bool,
    pub glob: Option<&'a str>,
    pub path: &'a Path,
    /// For the files that have no byte order mark.
    pub label: Option<Label>,
    pub limit: usize,
    pub budget: usize,
}

#[derive(Debug, Default)]
pub struct Found {
    /// Each is `path:line:text`, or a path if there was no pattern.
    pub lines: Vec<String>,
    pub is_cut: bool,
    /// Each cap that was hit, and whatever could not be searched.
    pub notes: Vec<String>,
}

struct SharedSearch<'a> {
    walk: SearchWalk<'a>,
    turns: usize,
    /// What each turn found.
    lines: BTreeMap<usize, Vec<String>>,
    count: usize,
    unreadable: usize,
    overlong: Vec<String>,
    is_stopped: bool,
}

struct Search<'a> {
    view: &'a View,
    query: &'a Query<'a>,
    masker: &'a Masker,
    must_stop: &'a (dyn Fn() -> bool + Sync),
    shared: Mutex<SharedSearch<'a>>,
}

pub fn search(
    view: &View,
    query: &Query<'_>,
    masker: &Masker,
    is_canceled: &(dyn Fn() -> bool + Sync),
) -> Result<Found, Refusal> {
    let matcher = query.pattern.map(|pattern| compile(pattern, query.is_literal)).transpose()?;
    let start = view.resolve(query.path, true)?;
    let is_folder = view.has_rules_below(&start) || disk::kind(&view.stat(&start)?).is_dir();
    if !is_folder && matcher.is_some() {
        // Refuses a FIFO or a device, which may never end.
        view.check_regular(&start)?;
    }
    let globs =
        query.glob.iter().flat_map(|glob| [&start, &view.workspace].map(|root| compile_glob(glob, root)));
    let walk = SearchWalk::new(view, &start, is_folder, globs.collect::<Result<_, _>>()?);

    let deadline = Instant::now() + MAX_TIME;
    let shared = SharedSearch {
        walk,
        turns: 0,
        lines: BTreeMap::new(),
        count: 0,
        unreadable: 0,
        overlong: Vec::new(),
        is_stopped: false,
    };
    let search = Search {
        view,
        query,
        masker,
        must_stop: &|| Instant::now() > deadline || is_canceled(),
        shared: shared.into(),
    };
    let threads = if is_folder && matcher.is_some() {
        std::thread::available_parallelism().map_or(1, usize::from)
    } else {
        1
    };
    std::thread::scope(|scope| {
        for _ in 1..threads.min(MAX_THREADS) {
            // Without it, the others do its share.
            let _ = std::thread::Builder::new().spawn_scoped(scope, || search.work(matcher.clone()));
        }
        search.work(matcher.clone());
    });
    Ok(search.shared.into_inner().unwrap_or_else(PoisonError::into_inner).conclude(query))
}

fn compile(pattern: &str, is_literal: bool) -> Result<RegexMatcher, Refusal> {
    if pattern.len() > MAX_PATTERN_BYTES || pattern.contains('\n') {
        return Err(Refusal::invalid(
            "`pattern` is matched against one line at a time, and can have up to 16 KiB. Search for one line of it.",
        ));
    }
    let mut builder = RegexMatcherBuilder::new();
    builder
        .multi_line(true)
        .crlf(true)
        .line_terminator(Some(b'\n'))
        .fixed_strings(is_literal)
        .size_limit(32 << 20);
    builder.build(pattern).map_err(|error| {
        let cause = regex_fault(&error);
        Refusal::invalid(format!(
            "`pattern` is not a usable regex: {cause}. To search for it as text, set `literal`."
        ))
    })
}

fn compile_glob(glob: &str, root: &Path) -> Result<Override, Refusal> {
    if glob.len() > MAX_GLOB_BYTES {
        return Err(Refusal::invalid("`glob` can have up to 16 KiB. Give a wider one, such as *.rs."));
    }
    let built =
        OverrideBuilder::new(root).add(glob.trim_start_matches("./")).and_then(|builder| builder.build());
    built.map_err(|error| {
        Refusal::invalid(format!(
            "`glob` is not usable: {:.200}. Give one such as *.rs or src/**/*.{{js,ts}}.",
            error.to_string()
        ))
    })
}

impl<'a> Search<'a> {
    fn shared(&self) -> std::sync::MutexGuard<'_, SharedSearch<'a>> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn work(&self, matcher: Option<RegexMatcher>) {
        let mut searcher = SearcherBuilder::new()
            .binary_detection(BinaryDetection::quit(0))
            .bom_sniffing(false)
            .heap_limit(Some(MAX_LINE_BYTES))
            .build();
        while let Some((turn, files)) = self.take_turn() {
            let mut lines = Vec::new();
            for (path, kind) in files {
                match &matcher {
                    None => lines.push(self.masker.mask_whole(&self.view.show(&path))),
                    Some(matcher) if kind.is_file() && lines.len() <= self.query.limit => {
                        self.search_file(&mut searcher, matcher, &path, &mut lines)
                    }
                    Some(_) => {}
                }
            }
            if !lines.is_empty() {
                let mut shared = self.shared();
                shared.count += lines.len();
                shared.lines.insert(turn, lines);
            }
        }
    }

    fn take_turn(&self) -> Option<(usize, Vec<(PathBuf, FileType)>)> {
        let mut shared = self.shared();
        shared.is_stopped |= (self.must_stop)();
        if shared.is_stopped || shared.count > self.query.limit {
            return None;
        }
        let names: Vec<_> = std::iter::from_fn(|| shared.walk.step()).take(BATCH).collect();
        shared.turns += 1;
        (!names.is_empty()).then(|| (shared.turns, names.into_iter().flatten().collect()))
    }

    fn search_file(
        &self,
        searcher: &mut Searcher,
        matcher: &RegexMatcher,
        path: &Path,
        lines: &mut Vec<String>,
    ) {
        let Some(Ok((file, _))) =
            self.view.on_host(path).map(|host| disk::open_file(CWD, &host, OFlags::RDONLY))
        else {
            return self.shared().unreadable += 1;
        };
        let sink = sinks::Bytes(|number, line| {
            let at = matcher.find(line).ok().flatten().map_or(0, |found| found.start());
            lines.push(format!(
                "{}:{number}:{}",
                self.masker.mask_whole(&self.view.show(path)),
                self.excerpt(line, at)
            ));
            Ok(lines.len() <= self.query.limit)
        });
        let text =
            decoded(Stoppable { file, must_stop: self.must_stop, reads: 0 }, self.query.label, self.masker);
        match text.and_then(|(text, _)| searcher.search_reader(matcher, text, sink)) {
            Ok(()) => {}
            Err(error) if error.kind() == io::ErrorKind::TimedOut => self.shared().is_stopped = true,
            Err(error) if error.raw_os_error().is_some() => self.shared().unreadable += 1,
            Err(_) => self.shared().overlong.push(self.masker.mask_whole(&self.view.show(path))),
        }
    }

    /// Masked before it is cut, so that no part of a secret is left at either end.
    fn excerpt(&self, line: &[u8], at: usize) -> String {
        let line = self.masker.mask_bytes(line);
        let line = String::from_utf8_lossy(&line);
        let line = line.trim_end_matches(['\r', '\n']);
        let start = line.floor_char_boundary(
            at.saturating_sub(SHOWN_BYTES / 3).min(line.len().saturating_sub(SHOWN_BYTES)),
        );
        let end = line.floor_char_boundary(start + SHOWN_BYTES);
        format!(
            "{}{}{}",
            if start > 0 { "…" } else { "" },
            &line[start..end],
            if end < line.len() { "…" } else { "" }
        )
    }
}

/// One file can be long enough to use up all the time.
struct Stoppable<'a> {
    file: File,
    must_stop: &'a (dyn Fn() -> bool + Sync),
    reads: u64,
}

impl io::Read for Stoppable<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.reads += 1;
        if self.reads.is_multiple_of(256) && (self.must_stop)() {
            Err(io::ErrorKind::TimedOut.into())
        } else {
            self.file.read(buffer)
        }
    }
}

impl SharedSearch<'_> {
    fn conclude(self, query: &Query<'_>) -> Found {
        let mut room = query.budget;
        let fits = |line: &String| room.checked_sub(line.len() + 1).map(|left| room = left).is_some();
        let lines: Vec<String> =
            self.lines.into_values().flatten().take(query.limit).take_while(fits).collect();
        let cap = match lines.len() {
            _ if self.is_stopped => Some(
                "The search was stopped: it was canceled, or hit its limit of 30 s. Narrow `path` or `glob`."
                    .into(),
            ),
            shown if shown == self.count => None,
            shown if shown == query.limit => Some(format!(
                "There are more: the limit of {shown} was hit. Narrow the search, or raise `limit`."
            )),
            _ => Some(
                "There are more: the output budget was hit. Narrow the search, or raise max_output_tokens."
                    .into(),
            ),
        };
        let unreadable = Some(self.unreadable + self.walk.unreadable).filter(|&count| count > 0);
        let overlong = self
            .overlong
            .iter()
            .take(SHOWN_OVERLONG)
            .map(|name| format!("{name} was searched only up to a line of over 16 MiB."));
        let more_overlong =
            Some(self.overlong.len().saturating_sub(SHOWN_OVERLONG)).filter(|&count| count > 0);
        let is_cut = cap.is_some();
        let notes = cap
            .into_iter()
            .chain(unreadable.map(|count| format!("{count} files or folders could not be read.")))
            .chain(overlong)
            .chain(more_overlong.map(|count| format!("So were {count} more files.")))
            .chain(self.walk.cut_ignores.then(|| {
                "An ignore file has over 500,000 rules or 16 MiB, and the rest of it was not obeyed.".into()
            }))
            .collect();
        Found { lines, is_cut, notes }
    }
}
