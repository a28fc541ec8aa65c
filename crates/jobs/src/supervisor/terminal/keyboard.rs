//! Types into a pty without blocking, and without letting it clip a line.

use std::collections::VecDeque;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use rustix::termios::{LocalModes, SpecialCodeIndex, Termios};
use stockade_policy::{MAX_INPUT_BYTES, MAX_TERMINAL_LINE, longest_line};
use stockade_sandbox::Pty;
use stockade_sandbox::sys::Poll;

use crate::Delivery;

const PIECE: usize = 2048;
const PACE: [Duration; 2] = [Duration::from_millis(1), Duration::from_millis(200)];

pub(in crate::supervisor) struct Keyboard {
    pty: Pty,
    queue: VecDeque<u8>,
    /// The length of the line that canonical mode is still collecting.
    unfinished: usize,
    /// Set while the queue holds a line that is safe only as long as the terminal stays raw. Such
    /// a line goes in piece by piece, each once the last was read. Holds the next try and the pause.
    pacing: Option<(Instant, Duration)>,
}

impl Keyboard {
    pub fn new(pty: Pty) -> Self {
        Self { pty, queue: VecDeque::new(), unfinished: 0, pacing: None }
    }

    pub fn pty(&self) -> &Pty {
        &self.pty
    }

    /// Types a caller's text: all of it, or none.
    pub fn send(&mut self, bytes: &[u8], eof: bool, is_read_now: bool) -> Delivery {
        let Ok(settings) = rustix::termios::tcgetattr(&self.pty.slave) else { return Delivery::Closed };
        let first_line = bytes.iter().position(|&byte| ends_line(byte, &settings)).unwrap_or(bytes.len());
        let queued_line = self.queue.iter().rev().take_while(|&&byte| !ends_line(byte, &settings)).count();
        let begun = if queued_line == self.queue.len() { self.unfinished + queued_line } else { queued_line };
        // After Ctrl-V a line end is part of the line.
        let quotes =
            bytes.contains(&settings.special_codes[SpecialCodeIndex::VLNEXT]) && is_canonical(&settings);
        let is_long = longest_line(bytes).max(begun + if quotes { bytes.len() } else { first_line })
            > MAX_TERMINAL_LINE;
        if is_long && is_canonical(&settings) {
            return Delivery::LineTooLong;
        }
        if self.queue.len() + bytes.len() > MAX_INPUT_BYTES {
            return Delivery::Full;
        }
        self.queue.extend(bytes);
        if eof {
            // After a line that has not ended, the first one only hands that line over.
            let is_mid_line = bytes.last().map_or(begun > 0, |&last| !ends_line(last, &settings));
            let presses = 1 + usize::from(is_mid_line && is_canonical(&settings));
            self.queue.extend(std::iter::repeat_n(settings.special_codes[SpecialCodeIndex::VEOF], presses));
        }
        if is_long {
            self.pacing = Some((Instant::now(), PACE[0]));
        }
        self.flush();
        // A line editor echoes by itself, and does so again with what was typed ahead of its prompt.
        let by_kernel = settings.local_modes.contains(LocalModes::ECHO);
        let by_editor = if by_kernel { !is_read_now } else { !is_canonical(&settings) };
        Delivery::Typed { echoes: u8::from(by_kernel) + u8::from(by_editor) }
    }

    /// Types a person's keys, or the terminal's own answers, as a real terminal would.
    pub fn press(&mut self, keys: &[u8]) {
        if self.queue.len() + keys.len() <= MAX_INPUT_BYTES {
            self.queue.extend(keys);
        }
        self.flush();
    }

    /// The master, while there is something to write as soon as it has room.
    pub fn pending(&self) -> Option<&OwnedFd> {
        (!self.queue.is_empty() && self.pacing.is_none()).then_some(&self.pty.master)
    }

    pub fn next_timer(&self) -> Option<Instant> {
        self.pacing.map(|(next, _)| next)
    }

    /// Whether everything typed that can be read has been.
    pub fn is_drained(&self) -> bool {
        self.queue.is_empty() && !self.has_unread()
    }

    /// Polling also waits for bytes that are on their way from the master, which `FIONREAD` does not.
    fn has_unread(&self) -> bool {
        !Poll::default()
            .readable(&self.pty.slave, ())
            .wait(Some(Instant::now()))
            .unwrap_or_default()
            .is_empty()
    }

    pub fn flush(&mut self) {
        while !self.queue.is_empty() {
            if let Some((_, pause)) = self.pacing.filter(|_| self.has_unread()) {
                self.pacing = Some((Instant::now() + pause, (pause * 2).min(PACE[1])));
                return;
            }
            if !self.write_piece() {
                self.pacing.iter_mut().for_each(|pacing| *pacing = (Instant::now() + PACE[1], PACE[1]));
                return;
            }
            self.pacing.iter_mut().for_each(|(_, pause)| *pause = PACE[0]);
        }
        self.pacing = None;
    }

    fn write_piece(&mut self) -> bool {
        let Ok(settings) = rustix::termios::tcgetattr(&self.pty.slave) else {
            self.queue.clear();
            return false;
        };
        let piece = self.queue.as_slices().0;
        let piece = &piece[..piece.len().min(PIECE)];
        let first_line = piece.iter().position(|&byte| ends_line(byte, &settings)).unwrap_or(piece.len());
        if self.pacing.is_some()
            && is_canonical(&settings)
            && self.unfinished + first_line > MAX_TERMINAL_LINE
        {
            // The terminal has turned canonical under a long line. This hands over what it has collected.
            self.unfinished = 0;
            return rustix::io::write(&self.pty.master, &[settings.special_codes[SpecialCodeIndex::VEOF]])
                .is_ok();
        }
        let Ok(written) = rustix::io::write(&self.pty.master, piece) else { return false };
        for byte in self.queue.drain(..written) {
            self.unfinished =
                if ends_line(byte, &settings) || !is_canonical(&settings) { 0 } else { self.unfinished + 1 };
        }
        true
    }
}

fn is_canonical(settings: &Termios) -> bool {
    settings.local_modes.contains(LocalModes::ICANON)
}

/// Hands the line over, or throws it away.
fn ends_line(byte: u8, settings: &Termios) -> bool {
    let codes = [SpecialCodeIndex::VEOF, SpecialCodeIndex::VINTR, SpecialCodeIndex::VKILL];
    matches!(byte, b'\n' | b'\r') || codes.iter().any(|&code| settings.special_codes[code] == byte)
}
