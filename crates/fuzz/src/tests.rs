//! Runs every target on its seeds, and on the same mutations of them each time.

use crate::TARGETS;

const MUTATIONS: usize = 300;

/// Xorshift.
struct Random(u64);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        (self.0 % bound as u64) as usize
    }

    fn span(&mut self, bytes: &[u8]) -> std::ops::Range<usize> {
        let start = self.below(bytes.len() + 1);
        start..bytes.len().min(start + self.below(12))
    }

    fn mutation(&mut self, seeds: &[Vec<u8>]) -> Vec<u8> {
        let mut input = seeds[self.below(seeds.len())].clone();
        for _ in 0..=self.below(4) {
            let (span, other) = (self.span(&input), &seeds[self.below(seeds.len())]);
            let replacement = match self.below(4) {
                0 => Vec::new(),
                1 => span.clone().map(|_| self.below(256) as u8).collect(),
                2 => input[span.clone()].repeat(2 + self.below(40)),
                _ => other[self.span(other)].into(),
            };
            input.splice(span, replacement);
        }
        input
    }
}

#[test]
fn every_target_holds_on_its_seeds_and_their_mutations() {
    let mut failures = Vec::new();
    for target in TARGETS {
        let (seeds, mut random) = ((target.seeds)(), Random(0x9e37_79b9_7f4a_7c15));
        let mut inputs = seeds.iter().cloned().chain((0..MUTATIONS).map(|_| random.mutation(&seeds)));
        let failed = inputs.find(|input| std::panic::catch_unwind(|| (target.check)(input)).is_err());
        failures.extend(failed.map(|input| format!("{}: b\"{}\"", target.name, input.escape_ascii())));
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
