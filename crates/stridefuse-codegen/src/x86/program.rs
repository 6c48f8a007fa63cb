//! Real instructions with labels, and their two forms: bytes and text.

use std::fmt;

use iced_x86::{
    Code, Encoder, Formatter, IcedError, Instruction, IntelFormatter, OpKind, Register,
};
use stridefuse_lanes::Width;

use super::isa::Isa;
use crate::CodegenError;
use crate::code::Image;
use crate::vectorize::{Label, constant_bytes};

/// `base + index * scale + displacement`. With `RIP` as the base, a place in the pool.
#[derive(Clone, Copy, Debug)]
pub(super) struct Mem {
    pub base: Register,
    pub index: Register,
    pub scale: u32,
    pub displacement: i32,
}

impl Mem {
    pub fn at(base: Register, displacement: i32) -> Self {
        Self { base, index: Register::None, scale: 1, displacement }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Arg {
    Reg(Register),
    Mem(Mem),
    Imm8(u8),
    /// Extended to 64 bits, from 8 or from 32.
    Short(i8),
    Long(i32),
    /// After the operands: the lanes to work on, and whether the others are cleared.
    Mask {
        register: Register,
        zeroes: bool,
    },
}

/// These lanes, repeated until a register is full.
pub(super) struct Constant {
    pub width: Width,
    pub lanes: Vec<u64>,
}

enum Line {
    Instruction(Instruction),
    Label(Label),
    Jump(Code, Label),
    /// Pads to the start of a fetch block.
    Align,
}

/// A function. In memory its constants come first, so that their addresses are known at once.
pub(crate) struct Program {
    isa: Isa,
    /// Each takes as much room as the widest register.
    pool: Vec<Constant>,
    lines: Vec<Line>,
}

/// The constant that an instruction reads, in a pool for `isa`.
fn constant_of(instruction: &Instruction, isa: Isa) -> Option<usize> {
    let place = instruction.memory_displacement64() as usize;
    instruction.is_ip_rel_memory_operand().then_some(place / isa.size().bytes())
}

impl Program {
    pub(super) fn new(isa: Isa) -> Self {
        Self { isa, pool: Vec::new(), lines: Vec::new() }
    }

    /// Where the constant with this number is.
    pub(super) fn constant(&self, number: usize) -> Mem {
        Mem::at(Register::RIP, (number * self.isa.size().bytes()) as i32)
    }

    /// Gives the finished function its constants. An instruction that can broadcast one loads a
    /// single lane of it, which takes less of the load unit.
    pub(super) fn set_pool(&mut self, pool: Vec<Constant>) {
        for line in &mut self.lines {
            if let Line::Instruction(instruction) = line
                && let Some(number) = constant_of(instruction, self.isa)
                && let Constant { width, lanes } = &pool[number]
            {
                instruction.set_is_broadcast(true);
                let fits = 8 * instruction.memory_size().size() == width.bits() as usize;
                instruction.set_is_broadcast(fits && lanes.len() == 1);
            }
        }
        self.pool = pool;
    }

    pub(super) fn push(&mut self, code: Code, args: &[Arg]) {
        let mut instruction = Instruction::default();
        instruction.set_code(code);
        for (position, &arg) in (0..).zip(args) {
            let kind = match arg {
                Arg::Reg(register) => {
                    instruction.set_op_register(position, register);
                    OpKind::Register
                }
                Arg::Mem(mem) => {
                    instruction.set_memory_base(mem.base);
                    instruction.set_memory_index(mem.index);
                    instruction.set_memory_index_scale(mem.scale);
                    instruction.set_memory_displacement64(i64::from(mem.displacement) as u64);
                    // The encoder widens a size of 1 where the displacement needs it.
                    let size =
                        if mem.base == Register::RIP { 8 } else { (mem.displacement != 0).into() };
                    instruction.set_memory_displ_size(size);
                    OpKind::Memory
                }
                Arg::Imm8(value) => {
                    instruction.set_immediate8(value);
                    OpKind::Immediate8
                }
                Arg::Short(value) => {
                    instruction.set_immediate8to64(value.into());
                    OpKind::Immediate8to64
                }
                Arg::Long(value) => {
                    instruction.set_immediate32to64(value.into());
                    OpKind::Immediate32to64
                }
                Arg::Mask { register, zeroes } => {
                    instruction.set_op_mask(register);
                    instruction.set_zeroing_masking(zeroes);
                    continue;
                }
            };
            instruction.set_op_kind(position, kind);
        }
        self.lines.push(Line::Instruction(instruction));
    }

    pub(super) fn label(&mut self, label: Label) {
        self.lines.push(Line::Label(label));
    }

    /// `code` takes a 32-bit distance.
    pub(super) fn jump(&mut self, code: Code, to: Label) {
        self.lines.push(Line::Jump(code, to));
    }

    pub(super) fn align(&mut self) {
        self.lines.push(Line::Align);
    }

    pub(super) fn append(&mut self, mut rest: Self) {
        self.lines.append(&mut rest.lines);
    }

    /// Moves the last `count` instructions to even distances among the others since the last label.
    ///
    /// ```text
    /// label: a b c d e f X Y     becomes     label: a b c X d e f Y
    /// ```
    pub(super) fn spread_last(&mut self, count: usize) {
        let label = self.lines.iter().rposition(|line| matches!(line, Line::Label(_)));
        let start = label.map_or(0, |position| position + 1);
        let moved = self.lines.split_off(self.lines.len() - count);
        let mut others = self.lines.split_off(start).into_iter();
        for (number, line) in moved.into_iter().enumerate() {
            let share = others.len() / (count - number);
            self.lines.extend(others.by_ref().take(share));
            self.lines.push(line);
        }
        self.lines.extend(others);
    }

    pub fn encode(&self) -> Result<Image, CodegenError> {
        self.try_encode().map_err(|error| CodegenError::Compile(error.to_string()))
    }

    fn try_encode(&self) -> Result<Image, IcedError> {
        let mut encoder = Encoder::try_with_capacity(64, 8 * self.lines.len())?;
        let vector_bytes = self.isa.size().bytes();
        for constant in &self.pool {
            let bytes: [u8; 64] = constant_bytes(constant.width, &constant.lanes);
            bytes[..vector_bytes].iter().for_each(|&byte| encoder.write_u8(byte));
        }
        let entry = self.pool.len() * vector_bytes;
        let mut end = entry;
        let mut labels = Vec::new();
        let mut jumps = Vec::new();
        for line in &self.lines {
            match *line {
                Line::Instruction(ref instruction) => {
                    end += encoder.encode(instruction, end as u64)?
                }
                Line::Label(label) => labels.push((label, end)),
                Line::Jump(code, to) => {
                    end += encoder.encode(&Instruction::with_branch(code, 0)?, end as u64)?;
                    jumps.push((to, end));
                }
                Line::Align => {
                    while !end.is_multiple_of(32) {
                        let nop = NOPS[(32 - end % 32).min(NOPS.len()) - 1];
                        nop.iter().for_each(|&byte| encoder.write_u8(byte));
                        end += nop.len();
                    }
                }
            }
        }
        let mut bytes = encoder.take_buffer();
        for (to, from) in jumps {
            let (_, target) = labels.iter().find(|(label, _)| *label == to).expect("it is placed");
            let distance = *target as i32 - from as i32;
            bytes[from - 4..from].copy_from_slice(&distance.to_le_bytes());
        }
        Ok(Image { bytes, entry, relocations: Vec::new() })
    }
}

/// One instruction that does nothing, for each length.
const NOPS: [&[u8]; 8] = [
    &[0x90],
    &[0x66, 0x90],
    &[0x0f, 0x1f, 0x00],
    &[0x0f, 0x1f, 0x40, 0],
    &[0x0f, 0x1f, 0x44, 0, 0],
    &[0x66, 0x0f, 0x1f, 0x44, 0, 0],
    &[0x0f, 0x1f, 0x80, 0, 0, 0, 0],
    &[0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0],
];

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut formatter = IntelFormatter::new();
        let options = formatter.options_mut();
        options.set_first_operand_char_index(14);
        options.set_space_after_operand_separator(true);
        options.set_number_base(iced_x86::NumberBase::Decimal);
        for line in &self.lines {
            match *line {
                Line::Label(label) => writeln!(f, "{label}:")?,
                Line::Align => writeln!(f, "    align         32")?,
                Line::Jump(code, to) => {
                    let mnemonic = format!("{:?}", code.mnemonic()).to_lowercase();
                    writeln!(f, "    {mnemonic:14}{to}")?;
                }
                Line::Instruction(ref instruction) => {
                    let is_general =
                        instruction.op0_register().is_gpr64() || instruction.op_count() < 3;
                    formatter.options_mut().set_signed_immediate_operands(is_general);
                    let mut text = String::new();
                    formatter.format(instruction, &mut text);
                    if let Some(constant) = constant_of(instruction, self.isa)
                        && let (Some(open), Some(close)) = (text.find('['), text.find(']'))
                    {
                        text.replace_range(open..=close, &format!("{{{}}}", self.pool[constant]));
                    }
                    writeln!(f, "    {text}")?;
                }
            }
        }
        Ok(())
    }
}

/// Lanes have no type, so each is shown in the way that it most likely is meant.
impl fmt::Display for Constant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let show = |&bits: &u64| {
            let (integer, float, text) = match self.width {
                Width::W8 | Width::W16 => return bits.to_string(),
                Width::W32 => {
                    let float = f32::from_bits(bits as u32);
                    (i64::from(bits as i32), f64::from(float), format!("{float:?}"))
                }
                Width::W64 => {
                    (bits as i64, f64::from_bits(bits), format!("{:?}", f64::from_bits(bits)))
                }
            };
            match integer {
                -4096..=4096 => integer.to_string(),
                _ if (1e-30..1e30).contains(&float.abs()) => text,
                _ => format!("{bits:#x}"),
            }
        };
        f.write_str(&self.lanes.iter().map(show).collect::<Vec<_>>().join(", "))
    }
}
