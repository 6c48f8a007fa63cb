//! What a product does with its sums while they are still in registers, such as a bias, an activation or a residual.
//!
//! An *epilogue* is the body of the loop that follows the product, if that is cheap and has the product's columns and
//! rows. The product's own result is then never written.
//!
//! | A strip that has | Ends in |
//! |---|---|
//! | All its columns | A microkernel that has a copy of the body for each row of the register tile |
//! | Fewer | The work area, since whole vectors would pass the end of a row. The body's own loop takes it from there |

use stridefuse_ir::DType;

/// The most pointers that the body has.
pub const MOST_EPILOGUE_OPERANDS: usize = 6;

/// What the body does through a pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Usage {
    /// Loads the product's result.
    Sums,
    /// Loads anything else.
    Load,
    /// Stores.
    Store,
}

/// One pointer of the body.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct EpilogueOperand {
    /// The dtype in memory.
    pub dtype: DType,
    /// What is done there.
    pub usage: Usage,
    /// Whether it has consecutive elements along the columns. If not, it has one for all.
    pub moves_with_columns: bool,
    /// Whether it moves along the rows. Each row of a register tile then has its own argument.
    pub moves_with_rows: bool,
}

/// What the driver knows of an epilogue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Epilogue {
    /// In the order of the body's accesses.
    pub operands: [Option<EpilogueOperand>; MOST_EPILOGUE_OPERANDS],
}

impl Epilogue {
    /// Each operand, with its number.
    #[inline]
    pub fn operands(&self) -> impl Iterator<Item = (usize, EpilogueOperand)> {
        self.operands.iter().map_while(|operand| *operand).enumerate()
    }

    /// How many arguments a microkernel with so many `rows` takes for them.
    pub fn arguments(&self, rows: usize) -> usize {
        self.operands().map(|(_, operand)| operand.arguments(rows)).sum()
    }
}

impl EpilogueOperand {
    /// See [`Epilogue::arguments`].
    #[inline]
    pub fn arguments(&self, rows: usize) -> usize {
        match self.usage {
            Usage::Sums => 0,
            Usage::Load | Usage::Store if self.moves_with_rows => rows,
            Usage::Load | Usage::Store => 1,
        }
    }
}
