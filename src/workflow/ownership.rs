//! Decides whether two entries of `owned_files` can name the same file.

use std::collections::HashSet;
use std::ops::RangeInclusive;

/// An entry whose braces expand to more patterns than this has each group read as `*`.
const MAX_BRACE_EXPANSIONS: usize = 64;

/// A file, a directory or a glob that a sub-plan owns.
pub struct OwnedPath<'a> {
    pub source_text: &'a str,
    alternatives: Vec<Pattern>,
}

/// A glob without braces.
struct Pattern {
    components: Vec<Component>,
    /// Whether it also owns everything below its matches.
    is_directory: bool,
}

struct Component {
    tokens: Vec<Token>,
    /// It is `**`.
    is_recursive: bool,
    has_extension: bool,
}

#[derive(PartialEq)]
enum Token {
    Star,
    Literal(char),
    Class { ranges: Vec<RangeInclusive<char>>, is_negated: bool },
}

impl<'a> OwnedPath<'a> {
    pub fn new(source_text: &'a str) -> Self {
        // Agents append annotations, as in `src/a.rs (new)`.
        let annotation = source_text.rsplit_once(" (").filter(|_| source_text.ends_with(')'));
        // File systems on macOS are case-insensitive.
        let path =
            annotation.map_or(source_text, |(path, _)| path).to_lowercase().replace('\\', "/");
        let mut alternatives = Vec::new();
        for glob in expand_braces(&path) {
            // Web frameworks use brackets in file names, so they are a class only in a glob with
            // `*`.
            alternatives.push(Pattern::parse(&glob, false));
            if glob.contains('*') && glob.contains('[') {
                alternatives.push(Pattern::parse(&glob, true));
            }
        }
        Self { source_text, alternatives }
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        let intersects = |left: &Pattern| other.alternatives.iter().any(|it| left.intersects(it));
        self.alternatives.iter().any(intersects)
    }
}

fn expand_braces(path: &str) -> Vec<String> {
    let mut globs = vec![path.to_owned()];
    let mut expanded = Vec::new();
    while let Some(glob) = globs.pop() {
        match split_brace_group(&glob) {
            None => expanded.push(glob),
            Some((prefix, group, suffix)) => {
                let count = expanded.len() + globs.len() + group.split(',').count();
                let group = if count > MAX_BRACE_EXPANSIONS { "*" } else { group };
                globs.extend(group.split(',').map(|it| format!("{prefix}{it}{suffix}")));
            }
        }
    }
    expanded
}

/// The text before, inside and after the first innermost pair of braces.
fn split_brace_group(glob: &str) -> Option<(&str, &str, &str)> {
    let (head, suffix) = glob.split_once('}')?;
    head.rsplit_once('{').map(|(prefix, group)| (prefix, group, suffix))
}

impl Pattern {
    fn parse(glob: &str, has_classes: bool) -> Self {
        let mut components = Vec::new();
        for name in glob.split('/') {
            match name {
                "" | "." => {}
                ".." => drop(components.pop()),
                _ => components.push(Component {
                    tokens: parse_tokens(name, has_classes),
                    is_recursive: name == "**",
                    has_extension: name.trim_start_matches('.').contains('.'),
                }),
            }
        }
        let is_file = !glob.ends_with('/') && components.last().is_some_and(|it| it.has_extension);
        Self { components, is_directory: !is_file }
    }

    fn intersects(&self, other: &Self) -> bool {
        let (left, right) = (&self.components, &other.components);
        let (mut pending, mut visited) = (vec![(0, 0)], HashSet::new());
        while let Some((i, j)) = pending.pop() {
            let (a, b) = (left.get(i), right.get(j));
            if (a.is_none() && (b.is_none() || self.is_directory))
                || (b.is_none() && other.is_directory)
            {
                return true;
            }
            let is_recursive = |it: Option<&Component>| it.is_some_and(|it| it.is_recursive);
            if is_recursive(a) || is_recursive(b) {
                if visited.insert((i, j)) {
                    pending.extend(a.map(|_| (i + 1, j)).into_iter().chain(b.map(|_| (i, j + 1))));
                }
            } else if let Some((a, b)) = a.zip(b).filter(|(a, b)| a.intersects(b)) {
                // `v1.2` is a directory if the other pattern has components below a matching name.
                let is_last = i + 1 == left.len() || j + 1 == right.len();
                if is_last && a.has_extension && b.has_extension {
                    return true;
                }
                pending.push((i + 1, j + 1));
            }
        }
        false
    }
}

impl Component {
    fn intersects(&self, other: &Self) -> bool {
        let (mut pending, mut visited) = (vec![(0, 0)], HashSet::new());
        while let Some((i, j)) = pending.pop() {
            match (self.tokens.get(i), other.tokens.get(j)) {
                (None, None) => return true,
                // A star either ends here, or consumes the other side's token.
                (a, b) if a == Some(&Token::Star) || b == Some(&Token::Star) => {
                    if visited.insert((i, j)) {
                        pending.extend(a.map(|_| (i + 1, j)));
                        pending.extend(b.map(|_| (i, j + 1)));
                    }
                }
                (Some(a), Some(b)) if a.intersects(b) => pending.push((i + 1, j + 1)),
                _ => {}
            }
        }
        false
    }
}

fn parse_tokens(name: &str, has_classes: bool) -> Vec<Token> {
    let (mut tokens, mut characters) = (Vec::new(), name.chars());
    while let Some(character) = characters.next() {
        tokens.push(match character {
            '*' => Token::Star,
            '?' => Token::Class { ranges: Vec::new(), is_negated: true },
            '[' if has_classes && let Some((class, rest)) = characters.as_str().split_once(']') => {
                characters = rest.chars();
                parse_class(class)
            }
            _ => Token::Literal(character),
        });
    }
    tokens
}

fn parse_class(class: &str) -> Token {
    let negated = class.strip_prefix(['!', '^']);
    let characters = Vec::from_iter(negated.unwrap_or(class).chars());
    let (mut ranges, mut rest) = (Vec::new(), characters.as_slice());
    while let [first, '-', last, tail @ ..] | [first @ last, tail @ ..] = rest {
        ranges.push(*first..=*last);
        rest = tail;
    }
    Token::Class { ranges, is_negated: negated.is_some() }
}

impl Token {
    fn matches(&self, character: char) -> bool {
        match self {
            Self::Star => true,
            Self::Literal(literal) => *literal == character,
            Self::Class { ranges, is_negated } => {
                ranges.iter().any(|range| range.contains(&character)) != *is_negated
            }
        }
    }

    fn intersects(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Literal(character), token) | (token, Self::Literal(character)) => {
                token.matches(*character)
            }
            // The lowest common character begins a range, or follows one that is negated.
            (Self::Class { ranges: left, .. }, Self::Class { ranges: right, .. }) => {
                let bounds =
                    |it: &RangeInclusive<char>| [Some(*it.start()), (*it.end()..=char::MAX).nth(1)];
                let mut candidates = left.iter().chain(right).flat_map(bounds).flatten();
                let is_common = |it: char| self.matches(it) && other.matches(it);
                is_common(char::MIN) || candidates.any(is_common)
            }
            _ => true,
        }
    }
}

#[cfg(test)]
mod tests {
    use globset::Glob;
    use proptest::prelude::*;

    use super::OwnedPath;

    fn has_overlap(left: &str, right: &str) -> bool {
        let (left, right) = (OwnedPath::new(left), OwnedPath::new(right));
        assert_eq!(left.overlaps(&right), right.overlaps(&left));
        left.overlaps(&right)
    }

    #[test]
    fn globs_with_a_common_match_overlap() {
        for (left, right) in [
            ("src/*.rs", "src/a*"),
            ("src/*/mod.rs", "src/ui/*.rs"),
            ("**/test_*.py", "api/**/*_db.py"),
            ("src/a*", "src/*/mod.rs"),
            ("src/{a,b}.rs", "src/b*"),
            ("src/*.{ts,{c,le}ss}", "src/main.less"),
            ("a?.rs", "?b.rs"),
            ("[a-m]*.rs", "[!a-l]*.rs"),
            ("app/[id]/*.ts", "app/[id]/page.ts"),
            ("v1.2", "v1.2/**/*.rs"),
            ("v1.2/", "**/*.rs"),
            (".github", "**/*.yml"),
        ] {
            assert!(has_overlap(left, right), "{left} {right}");
        }
    }

    #[test]
    fn globs_without_a_common_match_are_disjoint() {
        for (left, right) in [
            ("src/a*", "src/b*"),
            ("**/*.rs", "**/*.css"),
            ("src/*.rs", "src/*/mod.rs"),
            ("src/**/*.rs", "tests/**"),
            ("src/{a,b}.rs", "src/c*"),
            ("src/[a-m]*.rs", "src/n*.rs"),
            ("a?.rs", "a.rs"),
        ] {
            assert!(!has_overlap(left, right), "{left} {right}");
        }
    }

    proptest! {
        #[test]
        fn overlap_matches_brute_force_search(left in "[ab?*]{1,4}", right in "[ab?*]{1,4}") {
            let matchers = [&left, &right].map(|it| Glob::new(it).unwrap().compile_matcher());
            let mut names = (2..512_u32).map(|bits| {
                format!("{bits:b}")[1..].replace('0', "a").replace('1', "b")
            });
            let expected = names.any(|name| matchers.iter().all(|it| it.is_match(&name)));
            prop_assert_eq!(has_overlap(&left, &right), expected);
        }
    }
}
