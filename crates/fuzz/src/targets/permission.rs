//! Permissions, and the network policy that they make. Nothing here opens a socket.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use stockade_policy::{ErrorCode, Host, NetworkPolicy, Permission, Reach};

use crate::input::{fields, numbers, seed, text};

pub fn check(input: &[u8]) {
    let (octets, rest) = numbers::<16>(input);
    let [name, allow, deny] = fields(rest).map(text);
    let [allow, deny] = [allow, deny].map(|list| list.split(',').filter_map(parse).collect::<Vec<_>>());
    let (open, narrowed) = (NetworkPolicy::new(&allow, &[]), NetworkPolicy::new(&allow, &deny));

    if let Some(host) = Host::name(&name) {
        let shown = host.to_string();
        assert!(shown.bytes().all(|byte| byte.is_ascii_graphic()) && shown.parse::<IpAddr>().is_err());
        assert_eq!(Host::name(&shown).as_ref(), Some(&host));
        assert!(is_within(&narrowed.ports(&host), &open.ports(&host)));
        // A denied `http:` stops its requests, and not the connection.
        let closing =
            Vec::from_iter(allow.iter().filter(|each| !matches!(each, Permission::Http(_))).cloned());
        assert_eq!(NetworkPolicy::new(&closing, &closing).ports(&host), []);
    }
    assert!(is_within(&narrowed.fixed_destinations(), &open.fixed_destinations()));
    assert!(is_within(&narrowed.published, &open.published));

    let v6 = Ipv6Addr::from(octets.map(|octet| octet as u8));
    let v4 = Ipv4Addr::from_bits(v6.to_bits() as u32);
    for reach in [Reach::Public, Reach::Private] {
        let dials = |policy: &NetworkPolicy, address: IpAddr| policy.may_dial(address, 443, reach);
        assert_eq!(dials(&narrowed, v4.to_ipv6_mapped().into()), dials(&narrowed, v4.into()));
        for (address, shown) in [(v4.into(), v4.to_string()), (v6.into(), format!("[{v6}]"))] {
            assert!(dials(&open, address) || !dials(&narrowed, address));
            assert!(open.may_dial(address, 443, Reach::Private) || !dials(&open, address));
            if let Some(denial) = parse(&format!("net:{shown}")) {
                assert!(!dials(&NetworkPolicy::new(&allow, &[denial]), address), "{shown} is denied");
            }
        }
    }
}

fn parse(text: &str) -> Option<Permission> {
    match text.parse::<Permission>() {
        Ok(permission) => {
            assert_eq!(permission.to_string().parse().as_ref(), Ok(&permission));
            Some(permission)
        }
        Err(refusal) => {
            assert!(refusal.code == ErrorCode::InvalidConfig && refusal.message.chars().count() <= 500);
            None
        }
    }
}

fn is_within<T: PartialEq>(some: &[T], all: &[T]) -> bool {
    some.iter().all(|each| all.contains(each))
}

pub fn seeds() -> Vec<Vec<u8>> {
    let with = |address: &str, fields: [&str; 3]| {
        seed(&address.parse::<Ipv6Addr>().unwrap().octets(), &fields.map(str::as_bytes))
    };
    vec![
        with(
            "::ffff:192.0.2.1",
            ["X.a.example.", "net:*.a.example,net:*:22,port:80", "net:192.0.2.1,port:80"],
        ),
        with("2001:db8::1", ["localhost", "net:localhost:5432,net:[2001:db8::1]:22", "net:*:22"]),
        with("fd12::a00:1", ["0x7f.1", " Read: ~/a ,write:/b,socket:s,device:/dev/kvm", "secret:A_1"]),
        with("::2", ["a.example", "secret:A@a.example:8443,http:GET:*.example/a", "secret:A,http:*:*"]),
        with("::1", ["a", "agent:ssh, Agent: GPG ,kernel:userns", "agent:gpg,Kernel:UserNS,agent:,kernel:x"]),
    ]
}
