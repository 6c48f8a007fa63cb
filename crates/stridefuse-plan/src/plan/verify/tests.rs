//! Each test spoils a sound plan in one way.

use crate::body::Body;
use crate::plan::{Check, Limit, Nest, Plan, Sweep, Task, Work};
use crate::ports::ports;
use crate::product::Gemm;
use stridefuse_ir::layout::row_major;
use stridefuse_ir::{Bindings, text};
use stridefuse_lanes::{Class, Machine};

const FLIP: &str = "x = input f32[100]\nf = flip(x, axis=0)\ny = neg(f)\noutput y";
const TILED: &str =
    "x = input f32[1001, 100]\ns = sum(x, axis=1)\nr = exp(x)\ny = div(r, s)\noutput y";
const GATHER: &str =
    "t = input f32[9, 20]\ni = input i32[5]\nj = neg(i)\ny = gather(t, j)\noutput y";

const STRIPS: &str = "x = input f32[50, 170]\nw = input f32[170, 1000]\ny = matmul(x, w)\noutput y";
const UNROLLED: &str = "x = input f32[50, 20]\nw = input f32[20, 1000]\ny = matmul(x, w)\noutput y";
const DOTS: &str = "x = input f32[2, 70]\nw = input f32[30, 70]\nt = permute(w, axes=[1, 0])
    y = matmul(x, t)\noutput y";
const BLOCKS: &str =
    "x = input f32[2, 96]\nw = input u8[20, 54]\ny = quantized_linear(x, w, format=q4_0)\noutput y";

#[track_caller]
fn assert_refused(graph: &str, fault: &str, spoil: impl FnOnce(&mut Plan)) {
    let graph = text::parse(graph).unwrap();
    let ports = ports(&graph);
    let shapes = graph.resolve(&Bindings::default()).unwrap();
    let layouts: Vec<_> = ports.iter().map(|port| row_major(&shapes[port.node.index()])).collect();
    let machine = Machine { vector_bytes: 32, ..Machine::default() };
    let request = crate::Request {
        bindings: &stridefuse_ir::Bindings::default(),
        graph: &graph,
        shapes: &shapes,
        ports: &ports,
        layouts: &Vec::from_iter(&layouts),
        machine,
    };
    let mut plan = request.plan().unwrap();
    let tensors: Vec<_> = ports.iter().map(|port| port.dtype).zip(&layouts).collect();
    assert_eq!(plan.verify(&ports, &tensors), Ok(()));
    spoil(&mut plan);
    let found = plan.verify(&ports, &tensors).unwrap_err();
    assert!(found.contains(fault), "{found}");
}

fn last_sweep(plan: &mut Plan) -> &mut Sweep {
    let Some(Task::Kernel(sweeps)) = plan.tasks.last_mut() else { panic!("no kernel") };
    &mut sweeps[0]
}

fn last_nest(plan: &mut Plan) -> &mut Nest {
    last_sweep(plan).nests.last_mut().unwrap()
}

fn last_body(plan: &mut Plan) -> &mut Body {
    let Work::Loop(body) = &mut last_nest(plan).work else { panic!("no loop") };
    body
}

fn the_gemm(plan: &mut Plan) -> &mut Gemm {
    let Work::Product { gemm, .. } = &mut last_nest(plan).work else { panic!("no product") };
    gemm
}

fn the_check(plan: &mut Plan) -> &mut Check {
    let Task::Check(check) = &mut plan.tasks[1] else { panic!("no check") };
    check
}

#[test]
fn an_access_one_element_outside_its_buffer() {
    for (pointer, bytes) in [(0, 4), (0, -4), (1, 4), (1, -4)] {
        assert_refused(FLIP, "does not fit", |plan| {
            last_nest(plan).pointers[pointer].offset += bytes
        });
    }
    assert_refused(FLIP, "does not fit", |plan| last_nest(plan).loops[0].extent += 1);
    assert_refused(TILED, "does not fit", |plan| last_sweep(plan).axes[0].extent += 1);
    assert_refused(TILED, "does not fit", |plan| last_sweep(plan).axes[0].tile += 1);
}

#[test]
fn distances_that_would_wrap_around() {
    assert_refused(FLIP, "does not fit", |plan| last_nest(plan).loops[0].extent = (1 << 62) + 1);
    assert_refused(TILED, "does not fit", |plan| {
        last_nest(plan).pointers.iter_mut().for_each(|each| each.tile_strides[0] = isize::MIN)
    });
}

#[test]
fn a_step_that_the_code_does_not_take() {
    assert_refused(FLIP, "does not fit", |plan| last_body(plan).accesses[0].class = Class::Unit);
    assert_refused(GATHER, "does not fit", |plan| {
        last_nest(plan).pointers.last_mut().unwrap().strides[0] -= 1
    });
    assert_refused(FLIP, "malformed", |plan| last_nest(plan).loops[0].extent = 0);
}

#[test]
fn a_buffer_outside_its_home() {
    assert_refused(FLIP, "leaves its home", |plan| plan.buffers[0].len += 1);
    assert_refused(FLIP, "leaves its home", |plan| plan.buffers[1].start -= 4);
    assert_refused(TILED, "leaves its home", |plan| plan.scratch_bytes -= 64);
    assert_refused(GATHER, "leaves its home", |plan| plan.temporary_bytes -= 1);
    assert_refused(GATHER, "leaves its home", |plan| plan.constants.clear());
}

#[test]
fn indices_that_are_not_checked_in_time() {
    assert_refused(GATHER, "moved by", |plan| drop(plan.tasks.remove(1)));
    assert_refused(GATHER, "moved by", |plan| the_check(plan).limit = Limit::Gather { rows: 10 });
    assert_refused(GATHER, "before it is written", |plan| plan.tasks.swap(0, 1));
    assert_refused(GATHER, "leaves its buffer", |plan| the_check(plan).layout = row_major(&[6]));
    assert_refused(GATHER, "after a write", |plan| {
        let again = Check { layout: row_major(&[5]), ..*the_check(plan) };
        plan.tasks.push(Task::Check(again));
    });
}

#[test]
fn a_store_to_an_input_or_a_load_of_nothing() {
    assert_refused(FLIP, "a store to Port(0)", |plan| last_body(plan).stores[0].slot.access = 0);
    assert_refused(TILED, "before it is written", |plan| last_sweep(plan).nests.reverse());
    assert_refused(FLIP, "malformed", |plan| last_nest(plan).hints = 1);
}

#[test]
fn a_check_of_other_indices_with_the_same_limit() {
    let graph =
        "t = input f32[9, 20]\ni = input i32[5]\nj = input i32[5]\ny = gather(t, i)\noutput y";
    let spoil = |change: fn(&mut Check)| {
        assert_refused(graph, "moved by", |plan| {
            let Task::Check(check) = &mut plan.tasks[0] else { panic!("no check") };
            change(check)
        })
    };
    spoil(|check| check.buffer += 1);
    spoil(|check| check.layout = row_major(&[4]));
    assert_refused(graph, "moved by", |plan| plan.constants[0] += 1);
}

#[test]
fn tiles_that_write_the_same_elements() {
    const LARGE: &str = "x = input f32[1000000]\ny = neg(x)\noutput y";
    assert_refused(LARGE, "overlap", |plan| last_nest(plan).pointers[1].tile_strides[0] = 0);
    assert_refused(STRIPS, "overlap", |plan| last_nest(plan).pointers[0].tile_strides[0] = 0);
    assert_refused(TILED, "overlap", |plan| {
        // Each row starts one element before the end of the row above it.
        let result = last_nest(plan).pointers.last_mut().unwrap();
        *result.strides.last_mut().unwrap() -= 4;
        result.tile_strides[0] -= 4;
    });
}

#[test]
fn a_tile_that_reads_what_the_next_one_writes() {
    let update =
        "x = input f32[1000000]\ns = slice(x, axis=0, stop=999999)\ny = neg(s)\nstore(s, y)";
    assert_refused(update, "overlap", |plan| last_nest(plan).pointers[0].offset += 4);
}

#[test]
fn a_product_whose_driver_would_leave_its_memory() {
    assert_refused(UNROLLED, "the stride that the code has", |plan| {
        last_nest(plan).loops[0].extent -= 1
    });
    for graph in [STRIPS, DOTS, BLOCKS] {
        assert_refused(graph, "leaves its home", |plan| plan.scratch_bytes -= 1);
        assert_refused(graph, "does not fit", |plan| last_nest(plan).loops[0].extent += 1);
        assert_refused(graph, "dense along its columns", |plan| {
            last_nest(plan).pointers[0].strides[1] = 0
        });
        assert_refused(graph, "the stride that the code has", |plan| {
            last_nest(plan).pointers[1].strides[0] = 0
        });
    }
    assert_refused(BLOCKS, "no microkernel", |plan| the_gemm(plan).has_odd_block = false);
    assert_refused(STRIPS, "every sum", |plan| last_nest(plan).loops[0].extent = 7);
    assert_refused(STRIPS, "leave Sums", |plan| {
        the_gemm(plan).waiting.down = 1;
    });
}
