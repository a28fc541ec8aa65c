//! Shows a model the lines that it probably meant, when its text is not in a file.

use std::collections::HashMap;

use stockade_output::Masker;

use crate::text::straightened;

const SHOWN_LINES: usize = 12;

/// The place that is most like `wanted`, with its white space shown, as the end of a message.
pub(crate) fn nearest(file: &[u8], wanted: &str, masker: &Masker) -> String {
    let squeezed =
        |line: &str| line.chars().filter(|c| !c.is_whitespace()).map(straightened).collect::<String>();
    let wanted: Vec<&str> = wanted.lines().collect();
    let keys: Vec<String> = wanted.iter().map(|line| squeezed(line)).collect();
    let places: HashMap<&str, usize> = keys
        .iter()
        .enumerate()
        .rev()
        .filter(|(_, key)| !key.is_empty())
        .map(|(at, key)| (&**key, at))
        .collect();
    let longest = places.iter().max_by_key(|(key, at)| (key.len(), **at));
    let text = String::from_utf8_lossy(file);

    // Each line that resembles one of the wanted votes for where they would start.
    let mut votes = HashMap::<usize, usize>::new();
    for (number, line) in text.lines().map(squeezed).enumerate() {
        let alike = |key: &str| {
            let head = line.bytes().zip(key.bytes()).take_while(|(a, b)| a == b).count();
            let tail = line.bytes().rev().zip(key.bytes().rev()).take_while(|(a, b)| a == b).count();
            if line.contains(key) { key.len() } else { (head + tail).min(key.len() - 1) }
        };
        let partly = || {
            longest
                .map(|(key, &at)| (at, alike(key), key.len()))
                .filter(|(_, shared, whole)| 2 * shared > *whole)
        };
        if let Some((at, weight, _)) = places.get(&*line).map(|&at| (at, line.len() + 1, 0)).or_else(partly) {
            *votes.entry(number.saturating_sub(at)).or_default() += weight;
        }
    }
    let Some((start, _)) =
        votes.into_iter().max_by_key(|&(start, weight)| (weight, std::cmp::Reverse(start)))
    else {
        return "Nothing like it is there: read the file again.".into();
    };
    let found = text.lines().enumerate().skip(start).take(wanted.len());
    let differing = found.clone().zip(&wanted).position(|((_, line), wanted)| line != *wanted).unwrap_or(0);
    let visible = |(number, line): (usize, &str)| {
        // A secret that has been cut, or whose spaces have been rewritten, can no longer be found.
        let line = masker.mask_whole(line);
        let cut = if line.chars().count() > 200 { "…" } else { "" };
        format!(
            "\n{:>5}|{}{cut}",
            number + 1,
            format!("{line:.200}").replace('\t', "→").replace(' ', "·").replace('\u{a0}', "⍽")
        )
    };
    let shown: String = found.skip(differing.saturating_sub(2)).take(SHOWN_LINES).map(visible).collect();
    format!(
        "The nearest match starts at line {}, shown with → for a tab and · for a space:{shown}",
        start + 1
    )
}
