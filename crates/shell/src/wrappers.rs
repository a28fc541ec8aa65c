//! Commands that start other commands.

use crate::{Command, Folders, Reader, Word};

struct Wrapper {
    name: &'static str,
    /// The options that take a value, short and long.
    valued: &'static str,
    /// The operands before the command.
    operands: usize,
    transparency: Transparency,
}

#[derive(PartialEq)]
enum Transparency {
    Always,
    WithoutOptions,
    Never,
}

const fn wrapper(
    name: &'static str,
    valued: &'static str,
    operands: usize,
    transparency: Transparency,
) -> Wrapper {
    Wrapper { name, valued, operands, transparency }
}

const WRAPPERS: &[Wrapper] = &[
    wrapper("builtin", "", 0, Transparency::Never),
    wrapper("busybox", "", 0, Transparency::Never),
    wrapper("chrt", "", 1, Transparency::Never),
    wrapper("command", "", 0, Transparency::WithoutOptions),
    wrapper("coproc", "", 0, Transparency::Never),
    wrapper("doas", "u C", 0, Transparency::Never),
    wrapper("env", "u C S a unset chdir split-string argv0", 0, Transparency::WithoutOptions),
    wrapper("exec", "a", 0, Transparency::WithoutOptions),
    wrapper("flock", "w E timeout conflict-exit-code", 1, Transparency::Never),
    wrapper("ionice", "c n class classdata", 0, Transparency::Never),
    wrapper("nice", "n adjustment", 0, Transparency::Always),
    wrapper("nohup", "", 0, Transparency::Never),
    wrapper("setsid", "", 0, Transparency::Never),
    wrapper("stdbuf", "i o e input output error", 0, Transparency::Always),
    wrapper("sudo", "u g h p C D R T U r t user group host prompt chdir chroot", 0, Transparency::Never),
    wrapper("taskset", "", 1, Transparency::Never),
    wrapper("time", "f o format output", 0, Transparency::WithoutOptions),
    wrapper("timeout", "s k signal kill-after", 1, Transparency::Always),
    wrapper("watch", "n interval", 0, Transparency::Never),
    wrapper(
        "xargs",
        "a d E I L n P s arg-file delimiter max-args max-procs max-chars",
        0,
        Transparency::Never,
    ),
];

const SHELLS: &[&str] = &["ash", "bash", "dash", "ksh", "mksh", "rbash", "sh", "zsh"];
/// As a program, one of these means that the grammar has missed a construct.
const RESERVED: &[&str] = &[
    "!", "{", "}", "case", "do", "done", "elif", "else", "esac", "fi", "for", "if", "then", "until", "while",
];
const GIT_VALUED: &str = "C c git-dir work-tree namespace config-env attr-source";

/// An option's name, and its value if it takes one.
type Options = Vec<(String, Option<Word>)>;

/// Splits off the options that come before the first operand.
fn options<'a>(mut words: &'a [Word], valued: &str) -> (Options, &'a [Word]) {
    let takes_value = |name: &str| valued.split(' ').any(|known| known == name);
    let mut found = Vec::new();
    while let [word, rest @ ..] = words
        && let Some(option) = word.text.strip_prefix('-')
    {
        words = rest;
        let mut value = |attached: Option<&str>| match attached {
            Some(text) => Some(Word { text: text.into(), ..word.clone() }),
            None => words.split_off_first().cloned(),
        };
        match option
            .strip_prefix('-')
            .map(|long| long.split_once('=').map_or((long, None), |(a, b)| (a, Some(b))))
        {
            Some(("", _)) => break,
            Some((name, attached)) => {
                found.push((name.into(), takes_value(name).then(|| value(attached)).flatten()))
            }
            None if option.is_empty() => found.push(("-".into(), None)),
            None => {
                for (at, letter) in option.char_indices() {
                    let (name, rest) = option[at..].split_at(letter.len_utf8());
                    if takes_value(name) {
                        found.push((name.into(), value(Some(rest).filter(|rest| !rest.is_empty()))));
                        break;
                    }
                    found.push((name.into(), None));
                }
            }
        }
    }
    (found, words)
}

fn value_of<'a>(options: &'a Options, names: &[&str]) -> Option<&'a Word> {
    options.iter().find(|(name, _)| names.contains(&&**name))?.1.as_ref()
}

impl Reader {
    /// `input` is the text that it is given as a here-document.
    pub(crate) fn read_command(
        &mut self,
        words: &[Word],
        input: Option<&str>,
        folders: &Folders,
        depth: usize,
    ) {
        let [program, arguments @ ..] = words else { return };
        if !self.may_go_on(depth) {
            return;
        }
        if program.is_computed
            || program.file_name().contains(['*', '?', '{'])
            || RESERVED.contains(&&*program.text)
        {
            self.doubt("the name of a program is worked out as it runs");
        }
        let index = self.script.commands.len();
        self.script.commands.push(Command {
            words: words.into(),
            folders: folders.clone(),
            is_transparent: false,
        });
        match program.file_name() {
            // The grammar misses the group in `time { a; }`.
            "{" => self.read_command(arguments, input, folders, depth + 1),
            "eval" => self.read_words_as_script(arguments, folders, depth),
            "trap" => self.read_words_as_script(
                options(arguments, "").1.get(..1).unwrap_or_default(),
                folders,
                depth,
            ),
            "find" => self.read_find(arguments, folders, depth),
            "git" => self.read_git(index, arguments, folders, depth),
            "su" | "runuser" | "script" | "flock" if let Some(script) = after_c(arguments) => {
                self.read_words_as_script(script, folders, depth);
            }
            name if SHELLS.contains(&name) => self.read_shell(arguments, input, folders, depth),
            name if let Some(wrapper) = WRAPPERS.iter().find(|wrapper| wrapper.name == name) => {
                self.script.commands[index].is_transparent =
                    self.read_wrapped(wrapper, arguments, input, folders, depth);
            }
            _ => {}
        }
    }

    /// Returns whether the wrapper is transparent.
    fn read_wrapped(
        &mut self,
        wrapper: &Wrapper,
        arguments: &[Word],
        input: Option<&str>,
        folders: &Folders,
        depth: usize,
    ) -> bool {
        let (options, rest) = options(arguments, wrapper.valued);
        let mut inner = rest.get(wrapper.operands..).unwrap_or_default();
        let has = |wanted: &str| options.iter().any(|(name, _)| name == wanted);
        if wrapper.name == "command" && (has("v") || has("V")) {
            return false;
        }
        while let [word, rest @ ..] = inner
            && let Some((name, _)) =
                word.text.split_once('=').filter(|_| matches!(wrapper.name, "env" | "sudo" | "time"))
        {
            self.script.variables.push(name.into());
            inner = rest;
        }
        let moves = value_of(&options, &["chdir", if wrapper.name == "env" { "C" } else { "D" }]);
        let folders = &moves.map_or_else(|| folders.clone(), |target| folders.enter(Some(target)));
        match value_of(&options, &["S", "split-string"]) {
            Some(first) => {
                self.read_words_as_script(&[std::slice::from_ref(first), inner].concat(), folders, depth)
            }
            None if wrapper.name == "watch" => self.read_words_as_script(inner, folders, depth),
            None => self.read_command(inner, input, folders, depth + 1),
        }
        // A pattern among its own words could expand to more of them, and so to another command.
        let is_fixed = arguments[..arguments.len() - inner.len()].iter().all(Word::is_fixed);
        let is_harmless = wrapper.transparency == Transparency::Always
            || wrapper.transparency == Transparency::WithoutOptions && options.is_empty();
        is_fixed && is_harmless && !inner.is_empty()
    }

    fn read_shell(&mut self, arguments: &[Word], input: Option<&str>, folders: &Folders, depth: usize) {
        // A shell takes `+x` wherever it takes `-x`.
        let unsigned = |word: &Word| {
            word.text
                .strip_prefix('+')
                .map_or_else(|| word.clone(), |rest| Word { text: format!("-{rest}"), ..word.clone() })
        };
        let arguments: Vec<Word> = arguments.iter().map(unsigned).collect();
        let (options, operands) = options(&arguments, "o O rcfile init-file");
        let has = |wanted: &str| options.iter().any(|(name, _)| name == wanted);
        if has("c") {
            self.read_words_as_script(operands.get(..1).unwrap_or_default(), folders, depth);
        } else if (operands.is_empty() || has("s")) && !has("version") {
            match input {
                Some(script) => self.read_script(script, folders, depth + 1),
                None => self.doubt("a shell reads its commands from its input"),
            }
        }
    }

    fn read_words_as_script(&mut self, words: &[Word], folders: &Folders, depth: usize) {
        self.complicate("a script within the script");
        self.read_joined(words, folders, depth);
    }

    fn read_joined(&mut self, words: &[Word], folders: &Folders, depth: usize) {
        if !words.iter().all(Word::is_fixed) {
            self.doubt("a script is put together as it runs");
        }
        let texts: Vec<&str> = words.iter().map(|word| &*word.text).collect();
        self.read_script(&texts.join(" "), folders, depth + 1);
    }

    fn read_find(&mut self, mut words: &[Word], folders: &Folders, depth: usize) {
        let is_action = |word: &Word| matches!(&*word.text, "-exec" | "-execdir" | "-ok" | "-okdir");
        while let Some(start) = words.iter().position(is_action) {
            words = &words[start + 1..];
            let is_end =
                |at: &usize| words[*at].text == ";" || words[*at].text == "+" && words[*at - 1].text == "{}";
            let (command, rest) = words.split_at((1..words.len()).find(is_end).unwrap_or(words.len()));
            self.complicate("a command that `find` runs");
            self.read_command(command, None, folders, depth + 1);
            words = rest;
        }
    }

    /// Drops the global options from the command at `index`.
    fn read_git(&mut self, index: usize, arguments: &[Word], folders: &Folders, depth: usize) {
        let (options, rest) = options(arguments, GIT_VALUED);
        if options.iter().any(|(name, _)| !matches!(&**name, "no-pager" | "P" | "version")) {
            self.complicate("an option that points git elsewhere or configures it");
        }
        if options.iter().flat_map(|(_, value)| value).any(|value| value.text.starts_with("alias.")) {
            self.doubt("it defines an alias for git");
        }
        if !rest.is_empty() {
            self.script.commands[index].words.drain(1..1 + arguments.len() - rest.len());
        }
        if let [verb, rest @ ..] = rest
            && verb.text == "submodule"
            && let Some(at) = rest.iter().position(|word| word.text == "foreach")
        {
            self.read_joined(self::options(&rest[at + 1..], "").1, &folders.enter(None), depth);
        }
    }
}

fn after_c(arguments: &[Word]) -> Option<&[Word]> {
    let at = arguments.iter().position(|word| matches!(&*word.text, "-c" | "--command"))?;
    arguments.get(at + 1..at + 2)
}
