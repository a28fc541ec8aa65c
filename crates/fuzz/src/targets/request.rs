//! A request's path, and the `http:` permissions that judge it.

use stockade_policy::{Host, NetworkPolicy, Permission, RequestPath, RequestRefusal};

use crate::input::{fields, seed, text};

pub fn check(input: &[u8]) {
    let [method, path, rule] = fields(input).map(text);
    if let Ok(parsed) = RequestPath::parse(&path) {
        assert_eq!(RequestPath::parse(parsed.as_str()).as_ref(), Ok(&parsed));
        assert!(parsed.as_str().split(['/', '\\']).all(|segment| segment != ".." && segment != "."));
    }
    let Ok(rule) = format!("http:{rule}").parse::<Permission>() else { return };
    assert_eq!(rule.to_string().parse().as_ref(), Ok(&rule));
    let host = Host::Name("a.example".into());
    let judge = |allow: &[Permission], deny: &[Permission]| {
        NetworkPolicy::new(allow, deny).requests.judge((&host, 443), (&method, &path), true)
    };
    let rules = [rule];
    if !NetworkPolicy::new(&rules, &[]).requests.has_rules_for(&host, 443) {
        return;
    }
    assert!(judge(&rules, &rules).is_err(), "what a rule allows, it denies too");
    if let Err(RequestRefusal::NotAllowed(Some(wanted))) = judge(&rules, &[]) {
        assert!(judge(&[Permission::Http(wanted)], &[]).is_ok());
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let all = [
        ["GET", "/repos/acme/./a/../b", "GET,HEAD:a.example/repos/acme"],
        ["POST", "/a%2Fb;c//%252e/d", "*:*.example:443/a%2Fb"],
        ["PUT", "/repos/%61cme/", " get , put :a.example/other/"],
    ];
    all.map(|fields| seed(&[], &fields.map(str::as_bytes))).into()
}
