//! Reading tokens from left to right, for the statements that need only their outline understood.

use super::{Literal, Span, Statement};
use crate::error::{Error, Result};

/// A table's name as a statement spells it.
#[derive(Clone, Debug)]
pub struct WrittenName {
    pub database: Option<String>,
    pub table: String,
    pub span: Span,
}

#[derive(Clone)]
pub struct Cursor<'a> {
    pub statement: Statement<'a>,
    pub at: usize,
    end: usize,
}

impl<'a> Cursor<'a> {
    pub(super) fn new(statement: Statement<'a>, span: Span) -> Self {
        Cursor { statement, at: span.start, end: span.end }
    }

    pub fn is_done(&self) -> bool {
        self.at >= self.end
    }

    pub fn rest(&self) -> Span {
        self.at.min(self.end)..self.end
    }

    /// Whether these keywords and symbols, written with spaces between them, come next.
    pub fn sees(&self, phrase: &str) -> bool {
        (self.at..)
            .zip(phrase.split(' '))
            .all(|(index, word)| index < self.end && self.statement.is(index, word))
    }

    pub fn eat(&mut self, phrase: &str) -> bool {
        let seen = self.sees(phrase);
        self.at += if seen { phrase.split(' ').count() } else { 0 };
        seen
    }

    pub fn eat_any<'p>(&mut self, phrases: &[&'p str]) -> Option<&'p str> {
        phrases.iter().copied().find(|phrase| self.eat(phrase))
    }

    pub fn expect(&mut self, phrase: &str) -> Result<()> {
        if self.eat(phrase) { Ok(()) } else { Err(self.unexpected()) }
    }

    pub fn expect_end(&self) -> Result<()> {
        if self.is_done() { Ok(()) } else { Err(self.unexpected()) }
    }

    pub fn unexpected(&self) -> Error {
        let rest = self.statement.syntax.charset.decode(self.statement.source_of(self.rest()));
        Error::syntax(format_args!("check the text near '{}'", rest.chars().take(80).collect::<String>()))
    }

    pub fn name(&mut self) -> Result<String> {
        let name =
            self.statement.name(self.at).filter(|_| !self.is_done() && self.statement.is_name(self.at));
        let name = name.ok_or_else(|| self.unexpected())?;
        self.at += 1;
        Ok(name.into_owned())
    }

    pub fn table_name(&mut self) -> Result<WrittenName> {
        let (start, first) = (self.at, self.name()?);
        let (database, table) = if self.eat(".") { (Some(first), self.name()?) } else { (None, first) };
        Ok(WrittenName { database, table, span: start..self.at })
    }

    pub fn integer(&mut self) -> Result<i128> {
        match self.statement.literal(self.at) {
            Some(Literal::Int(number)) if !self.is_done() => {
                self.at += 1;
                Ok(number)
            }
            _ => Err(self.unexpected()),
        }
    }

    /// Steps over one token, or over a whole parenthesis.
    pub fn skip(&mut self) {
        let mut depth = 0usize;
        while !self.is_done() {
            match self.statement.source(self.at) {
                b"(" => depth += 1,
                b")" => depth = depth.saturating_sub(1),
                _ => {}
            }
            self.at += 1;
            if depth == 0 {
                break;
            }
        }
    }

    /// Steps over a parenthesis and gives what is inside.
    pub fn parenthesized(&mut self) -> Result<Span> {
        let start = self.at;
        if self.sees("(") {
            self.skip();
        }
        let closed = self.at > start + 1 && self.statement.is(self.at - 1, ")");
        if closed { Ok(start + 1..self.at - 1) } else { Err(self.unexpected()) }
    }

    /// Moves up to the first of these phrases outside parentheses, or to the end, and gives what it passed.
    pub fn until(&mut self, phrases: &[&str]) -> Span {
        let start = self.at;
        let after_dot = |cursor: &Self| cursor.statement.is(cursor.at.wrapping_sub(1), ".");
        while !self.is_done() && (!phrases.iter().any(|phrase| self.sees(phrase)) || after_dot(self)) {
            self.skip();
        }
        start..self.at
    }

    /// The rest, cut at the commas outside parentheses.
    pub fn items(mut self) -> impl Iterator<Item = Span> + use<'a> {
        let mut more = !self.is_done();
        std::iter::from_fn(move || {
            let start = more.then_some(self.at)?;
            while !self.is_done() && self.statement.source(self.at) != b"," {
                self.skip();
            }
            let item = start..self.at;
            more = self.eat(",");
            Some(item)
        })
    }

    /// A parenthesised list of names.
    pub fn names(&mut self) -> Result<Vec<String>> {
        let list = self.parenthesized().map(|list| self.statement.cursor(list))?;
        let name = |item: Span| {
            let mut item = self.statement.cursor(item);
            item.name().and_then(|name| item.expect_end().map(|()| name))
        };
        list.items().map(name).collect()
    }
}
