//! Any bytes on a terminal that is resized meanwhile.

use stockade_output::{Emulator, Size, View};

use crate::input::{chunks, fields, numbers, seed};
use crate::logs::{SAMPLES, is_printable};

pub fn check(input: &[u8]) {
    let ([rows, columns, later_rows, later_columns, length], rest) = numbers(input);
    let size =
        |rows: usize, columns: usize| Size { rows: 2 + rows as u16 % 12, columns: 2 + columns as u16 % 40 };
    let sizes = [size(rows, columns), size(later_rows, later_columns)];
    let (mut emulator, mut view) = (Emulator::new(sizes[0]), View::default());
    for (bytes, size) in fields::<2>(rest).into_iter().zip(sizes) {
        emulator.resize(size);
        for chunk in chunks(bytes, &[length]) {
            // They are typed into the job, where a line end would run a command.
            let replies = emulator.process(chunk);
            assert!(replies.iter().all(|&byte| byte == 0x1b || byte.is_ascii_graphic()));
        }
        let screen = emulator.screen();
        assert!(is_printable(&screen.text) && screen.text.lines().count() <= size.rows.into(), "{screen:?}");
        // After the last column is written, the cursor is past it.
        assert!(screen.cursor.0 <= size.rows && screen.cursor.1 <= size.columns + 1, "{screen:?}");

        // A person's terminal gets no string sequence, such as the one that sets the clipboard.
        let drawn = emulator.redraw(&mut view);
        assert!(!["\x1b]", "\x1bP", "\x1b_", "\x1b^", "\x1bX"].iter().any(|start| drawn.contains(start)));
        assert!(!drawn.contains(|character| ('\u{80}'..'\u{a0}').contains(&character)), "{drawn:?}");
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    SAMPLES.iter().map(|sample| seed(&[4, 20, 2, 7, 5], &[sample, sample])).collect()
}
