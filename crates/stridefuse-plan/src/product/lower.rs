//! The code of each microkernel.

use super::blocks::{RUN, decoded_words, group, side_words, zero_code};
use super::chains::unrolled_iterations;
use super::decode::Block;
use super::microkernel::{Multiply, MultiplyBlocks, Outlet, Parameter, Parameters, XSteps};
use super::{Argument, Epilogue, Factors, Form, Microkernel, Signature, Usage, dealt_position};
use crate::body::{Body, Join};
use crate::lower::{Converter, join_op, width};
use stridefuse_ir::DType;
use stridefuse_ir::op::{BlockFormat, BlockLayout};
use stridefuse_lanes::order::PRODUCT_LANES;
use stridefuse_lanes::{
    Abilities, Access, Builder, Float, Fold, Inst, Int, Lane, Leaf, Multiplication, Prefetch,
    Splat, Store, Sums, Update, Value,
};

/// How far dots prefetch in each column. Four columns then have 8 KiB on the way, which memory takes
/// about 250 ns to send.
const DOTS_AHEAD_BYTES: i32 = 2048;
/// The low four bits of each byte.
const NIBBLES: i64 = 0x0f0f_0f0f;

impl Microkernel {
    /// Its Lanes, for a back end that has these `abilities`. `epilogue` is the body of that, if it [has one](Self::has_epilogue).
    pub fn lower(self, epilogue: Option<&Body>, abilities: Abilities) -> Leaf {
        if matches!(self, Self::Epilogue(_))
            && let Some(body) = epilogue
        {
            return body.lower(abilities);
        }
        let builder = Builder::default();
        let writer = Writer {
            builder: &builder,
            converter: epilogue
                .map_or(Converter { has: abilities }, |body| body.converter(abilities)),
            parameters: self.parameters(),
            signature: self.signature(),
            strip: self.strip().unwrap_or(1),
        };
        let mut leaf = Leaf {
            accesses: writer.parameters.iter().map(|parameter| writer.access(parameter)).collect(),
            strip: self.strip(),
            idempotent: true,
            ..Leaf::default()
        };
        match self {
            Self::Multiply(multiply) => {
                let dtype = multiply.dtype();
                let multiplication = match multiply.factors {
                    Factors::Bytes { .. } => Multiplication::Bytes,
                    Factors::Pairs if !multiply.parts_pairs => Multiplication::Bf16Pairs,
                    _ => Multiplication::Floats,
                };
                let updates = match multiply.unrolled_steps {
                    Some(steps) => writer.multiply_unrolled(multiply.tile.rows, steps),
                    None if multiply.parts_pairs => writer.multiply_halves(multiply.tile.rows),
                    None => writer.multiply(multiply),
                };
                leaf.sums = Some(writer.sums(multiplication, self.sums(), updates));
                leaf.prefetches = writer.prefetches(multiply);
                let totals = |sum| writer.total(dtype, sum, multiply.finish.added);
                leaf.stores = match (multiply.finish.outlet, epilogue) {
                    (Outlet::Epilogue(description), Some(body)) => (0..self.sums())
                        .flat_map(|row| writer.apply(body, description, row, totals(row)))
                        .collect(),
                    (outlet, _) => (0..self.sums())
                        .map(|sum| writer.store_sum(outlet, sum, totals(sum)))
                        .collect(),
                };
            }
            Self::MultiplyBlocks(multiply) => {
                let updates = writer.multiply_blocks(multiply);
                leaf.sums = Some(writer.sums(Multiplication::Floats, self.sums(), updates));
                leaf.prefetches.push(writer.prefetch(Argument::Prefetch, 0, multiply.is_far));
                let store =
                    |sum| writer.store_sum(Outlet::Slot, sum, writer.total(DType::F32, sum, 0));
                leaf.stores = (0..self.sums()).map(store).collect();
            }
            Self::DecodeBlocks { format, blocks, .. } => {
                leaf.stores.push(writer.store(&writer.decode_blocks(format, blocks)));
            }
            Self::DecodeFloats(_) | Self::Join { form: Form::Strips, .. } => {
                leaf.stores.push(writer.store(&[writer.load(Argument::Source, 0).value()]));
            }
            Self::Join { dtype, form: Form::Dots, .. } => leaf.folds.push(Fold {
                access: writer.signature.position(Argument::Target),
                value: writer.load(Argument::Source, 0).value(),
                op: join_op(Join::Sum, dtype),
                identity: 0,
            }),
            Self::Epilogue(_) => unreachable!("it comes with its body"),
        }
        leaf.insts = builder.insts();
        leaf.prune();
        debug_assert_eq!(leaf.verify(), Ok(()));
        leaf
    }
}

struct Writer<'b> {
    builder: &'b Builder,
    converter: Converter,
    parameters: Parameters,
    signature: Signature,
    /// The elements in a strip of sums.
    strip: usize,
}

/// What the codes of a group of weights are multiplied by, and what is then taken from each.
struct Scales<'b> {
    scale: Float<'b>,
    minimum: Option<Float<'b>>,
}

impl<'b> Writer<'b> {
    fn access(&self, parameter: &Parameter) -> Access {
        let element = self.converter.element(parameter.dtype);
        Access { element, class: parameter.class, spans_strip: parameter.spans_strip }
    }

    /// One `part` of what `argument` points to, in its carrier.
    fn load(&self, argument: Argument, part: usize) -> Int<'b> {
        self.load_at(argument, part, 0)
    }

    /// The same, so many elements further on.
    fn load_at(&self, argument: Argument, part: usize, displacement: usize) -> Int<'b> {
        let access = self.signature.position(argument);
        let dtype = self.parameters[access].dtype;
        let load = Inst::Load {
            access,
            part: part as u8,
            offset: None,
            displacement: displacement as u32,
        };
        let bits = self.builder.push(load, width(dtype));
        if dtype == dtype.carrier() { bits } else { self.converter.decode(dtype, bits).bits() }
    }

    fn store(&self, parts: &[Value]) -> Store {
        Store::new(self.signature.position(Argument::Target), parts)
    }

    fn sums(&self, multiplication: Multiplication, count: usize, updates: Vec<Update>) -> Sums {
        Sums { count, from: self.signature.position(Argument::SumsIn), multiplication, updates }
    }

    /// The strip of sums with this `number` after the row, plus so many `added` ones that have been waiting.
    fn total(&self, dtype: DType, number: usize, added: usize) -> Int<'b> {
        let displacement = (number * self.strip) as u32;
        (0..added).fold(self.builder.push(Inst::Sum(number), width(dtype)), |total, waiting| {
            let access = self.signature.position(Argument::Added(waiting));
            let load = Inst::Load { access, part: 0, offset: None, displacement };
            total.binary(join_op(Join::Sum, dtype), self.builder.push(load, width(dtype)))
        })
    }

    fn store_sum(&self, outlet: Outlet, number: usize, total: Int) -> Store {
        let store_to =
            |row| Store::new(self.signature.position(Argument::SumsOut(row)), &[total.value()]);
        match outlet {
            Outlet::Slot => Store { displacement: (number * self.strip) as u32, ..store_to(0) },
            Outlet::Rows | Outlet::Epilogue(_) => store_to(number),
        }
    }

    /// The stores of the epilogue in one `row` of the register tile, whose sums are `total`.
    fn apply(&self, body: &'b Body, epilogue: Epilogue, row: usize, total: Int<'b>) -> Vec<Store> {
        let operand_of = |number: usize| {
            epilogue.operands[number].expect("each access of the body is an operand")
        };
        let access_of = |operand: usize| {
            let row = if operand_of(operand).moves_with_rows { row } else { 0 };
            self.signature.position(Argument::Epilogue { operand, row })
        };
        let fetch = |operand: usize| match operand_of(operand).usage {
            Usage::Sums => total,
            Usage::Load | Usage::Store => {
                self.builder.push(Inst::load(access_of(operand)), total.width())
            }
        };
        let values = body.lower_into(self.builder, self.converter.has, &fetch);
        body.stores
            .iter()
            .zip(values)
            .map(|(store, value)| Store::new(access_of(store.slot.access), &[value]))
            .collect()
    }

    fn prefetch(&self, argument: Argument, ahead: i32, is_far: bool) -> Prefetch {
        Prefetch { access: self.signature.position(argument), ahead, is_far }
    }

    fn multiply(&self, multiply: Multiply) -> Vec<Update> {
        // A dot of bytes takes the unsigned ones first.
        let has_weights_first = multiply.factors == Factors::Bytes { signed_weights: false };
        let mut updates = Vec::new();
        for row in 0..multiply.tile.rows {
            for column in 0..multiply.weight_pointers() {
                let x = self.element_of_x(multiply, row).value();
                let weights = self.load(Argument::Weights(column), 0).value();
                let factors = if has_weights_first { [weights, x] } else { [x, weights] };
                updates.push(Update { sum: updates.len(), factors });
            }
        }
        updates
    }

    fn element_of_x(&self, multiply: Multiply, row: usize) -> Int<'b> {
        if multiply.x_steps != XSteps::Listed {
            return self.load(Argument::XRow(row), 0);
        }
        let load = Inst::Load {
            access: self.signature.position(Argument::XRow(row)),
            part: 0,
            offset: Some(self.load(Argument::Places, 0).value()),
            displacement: 0,
        };
        self.builder.push(load, width(multiply.dtype()))
    }

    /// The upper halves as `f32`s, and then the lower ones.
    fn multiply_halves(&self, rows: usize) -> Vec<Update> {
        let mut updates = Vec::new();
        for is_upper in [true, false] {
            let half = |argument| {
                let pair = self.load(argument, 0);
                if is_upper { pair & 0xffff_0000 } else { pair << 16 }.value()
            };
            let weights = half(Argument::Weights(0));
            updates.extend(
                (0..rows)
                    .map(|row| Update { sum: row, factors: [half(Argument::XRow(row)), weights] }),
            );
        }
        updates
    }

    /// Each sum starts from zero, and gets the even lanes and then the odd ones. That gives the bits of
    /// `(even + odd) + 0`.
    fn multiply_unrolled(&self, rows: usize, steps: usize) -> Vec<Update> {
        let mut updates = Vec::new();
        for first_lane in 0..2 / unrolled_iterations(steps) {
            for (row, half) in self.join_lanes(rows, steps, first_lane, 2).into_iter().enumerate() {
                updates.push(Update {
                    sum: row,
                    factors: [half.value(), 1.0_f64.beside(half).value()],
                });
            }
        }
        updates
    }

    /// For each row, the sum of the lanes that are a multiple of `apart` after `first_lane`.
    fn join_lanes(
        &self,
        rows: usize,
        steps: usize,
        first_lane: usize,
        apart: usize,
    ) -> Vec<Float<'b>> {
        if apart < PRODUCT_LANES {
            let left = self.join_lanes(rows, steps, first_lane, 2 * apart);
            let right = self.join_lanes(rows, steps, first_lane + apart, 2 * apart);
            return left.into_iter().zip(right).map(|(left, right)| left + right).collect();
        }
        let mut sums = Vec::<Float>::new();
        for k in (first_lane..steps).step_by(PRODUCT_LANES) {
            let weights = self
                .load_at(Argument::Weights(0), 0, dealt_position(k, steps) * self.strip)
                .as_float();
            for row in 0..rows {
                let x = self.load_at(Argument::XRow(row), 0, k).as_float();
                match sums.get_mut(row) {
                    Some(sum) => *sum = x.mul_add(weights, *sum),
                    None => sums.push(x * weights),
                }
            }
        }
        sums
    }

    fn prefetches(&self, multiply: Multiply) -> Vec<Prefetch> {
        let is_far = multiply.is_far;
        match multiply.tile.form {
            Form::Dots => (0..multiply.tile.columns)
                .map(|column| self.prefetch(Argument::Weights(column), DOTS_AHEAD_BYTES, is_far))
                .collect(),
            Form::Strips if multiply.unrolled_steps.is_some() => Vec::new(),
            // They would only double the loads of weights that are in cache.
            Form::Strips if multiply.is_in_place && !is_far => Vec::new(),
            Form::Strips => vec![self.prefetch(Argument::Prefetch, 0, is_far)],
        }
    }

    /// Each lane is one column of weights. For each group of weights, and each row:
    ///
    /// ```text
    /// dot  = sum of code * byte of x                                   exact, in integers
    /// sum += (dot - zero * sum of bytes) * (scale * scale of x)        if the format has a zero code
    /// sum += dot * (scale * scale of x) - minimum * sum of x           if it has a minimum
    /// ```
    ///
    /// What is subtracted depends on `x` alone, and comes ready in its side words.
    fn multiply_blocks(&self, multiply: MultiplyBlocks) -> Vec<Update> {
        let format = multiply.format;
        let mut updates = Vec::new();
        for first in (0..multiply.blocks * format.elements()).step_by(group(format)) {
            let group = Group { writer: self, multiply, first };
            let dots = group.dots();
            let Scales { scale, minimum } = group.scales();
            for (row, mut dot) in dots.into_iter().enumerate() {
                if zero_code(format).is_some() && self.converter.has.short_dots {
                    dot = dot + group.correction(row);
                }
                let dot = dot.to_float();
                let both_scales = scale * group.scale_of_x(row);
                updates.push(Update { sum: row, factors: [dot.value(), both_scales.value()] });
                if let Some(minimum) = minimum {
                    let factors = [minimum.value(), group.correction(row).value()];
                    updates.push(Update { sum: row, factors });
                }
            }
        }
        updates
    }

    /// The words of each group: its codes, four to a word, its scale, and any minimum.
    fn decode_blocks(&self, format: BlockFormat, blocks: usize) -> Vec<Value> {
        let word = |part| self.load(Argument::Source, part);
        let mut words = Vec::new();
        for number in 0..blocks {
            let block = Block { format, word: &word, start: number * format.bytes() };
            for first in (0..format.elements()).step_by(group(format)) {
                let fours = (first..first + group(format)).step_by(4);
                words.extend(fours.map(|weight| block.codes(weight).value()));
                let (scale, minimum) = block.scales(first);
                words.extend([scale].into_iter().chain(minimum).map(Lane::value));
            }
        }
        words
    }
}

/// The weights of one iteration that share a scale.
struct Group<'w, 'b> {
    writer: &'w Writer<'b>,
    multiply: MultiplyBlocks,
    /// The number of its first weight within the iteration.
    first: usize,
}

impl<'b> Group<'_, 'b> {
    /// The words that its codes take.
    fn code_words(&self) -> usize {
        group(self.multiply.format) / 4
    }

    fn decoded_word(&self, number: usize) -> Int<'b> {
        let format = self.multiply.format;
        let start = self.first / group(format) * decoded_words(format);
        self.writer.load(Argument::Weights(0), start + number)
    }

    /// Calls `read` with the packed block that the group is in, and its first weight there.
    fn with_block<T>(&self, read: impl FnOnce(Block<'_, 'b>, usize) -> T) -> T {
        let format = self.multiply.format;
        let word = |part| self.writer.load(Argument::Weights(0), part);
        let start = self.first / format.elements() * format.bytes();
        read(Block { format, word: &word, start }, self.first % format.elements())
    }

    /// Its four codes from number `4 * word`.
    fn codes(&self, word: usize) -> Int<'b> {
        if self.multiply.is_decoded {
            return self.decoded_word(word);
        }
        self.with_block(|block, first| block.codes(first + 4 * word))
    }

    fn scales(&self) -> Scales<'b> {
        if !self.multiply.is_decoded {
            let (scale, minimum) = self.with_block(|block, first| block.scales(first));
            return Scales { scale, minimum };
        }
        let has_minimum = zero_code(self.multiply.format).is_none();
        Scales {
            scale: self.decoded_word(self.code_words()).as_float(),
            minimum: has_minimum.then(|| self.decoded_word(self.code_words() + 1).as_float()),
        }
    }

    fn side_word(&self, row: usize, number: usize) -> Int<'b> {
        let start = self.first / RUN * side_words(self.multiply.format);
        self.writer.load(Argument::SideRow(row), start + number)
    }

    fn scale_of_x(&self, row: usize) -> Float<'b> {
        self.side_word(row, 0).as_float()
    }

    /// `-zero * sum of bytes` as an integer, or else `-sum of x` as a float.
    fn correction(&self, row: usize) -> Int<'b> {
        self.side_word(row, 1 + self.first % RUN / group(self.multiply.format))
    }

    /// The dot of each row. Going word by word through all rows keeps one integer for each row, and one
    /// word of codes, in registers.
    fn dots(&self) -> Vec<Int<'b>> {
        let MultiplyBlocks { format, tile, .. } = self.multiply;
        let has_short_dots = self.writer.converter.has.short_dots;
        let bits = BlockLayout::of(format).code_bits() as u8;
        // Short dots have too few registers to hold the correction meanwhile, so they get it afterwards.
        let starts_corrected = zero_code(format).is_some() && !has_short_dots;
        let start = |row| match starts_corrected {
            true => self.correction(row),
            false => self.correction(row).like(0),
        };
        let mut dots: Vec<_> = (0..tile.rows).map(start).collect();

        // Short dots take a byte as two nibbles, and then only half of the rows at once.
        let is_in_nibbles = bits == 8 && has_short_dots;
        let rows_at_once = if is_in_nibbles { tile.rows.div_ceil(2) } else { tile.rows };
        for first_row in (0..tile.rows).step_by(rows_at_once) {
            let rows = first_row..tile.rows.min(first_row + rows_at_once);
            let mut upper_dots = dots.clone();
            for word in 0..self.code_words() {
                for row in rows.clone() {
                    let codes = self.codes(word);
                    let x = self.writer.load(Argument::XRow(row), self.first / 4 + word);
                    if is_in_nibbles {
                        upper_dots[row] = ((codes >> 4) & NIBBLES).dot(4, x, upper_dots[row]);
                        dots[row] = (codes & NIBBLES).dot(4, x, dots[row]);
                    } else {
                        dots[row] = codes.dot(bits, x, dots[row]);
                    }
                }
            }
            for row in rows.filter(|_| is_in_nibbles) {
                dots[row] = dots[row] + (upper_dots[row] << 4);
            }
        }
        dots
    }
}
