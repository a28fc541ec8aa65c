//! Chooses the point that a merge compares both sides with.

use super::records::Record;
use crate::line::{Owner, Point};

/// What one side of a merge has of the forks of its workspace.
pub(super) struct Known<'a> {
    pub owner: Owner,
    /// Where it and its forebears started.
    pub line: &'a [Point],
    /// The merges into it that count.
    pub records: &'a [Record],
}

pub(super) struct Choice {
    pub base: Point,
    /// The forebears whose work comes with the fork's.
    pub crossed: Vec<Point>,
    /// The target has all of the base, and so will have all of the fork. A sibling that was made earlier has not.
    pub is_whole: bool,
}

impl Known<'_> {
    fn merged(&self) -> impl Iterator<Item = &Point> {
        self.records.iter().flat_map(|record| &record.points)
    }

    /// Whether it is of these very files, or one of `merged` or of the line is as late.
    fn reaches<'a>(&'a self, point: &Point, merged: impl Iterator<Item = &'a Point>) -> bool {
        let covers = |own: &Point| own.unix_ns >= point.unix_ns || own.layers == point.layers;
        point.of == self.owner || self.line.iter().chain(merged).any(|own| own.of == point.of && covers(own))
    }
}

/// It is where the fork started, or where the two were last merged, in either direction. For a fork of a fork that
/// the target has never heard of, it is where that one started, so that the files come with all that they were made on.
///
/// `None` if the fork's line does not lead back to the host.
pub(super) fn choose(fork: &Known<'_>, target: &Known<'_>) -> Option<Choice> {
    let (base, crossed) = from_fork(fork, target)?;
    let is_whole = target.reaches(&base, target.records.iter().filter_map(Record::whole_point));
    // If the target has undone a merge since it was itself merged, that work has to come again.
    let has_kept_all =
        |record: &&Record| record.points.iter().all(|point| target.reaches(point, target.merged()));
    let returned = fork.records.iter().filter(has_kept_all).filter_map(Record::whole_point);
    let returned = latest(returned, target.owner).filter(|point| is_whole && point.unix_ns > base.unix_ns);
    Some(Choice { base: returned.unwrap_or(base), crossed, is_whole })
}

fn from_fork(fork: &Known<'_>, target: &Known<'_>) -> Option<(Point, Vec<Point>)> {
    if let Some(last) = latest(target.merged().chain(target.line), fork.owner) {
        return Some((last, Vec::new()));
    }
    let mut crossed = Vec::new();
    for start in fork.line {
        let is_shared = start.of == target.owner || target.line.iter().any(|point| point.of == start.of);
        match latest(target.merged(), start.of) {
            _ if is_shared || start.of.is_none() => return Some((start.clone(), crossed)),
            Some(merged) if merged.unix_ns >= start.unix_ns => return Some((start.clone(), crossed)),
            Some(merged) => return Some((merged, [crossed, vec![start.clone()]].concat())),
            None => crossed.push(start.clone()),
        }
    }
    None
}

fn latest<'a>(points: impl Iterator<Item = &'a Point>, owner: Owner) -> Option<Point> {
    points.filter(|point| point.of == owner).max_by_key(|point| point.unix_ns).cloned()
}

#[cfg(test)]
mod tests {
    use stockade_journal::Layer;

    use super::*;

    fn point(of: Owner, unix_ns: u64) -> Point {
        Point { of, unix_ns, layers: vec![vec![Layer(unix_ns as u32)]] }
    }

    /// For fork 2, which was made at 20 from fork 1, which was made at 10 from the host. Each list of points is a merge.
    fn base(owner: Owner, line: &[Point], [into_target, into_fork]: [&[&[Point]]; 2]) -> (u64, usize) {
        let records = |merges: &[&[Point]]| -> Vec<Record> {
            merges.iter().map(|points| Record::new(points.to_vec(), true, "", &[])).collect()
        };
        let own_line = [point(Some(1), 20), point(None, 10)];
        let fork = Known { owner: Some(2), line: &own_line, records: &records(into_fork) };
        let choice = choose(&fork, &Known { owner, line, records: &records(into_target) }).unwrap();
        (choice.base.unix_ns, choice.crossed.len())
    }

    #[test]
    fn it_goes_back_only_as_far_as_the_target_needs() {
        let base = |target, line: &[Point], merged: &[&[Point]]| base(target, line, [merged, &[]]);
        assert_eq!(base(Some(1), &[point(None, 10)], &[]), (20, 0));
        assert_eq!(base(None, &[], &[]), (10, 1));
        assert_eq!(base(None, &[], &[&[point(Some(1), 15)]]), (15, 1));
        assert_eq!(base(None, &[], &[&[point(Some(1), 25)]]), (20, 0));
        assert_eq!(base(None, &[], &[&[point(Some(2), 30)], &[point(Some(2), 40)]]), (40, 0));
        assert_eq!(base(Some(3), &[point(Some(1), 12), point(None, 10)], &[]), (20, 0));
        assert_eq!(base(Some(3), &[point(Some(2), 33), point(Some(1), 20), point(None, 10)], &[]), (33, 0));
    }

    #[test]
    fn a_merge_the_other_way_counts_if_the_target_has_all_that_came_with_it() {
        let (line, earlier) = ([point(None, 10)], [point(Some(2), 30)]);
        assert_eq!(base(Some(1), &line, [&[], &[&[point(Some(1), 40)]]]), (40, 0));
        let back = [point(Some(1), 40), point(Some(2), 30)];
        assert_eq!(base(Some(1), &line, [&[&earlier], &[&back]]), (40, 0));
        assert_eq!(base(Some(1), &line, [&[], &[&back]]), (20, 0));
        let sibling = [point(Some(1), 12), point(None, 10)];
        assert_eq!(base(Some(3), &sibling, [&[], &[&[point(Some(3), 40)]]]), (20, 0));
    }
}
