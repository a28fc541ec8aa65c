//! The colours and weights that SGR sequences select, cut down to what reads well on any background.

const HUES: [&str; 8] = ["black", "red", "green", "yellow", "blue", "magenta", "cyan", "white"];
/// Where each colour's four bits are. They hold one more than the hue, or 0 for the default.
const TEXT: u32 = 0;
const BACKGROUND: u32 = 4;
const BOLD: u32 = 1 << 8;
const DIM: u32 = 1 << 9;
const UNDERLINED: u32 = 1 << 10;
const CHAR_BITS: u32 = 21;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Style(u32);

/// A character with its style in the bits that it leaves free, so that a row takes no more memory for it.
#[derive(Debug, Clone, Copy)]
pub(super) struct Cell(u32);

impl Cell {
    pub const BLANK: Self = Self(' ' as u32);

    pub fn new(character: char, style: Style) -> Self {
        Self(u32::from(character) | style.0 << CHAR_BITS)
    }

    pub fn character(self) -> char {
        char::from_u32(self.0 & ((1 << CHAR_BITS) - 1)).unwrap_or_default()
    }

    pub fn style(self) -> Style {
        Style(self.0 >> CHAR_BITS)
    }
}

impl Style {
    pub fn select(&mut self, parameters: &vte::Params) {
        let mut rest = parameters.iter();
        while let Some(parameter) = rest.next() {
            match *parameter {
                [0] => self.0 = 0,
                [1] => self.0 |= BOLD,
                [2] => self.0 |= DIM,
                [24] | [4, 0] => self.0 &= !UNDERLINED,
                [4, ..] => self.0 |= UNDERLINED,
                [22] => self.0 &= !(BOLD | DIM),
                [code @ (30..=37 | 90..=97)] => self.colour(TEXT, Some(code % 10)),
                [code @ (40..=47 | 100..=107)] => self.colour(BACKGROUND, Some(code % 10)),
                [39] => self.colour(TEXT, None),
                [49] => self.colour(BACKGROUND, None),
                [code @ (38 | 48 | 58), ref own @ ..] => {
                    // The colour follows after colons, or as parameters of its own.
                    let mut next = || rest.next().and_then(<[u16]>::first).copied().unwrap_or(0);
                    let hue = match *own {
                        [] if next() == 5 => indexed(next()),
                        [] => nearest([next(), next(), next()]),
                        [2, .., red, green, blue] => nearest([red, green, blue]),
                        [.., index] => indexed(index),
                    };
                    // 58 is the colour of the underline.
                    if code != 58 {
                        self.colour(if code == 38 { TEXT } else { BACKGROUND }, hue);
                    }
                }
                _ => {}
            }
        }
    }

    fn colour(&mut self, shift: u32, hue: Option<u16>) {
        self.0 = self.0 & !(0xf << shift) | hue.map_or(0, |hue| u32::from(hue) + 1) << shift;
    }

    /// Such as `red on-white bold`.
    pub fn words(self) -> String {
        let hue = |shift: u32| HUES.get((self.0 >> shift & 0xf).checked_sub(1)? as usize);
        let colours = [hue(TEXT).map(ToString::to_string), hue(BACKGROUND).map(|hue| format!("on-{hue}"))];
        let weights = [(BOLD, "bold"), (DIM, "dim"), (UNDERLINED, "underlined")];
        let weights = weights.into_iter().filter(|(bit, _)| self.0 & bit != 0).map(|(_, word)| word.into());
        colours.into_iter().flatten().chain(weights).collect::<Vec<String>>().join(" ")
    }
}

/// Of xterm's 256 colours.
fn indexed(index: u16) -> Option<u16> {
    match index {
        ..16 => Some(index % 8),
        16..232 => nearest([36, 6, 1].map(|step| (index - 16) / step % 6)),
        _ => None,
    }
}

/// A hue has a bit each for red, green and blue. A grey has none of its own.
fn nearest(channels: [u16; 3]) -> Option<u16> {
    let strongest = u32::from(channels.into_iter().max()?);
    let bit = |index: usize| u16::from(u32::from(channels[index]) * 10 >= strongest * 7) << index;
    Some(bit(0) | bit(1) | bit(2)).filter(|&hue| hue != 7)
}
