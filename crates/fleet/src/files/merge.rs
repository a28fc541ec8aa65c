//! Merges one task's work into the run's files, which other tasks may have changed meanwhile.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use stockade_api::Refusal;
use stockade_changes::{Kind, Node};

use super::{Change, Tree, Version};

/// Is given the three versions of a file that both sides have changed. It returns `None` at a conflict.
pub(crate) type MergeFile<'a> = dyn Fn([&Option<Version>; 3]) -> Result<Option<Version>, Refusal> + 'a;

/// Returns the changes to `tree`, or else the paths that conflict.
pub(crate) fn merge(
    tree: &Tree,
    work: &[Change],
    merge_file: &MergeFile<'_>,
) -> Result<Result<Vec<Change>, Vec<String>>, Refusal> {
    let (mut planned, mut conflicts) =
        (BTreeMap::<&Path, (Option<Version>, bool)>::new(), BTreeSet::<&Path>::new());
    let is_folder = |version: &Option<Version>| version.as_ref().is_some_and(Version::is_folder);
    // Backwards, so that it is known whether a folder will be empty.
    for change @ Change { path, before, after, is_loose } in work.iter().rev() {
        let ours = tree.0.get(path).cloned();
        let merged = if ours == *before || ours == *after || before != after && later_wins(change) {
            after.clone()
        } else if before == after {
            continue;
        } else if [before, &ours, after].into_iter().flatten().all(Version::is_folder) {
            // They differ only in a mode, which keeps no folder that the other side has removed.
            after.as_ref().and(ours.clone())
        } else if let Some(file) = merge_file([before, &ours, after])? {
            Some(file)
        } else {
            conflicts.insert(path);
            continue;
        };
        let inside = tree.0.range(path.clone()..).skip(1).take_while(|(inner, _)| inner.starts_with(path));
        let is_needed = || inside.clone().any(|(inner, _)| !matches!(planned.get(&**inner), Some((None, _))));
        match merged {
            None if is_folder(&ours) && is_needed() => {}
            Some(_) if is_folder(&ours) && !is_folder(&merged) && is_needed() => _ = conflicts.insert(path),
            _ => _ = planned.insert(path, (merged, *is_loose)),
        }
    }
    // A folder that another task has removed comes back for what this one has put in it.
    let arriving: Vec<_> = planned
        .iter()
        .filter(|(_, (after, _))| after.is_some())
        .map(|(path, (_, is_loose))| (*path, *is_loose))
        .collect();
    for (path, is_loose) in arriving {
        for folder in path.ancestors().skip(1).filter(|folder| folder.parent().is_some()) {
            match planned.get(folder).map_or(tree.0.get(folder), |(after, _)| after.as_ref()) {
                Some(present) if present.is_folder() => break,
                Some(_) => _ = conflicts.insert(folder),
                None => {
                    _ = planned
                        .insert(folder, (Some(Version::new(Node::planned(Kind::Folder, 0o755), 0)), is_loose))
                }
            }
        }
    }
    if !conflicts.is_empty() {
        return Ok(Err(conflicts.into_iter().map(|path| path.to_string_lossy().into()).collect()));
    }
    let change =
        |(path, (after, is_loose)): (&Path, _)| Change { path: path.into(), before: None, after, is_loose };
    Ok(Ok(planned.into_iter().map(change).collect()))
}

/// As it would on one machine, where tasks share their build output. But a branch that is moved twice would lose commits.
fn later_wins(Change { path, is_loose, .. }: &Change) -> bool {
    let mut in_repository = path.iter().skip_while(|name| *name != ".git").skip(1);
    *is_loose
        && !in_repository.next().is_some_and(|name| name == "refs" || name == "packed-refs" || name == "HEAD")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Such as `a/ a/b=1`. A link stands for a file, since it needs no content.
    fn tree(text: &str) -> Tree {
        let entry = |word: &str| {
            let (path, kind) =
                word.split_once('=').map_or((word, Kind::Folder), |(path, to)| (path, Kind::Link(to.into())));
            (Path::new(path).components().collect(), Version::new(Node::planned(kind, 0o755), 0))
        };
        Tree(text.split_whitespace().map(entry).collect())
    }

    fn merged([base, ours, theirs]: [&str; 3]) -> Result<Tree, String> {
        let (base, mut ours, theirs) = (tree(base), tree(ours), tree(theirs));
        let change = |path: &std::path::PathBuf| Change {
            path: path.clone(),
            before: base.0.get(path).cloned(),
            after: theirs.0.get(path).cloned(),
            is_loose: path.starts_with("build") || path.starts_with(".git"),
        };
        let paths: BTreeSet<_> = base.0.keys().chain(theirs.0.keys()).collect();
        let work: Vec<_> =
            paths.into_iter().map(change).filter(|change| change.before != change.after).collect();
        ours.apply(&merge(&ours, &work, &|_| Ok(None)).unwrap().map_err(|conflicts| conflicts.join(" "))?);
        Ok(ours)
    }

    #[test]
    fn what_only_one_side_has_changed_is_taken() {
        for (sides, expected) in [
            (["a=1 b=1", "a=2 b=1", "a=1 c=1"], "a=2 c=1"),
            (["", "d/ d/x=1", "d/ d/y=1"], "d/ d/x=1 d/y=1"),
            (["d/ d/x=1", "d/ d/x=1 d/y=1", ""], "d/ d/y=1"),
            (["d/ d/e/", "", "d/ d/e/ d/e/y=1"], "d/ d/e/ d/e/y=1"),
            (["d/ d/x=1", "d/ d/x=1", "d=1"], "d=1"),
            (["d=1", "d=1", "d/ d/x=1"], "d/ d/x=1"),
            (["build/ build/o=1", "build/ build/o=2", "build/ build/o=3"], "build/ build/o=3"),
        ] {
            assert_eq!(merged(sides).unwrap().0, tree(expected).0, "{sides:?}");
        }
    }

    #[test]
    fn anything_else_is_a_conflict() {
        for (sides, expected) in [
            (["a=1", "a=2", "a=3"], "a"),
            (["a=1", "a=2", ""], "a"),
            (["d/", "d/ d/y=1", "d=1"], "d"),
            (["d/", "d=1", "d/ d/y=1"], "d"),
            ([".git/ .git/HEAD=1", ".git/ .git/HEAD=2", ".git/ .git/HEAD=3"], ".git/HEAD"),
        ] {
            assert_eq!(merged(sides).unwrap_err(), expected, "{sides:?}");
        }
    }
}
