//! Both streams from their start, in the order in which they were written.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;

use super::{Log, ORDER_ENTRY, order};
use crate::Stream;

const CHUNK: u64 = 256 << 10;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Piece {
    Bytes { stream: Stream, cursor: u64, bytes: Vec<u8> },
    Gap { stream: Stream, range: Range<u64> },
}

#[derive(Debug, Default)]
pub struct Replay {
    cursors: [u64; 2],
    /// How many entries of the order file have been passed.
    turns: u64,
    order: Option<File>,
    logs: Option<[Log; 2]>,
}

impl Replay {
    /// Passes over this much of each stream.
    pub fn starting_at(cursors: [u64; 2]) -> Self {
        Self { cursors, ..Self::default() }
    }

    pub fn position(&self) -> u64 {
        self.cursors.iter().sum()
    }

    /// Takes a newer view. An entry is written before the bytes that follow it, so none is missing.
    pub fn refresh(&mut self, folder: impl AsFd, logs: [Log; 2]) {
        self.logs = Some(logs);
        if self.order.is_none() {
            self.order = order::open(folder);
        }
    }

    /// `None` once everything in the latest view has been given.
    pub fn next_piece(&mut self) -> io::Result<Option<Piece>> {
        let Some(logs) = &self.logs else { return Ok(None) };
        let mut turn = self.turn();
        while turn.is_some_and(|ends| ends.iter().zip(self.cursors).all(|(&end, cursor)| end <= cursor)) {
            self.turns += 1;
            turn = self.turn();
        }
        // A finished log may be shorter than its order file says, if the machine lost power.
        let ends = [0, 1].map(|index| logs[index].end());
        let limits = turn.map_or(ends, |turn| [turn[0].min(ends[0]), turn[1].min(ends[1])]);
        let behind = |limits: [u64; 2]| {
            (0..2).find(|&index| self.cursors[index] < limits[index]).map(|i| (i, limits[i]))
        };
        let Some((index, limit)) = behind(limits).or_else(|| behind(ends).filter(|_| logs[0].is_complete()))
        else {
            return Ok(None);
        };

        let (log, cursor) = (&logs[index], self.cursors[index]);
        let run = log.runs(cursor).into_iter().next().unwrap_or(limit..limit);
        let stream = log.stream();
        if run.start > cursor {
            self.cursors[index] = run.start;
            return Ok(Some(Piece::Gap { stream, range: cursor..run.start }));
        }
        self.cursors[index] = run.end.min(limit).min(cursor + CHUNK);
        Ok(Some(Piece::Bytes { stream, cursor, bytes: log.read(cursor..self.cursors[index])? }))
    }

    fn turn(&self) -> Option<[u64; 2]> {
        let mut entry = [[0; 8]; 2];
        self.order.as_ref()?.read_exact_at(entry.as_flattened_mut(), self.turns * ORDER_ENTRY).ok()?;
        Some(entry.map(u64::from_le_bytes))
    }
}
