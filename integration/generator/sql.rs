//! SQL text as a tree that knows its own simpler forms.

use std::fmt;
use std::rc::Rc;

/// Joins anything that converts to [`Sql`].
macro_rules! sql {
    ($($part:expr),+ $(,)?) => {
        $crate::generator::sql::Sql::list(vec![$($crate::generator::sql::Sql::from($part)),+], "").fixed()
    };
}
pub(super) use sql;

#[derive(Clone)]
pub struct Sql {
    body: Body,
    /// Stand-ins for this node that leave the query with a single right answer.
    simpler: Rc<[Sql]>,
}

#[derive(Clone)]
enum Body {
    Text(Rc<str>),
    /// A literal, and the one that takes its place when the query's shape is repeated.
    Literal(&'static str, &'static str),
    Parts {
        parts: Rc<[Sql]>,
        separator: &'static str,
        droppable: bool,
    },
}

impl Sql {
    fn new(body: Body) -> Self {
        Self { body, simpler: Rc::default() }
    }

    pub fn nothing() -> Self {
        "".into()
    }

    pub fn literal(first: &'static str, second: &'static str) -> Self {
        Self::new(Body::Literal(first, second))
    }

    /// A list from which shrinking may drop any item but the last one left.
    pub fn list(items: Vec<Sql>, separator: &'static str) -> Self {
        Self::new(Body::Parts { parts: items.into(), separator, droppable: true })
    }

    /// The same list, with every item needed.
    pub fn fixed(mut self) -> Self {
        if let Body::Parts { droppable, .. } = &mut self.body {
            *droppable = false;
        }
        self
    }

    pub fn or_simpler(mut self, forms: impl IntoIterator<Item = Sql>) -> Self {
        self.simpler = forms.into_iter().chain(self.simpler.iter().cloned()).collect();
        self
    }

    /// For a node that its operands cannot stand in for. Its parts still shrink.
    pub fn without_own_simpler_forms(self) -> Self {
        Self::new(self.body)
    }

    pub fn optional(self) -> Self {
        self.or_simpler([Self::nothing()])
    }

    /// The same shape with the other literals.
    pub fn sibling(&self) -> Self {
        match &self.body {
            Body::Text(_) => self.clone(),
            Body::Literal(first, second) => Self::literal(second, first),
            Body::Parts { parts, .. } => self.with_parts(parts.iter().map(Self::sibling).collect()),
        }
    }

    /// Every tree that is one step simpler, the boldest steps first.
    pub fn reductions(&self) -> Vec<Self> {
        let mut reductions = self.simpler.to_vec();
        let Body::Parts { parts, droppable, .. } = &self.body else { return reductions };
        let replacing =
            |at: usize, part: &[Sql]| self.with_parts([&parts[..at], part, &parts[at + 1..]].concat());
        if *droppable && parts.len() > 1 {
            reductions.extend((0..parts.len()).map(|at| replacing(at, &[])));
        }
        for (at, part) in parts.iter().enumerate() {
            reductions.extend(part.reductions().into_iter().map(|simpler| replacing(at, &[simpler])));
        }
        reductions
    }

    fn with_parts(&self, new_parts: Vec<Sql>) -> Self {
        let mut copy = self.clone();
        if let Body::Parts { parts, .. } = &mut copy.body {
            *parts = new_parts.into();
        }
        copy
    }
}

impl fmt::Display for Sql {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.body {
            Body::Text(text) => out.write_str(text),
            Body::Literal(text, _) => out.write_str(text),
            Body::Parts { parts, separator, .. } => (0..)
                .zip(parts.iter())
                .try_for_each(|(at, part)| write!(out, "{}{part}", if at == 0 { "" } else { separator })),
        }
    }
}

impl From<&str> for Sql {
    fn from(text: &str) -> Self {
        Self::new(Body::Text(text.into()))
    }
}

impl From<String> for Sql {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl From<usize> for Sql {
    fn from(number: usize) -> Self {
        number.to_string().into()
    }
}

impl From<&Sql> for Sql {
    fn from(sql: &Sql) -> Self {
        sql.clone()
    }
}
