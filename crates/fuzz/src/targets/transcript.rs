//! A transcript's passages lead from either end to the other, hold only printable text, and can be opened at any hit.

use stockade_output::{Position, Stream};

use crate::input::{chunks, numbers, seed};
use crate::logs::{NO_CAP, SAMPLES, Store, is_printable, terminal};

pub fn check(input: &[u8]) {
    let ([rows, columns, cap, out, err], bytes) = numbers(input);
    let mut store = Store::new(if cap < 64 { NO_CAP } else { cap.max(bytes.len() / 4) as u64 });
    let turns = Stream::BOTH.into_iter().cycle();
    chunks(bytes, &[out + 16, err + 16]).zip(turns).for_each(|(chunk, stream)| store.write(stream, chunk));
    let (ends, transcript) =
        (store.logs(true).map(|log| log.end()), store.transcript(terminal(rows, columns)));

    let mut at = [0; 2];
    while at != ends {
        let passage = transcript.passage(Position::After(at)).unwrap();
        assert!(passage.start == at && passage.next > at && passage.next[1] >= at[1], "{passage:?}");
        assert!(passage.lines.iter().flat_map(|line| &line.spans).all(|(text, _)| is_printable(text)));
        at = passage.next;
    }
    while at != [0; 2] {
        let passage = transcript.passage(Position::Before(at)).unwrap();
        assert!(passage.next == at && passage.start < at && passage.start[1] <= at[1], "{passage:?}");
        at = passage.start;
    }
    for (stream, cursor) in transcript.find(None).unwrap().hits.into_iter().take(3) {
        let passage = transcript.passage(Position::Around(stream, cursor)).unwrap();
        assert!(passage.start[stream as usize] <= cursor, "{passage:?}");
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let colours: &[u8] = b"\x1b[38;5;208;48;2;1;2;3;4:3mx\x1b[38:2::9:8:7;58;5;1;22;39my\x1b[m\n";
    let with_each =
        |sample: &&[u8]| [[0, 0, 0, 9, 0], [4, 20, 64, 0, 0]].map(|numbers| seed(&numbers, &[sample]));
    SAMPLES.iter().chain([&colours]).flat_map(with_each).collect()
}
