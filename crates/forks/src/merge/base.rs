//! Chooses the point that a merge compares both sides with.

use crate::line::{Owner, Point};

/// What the target has of the forks of its workspace.
pub(super) struct Known<'a> {
    pub target: Owner,
    /// Its own line.
    pub inherited: &'a [Point],
    pub merged: Vec<&'a Point>,
}

/// It is where the fork started, or where it was last merged. For a fork of a fork that the target has never heard of,
/// it is where that one started, so that the files come with all that they were made on.
///
/// Also returns the points of those forebears. `None` if the line does not lead back to the host.
pub(super) fn choose(fork: u64, line: &[Point], known: &Known<'_>) -> Option<(Point, Vec<Point>)> {
    let latest = |points: &mut dyn Iterator<Item = &Point>, owner: Owner| {
        points.filter(|point| point.of == owner).max_by_key(|point| point.unix_ns).cloned()
    };
    if let Some(last) = latest(&mut known.merged.iter().copied().chain(known.inherited), Some(fork)) {
        return Some((last, Vec::new()));
    }
    let mut crossed = Vec::new();
    for start in line {
        let is_shared = start.of == known.target || known.inherited.iter().any(|point| point.of == start.of);
        match latest(&mut known.merged.iter().copied(), start.of) {
            _ if is_shared || start.of.is_none() => return Some((start.clone(), crossed)),
            Some(merged) if merged.unix_ns >= start.unix_ns => return Some((start.clone(), crossed)),
            Some(merged) => return Some((merged, [crossed, vec![start.clone()]].concat())),
            None => crossed.push(start.clone()),
        }
    }
    None
}

#[test]
fn it_goes_back_only_as_far_as_the_target_needs() {
    let point = |of: Owner, unix_ns| Point { of, unix_ns, layers: Vec::new() };
    // Fork 2 was made at 20 from fork 1, which was made at 10 from the host.
    let line = [point(Some(1), 20), point(None, 10)];
    let base = |target, inherited: &[Point], merged: &[Point]| {
        let (base, crossed) =
            choose(2, &line, &Known { target, inherited, merged: merged.iter().collect() }).unwrap();
        (base.unix_ns, crossed.len())
    };
    assert_eq!(base(Some(1), &line[1..], &[]), (20, 0));
    assert_eq!(base(None, &[], &[]), (10, 1));
    assert_eq!(base(None, &[], &[point(Some(1), 15)]), (15, 1));
    assert_eq!(base(None, &[], &[point(Some(1), 25)]), (20, 0));
    assert_eq!(base(None, &[], &[point(Some(2), 30), point(Some(2), 40)]), (40, 0));
    assert_eq!(base(Some(3), &[point(Some(1), 12), point(None, 10)], &[]), (20, 0));
    assert_eq!(base(Some(3), &[point(Some(2), 33), point(Some(1), 20), point(None, 10)], &[]), (33, 0));
}
