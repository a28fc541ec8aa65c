use std::fs::File;
use std::io::{BufRead, BufReader};

const LISTENING: &str = "0A";

/// Whether a TCP port of this network namespace has a listener. It makes no connection, which a
/// server that accepts only once would miss.
pub fn is_listening(port: u16) -> bool {
    let suffix = format!(":{port:04X}");
    ["/proc/self/net/tcp", "/proc/self/net/tcp6"].into_iter().flat_map(File::open).any(|table| {
        let listener = |line: String| {
            let mut fields = line.split_whitespace().skip(1);
            let (local, state) = (fields.next()?, fields.nth(1)?);
            (state == LISTENING).then(|| local.ends_with(&suffix))
        };
        // The kernel lists every listener before any connection.
        BufReader::new(table).lines().map_while(Result::ok).skip(1).map_while(listener).any(|is_ours| is_ours)
    })
}
