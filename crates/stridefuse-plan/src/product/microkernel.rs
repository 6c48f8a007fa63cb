//! The microkernels of a product, and what each takes.
//!
//! A microkernel is a [leaf](stridefuse_lanes::Leaf): a body in three loops, with a list of pointers.
//! [`Microkernel::parameters`] describes that list once. The code is written from it, the driver passes
//! each pointer by its name, and the rehearsal checks the one against the other.

use super::blocks::{RUN, decoded_words, group, side_words};
use super::chains::unrolled_iterations;
use super::{Epilogue, Factors, Form, MOST_EPILOGUE_OPERANDS, RegisterTile};
use smallvec::SmallVec;
use stridefuse_ir::DType;
use stridefuse_ir::op::BlockFormat;
use stridefuse_lanes::Class;
use stridefuse_lanes::order::PRODUCT_LANES;

/// The most pointers that a microkernel takes.
pub const MOST_ARGUMENTS: usize = 32;

/// One of the leaves of a product. It is the key of its machine code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "the variants explain their fields")]
pub enum Microkernel {
    /// Adds products of floats or of bytes to the sums of a register tile.
    Multiply(Multiply),
    /// The same for quantized weights.
    MultiplyBlocks(MultiplyBlocks),
    /// From the packed words of `blocks` blocks in each of `columns`, to the words of each group.
    DecodeBlocks { format: BlockFormat, blocks: usize, columns: usize },
    /// From a narrow float to its carrier.
    DecodeFloats(DType),
    /// From the sums in the work area to the result.
    Join { dtype: DType, form: Form },
    /// From there through the body of the epilogue, as its own loop has it.
    Epilogue(Epilogue),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Multiply {
    pub factors: Factors,
    /// See [`Gemm::parts_pairs`](super::Gemm::parts_pairs).
    pub parts_pairs: bool,
    /// The dtype in which it finds the weights.
    pub weights: DType,
    pub is_in_place: bool,
    pub x_steps: XSteps,
    /// The length of the inner axis, if the code has it [unrolled](unrolled_iterations).
    pub unrolled_steps: Option<usize>,
    pub is_far: bool,
    /// How much of the weights that were packed ahead an iteration prefetches, if that is more than a cache line.
    pub fetched_bytes: Option<usize>,
    pub tile: RegisterTile,
    pub finish: Finish,
}

/// How a row of `x` gets from one iteration to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum XSteps {
    /// By so many elements. The code knows them, and so takes no load for that, of which the loop is short.
    Fixed(usize),
    /// By a stride that the call gives.
    Strided,
    /// Its pointer stands still, and [`Argument::Places`] says how far from there each element is.
    Listed,
}

/// What a microkernel does with its sums after the last product.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Finish {
    /// How many tiles of waiting sums it adds.
    pub added: usize,
    pub outlet: Outlet,
}

/// Where the sums go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Outlet {
    /// One row after the other.
    Slot,
    /// Each row to a place of its own.
    Rows,
    Epilogue(Epilogue),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MultiplyBlocks {
    pub format: BlockFormat,
    /// The blocks that one iteration takes.
    pub blocks: usize,
    pub is_decoded: bool,
    pub is_far: bool,
    pub tile: RegisterTile,
    /// How much an iteration prefetches, if that is more than a cache line.
    pub fetched_bytes: Option<usize>,
}

/// The name of one of a microkernel's pointers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Argument {
    /// The row of `x` with this number in the register tile.
    XRow(usize),
    /// For dots the column with this number, and for strips the one strip.
    Weights(usize),
    /// The place of each step in a row of `x`.
    Places,
    /// What the sums start from.
    SumsIn,
    /// The waiting sums that are added with this number.
    Added(usize),
    /// Where the sums go: those of the row with this number, or all of them.
    SumsOut(usize),
    /// What to prefetch. It may point anywhere.
    Prefetch,
    /// The side words of the row with this number.
    SideRow(usize),
    /// The operand of the [`Epilogue`] with this number, in this row of the register tile.
    #[expect(missing_docs, reason = "the variant explains its fields")]
    Epilogue { operand: usize, row: usize },
    /// What is decoded or joined.
    Source,
    /// Where that goes.
    Target,
}

/// How many arguments a microkernel has of the kinds that come before others, which gives each its place.
#[derive(Clone, Copy, Default)]
pub struct Signature {
    x_rows: usize,
    weights: usize,
    places: usize,
    prefetches: usize,
    side_rows: usize,
    added: usize,
    /// The place of the first row of each operand of the epilogue.
    epilogue: [u8; MOST_EPILOGUE_OPERANDS],
    /// How many it has in all.
    pub len: usize,
}

impl Signature {
    /// The place of `argument` in the list of pointers.
    #[inline(always)]
    pub fn position(&self, argument: Argument) -> usize {
        let sums_in = self.x_rows + self.weights + self.places + self.prefetches + self.side_rows;
        match argument {
            Argument::XRow(row) => row,
            Argument::Weights(column) => self.x_rows + column,
            Argument::Places => self.x_rows + self.weights,
            Argument::Prefetch => self.x_rows + self.weights + self.places,
            Argument::SideRow(row) => sums_in - self.side_rows + row,
            Argument::SumsIn => sums_in,
            Argument::Added(number) => sums_in + 1 + number,
            Argument::SumsOut(row) => sums_in + 1 + self.added + row,
            Argument::Epilogue { operand, row } => usize::from(self.epilogue[operand]) + row,
            Argument::Source => 0,
            Argument::Target => 1,
        }
    }
}

/// What a microkernel does with one pointer.
#[derive(Clone, Copy)]
pub(super) struct Parameter {
    pub argument: Argument,
    pub dtype: DType,
    /// How it moves in the innermost loop.
    pub class: Class,
    /// Whether it has an element for each one of the [strip](Microkernel::strip), and not one for all.
    pub spans_strip: bool,
}

pub(super) type Parameters = SmallVec<[Parameter; MOST_ARGUMENTS]>;

/// The class of a pointer that has `parts` runs of this `length` in each iteration, and no gap.
fn dense(parts: usize, length: usize) -> Class {
    match parts * length {
        1 => Class::Unit,
        stride => Class::Grouped { stride: stride as i16, parts: parts as u8 },
    }
}

/// The class of a pointer that moves by this `stride` in each iteration, or else by one that the call gives.
fn moving_by(stride: Option<usize>) -> Class {
    stride.map_or(Class::Strided, |stride| dense(1, stride))
}

/// The class of the packed words of `blocks` blocks in each of `columns`.
fn packed_words(format: BlockFormat, blocks: usize, columns: usize) -> Class {
    dense((blocks * format.bytes()).div_ceil(4), columns)
}

/// The same once they are decoded.
fn words_of_groups(format: BlockFormat, blocks: usize, columns: usize) -> Class {
    dense(blocks * format.elements() / group(format) * decoded_words(format), columns)
}

fn whole_strip(argument: Argument, dtype: DType, class: Class) -> Parameter {
    Parameter { argument, dtype, class, spans_strip: true }
}

fn single(argument: Argument, dtype: DType, class: Class) -> Parameter {
    Parameter { argument, dtype, class, spans_strip: false }
}

fn sums(argument: Argument, dtype: DType) -> Parameter {
    whole_strip(argument, dtype, Class::Splat)
}

impl Multiply {
    /// That of the sums.
    pub(super) fn dtype(&self) -> DType {
        if self.factors == Factors::Pairs { DType::F32 } else { self.weights.carrier() }
    }

    /// How many pointers it has to the weights.
    pub(super) fn weight_pointers(&self) -> usize {
        match self.tile.form {
            Form::Dots => self.tile.columns,
            Form::Strips => 1,
        }
    }

    /// How many pointers its sums go to.
    pub(super) fn targets(&self) -> usize {
        match self.finish.outlet {
            Outlet::Slot => 1,
            Outlet::Rows => self.tile.rows,
            Outlet::Epilogue(_) => 0,
        }
    }

    fn parameters(&self) -> Parameters {
        let is_dots = self.tile.form == Form::Dots;
        let dtype = self.dtype();
        let x_class = match self.x_steps {
            _ if self.unrolled_steps.is_some() => Class::Unit,
            XSteps::Fixed(stride) => dense(1, stride),
            XSteps::Strided => Class::Strided,
            XSteps::Listed => Class::Splat,
        };
        let weights_class = match self.tile.form {
            Form::Dots => dense(1, PRODUCT_LANES),
            Form::Strips if self.is_in_place => Class::Strided,
            Form::Strips => {
                dense(1, self.unrolled_steps.map_or(1, |steps| steps / 2) * self.tile.columns)
            }
        };
        let mut all = Parameters::new();
        for argument in (0..self.tile.rows).map(Argument::XRow) {
            all.push(Parameter { argument, dtype, class: x_class, spans_strip: is_dots });
        }
        for argument in (0..self.weight_pointers()).map(Argument::Weights) {
            all.push(whole_strip(argument, self.weights, weights_class));
        }
        if self.x_steps == XSteps::Listed {
            all.push(single(Argument::Places, DType::U64, Class::Unit));
        }
        if !is_dots && self.unrolled_steps.is_none() {
            // In place, a whole strip is fetched in each iteration.
            let fetched = if self.is_in_place { self.weights } else { DType::U8 };
            all.push(whole_strip(Argument::Prefetch, fetched, moving_by(self.fetched_bytes)));
        }
        all.push(sums(Argument::SumsIn, dtype));
        all.extend((0..self.finish.added).map(|number| sums(Argument::Added(number), dtype)));
        all.extend((0..self.targets()).map(|row| sums(Argument::SumsOut(row), dtype)));
        if let Outlet::Epilogue(epilogue) = self.finish.outlet {
            for (number, operand) in epilogue.operands() {
                all.extend((0..operand.arguments(self.tile.rows)).map(|row| Parameter {
                    argument: Argument::Epilogue { operand: number, row },
                    dtype: operand.dtype,
                    class: Class::Splat,
                    spans_strip: operand.moves_with_columns,
                }));
            }
        }
        all
    }
}

impl MultiplyBlocks {
    fn parameters(&self) -> Parameters {
        let Self { format, blocks, tile, .. } = *self;
        let elements = blocks * format.elements();
        let mut all = Parameters::new();
        for argument in (0..tile.rows).map(Argument::XRow) {
            all.push(single(argument, DType::U32, dense(elements / 4, 1)));
        }
        let words = if self.is_decoded { words_of_groups } else { packed_words };
        all.push(whole_strip(
            Argument::Weights(0),
            DType::U32,
            words(format, blocks, tile.columns),
        ));
        all.push(whole_strip(Argument::Prefetch, DType::U8, moving_by(self.fetched_bytes)));
        for argument in (0..tile.rows).map(Argument::SideRow) {
            all.push(single(argument, DType::U32, dense(elements / RUN * side_words(format), 1)));
        }
        all.extend(
            [Argument::SumsIn, Argument::SumsOut(0)].map(|argument| sums(argument, DType::F32)),
        );
        all
    }
}

impl Microkernel {
    /// A name for listings.
    pub fn name(self) -> &'static str {
        match self {
            Self::Multiply(_) | Self::MultiplyBlocks(_) => "multiply",
            Self::DecodeBlocks { .. } | Self::DecodeFloats(_) => "decode",
            Self::Join { .. } => "join",
            Self::Epilogue(_) => "epilogue",
        }
    }

    /// Whether its code has that of the epilogue's body.
    pub fn has_epilogue(self) -> bool {
        matches!(
            self,
            Self::Epilogue(_)
                | Self::Multiply(Multiply {
                    finish: Finish { outlet: Outlet::Epilogue(_), .. },
                    ..
                })
        )
    }

    /// Its pointers, in their order.
    pub(super) fn parameters(self) -> Parameters {
        let source = Argument::Source;
        let pair = |source, target| Parameters::from_slice(&[source, target]);
        match self {
            Self::Multiply(multiply) => multiply.parameters(),
            Self::MultiplyBlocks(multiply) => multiply.parameters(),
            Self::DecodeBlocks { format, blocks, columns } => pair(
                whole_strip(source, DType::U32, packed_words(format, blocks, columns)),
                whole_strip(Argument::Target, DType::U32, words_of_groups(format, blocks, columns)),
            ),
            Self::DecodeFloats(dtype) => pair(
                single(source, dtype, Class::Unit),
                single(Argument::Target, dtype.carrier(), Class::Unit),
            ),
            Self::Join { dtype, form: Form::Dots, .. } => pair(
                whole_strip(source, dtype, Class::Strided),
                single(Argument::Target, dtype, Class::Unit),
            ),
            Self::Join { dtype, form: Form::Strips } => pair(
                single(source, dtype, Class::Unit),
                single(Argument::Target, dtype, Class::Unit),
            ),
            Self::Epilogue(epilogue) => {
                Parameters::from_iter(epilogue.operands().map(|(number, operand)| {
                    let class = if operand.moves_with_columns { Class::Unit } else { Class::Splat };
                    single(Argument::Epilogue { operand: number, row: 0 }, operand.dtype, class)
                }))
            }
        }
    }

    /// Where each argument goes.
    pub fn signature(self) -> Signature {
        let mut signature = Signature::default();
        for parameter in self.parameters() {
            match parameter.argument {
                Argument::XRow(_) => signature.x_rows += 1,
                Argument::Weights(_) => signature.weights += 1,
                Argument::Places => signature.places += 1,
                Argument::Prefetch => signature.prefetches += 1,
                Argument::SideRow(_) => signature.side_rows += 1,
                Argument::Added(_) => signature.added += 1,
                Argument::Epilogue { operand, row: 0 } => {
                    signature.epilogue[operand] = signature.len as u8
                }
                _ => {}
            }
            signature.len += 1;
        }
        signature
    }

    /// See [`stridefuse_lanes::Leaf::strip`].
    pub(super) fn strip(self) -> Option<usize> {
        match self {
            Self::Multiply(Multiply { tile, .. })
            | Self::MultiplyBlocks(MultiplyBlocks { tile, .. }) => Some(match tile.form {
                Form::Dots => PRODUCT_LANES,
                Form::Strips => tile.columns,
            }),
            Self::DecodeBlocks { columns, .. } => Some(columns),
            Self::Join { form: Form::Dots, .. } => Some(PRODUCT_LANES),
            Self::Join { form: Form::Strips, .. } | Self::DecodeFloats(_) | Self::Epilogue(_) => {
                None
            }
        }
    }

    /// How many strips of sums it keeps in registers.
    pub(super) fn sums(self) -> usize {
        match self {
            Self::Multiply(multiply) => multiply.tile.rows * multiply.weight_pointers(),
            Self::MultiplyBlocks(multiply) => multiply.tile.rows,
            Self::DecodeBlocks { .. }
            | Self::DecodeFloats(_)
            | Self::Join { .. }
            | Self::Epilogue(_) => 0,
        }
    }

    /// The consecutive bytes that one iteration touches through `parameter`.
    pub(super) fn run_bytes(self, parameter: &Parameter) -> usize {
        let parts = match (parameter.argument, self) {
            (Argument::SumsOut(_), Self::Multiply(multiply)) => self.sums() / multiply.targets(),
            // The odd lanes start one element further on.
            (Argument::XRow(_), Self::Multiply(Multiply { unrolled_steps: Some(steps), .. })) => {
                steps - (unrolled_iterations(steps) - 1)
            }
            (
                Argument::Weights(_),
                Self::Multiply(Multiply { unrolled_steps: Some(steps), .. }),
            ) => steps / unrolled_iterations(steps),
            (Argument::SumsIn | Argument::Added(_) | Argument::SumsOut(_), _) => self.sums(),
            _ => parameter.class.parts(),
        };
        let length = self.strip().filter(|_| parameter.spans_strip).unwrap_or(1);
        parts * length * parameter.dtype.size()
    }
}
