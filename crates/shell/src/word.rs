//! A word with its quotes removed.

use tree_sitter::Node;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Word {
    /// An expansion stays as it was written.
    pub text: String,
    /// It holds a variable or a substitution.
    pub(crate) is_computed: bool,
    /// It holds a wildcard, braces or a leading `~` that the shell expands.
    pub is_pattern: bool,
    pub(crate) braces: Braces,
}

/// What follows a word's latest `{`. Braces expand only around a list or a range, so `{}` and `HEAD@{1}` stay.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Braces {
    #[default]
    None,
    Open,
    List,
}

impl Word {
    pub fn literal(text: String) -> Self {
        Self { text, ..Self::default() }
    }

    /// Whether the program gets exactly this text.
    pub fn is_fixed(&self) -> bool {
        !self.is_computed && !self.is_pattern
    }

    pub fn file_name(&self) -> &str {
        self.text.rsplit('/').next().unwrap_or_default()
    }

    pub(crate) fn append(&mut self, node: Node<'_>, source: &str) {
        let text = source.get(node.byte_range()).unwrap_or_default();
        let inner = |quote: usize| text.get(quote..text.len().saturating_sub(1)).unwrap_or_default();
        match node.kind() {
            "command_name" | "concatenation" | "translated_string" => {
                let mut cursor = node.walk();
                let parts = node.children(&mut cursor).skip(usize::from(node.kind() == "translated_string"));
                parts.for_each(|part| self.append(part, source));
            }
            "word" | "number" | "variable_name" | "==" | "=~" if node.child_count() == 0 => {
                self.append_bare(text)
            }
            "raw_string" => self.push(inner(1).chars()),
            "ansi_c_string" if !text.contains('\\') => self.push(inner(2).chars()),
            "string" => {
                let mut cursor = node.walk();
                self.is_computed |=
                    node.named_children(&mut cursor).any(|part| part.kind() != "string_content");
                self.push(unescape(inner(1), &['$', '`', '"', '\\']).chars());
            }
            _ => {
                self.push(text.chars());
                self.is_computed = true;
            }
        }
    }

    fn push(&mut self, characters: impl IntoIterator<Item = char>) {
        for character in characters {
            self.braces = match (self.braces, character) {
                (_, '{') => Braces::Open,
                (Braces::Open, ',') => Braces::List,
                (Braces::Open, '.') if self.text.ends_with('.') => Braces::List,
                (braces, _) => braces,
            };
            self.text.push(character);
        }
    }

    fn append_bare(&mut self, text: &str) {
        self.is_pattern |= self.text.is_empty() && text.starts_with('~');
        let mut characters = text.chars();
        while let Some(character) = characters.next() {
            match character {
                '\\' => self.push(characters.next().filter(|&next| next != '\n')),
                _ => {
                    let ends_list = character == '}' && self.braces == Braces::List;
                    self.is_pattern |= ends_list || matches!(character, '*' | '?' | '[');
                    self.push([character]);
                }
            }
        }
    }
}

/// Removes line continuations, and the backslash before each of `special`.
pub(crate) fn unescape(text: &str, special: &[char]) -> String {
    let (mut plain, mut characters) = (String::new(), text.chars().peekable());
    while let Some(character) = characters.next() {
        match characters.next_if(|next| character == '\\' && (*next == '\n' || special.contains(next))) {
            Some('\n') => {}
            escaped => plain.push(escaped.unwrap_or(character)),
        }
    }
    plain
}

/// The offset of each of `wanted` that no backslash escapes.
pub(crate) fn unescaped<'a>(text: &'a str, wanted: &'a [u8]) -> impl Iterator<Item = usize> + 'a {
    let mut is_escaped = false;
    text.bytes().enumerate().filter_map(move |(at, byte)| {
        let is_found = !is_escaped && wanted.contains(&byte);
        is_escaped = !is_escaped && byte == b'\\';
        is_found.then_some(at)
    })
}
