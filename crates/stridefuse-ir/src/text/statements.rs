//! Builds a graph from text, one statement a line.

use super::arguments::Arguments;
use super::cursor::{Cursor, quoted};
use super::ops;
use crate::graph::{Place, Store};
use crate::{Argument, DType, Error, ErrorKind, Graph, NodeId, Op, Origin, Result, limits};
use std::borrow::Cow;
use std::collections::HashMap;

/// Reads the text form of a graph.
///
/// ```
/// let text = "x = input f32[n]\ny = mul(x, 2.0)\noutput y\n";
/// assert_eq!(stridefuse_ir::text::parse(text)?.to_string(), text);
/// # Ok::<(), stridefuse_ir::Error>(())
/// ```
///
/// # Errors
/// At the first fault, with its line and column.
pub fn parse(text: &str) -> Result<Graph> {
    let start = Origin::Text { line: 1, column: 1 };
    if text.len() > limits::TEXT_BYTES {
        let expected = format!("at most {} bytes of text", limits::TEXT_BYTES);
        return Err(Error::new(ErrorKind::Limit, expected, text.len()).at(start));
    }
    let mut parser = Parser::default();
    let mut cursor = Cursor::new(1, "");
    for (index, line) in lines(text).enumerate() {
        cursor = Cursor::new(index + 1, line);
        if !cursor.at_end() {
            parser.statement(&mut cursor)?;
        }
        if !cursor.at_end() {
            return Err(cursor.unexpected("the end of the line"));
        }
    }
    if parser.graph.outputs().is_empty() && parser.graph.stores().is_empty() {
        let error = Error::new(ErrorKind::Graph, "an `output` or a `store`", "the end of the text");
        return Err(error.at(cursor.origin()));
    }
    Ok(parser.graph)
}

/// A lone CR ends a line too. Editors show it so, and a comment would otherwise swallow what follows.
fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r'))
}

#[derive(Default)]
struct Parser<'a> {
    graph: Graph,
    values: HashMap<Cow<'a, str>, NodeId>,
}

impl<'a> Parser<'a> {
    fn statement(&mut self, cursor: &mut Cursor<'a>) -> Result<()> {
        let start = *cursor;
        let name = cursor.name()?;
        // The `=` decides, so that a value may be named like a keyword.
        match start.peek() {
            _ if cursor.eat("=") => {
                if self.values.contains_key(&name) {
                    let found = format!("{} again", quoted(&name));
                    return Err(
                        Error::new(ErrorKind::Graph, "a new name", found).at(start.origin())
                    );
                }
                let node = self.definition(&name, cursor)?;
                self.values.insert(name, node);
                Ok(())
            }
            "format" if cursor.eat("1") => Ok(()),
            "format" => Err(cursor
                .unexpected("format 1")
                .with_help("a later format needs a later release of stridefuse")),
            "output" => self.outputs(cursor),
            "store" => self.store(start.origin(), cursor),
            _ if cursor.peek().starts_with(['/', '-', ':']) => Err(cursor
                .unexpected(format_args!("`=` after {}", quoted(&name)))
                .with_help("a name with such a character goes in double quotes")),
            _ => Err(cursor.unexpected(format_args!("`=` after {}", quoted(&name)))),
        }
    }

    fn definition(&mut self, name: &str, cursor: &mut Cursor<'a>) -> Result<NodeId> {
        let mut head = *cursor;
        let origin = cursor.origin();
        if cursor.peek().starts_with('"') {
            return self.value(cursor);
        }
        let word = cursor.try_word().ok_or_else(|| {
            let error = head.unexpected("`input`, an op or a name");
            error.with_help("a number on its own is written `constant(1.5, dtype=f32)`")
        })?;
        if cursor.at_end() {
            self.value(&mut head)
        } else if word == "stored" && cursor.eat("(") {
            let target = self.value(cursor)?;
            cursor.expect(")")?;
            let node = self.graph.stored(target, origin)?;
            self.graph.set_name(node, name).map(|()| node)
        } else if cursor.eat("(") {
            let mut given = Arguments::read(cursor, origin, |cursor| self.operand(cursor))?;
            let op = ops::read(head, &mut given)
                .map_err(|error| error.about(quoted(name)).at(origin))?;
            self.graph.add(op, &given.finish()?, Some(name), origin)
        } else if word == "input" {
            self.graph.add(Op::Input(cursor.dtype()?, cursor.shape()?), &[], Some(name), origin)
        } else {
            Err(cursor.unexpected(format_args!("`(` after {}", quoted(word))))
        }
    }

    fn outputs(&mut self, cursor: &mut Cursor<'a>) -> Result<()> {
        loop {
            let mut start = *cursor;
            let origin = cursor.origin();
            let node = self.value(cursor)?;
            self.graph.add_output(&start.name()?, node).map_err(|error| error.at(origin))?;
            if !cursor.eat(",") {
                return Ok(());
            }
        }
    }

    fn store(&mut self, origin: Origin, cursor: &mut Cursor<'a>) -> Result<()> {
        cursor.expect("(")?;
        let mut given = Arguments::read(cursor, origin, |cursor| self.operand(cursor))?;
        let [Argument::Node(target), value] = given.operands[..] else {
            return Err(given.refuse("a target's name and a value", "other operands"));
        };
        let axis = given.optional("axis", Cursor::axis)?;
        let offset = given.optional("offset", |cursor| self.operand(cursor))?;
        let rows = given.optional("rows", |cursor| self.value(cursor))?;
        given.finish()?;
        let place = match (axis, offset, rows) {
            (None, None, None) => Place::Whole,
            (Some(axis), Some(offset), None) => {
                Place::Offset(axis, self.node(offset, DType::I64, origin)?)
            }
            (Some(axis), None, Some(rows)) => Place::Rows(axis, rows),
            _ => {
                let expected = "`axis` with one of `offset` and `rows`, or none of the three";
                return Err(Error::new(ErrorKind::Syntax, expected, "another mix").at(origin));
            }
        };
        let value = self.node(value, self.graph[target].dtype, origin)?;
        self.graph.add_store(Store { target, value, place, origin })
    }

    /// The node of an operand, where a literal has `dtype`.
    fn node(&mut self, operand: Argument, dtype: DType, origin: Origin) -> Result<NodeId> {
        match operand {
            Argument::Node(node) => Ok(node),
            Argument::Literal(literal) => {
                let bits = literal.bits(dtype).map_err(|error| error.at(origin))?;
                self.graph.add(Op::Constant(dtype, bits), &[], None, origin)
            }
        }
    }

    fn operand(&self, cursor: &mut Cursor<'a>) -> Result<Argument> {
        match cursor.try_literal() {
            Some(literal) => Ok(Argument::Literal(literal)),
            None => self.value(cursor).map(Argument::Node),
        }
    }

    fn value(&self, cursor: &mut Cursor<'a>) -> Result<NodeId> {
        let start = *cursor;
        let name = cursor.name()?;
        if cursor.peek() == "(" {
            return Err(start.unexpected("a name").with_help("give each op a line of its own"));
        }
        let node = self.values.get(&name).copied();
        node.ok_or_else(|| start.refuse(ErrorKind::Graph, "a name that an earlier line defines"))
    }
}
