//! The loops of a product around its microkernels.
//!
//! The driver touches no memory. It forms offsets into named [areas](Area), and hands them to an
//! [`Executor`]. The runtime's executor calls machine code. The verifier's checks each offset against the
//! size of its area. What the driver asks for depends on the [`Job`] alone, so a job that has passed the
//! one is safe in the other.

mod blocks;
mod chains;
mod dots;
mod packing;
mod strips;

use super::{Argument, Duty, Form, Gather, Gemm, MOST_EPILOGUE_OPERANDS, Shape, Strides};

/// The iterations of a microkernel's three loops, the innermost first. None is 0.
pub type Counts = [usize; 3];

/// A range of memory that a product may touch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Area {
    /// [`Operand::Result`](super::Operand::Result).
    Result,
    /// [`Operand::X`](super::Operand::X).
    X,
    /// [`Operand::Weights`](super::Operand::Weights).
    Weights,
    /// [`Operand::Side`](super::Operand::Side).
    Side,
    /// [`WorkArea::sums`](super::WorkArea::sums).
    Sums,
    /// [`WorkArea::packed`](super::WorkArea::packed).
    Packed,
    /// [`WorkArea::decoded`](super::WorkArea::decoded).
    Decoded,
    /// [`WorkArea::gathered`](super::WorkArea::gathered).
    Gathered,
    /// [`WorkArea::places`](super::WorkArea::places).
    Places,
    /// [`MOST_SUM_BYTES`](super::MOST_SUM_BYTES) of zeros, which sums start from.
    Zeros,
    /// The operand of the [`Epilogue`](super::Epilogue) with this number.
    Epilogue(u8),
}

impl Area {
    /// How many there are.
    pub const COUNT: usize = Self::Epilogue(MOST_EPILOGUE_OPERANDS as u8).index();

    /// Its own number below that.
    #[inline]
    pub const fn index(self) -> usize {
        match self {
            Self::Result => 0,
            Self::X => 1,
            Self::Weights => 2,
            Self::Side => 3,
            Self::Sums => 4,
            Self::Packed => 5,
            Self::Decoded => 6,
            Self::Gathered => 7,
            Self::Places => 8,
            Self::Zeros => 9,
            Self::Epilogue(operand) => 10 + operand as usize,
        }
    }

    #[inline]
    fn at(self, offset: usize) -> Address {
        Address { area: self, offset: offset as isize }
    }
}

/// A byte of an area.
#[derive(Clone, Copy, Debug)]
pub struct Address {
    /// The area.
    pub area: Area,
    /// The bytes from its start, or in an operand from the first element.
    pub offset: isize,
}

impl Address {
    #[inline]
    fn plus(self, bytes: isize) -> Self {
        Self { offset: self.offset.wrapping_add(bytes), ..self }
    }
}

/// Elements at regular distances.
#[derive(Clone, Copy, Debug)]
pub struct Matrix {
    /// The first element.
    pub start: Address,
    /// The bytes to the next one.
    pub strides: Strides,
}

impl Matrix {
    /// The element at step `k` of the inner axis.
    #[inline]
    pub fn at(&self, k: usize, column: usize, row: usize) -> Address {
        let Strides { inner, columns, rows } = self.strides;
        self.start.plus(k as isize * inner + column as isize * columns + row as isize * rows)
    }
}

/// One argument of a microkernel.
#[derive(Clone, Copy, Debug)]
pub struct Pointer {
    /// Where it starts.
    pub start: Address,
    /// The bytes by which it moves along each of the microkernel's loops, the innermost first.
    pub strides: [isize; 3],
    /// The bytes by which its start moves when the call is [repeated](Executor::run_in_turn).
    pub advance: isize,
}

impl Pointer {
    #[inline]
    fn new(start: Address, strides: [isize; 3]) -> Self {
        Self { start, strides, advance: 0 }
    }

    #[inline]
    fn advancing(self, advance: isize) -> Self {
        Self { advance, ..self }
    }
}

/// A copy of weights into a strip, whose columns lie side by side.
#[derive(Clone, Copy, Debug)]
pub struct Pack {
    /// The weights.
    pub from: Matrix,
    /// The strip. Its stride along the columns is the size of an element.
    pub to: Matrix,
    /// The elements along the inner axis.
    pub steps: usize,
    /// The elements along the columns.
    pub columns: usize,
    /// Whether the steps are [dealt](super::dealt_position) on the way.
    pub deals: bool,
    /// Where to prefetch half as many bytes from meanwhile. Only for elements of four bytes.
    pub prefetch: Option<Address>,
}

/// A call of a microkernel that is being prepared.
pub trait Call {
    /// Makes it a call with no argument yet.
    fn begin(&mut self, duty: Duty, counts: Counts);
    /// Gives it one argument.
    fn pass(&mut self, argument: Argument, pointer: Pointer);
    /// Says that its rows of `x` are those of the last [`Executor::gather`], from this one on, and are at their places.
    /// The call then takes one register tile, and the one below each time that it is repeated.
    fn reads_windows(&mut self, first_row: usize);
}

/// What does the things that the driver asks for.
pub trait Executor {
    /// Its calls.
    type Call: Call;

    /// Room for a call. That is too large to be moved, so it [begins](Call::begin) where it lies.
    fn blank(&self) -> Self::Call;
    /// Runs a call once.
    fn run(&mut self, call: &mut Self::Call);
    /// Runs each of the `calls` in order, and all of that so many `times`.
    fn run_in_turn(&mut self, calls: &mut [Self::Call], times: usize);
    /// See [`Pack`].
    fn pack(&mut self, pack: Pack);
    /// Fills [`Area::Gathered`] and [`Area::Places`] for a block of the job's [windows](super::Windows).
    fn gather(&mut self, gather: Gather);
    /// Copies from an operand to the work area.
    fn copy(&mut self, from: Address, to: Address, bytes: usize);
    /// Sets bytes of the work area to 0.
    fn clear(&mut self, at: Address, bytes: usize);
}

/// One product: all of a nest's first three loops, in one tile of its sweep.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Job {
    /// How it runs.
    pub gemm: Gemm,
    /// Its size.
    pub shape: Shape,
    /// The strides of the result.
    pub result: Strides,
    /// Those of `x`.
    pub x: Strides,
    /// Those of the weights.
    pub weights: Strides,
    /// Those of the side words, if there are any.
    pub side: Strides,
    /// Those of each operand of the epilogue, if there is one.
    pub epilogue: [Strides; MOST_EPILOGUE_OPERANDS],
}

impl Job {
    /// Has `executor` compute the product.
    #[inline]
    pub fn drive(&self, executor: &mut impl Executor) {
        match self.gemm.tile.form {
            Form::Dots => self.dots(executor),
            Form::Strips => self.strips(executor),
        }
    }

    #[inline]
    fn result(&self) -> Matrix {
        Matrix { start: Area::Result.at(0), strides: self.result }
    }

    #[inline]
    fn x(&self) -> Matrix {
        Matrix { start: Area::X.at(0), strides: self.x }
    }

    #[inline]
    fn weights(&self) -> Matrix {
        Matrix { start: Area::Weights.at(0), strides: self.weights }
    }

    #[inline]
    fn side(&self) -> Matrix {
        Matrix { start: Area::Side.at(0), strides: self.side }
    }

    #[inline]
    fn epilogue_operand(&self, number: usize) -> Matrix {
        Matrix { start: Area::Epilogue(number as u8).at(0), strides: self.epilogue[number] }
    }

    /// The bytes from one register tile to the one below, in a matrix with this `row_stride`.
    #[inline]
    fn tile_apart(&self, row_stride: isize) -> isize {
        row_stride.wrapping_mul(self.gemm.tile.rows as isize)
    }

    /// Row `number` of the register tile that starts with `first_row`. The last row of `x` stands in for
    /// those past it, whose results are those of the last row again.
    #[inline]
    fn row_in_tile(&self, first_row: usize, number: usize) -> usize {
        (first_row + number).min(self.shape.rows - 1)
    }
}

/// Passes the `sums` of a call. If it `is_first` to add to them, they start from zeros.
#[inline]
fn pass_sums(call: &mut impl Call, sums: Pointer, is_first: bool) {
    let zeros = Pointer::new(Area::Zeros.at(0), [0; 3]);
    call.pass(Argument::SumsIn, if is_first { zeros } else { sums });
    call.pass(Argument::SumsOut(0), sums);
}
