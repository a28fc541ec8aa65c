//! How a target gets several arguments from one input.

/// ASCII's record separator, which nothing under test gives a meaning.
const SEPARATOR: u8 = 0x1e;

/// The last field takes the rest, and those that are missing are empty.
pub fn fields<const N: usize>(input: &[u8]) -> [&[u8]; N] {
    let mut parts = input.splitn(N, |&byte| byte == SEPARATOR);
    std::array::from_fn(|_| parts.next().unwrap_or_default())
}

/// The first bytes as numbers from 0 to 255, and the rest.
pub fn numbers<const N: usize>(input: &[u8]) -> ([usize; N], &[u8]) {
    let numbers = std::array::from_fn(|index| input.get(index).copied().unwrap_or(0).into());
    (numbers, input.get(N..).unwrap_or_default())
}

/// The input that [`numbers`] and then [`fields`] take apart into these.
pub fn seed(numbers: &[u8], fields: &[&[u8]]) -> Vec<u8> {
    [numbers, &fields.join(&SEPARATOR)].concat()
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into()
}

/// Cuts `bytes` into pieces, with lengths that `lengths` gives in turn.
pub fn chunks<'a>(mut bytes: &'a [u8], lengths: &'a [usize]) -> impl Iterator<Item = &'a [u8]> {
    lengths.iter().cycle().map_while(move |&length| {
        bytes.split_off(..length.max(1).min(bytes.len())).filter(|chunk| !chunk.is_empty())
    })
}
