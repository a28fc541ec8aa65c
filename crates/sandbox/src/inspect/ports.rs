use std::fs::File;
use std::io::{BufRead, BufReader};

const LISTENING: &str = "0A";

/// The inodes of the sockets that listen on a TCP port of this network namespace. It makes no
/// connection, which a server that accepts only once would miss.
pub fn listeners(port: u16) -> Vec<u64> {
    let suffix = format!(":{port:04X}");
    let listener = |line: String| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, local, _, LISTENING, _, _, _, _, _, inode, ..] => {
            Some(inode.parse::<u64>().ok().filter(|_| local.ends_with(&suffix)))
        }
        _ => None,
    };
    let tables = ["/proc/self/net/tcp", "/proc/self/net/tcp6"].into_iter().flat_map(File::open);
    // The kernel lists every listener before any connection.
    tables
        .flat_map(|table| BufReader::new(table).lines().map_while(Result::ok).skip(1).map_while(listener))
        .flatten()
        .collect()
}
