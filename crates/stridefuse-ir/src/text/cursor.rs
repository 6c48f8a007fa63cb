//! Reads the words, numbers and lists of one line.

use super::{NAN_F32, NAN_F64};
use crate::op::End;
use crate::quoting::is_word;
use crate::{Axis, DType, Dim, Error, ErrorKind, Literal, Origin, Real, Result, Shape, limits};
use std::borrow::Cow;
use std::fmt::Display;

/// A place in a line, always at the start of a token or at the end.
#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    number: usize,
    line: &'a str,
    rest: &'a str,
}

/// `token` in backticks, cut short if it would swamp a message.
pub(super) fn quoted(token: &str) -> String {
    let mut characters = token.chars();
    let shown: String = characters.by_ref().take(60).flat_map(char::escape_debug).collect();
    format!("`{shown}{}`", if characters.next().is_some() { "..." } else { "" })
}

fn literal(token: &str) -> Option<Literal> {
    let magnitude = token.strip_prefix(['-', '+']).unwrap_or(token);
    let negative = token.starts_with('-');
    match (token, magnitude) {
        ("true" | "false", _) => return Some(Literal::Bool(token == "true")),
        (_, "nan") => {
            let single = f32::from_bits(NAN_F32 | u32::from(negative) << 31);
            return Some(Literal::Float(
                single,
                f64::from_bits(NAN_F64 | u64::from(negative) << 63),
            ));
        }
        (_, "inf") => {}
        // Rust would also read `Infinity` and `NaN`, which are names here.
        _ if !magnitude.starts_with(|first: char| first.is_ascii_digit() || first == '.') => {
            return None;
        }
        _ => {}
    }
    match token.parse() {
        // `-0` is read as a float, to keep its sign.
        Ok(integer) if integer != 0 || !negative => Some(Literal::Int(integer)),
        _ => Some(Literal::Float(token.parse().ok()?, token.parse().ok()?)),
    }
}

/// The bytes of the quoted name that `text` starts with, or of all of it if the quote is not closed.
fn quoted_length(text: &str) -> usize {
    let mut is_escaped = false;
    let closes = |next: char| {
        let closes = next == '"' && !is_escaped;
        is_escaped = next == '\\' && !is_escaped;
        closes
    };
    text[1..].find(closes).map_or(text.len(), |inner| inner + 2)
}

fn without_comment(line: &str) -> &str {
    let mut done = 0;
    while let Some(found) = line[done..].find(['#', '"']) {
        done += found;
        if line[done..].starts_with('#') {
            return &line[..done];
        }
        done += quoted_length(&line[done..]);
    }
    line
}

impl<'a> Cursor<'a> {
    pub fn new(number: usize, line: &'a str) -> Self {
        let line = without_comment(line).trim_end();
        Self { number, line, rest: line.trim_start() }
    }

    pub fn origin(&self) -> Origin {
        let before = &self.line[..self.line.len() - self.rest.len()];
        Origin::Text { line: self.number, column: before.chars().count() + 1 }
    }

    /// The next token: a word, a quoted name, a number or one other character. Empty at the end of
    /// the line.
    pub fn peek(&self) -> &'a str {
        if self.rest.starts_with('"') {
            return &self.rest[..quoted_length(self.rest)];
        }
        let numeric = self.rest.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c));
        let mut previous = None;
        let end = self.rest.find(|next: char| {
            let signs = matches!(previous.replace(next), None | Some('e' | 'E')) && numeric;
            !(next.is_alphanumeric() || "_.".contains(next) || signs && "+-".contains(next))
        });
        &self.rest[..self.rest.ceil_char_boundary(end.unwrap_or(self.rest.len()).max(1))]
    }

    pub fn advance(&mut self) {
        self.rest = self.rest[self.peek().len()..].trim_start();
    }

    /// Whether no comment has been cut from its `line`.
    pub fn has_all_of(&self, line: &str) -> bool {
        self.line == line.trim_end()
    }

    pub fn at_end(&self) -> bool {
        self.rest.is_empty()
    }

    /// An error about the next token.
    pub fn refuse(&self, kind: ErrorKind, expected: impl Display) -> Error {
        let found = if self.at_end() { "the end of the line".into() } else { quoted(self.peek()) };
        Error::new(kind, expected, found).at(self.origin())
    }

    pub fn unexpected(&self, expected: impl Display) -> Error {
        self.refuse(ErrorKind::Syntax, expected)
    }

    /// Takes the next token if `read` makes something of it.
    pub fn take<T>(&mut self, read: impl FnOnce(&'a str) -> Option<T>) -> Option<T> {
        read(self.peek()).inspect(|_| self.advance())
    }

    pub fn eat(&mut self, token: &str) -> bool {
        self.take(|next| (next == token).then_some(())).is_some()
    }

    pub fn expect(&mut self, token: &str) -> Result<()> {
        if self.eat(token) { Ok(()) } else { Err(self.unexpected(quoted(token))) }
    }

    /// A keyword, an op, an attribute or a name without quotes.
    pub fn try_word(&mut self) -> Option<&'a str> {
        self.take(|next| is_word(next).then_some(next))
    }

    fn at_name(&self) -> bool {
        self.rest.starts_with('"') || is_word(self.peek())
    }

    pub fn name(&mut self) -> Result<Cow<'a, str>> {
        if let Some(word) = self.try_word() {
            return Ok(word.into());
        }
        let Some(inside) = self.peek().strip_prefix('"') else {
            return Err(self.unexpected("a name").with_help("any text in double quotes is one"));
        };
        let mut name = String::new();
        let mut characters = inside.chars();
        while let Some(next) = characters.next() {
            name.push(match next {
                '"' => {
                    self.advance();
                    return Ok(name.into());
                }
                '\\' => characters.next().filter(|escaped| "\"\\".contains(*escaped)).ok_or_else(
                    || self.unexpected("a name whose only escapes are `\\\"` and `\\\\`"),
                )?,
                _ => next,
            });
        }
        Err(self.unexpected("a name with a closing `\"`"))
    }

    pub fn flag(&mut self) -> Result<bool> {
        self.choice(&[true, false])
    }

    pub fn try_literal(&mut self) -> Option<Literal> {
        self.take(literal)
    }

    pub fn real(&mut self) -> Result<Real> {
        let bits = self.take(|next| literal(next)?.bits(DType::F64).ok());
        bits.map(|bits| Real(f64::from_bits(bits))).ok_or_else(|| self.unexpected("a number"))
    }

    pub fn integer(&mut self) -> Result<isize> {
        self.take(|next| (literal(next)?.bits(DType::I64).ok()? as i64).try_into().ok())
            .ok_or_else(|| self.unexpected("a whole number that fits 64 bits"))
    }

    fn try_size(&mut self) -> Option<usize> {
        self.take(|next| literal(next)?.bits(DType::U64).ok()?.try_into().ok())
    }

    pub fn size(&mut self) -> Result<usize> {
        self.try_size().ok_or_else(|| self.unexpected("a whole number from 0 to 2^64 - 1"))
    }

    pub fn hexadecimal(&mut self) -> Result<u64> {
        self.take(|next| u64::from_str_radix(next.strip_prefix("0x")?, 16).ok())
            .ok_or_else(|| self.unexpected("`0x` and at most 16 hexadecimal digits"))
    }

    pub fn axis(&mut self) -> Result<Axis> {
        self.integer().map(Axis)
    }

    /// The one of `choices` that the next token spells.
    pub fn choice<T: Copy + Display>(&mut self, choices: &[T]) -> Result<T> {
        self.take(|next| choices.iter().copied().find(|choice| choice.to_string() == next))
            .ok_or_else(|| self.unexpected(format_args!("one of {}", crate::List(choices))))
    }

    pub fn dtype(&mut self) -> Result<DType> {
        self.choice(DType::ALL)
    }

    /// A sum of products of numbers and names.
    pub fn dim(&mut self) -> Result<Dim> {
        let mut sum = Dim::Fixed(0);
        let mut product = Dim::Fixed(1);
        loop {
            let start = *self;
            let factor = match self.try_size() {
                Some(size) => Dim::Fixed(size),
                None if self.at_name() => Dim::named(&self.name()?),
                None => return Err(self.unexpected("a size or a dimension's name")),
            };
            product = product.times(&factor);
            let so_far = sum.plus(&product);
            if so_far == Dim::Unknown {
                let expected = format_args!("a product of at most {} names", limits::RANK);
                return Err(start.refuse(ErrorKind::Limit, expected));
            }
            // As a token, a plus would take in what follows it.
            if let Some(rest) = self.rest.strip_prefix('+') {
                self.rest = rest.trim_start();
                sum = so_far;
                product = Dim::Fixed(1);
            } else if !self.eat("*") {
                return Ok(so_far);
            }
        }
    }

    /// An end of a slice.
    pub fn end(&mut self) -> Result<End> {
        let mut after = *self;
        after.advance();
        let is_size = self.at_name() || after.rest.starts_with(['*', '+']);
        if is_size { self.dim().map(End::from) } else { self.integer().map(End::Index) }
    }

    pub fn shape(&mut self) -> Result<Shape> {
        self.list(Self::dim).map(Shape::from)
    }

    /// `[a, b, c]`.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        self.expect("[")?;
        self.items_until("]", |cursor| item(cursor).map(|item| items.push(item)))?;
        Ok(items)
    }

    /// Calls `item` at each item of a list with commas, and takes the `close` that ends it.
    pub fn items_until(
        &mut self,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let mut count = 0;
        while !self.eat(close) {
            if count == limits::LIST_ITEMS {
                let expected = format_args!("`{close}` after at most {count} items");
                return Err(self.refuse(ErrorKind::Limit, expected));
            }
            count += 1;
            item(self)?;
            if !self.eat(",") && self.peek() != close {
                return Err(self.unexpected(format_args!("`,` or `{close}`")));
            }
        }
        Ok(())
    }
}
