//! The rows that a program can still move its cursor into and redraw.
//!
//! This follows only what line-oriented programs do. A full-screen one needs [`crate::Emulator`].

use std::collections::VecDeque;
use std::ops::Range;

use super::Size;
use super::style::{Cell, Style};

/// No budget holds a longer row, so the rest of it need not be kept.
const MAX_ROW_CHARS: usize = 65 << 10;
/// How far one escape sequence may move the cursor past the text of its row.
const MAX_JUMP: usize = 512;
/// How far up a progress display can reach, where no terminal size says.
const REACH: usize = 64;

/// How many more cells escape sequences may fill, blank or shift. A few bytes can ask for a whole row.
#[derive(Debug, Clone, Copy)]
pub(super) struct Allowance(usize);

impl Allowance {
    pub fn for_input(bytes: usize) -> Self {
        Self((1 << 20) + 8 * bytes)
    }

    fn spend(&mut self, cells: usize) -> bool {
        self.0.checked_sub(cells).map(|left| self.0 = left).is_some()
    }
}

#[derive(Debug, Default)]
pub(super) struct Row {
    cells: Vec<Cell>,
    /// The bytes that were read while this was the last row.
    pub range: Range<u64>,
    /// It ran into the right margin, and continues in the next row.
    pub wraps: bool,
    redrawn: bool,
}

impl Row {
    pub fn text(&self) -> String {
        let text: String = self.cells.iter().map(|cell| cell.character()).collect();
        // Spaces that only blanked an earlier frame.
        if self.redrawn && !self.wraps { text.trim_end_matches(' ').into() } else { text }
    }

    pub fn styles(&self) -> impl Iterator<Item = Style> {
        self.cells.iter().map(|cell| cell.style())
    }
}

#[derive(Debug)]
pub(super) struct Rows {
    rows: VecDeque<Row>,
    row: usize,
    column: usize,
    saved: (usize, usize, Option<usize>),
    size: Option<Size>,
    pub in_alternate_screen: bool,
    /// Line feeds since the cursor was last sent to a place on the screen.
    feeds_since_addressed: Option<usize>,
    allowance: Allowance,
    style: Style,
}

impl Rows {
    pub fn new(start: u64, size: Option<Size>, allowance: Allowance) -> Self {
        Self {
            rows: [Row { range: start..start, ..Row::default() }].into(),
            row: 0,
            column: 0,
            saved: (0, 0, None),
            size,
            in_alternate_screen: false,
            feeds_since_addressed: None,
            allowance,
            style: Style::default(),
        }
    }

    /// Whether the program is painting one screenful, as `top` does, and not printing lines.
    pub fn paints_screen(&self) -> bool {
        self.in_alternate_screen
            || self.size.zip(self.feeds_since_addressed).is_some_and(|(size, feeds)| feeds < size.rows.into())
    }

    /// Notes that the bytes up to `end` have been read.
    pub fn reached(&mut self, end: u64) {
        let mut fresh = self.rows.iter_mut().rev().take_while(|row| row.range.is_empty()).peekable();
        let last = fresh.next();
        match (fresh.next(), last) {
            (Some(ended), Some(last)) => (ended.range.end, last.range) = (end, end..end),
            (None, Some(last)) => last.range.end = end,
            _ => self.rows.back_mut().into_iter().for_each(|last| last.range.end = end),
        }
    }

    /// Takes the top row once it is out of the cursor's reach.
    pub fn take_settled(&mut self) -> Option<Row> {
        let reach = self.size.map_or(REACH, |size| size.rows.into());
        if self.rows.len() <= reach.max(2) || self.row == 0 {
            return None;
        }
        self.row -= 1;
        self.saved.0 = self.saved.0.saturating_sub(1);
        self.rows.pop_front()
    }

    /// Takes the remaining rows, and starts afresh at `next`.
    pub fn restart(&mut self, next: u64) -> VecDeque<Row> {
        std::mem::replace(self, Self::new(next, self.size, self.allowance)).finish()
    }

    /// The last row has no line end, and keeps the spaces that end a prompt.
    fn finish(mut self) -> VecDeque<Row> {
        while self.rows.len() > self.row + 1
            && let Some(blank) = self.rows.pop_back_if(|row| row.cells.is_empty())
            && let Some(last) = self.rows.back_mut()
        {
            last.range.end = blank.range.end;
        }
        if let Some(row) = self.rows.get_mut(self.row).filter(|row| row.cells.len() == self.column) {
            row.redrawn = false;
        }
        self.rows
    }

    fn current(&mut self) -> &mut Row {
        &mut self.rows[self.row]
    }

    fn go_down(&mut self) {
        self.row += 1;
        if self.row == self.rows.len() {
            let start = self.rows.back().map_or(0, |row| row.range.end);
            self.rows.push_back(Row { range: start..start, ..Row::default() });
        }
    }

    fn go_to_column(&mut self, column: usize) {
        let margin = self
            .size
            .map_or(self.current().cells.len() + MAX_JUMP, |size| usize::from(size.columns.max(1)) - 1);
        self.column = column.min(margin);
    }

    fn erase_in_row(&mut self, part: usize) {
        let column = self.column;
        let row = &mut self.rows[self.row];
        match part {
            0 => row.cells.truncate(column),
            1 if self.allowance.spend(row.cells.len().min(column + 1)) => {
                row.cells.iter_mut().take(column + 1).for_each(|cell| *cell = Cell::BLANK)
            }
            1 => {}
            _ => row.cells.clear(),
        }
        row.wraps &= part == 1;
    }

    fn switch_screen(&mut self, to_alternate: bool) {
        self.in_alternate_screen = to_alternate;
        self.feeds_since_addressed = None;
    }
}

impl vte::Perform for Rows {
    fn print(&mut self, character: char) {
        if self.in_alternate_screen || character.is_control() && character != '\t' {
            return;
        }
        if self.size.is_some_and(|size| self.column >= size.columns.into()) {
            self.current().wraps = true;
            self.go_down();
            self.column = 0;
        }
        let (column, row) = (self.column, &mut self.rows[self.row]);
        let printed = Cell::new(character, self.style);
        if let Some(cell) = row.cells.get_mut(column) {
            (*cell, row.redrawn) = (printed, true);
        } else if column < MAX_ROW_CHARS {
            if !self.allowance.spend(column - row.cells.len()) {
                self.column = row.cells.len() + 1;
            }
            row.cells.resize(self.column, Cell::BLANK);
            row.cells.push(printed);
        }
        self.column += 1;
    }

    fn execute(&mut self, byte: u8) {
        match byte {
            _ if self.in_alternate_screen => {}
            b'\n' => {
                self.go_down();
                self.column = 0;
                self.feeds_since_addressed.iter_mut().for_each(|feeds| *feeds += 1);
            }
            b'\r' => self.column = 0,
            b'\t' => self.print('\t'),
            0x08 => self.column = self.column.saturating_sub(1),
            // On a pipe it separates names, as in `find -print0`. On a terminal it is padding.
            0 if self.size.is_none() => self.print('␀'),
            // A stray byte of another encoding.
            0x80.. => self.print(char::REPLACEMENT_CHARACTER),
            _ => {}
        }
    }

    fn csi_dispatch(&mut self, parameters: &vte::Params, intermediates: &[u8], _: bool, action: char) {
        let first =
            parameters.iter().next().and_then(|values| values.first()).map_or(0, |&value| usize::from(value));
        let count = first.max(1);
        match (intermediates, action) {
            // Without a terminal there is no screen to show in place of what this would hide.
            (b"?", 'h' | 'l') if matches!(first, 47 | 1047 | 1049) && self.size.is_some() => {
                self.switch_screen(action == 'h')
            }
            _ if self.in_alternate_screen || !intermediates.is_empty() => {}
            (_, 'A' | 'F' | 'B' | 'E') => {
                let up = matches!(action, 'A' | 'F');
                self.row = if up {
                    self.row.saturating_sub(count)
                } else {
                    (self.row + count).min(self.rows.len() - 1)
                };
                if matches!(action, 'E' | 'F') {
                    self.column = 0;
                }
            }
            (_, 'm') => self.style.select(parameters),
            (_, 'C') => self.go_to_column(self.column + count),
            (_, 'D') => self.column = self.column.saturating_sub(count),
            (_, 'G') => self.go_to_column(count - 1),
            (_, 's') => self.esc_dispatch(&[], false, b'7'),
            (_, 'u') => self.esc_dispatch(&[], false, b'8'),
            (_, 'K') => self.erase_in_row(first),
            (_, 'J') if first == 0 && self.allowance.spend(self.rows.len() - self.row - 1) => {
                self.erase_in_row(0);
                self.rows
                    .iter_mut()
                    .skip(self.row + 1)
                    .for_each(|row| (row.cells, row.wraps) = (Vec::new(), false));
            }
            (_, 'P') => {
                let cells = &mut self.rows[self.row].cells;
                let [start, end] = [self.column, self.column + count].map(|column| column.min(cells.len()));
                if self.allowance.spend(cells.len() - end) {
                    cells.drain(start..end);
                }
            }
            (_, 'H' | 'f' | 'd') => {
                self.feeds_since_addressed = Some(0);
                self.row = self.rows.len() - 1;
                if !self.current().cells.is_empty() {
                    self.go_down();
                }
                self.column = 0;
            }
            _ => {}
        }
    }

    fn esc_dispatch(&mut self, intermediates: &[u8], _: bool, byte: u8) {
        match (intermediates, byte) {
            _ if self.in_alternate_screen => {}
            ([], b'7') => self.saved = (self.row, self.column, self.feeds_since_addressed),
            // A status bar is drawn between the two, by a program that is still printing lines.
            ([], b'8') => (self.row, self.column, self.feeds_since_addressed) = self.saved,
            ([], b'M') => self.row = self.row.saturating_sub(1),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_sequence_that_touches_many_cells_is_paid_for() {
        for (bytes, paid, unpaid) in [
            ("a\x1b[4Cb", "a    b", "a b"),
            ("abc\x1b[2D\x1b[1K", "  c", "abc"),
            ("abc\r\x1b[P", "bc", "abc"),
            ("a\nb\x1b[A\x1b[J", "a", "ab"),
        ] {
            let shown = [4, 0].map(|cells| {
                let mut rows = Rows::new(0, None, Allowance(cells));
                vte::Parser::new().advance(&mut rows, bytes.as_bytes());
                rows.finish().iter().map(Row::text).collect::<String>()
            });
            assert_eq!(shown, [paid, unpaid]);
        }
    }
}
