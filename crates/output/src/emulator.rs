//! The terminal at the other end of a job's pty.

use std::num::NonZeroU16;
use std::panic::{AssertUnwindSafe, catch_unwind};

use serde::{Deserialize, Serialize};

use crate::Size;

/// Bounds the memory that a size can ask for.
const MAX_SIDE: u16 = 1000;

/// What is on a terminal.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Screen {
    pub text: String,
    /// Row and column, from 1.
    pub cursor: (u16, u16),
    /// A full-screen program has switched to the screen without history.
    pub is_alternate: bool,
}

pub struct Emulator(vt100::Parser<Replies>);

/// What a viewer has been shown so far.
#[derive(Default)]
pub struct View(Option<vt100::Screen>);

impl Emulator {
    pub fn new(size: Size) -> Self {
        let (rows, columns) = sides(size);
        Self(vt100::Parser::new_with_callbacks(rows, columns, 0, Replies::default()))
    }

    pub fn resize(&mut self, size: Size) {
        let (rows, columns) = sides(size);
        self.0.set_size(rows, columns);
    }

    /// Takes the job's output. Returns the answers to any queries in it, without which programs hang.
    pub fn process(&mut self, bytes: &[u8]) -> Vec<u8> {
        // A job chooses these bytes, and a fault in the emulator must cost a screen and not the job.
        if catch_unwind(AssertUnwindSafe(|| self.0.process(bytes))).is_err() {
            let (rows, columns) = self.0.screen().size();
            *self = Self::new(Size { rows: rows.get(), columns: columns.get() });
        }
        std::mem::take(&mut self.0.callbacks_mut().0).into_bytes()
    }

    pub fn screen(&self) -> Screen {
        let screen = self.0.screen();
        let rows: Vec<String> =
            screen.rows(0, screen.size().1.get()).map(|row| row.trim_end().into()).collect();
        let (row, column) = screen.cursor_position();
        Screen {
            text: format!("{}\n", rows.join("\n").trim_end()),
            cursor: (row + 1, column + 1),
            is_alternate: screen.alternate_screen(),
        }
    }

    /// The bytes that bring a real terminal from `view` up to date. They hold only drawing and
    /// input modes, whatever the job wrote.
    pub fn redraw(&self, view: &mut View) -> String {
        let screen = self.0.screen();
        match view.0.replace(screen.clone()).filter(|shown| shown.size() == screen.size()) {
            Some(shown) => screen.state_diff(&shown),
            None => screen.state_formatted(),
        }
    }
}

fn sides(size: Size) -> (NonZeroU16, NonZeroU16) {
    let side = |length: u16| NonZeroU16::new(length.clamp(2, MAX_SIDE)).unwrap_or(NonZeroU16::MIN);
    (side(size.rows), side(size.columns))
}

#[derive(Default)]
struct Replies(String);

impl vt100::Callbacks for Replies {
    fn unhandled_csi(
        &mut self,
        screen: &mut vt100::Screen,
        prefix: Option<u8>,
        _: Option<u8>,
        params: &[&[u16]],
        action: char,
    ) {
        let first = params.first().and_then(|values| values.first()).copied().unwrap_or(0);
        let ((row, column), (rows, columns)) = (screen.cursor_position(), screen.size());
        let (row, column) = (row + 1, (column + 1).min(columns.get()));
        self.0 += &match (prefix, first, action) {
            (None, 5, 'n') => "\x1b[0n".into(),
            (None, 6, 'n') => format!("\x1b[{row};{column}R"),
            (Some(b'?'), 6, 'n') => format!("\x1b[?{row};{column}R"),
            // Device attributes: a VT100 with advanced video, and no version to speak of.
            (None, 0, 'c') => "\x1b[?1;2c".into(),
            (Some(b'>'), 0, 'c') => "\x1b[>0;0;0c".into(),
            (None, 18, 't') => format!("\x1b[8;{rows};{columns}t"),
            _ => return,
        };
    }

    fn unhandled_osc(&mut self, _: &mut vt100::Screen, params: &[&[u8]]) {
        self.0 += match params {
            [b"10", b"?"] => "\x1b]10;rgb:ffff/ffff/ffff\x1b\\",
            [b"11", b"?"] => "\x1b]11;rgb:0000/0000/0000\x1b\\",
            _ => "",
        };
    }
}
