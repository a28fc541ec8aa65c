//! What the gate reads on the way to a proxy: a job's request, the proxy's answer and its variables. It opens no socket.

use stockade_gate::parsers::{authorization_for, covers, readdress, status_of};
use stockade_policy::Host;

use crate::input::{fields, seed, text};

pub fn check(input: &[u8]) {
    let [head, variable, exceptions] = fields(input);
    let host = Host::Name("a.example".into());
    assert!(status_of(head).is_none_or(|status| text(head).contains(&format!("{status:03}"))));
    if let Some((sent, length)) = readdress(head, &host, "") {
        // The proxy finds one request, for the allowed host, and a body of just the length that is passed on.
        let sent = text(&sent).to_ascii_lowercase();
        let lines = Vec::from_iter(sent.strip_suffix("\r\n\r\n").unwrap().split("\r\n"));
        assert!(lines.iter().all(|line| !line.is_empty() && !line.contains(['\r', '\n'])));
        assert!(lines[0].split(' ').nth(1).unwrap().starts_with("http://a.example/"));
        let values = |name| Vec::from_iter(lines.iter().filter_map(|line| line.strip_prefix(name)));
        assert_eq!((values("host:"), values("transfer-encoding:")), (vec![" a.example"], vec![]));
        assert!(values("content-length:") == [format!(" {length}")] || length == 0);
    }
    if let Ok(line) = authorization_for(&text(variable)) {
        assert!(!line.trim_end_matches("\r\n").contains(char::is_control));
    }
    let list = text(exceptions).to_ascii_lowercase();
    assert!(!covers(&list, &host, 443) || list.contains("example") || list.contains('*'));
    let address = Host::Address([192, 0, 2, 7].into());
    assert!(!covers(&list, &address, 443) || list.contains(['*', '/', ':']) || list.contains("192.0.2.7"));
    assert!(covers(&format!("{list},.example:443"), &host, 443));
}

pub fn seeds() -> Vec<Vec<u8>> {
    let all = [
        [
            "POST /a?b HTTP/1.1\r\nHost: b.example\r\nContent-Length: 4\r\nX: y\r\n\r\n",
            "http://a:p%0a#@p.test:1",
            "*.example:443",
        ],
        [
            "GET / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n",
            "[::1]:3128",
            "192.0.2.0/24, [::ffff:192.0.2.7]:443 .",
        ],
        ["HTTP/1.1  200 OK\r\nbad line\r\n\r\n", "socks5://p.test", "b.test,,A.Example."],
    ];
    all.map(|fields| seed(&[], &fields.map(str::as_bytes))).into()
}
