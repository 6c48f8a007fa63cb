//! What each kind of work takes for granted of its nest, and what it loads and stores.

use super::{Verdict, require};
use crate::body::{Body, Slot, TermId};
use crate::plan::{Nest, Pointer, Sweep, TileAxis, Work};
use crate::product::driver::Job;
use crate::product::{Gemm, Operand, Shape, Usage};
use crate::routine::Routine;
use smallvec::SmallVec;
use stridefuse_ir::DType;
use stridefuse_lanes::Class;

/// One load or store in each iteration.
pub struct Transfer {
    /// The number of its pointer.
    pub access: usize,
    pub is_store: bool,
    /// The elements from the pointer to the first that it moves.
    pub first: usize,
    /// The consecutive elements that it moves.
    pub run: usize,
    /// The term of the body that adds to its address.
    pub offset: Option<TermId>,
    /// The elements that the code adds to it otherwise.
    pub displacement: usize,
}

/// Those of `nest`, the loads first.
pub fn transfers(nest: &Nest) -> SmallVec<[Transfer; 8]> {
    let mut all = SmallVec::<[Transfer; 8]>::new();
    let Work::Loop(body) = &nest.work else {
        let counts_windows =
            matches!(&nest.work, Work::Product { gemm, .. } if gemm.product.windows.is_some());
        let is_counter = |access: &usize| counts_windows && *access == Operand::Side as usize;
        for access in (0..nest.pointers.len()).filter(|access| !is_counter(access)) {
            let run = nest.work.run(access);
            all.push(Transfer {
                access,
                is_store: nest.stores(access),
                first: 0,
                run,
                offset: None,
                displacement: 0,
            });
        }
        all.sort_by_key(|transfer| transfer.is_store);
        return all;
    };
    for slot in body.loads() {
        // A load of one part of a group has that part alone.
        let run = body.strip.filter(|_| body.accesses[slot.access].spans_strip).unwrap_or(1);
        let first = usize::from(slot.part) * run;
        all.push(Transfer {
            access: slot.access,
            is_store: false,
            first,
            run,
            offset: slot.offset,
            displacement: slot.displacement as usize,
        });
    }
    // All parts of a group are stored together.
    for slot in body.stores.iter().map(|store| store.slot).filter(|slot| slot.part == 0) {
        let run = body.run(slot.access);
        all.push(Transfer {
            access: slot.access,
            is_store: true,
            first: 0,
            run,
            offset: slot.offset,
            displacement: 0,
        });
    }
    all
}

fn rule(holds: bool, rule: &str) -> Verdict {
    require(holds, || format!("a nest is malformed: it breaks the rule that {rule}"))
}

/// Checks the form of a nest, on which all other checks and the runtime rely.
pub fn check_form(sweep: &Sweep, nest: &Nest) -> Verdict {
    rule(!nest.loops.is_empty(), "it has a loop")?;
    rule(nest.loops.iter().all(|each| each.extent > 0), "each loop has an iteration")?;
    let is_cut = |axis: &TileAxis| (1..axis.extent).contains(&axis.tile);
    rule(sweep.axes.iter().all(is_cut), "each axis has two tiles or more")?;
    let loops_on = |axis| nest.loops.iter().filter(|each| each.axis == Some(axis)).count();
    rule((0..sweep.axes.len()).all(|axis| loops_on(axis) <= 1), "an axis has one loop at most")?;
    let has_every_stride = |pointer: &Pointer| {
        pointer.strides.len() == nest.loops.len() && pointer.tile_strides.len() == sweep.axes.len()
    };
    rule(nest.pointers.iter().all(has_every_stride), "a pointer has each stride")?;
    rule(nest.hints == 0 || nest.body().is_some(), "only loops have hints")?;
    match &nest.work {
        Work::Loop(body) => check_loop(nest, body),
        Work::Routine(routine) => check_routine(nest, *routine),
        Work::Product { gemm, .. } => check_product(nest, gemm),
    }
}

fn check_loop(nest: &Nest, body: &Body) -> Verdict {
    rule(nest.pointers.len() == body.accesses.len(), "each access has a pointer")?;
    let touched = nest.touched().len();
    rule(body.slots().all(|slot| slot.access < touched), "a hint is not loaded or stored")?;
    let is_moved_once = |slot: Slot| slot.displacement == 0 || slot.offset.is_none();
    rule(body.loads().all(is_moved_once), "a load has an offset or a displacement")?;
    for (pointer, access) in nest.touched().iter().zip(&body.accesses) {
        let size = access.dtype.size() as isize;
        let compiled_stride = access.class.stride().map(|elements| elements * size);
        let fits = pointer.dtype == access.dtype
            && compiled_stride.is_none_or(|stride| stride == pointer.strides[0]);
        require(fits, || format!("{pointer:?} does not fit the code, which has {access:?}"))?;
    }
    Ok(())
}

fn is_dense(pointer: &Pointer, level: usize) -> bool {
    pointer.strides.get(level) == Some(&(pointer.dtype.size() as isize))
}

fn check_routine(nest: &Nest, routine: Routine) -> Verdict {
    let [source, target] = &nest.pointers[..] else {
        return rule(false, "a routine has a source and a target");
    };
    let keeps_the_dtype = source.dtype == target.dtype;
    let is_wide = source.dtype.size() >= 4;
    match routine {
        Routine::Copy => {
            let has_runs = is_dense(source, 0) && is_dense(target, 0);
            rule(keeps_the_dtype && has_runs, "a copy has runs of one dtype")
        }
        Routine::Transpose => {
            let crosses = is_dense(source, 1) && is_dense(target, 0);
            rule(keeps_the_dtype && crosses, "a transpose goes from rows to columns of one dtype")
        }
        Routine::Scan(_) => {
            rule(keeps_the_dtype && is_wide, "the elements of a scan have 4 or 8 bytes")
        }
        Routine::Order { .. } => {
            rule(is_wide && is_dense(source, 0), "keys are consecutive, and have 4 or 8 bytes")?;
            rule(
                target.dtype == DType::I64 && target.strides[0] == 0,
                "a row has one run of indices",
            )
        }
    }
}

/// The rest is left to the rehearsal of its [`jobs`].
fn check_product(nest: &Nest, gemm: &Gemm) -> Verdict {
    let dtypes = gemm.product.operands().iter().map(|&operand| gemm.dtype_of(operand));
    let has_operands = nest.pointers.iter().map(|pointer| pointer.dtype).eq(dtypes);
    rule(has_operands, "a product has its operands, in their dtypes")?;
    rule(nest.loops.len() >= 3, "a product has three loops")?;
    rule(nest.loops[0].axis.is_none(), "its inner axis is not cut into tiles")?;
    if gemm.product.packed_strip.is_none() {
        return Ok(());
    }
    // Only then are the corners of its job those of its nest.
    let strip_bytes =
        |operand: Operand| (gemm.product.run(operand) * gemm.dtype_of(operand).size()) as i128;
    let stride =
        |operand: Operand, level: usize| nest.pointers[operand as usize].strides[level] as i128;
    let step_bytes = strip_bytes(Operand::Weights);
    let follow_on = stride(Operand::Weights, 0) == step_bytes
        && stride(Operand::Weights, 1) == step_bytes * nest.loops[0].extent as i128
        && stride(Operand::Result, 1) == strip_bytes(Operand::Result);
    rule(follow_on, "packed strips follow one another")
}

/// The addresses of an epilogue have been checked as those of any loop. They are also the corners of the product's job, if
/// the two nests have the same levels.
pub fn check_epilogue(sweep: &Sweep, number: usize) -> Verdict {
    let product = &sweep.nests[number];
    let next = sweep.epilogue_of(number);
    rule(number > 0 || !product.is_epilogue, "an epilogue follows a product")?;
    rule(next.is_some() == product.work.has_epilogue(), "an epilogue follows its product")?;
    let Work::Product { gemm, epilogue, .. } = &product.work else { return Ok(()) };
    const KNOWS_IT: &str = "a product knows its epilogue";
    let Some(nest) = next else {
        return rule(gemm.epilogue.is_none() && gemm.unused_columns == 0, KNOWS_IT);
    };
    let Some(description) = &gemm.epilogue else { return rule(false, KNOWS_IT) };
    let body = epilogue.as_deref().filter(|&body| nest.body() == Some(body));
    let is_plain = |body: &Body| {
        let is_plain =
            |slot: Slot| slot.offset.is_none() && slot.part == 0 && slot.displacement == 0;
        body.strip.is_none() && body.folds() == 0 && body.slots().all(is_plain)
    };
    rule(body.is_some_and(is_plain), "a product has the plain body of its epilogue")?;

    let has_same_loops = nest.loops.len() + 1 == product.loops.len()
        && nest.loops[1..] == product.loops[2..]
        && nest.loops[0].axis == product.loops[1].axis
        && nest.loops[0].extent + gemm.unused_columns
            == product.loops[1].extent * gemm.product.columns_at_once()
        && (gemm.unused_columns == 0 || nest.loops[0].axis.is_none());
    rule(has_same_loops, "an epilogue has the loops of its product")?;
    rule(
        description.operands().count() == nest.pointers.len(),
        "each pointer of an epilogue is an operand",
    )?;
    description.operands().try_for_each(|(access, operand)| {
        let pointer = &nest.pointers[access];
        let is_result = pointer.buffer == product.pointers[Operand::Result as usize].buffer;
        let class = if operand.moves_with_columns { Class::Unit } else { Class::Splat };
        let fits = operand.dtype == pointer.dtype
            && body.is_some_and(|body| body.accesses[access].class == class)
            && operand.moves_with_rows == (pointer.strides[1] != 0)
            && (operand.usage == Usage::Store) == nest.stores(access)
            && (operand.usage == Usage::Sums) == is_result;
        rule(fits, "an epilogue is as its product has it")
    })
}

/// Each job that a product gets in some tile. The last tile of its columns or its rows may be shorter.
pub fn jobs(sweep: &Sweep, number: usize, gemm: &Gemm) -> SmallVec<[Job; 4]> {
    let nest = &sweep.nests[number];
    let lengths = |level: usize| {
        let in_last_tile = nest.loops[level].length(|axis| sweep.axes[axis].last_tile());
        [sweep.length(&nest.loops[level]), in_last_tile]
    };
    let mut all = SmallVec::new();
    for columns in lengths(1) {
        for rows in lengths(2) {
            let job = nest.job(
                gemm,
                sweep.epilogue_of(number),
                Shape { inner: nest.loops[0].extent, columns, rows },
            );
            if !all.contains(&job) {
                all.push(job);
            }
        }
    }
    all
}
