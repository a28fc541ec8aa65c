//! Bytes to finished lines, each with the range of bytes that it stands for.

use std::ops::Range;

use super::rows::{Allowance, Row, Rows};
use super::style::Style;
use super::{Size, binary};

/// Longer than any budget.
const MAX_LINE_BYTES: usize = 260 << 10;
/// Bounds the rows that one line of input can pile up before they are passed on.
const STEP: usize = 16 << 10;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Content {
    /// With its line end, if it has one.
    Text(String),
    Binary,
}

pub(super) trait Sink {
    fn push(&mut self, content: Content, range: Range<u64>);

    /// The styles of the next characters of the line that is to be pushed. Plain text has none.
    fn paint(&mut self, _: impl Iterator<Item = Style>) {}
}

impl Sink for String {
    fn push(&mut self, content: Content, _: Range<u64>) {
        match content {
            Content::Text(text) => self.push_str(&text),
            Content::Binary => self.push_str("[binary output]\n"),
        }
    }
}

/// Renders a few bytes on their own.
pub fn render_text(bytes: &[u8], size: Option<Size>) -> String {
    let mut text = String::new();
    render(bytes, 0, size, false, &mut text);
    text
}

/// `start` is the cursor of the first byte. If the program ends up painting a screen, returns the
/// cursor of the line in which it began to.
pub(super) fn render(
    bytes: &[u8],
    start: u64,
    size: Option<Size>,
    in_alternate_screen: bool,
    sink: &mut impl Sink,
) -> Option<u64> {
    let rows = Rows::new(start, size, Allowance::for_input(bytes.len()));
    let mut renderer = Renderer { parser: vte::Parser::new(), rows, joined: None, sink };
    renderer.rows.in_alternate_screen = in_alternate_screen;
    let mut painting_from = in_alternate_screen.then_some(start);
    let offset = |position: usize| start + position as u64;
    let plain = size.is_none().then(|| as_plain(bytes)).flatten();
    let (mut position, mut data) = (0, None::<Range<usize>>);

    for line in bytes.split_inclusive(|&byte| byte == b'\n') {
        let range = position..position + line.len();
        position = range.end;
        if let Some(text) = plain {
            let text = &text[range.clone()];
            let kept = text[..text.floor_char_boundary(MAX_LINE_BYTES)].into();
            renderer.sink.push(Content::Text(kept), offset(range.start)..offset(range.end));
        } else if !renderer.rows.in_alternate_screen && binary::is_binary(line, data.is_some()) {
            data = Some(data.map_or(range.start, |run| run.start)..range.end);
        } else {
            if let Some(run) = data.take() {
                renderer.data(&bytes[run.clone()], offset(run.start));
            }
            renderer.text(line, offset(range.start));
            painting_from =
                renderer.rows.paints_screen().then(|| painting_from.unwrap_or(offset(range.start)));
        }
    }
    if let Some(run) = data {
        renderer.data(&bytes[run.clone()], offset(run.start));
    }
    if plain.is_none() {
        renderer.flush(offset(bytes.len()));
    }
    painting_from
}

/// The text, if it has no control character but tabs and line ends.
fn as_plain(bytes: &[u8]) -> Option<&str> {
    let has_c0 = bytes.iter().any(|byte| matches!(byte, 0..=8 | 0x0b..=0x1f | 0x7f));
    let has_c1 = || memchr::memchr_iter(0xc2, bytes).any(|at| matches!(bytes.get(at + 1), Some(0x80..0xa0)));
    if has_c0 || has_c1() { None } else { str::from_utf8(bytes).ok() }
}

struct Renderer<'a, S> {
    parser: vte::Parser,
    rows: Rows,
    /// The rows so far of a line that wraps.
    joined: Option<(String, u64)>,
    sink: &'a mut S,
}

impl<S: Sink> Renderer<'_, S> {
    fn text(&mut self, line: &[u8], mut cursor: u64) {
        // The line end goes separately, so that it is counted to the row that it ends.
        let (body, end) = line.split_at(line.len() - usize::from(line.ends_with(b"\n")));
        for piece in body.chunks(STEP) {
            self.parser.advance(&mut self.rows, piece);
            cursor += piece.len() as u64;
            self.pass_on_settled(cursor);
        }
        if !end.is_empty() {
            self.rows.reached(cursor + 1);
            // No sequence spans lines; one that was cut off must not swallow the rest of the output.
            self.parser.advance(&mut self.rows, b"\x18\n");
            self.pass_on_settled(cursor + 1);
        }
    }

    fn pass_on_settled(&mut self, cursor: u64) {
        self.rows.reached(cursor);
        while let Some(row) = self.rows.take_settled() {
            self.emit(&row, true);
        }
    }

    fn data(&mut self, run: &[u8], start: u64) {
        let length = binary::trailing_text(run);
        let end = start + length as u64;
        self.flush(end);
        self.sink.push(Content::Binary, start..end);
        let mut cursor = end;
        for line in run[length..].split_inclusive(|&byte| byte == b'\n') {
            self.text(line, cursor);
            cursor += line.len() as u64;
        }
    }

    /// Passes on every row, and starts afresh at `next`.
    fn flush(&mut self, next: u64) {
        let rows = self.rows.restart(next);
        for (index, row) in rows.iter().enumerate() {
            self.emit(row, index + 1 < rows.len());
        }
    }

    fn emit(&mut self, row: &Row, has_next: bool) {
        let (mut text, start) = self.joined.take().unwrap_or((String::new(), row.range.start));
        if text.len() < MAX_LINE_BYTES {
            let part = row.text();
            self.sink.paint(row.styles().zip(part.chars()).map(|(style, _)| style));
            text += &part;
        }
        if row.wraps && has_next {
            self.joined = Some((text, start));
        } else if has_next || !text.is_empty() {
            text.extend(has_next.then_some('\n'));
            self.sink.push(Content::Text(text), start..row.range.end.max(start));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pipes_render_as_a_terminal_would_show_them() {
        for (bytes, shown) in [
            ("\x1b[1;31mred\x1b[0m\r\n", "red\n"),
            ("10%\r20%\r100%\n", "100%\n"),
            ("working...\r          \rdone\n", "done\n"),
            ("working...\r\x1b[Kok\n", "ok\n"),
            ("a 1\nb 1\n\x1b[2A\x1b[2Ka 2\n\x1b[2Kb 2\n", "a 2\nb 2\n"),
            ("b\x08bold\t\x07\n", "bold\t\n"),
            ("\x1b]0;title\x07\x1b]8;;http://a.example\x1b\\link\x1b]8;;\x1b\\", "link"),
            ("\x1b]0;never ended\nnext\n", "\nnext\n"),
            ("a\u{9b}31m\u{a0}\n", "a\u{fffd}31m\u{a0}\n"),
            ("one\0two\0", "one␀two␀"),
        ] {
            assert_eq!(render_text(bytes.as_bytes(), None), shown, "{bytes:?}");
        }
    }

    #[test]
    fn a_few_bytes_cannot_keep_filling_long_rows() {
        let size = Some(Size { rows: 24, columns: u16::MAX });
        let text = render_text("\x1b[60000Cx\n".repeat(1000).as_bytes(), size);
        assert!(text.len() < 2 << 20, "{} bytes", text.len());
        assert!(text.starts_with(&" ".repeat(60_000)) && text.ends_with("\n x\n"));
        assert_eq!(text.matches('x').count(), 1000);
    }

    #[test]
    fn a_terminal_joins_wrapped_rows_and_drops_the_alternate_screen() {
        let size = Some(Size { rows: 4, columns: 5 });
        for (bytes, shown) in [
            ("12345 \r678\r\n", "12345678\n"),
            ("a\r\n\x1b[?1049hvim\r\n\x1b[?1049lb\r\n", "a\nb\n"),
            ("a\r\n\x1b[?1049lb", "a\nb"),
            ("x\r\x1b[J> \x1b[3G", "> "),
        ] {
            assert_eq!(render_text(bytes.as_bytes(), size), shown, "{bytes:?}");
        }
    }
}
