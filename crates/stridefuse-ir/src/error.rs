//! The one error type.

use std::fmt::{self, Display};
use std::panic::Location;

/// A result whose error is an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What kind of thing an [`Error`] refuses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Text that is not a graph.
    Syntax,
    /// A graph that is malformed, such as one with a repeated name or an op with a bad attribute.
    Graph,
    /// A dtype that does not fit.
    DType,
    /// A shape or an axis that does not fit.
    Shape,
    /// Strides or an offset that leave the buffer, or an output that overlaps itself.
    Layout,
    /// An index or a run-time offset out of range.
    Index,
    /// A call with the wrong number of tensors, or with sizes for dimensions that do not fit.
    Call,
    /// A named dimension that nothing gives a size.
    Unbound,
    /// Something larger than the documented limits.
    Limit,
    /// Memory that could not be allocated.
    Memory,
    /// A back end that this machine cannot run, or that failed to produce code.
    Backend,
    /// A result of the JIT that the interpreter contradicts.
    Mismatch,
    /// A model's config that is malformed, or that has no RoPE.
    Config,
    /// A config whose model type is unknown or missing, so that the pairing has to be given.
    ModelType,
    /// A config whose layer types rotate differently, or that lacks the one that was chosen.
    LayerType,
    /// A model's file that cannot be read, or is malformed.
    File,
    /// An op, an attribute or a dtype of a model that is not implemented.
    Unsupported,
}

/// Where a node was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Origin {
    /// A call to the builder.
    Code(&'static Location<'static>),
    /// A place in `.sf` text.
    Text {
        /// Counted from 1.
        line: usize,
        /// Counted from 1, in characters.
        column: usize,
    },
    /// A place in a program of another language, such as `model.py:12`.
    Script(&'static str),
}

impl Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(location) => write!(f, "{location}"),
            Self::Text { line, column } => write!(f, "line {line}, column {column}"),
            Self::Script(place) => f.write_str(place),
        }
    }
}

/// A refusal. It says what is at fault and where, what was expected and what was found.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(Box<Details>);

#[derive(Clone, PartialEq, Eq)]
struct Details {
    kind: ErrorKind,
    origin: Option<Origin>,
    subject: Option<String>,
    expected: String,
    found: String,
    help: Option<String>,
}

impl Error {
    /// What kind of thing is refused.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Where the node at fault was written.
    pub fn origin(&self) -> Option<Origin> {
        self.0.origin
    }

    /// The node or operand at fault.
    pub fn subject(&self) -> Option<&str> {
        self.0.subject.as_deref()
    }

    /// What would have been accepted.
    pub fn expected(&self) -> &str {
        &self.0.expected
    }

    /// What was there instead.
    pub fn found(&self) -> &str {
        &self.0.found
    }

    /// How to mend it, where that is not plain.
    pub fn help(&self) -> Option<&str> {
        self.0.help.as_deref()
    }
}

/// For adapters, which refuse tensors of other libraries in the same terms.
impl Error {
    /// An error that reads "expected `expected`, found `found`".
    #[cold]
    pub fn new(kind: ErrorKind, expected: impl Display, found: impl Display) -> Self {
        let expected = expected.to_string();
        let found = found.to_string();
        Self(Box::new(Details { kind, origin: None, subject: None, expected, found, help: None }))
    }

    /// Names what is at fault, unless that is known already.
    pub fn about(mut self, subject: impl Display) -> Self {
        self.0.subject.get_or_insert_with(|| subject.to_string());
        self
    }

    /// Gives the place, unless that is known already.
    pub fn at(mut self, origin: Origin) -> Self {
        self.0.origin.get_or_insert(origin);
        self
    }

    /// Gives the place, whatever it was.
    pub fn moved_to(mut self, origin: Origin) -> Self {
        self.0.origin = Some(origin);
        self
    }

    /// Says how to mend it.
    pub fn with_help(mut self, help: impl Display) -> Self {
        self.0.help = Some(help.to_string());
        self
    }
}

impl Display for Details {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(origin) = &self.origin {
            write!(f, "{origin}: ")?;
        }
        if let Some(subject) = &self.subject {
            write!(f, "{subject}: ")?;
        }
        write!(f, "expected {}, found {}", self.expected, self.found)?;
        self.help.iter().try_for_each(|help| write!(f, "; {help}"))
    }
}

// `unwrap` and `main` print `Debug`, so it reads as the message does.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} error: {self}", self.kind())
    }
}
