//! Just enough of a lexer to find clauses and literals. The judge shares no code with the proxy it judges.

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Word,
    Number,
    /// In single quotes.
    Text,
    Other,
}

#[derive(Clone, Debug)]
pub struct Token<'a> {
    pub class: Class,
    pub text: &'a str,
    pub span: Range<usize>,
    /// How many parentheses enclose the token. A parenthesis does not enclose itself.
    pub depth: usize,
}

impl Token<'_> {
    pub fn is(&self, text: &str) -> bool {
        self.text.eq_ignore_ascii_case(text)
    }

    pub fn is_any(&self, texts: &[&str]) -> bool {
        texts.iter().any(|text| self.is(text))
    }
}

/// The tokens of `sql`, without its spaces and comments.
pub fn tokenize(sql: &str) -> Vec<Token<'_>> {
    let (mut tokens, mut start, mut depth) = (Vec::new(), 0, 0_usize);
    while start < sql.len() {
        let (class, length) = scan(&sql[start..]);
        let span = start..start + length;
        start = span.end;
        let Some(class) = class else { continue };
        let text = &sql[span.clone()];
        depth = depth.saturating_sub(usize::from(text == ")"));
        tokens.push(Token { class, text, span, depth });
        depth += usize::from(text == "(");
    }
    tokens
}

/// The class and length of whatever `rest` starts with.
fn scan(rest: &str) -> (Option<Class>, usize) {
    let run = |accept: fn(char) -> bool| rest.find(|next| !accept(next)).unwrap_or(rest.len());
    let through = |end: &str| rest.find(end).map_or(rest.len(), |at| at + end.len());
    match rest.as_bytes() {
        [space, ..] if space.is_ascii_whitespace() => (None, 1),
        [b'/', b'*', ..] => (None, through("*/")),
        [b'#', ..] | [b'-', b'-', b' ', ..] => (None, through("\n")),
        [b'\'', ..] => (Some(Class::Text), quoted_length(rest.as_bytes())),
        [b'"' | b'`', ..] => (Some(Class::Other), quoted_length(rest.as_bytes())),
        [b'<' | b'>' | b'=' | b'!' | b':', b'<' | b'>' | b'=', ..] => {
            (Some(Class::Other), run(|next| "<>=!:".contains(next)))
        }
        [b'0'..=b'9', ..] => (Some(Class::Number), run(|next| is_word_part(next) || next == '.')),
        _ if rest.starts_with(is_word_part) => (Some(Class::Word), run(is_word_part)),
        _ => (Some(Class::Other), 1),
    }
}

fn is_word_part(character: char) -> bool {
    character.is_ascii_alphanumeric() || "_$@".contains(character) || !character.is_ascii()
}

fn quoted_length(rest: &[u8]) -> usize {
    let quote = rest[0];
    let mut at = 1;
    while at < rest.len() {
        match rest[at] {
            b'\\' if quote != b'`' => at += 2,
            byte if byte != quote => at += 1,
            _ if rest.get(at + 1) == Some(&quote) => at += 2,
            _ => return at + 1,
        }
    }
    rest.len()
}
