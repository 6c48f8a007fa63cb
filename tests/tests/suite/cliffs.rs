//! The plans of graphs that are easy to make slow or huge.

use stridefuse::{Backend, Explanation, Graph, Stage, Target, View, ViewMut};
use stridefuse_tests::{assert_backends_agree, compile_for, everyday, jits};

/// Statements are parted by `;`.
fn text(graph: &str) -> String {
    graph.replace(';', "\n")
}

fn explain(graph: &str) -> Explanation {
    compile_for(&text(graph), Backend::Auto).explain(&[]).unwrap()
}

fn loops(graph: &str) -> String {
    explain(graph).stage_for(Stage::Loops, Target::X86_64V3).unwrap()
}

#[test]
fn no_everyday_graph_has_a_slow_path() {
    for (name, graph) in everyday() {
        for jit in jits() {
            let plan = compile_for(&graph, jit).explain(&[]).unwrap().to_string();
            assert!(!plan.contains("Slow") && !plan.contains("lane by lane"), "{name}\n{plan}");
        }
    }
}

#[test]
fn several_results_come_from_one_pass() {
    let graphs = everyday();
    for (name, input_bytes) in [
        ("min_max", 4 << 20),
        ("cosine", 6 << 20),
        ("quantize_blocks", 4 << 20),
        ("norm_backward", 6 << 20),
    ] {
        let plan = explain(&graphs[name]);
        let outputs = if name == "norm_backward" { 3 << 20 } else { 0 };
        assert!(plan.bytes_moved() < input_bytes * 3 / 2 + outputs, "{plan}");
    }
    assert!(loops(&graphs["min_max"]).contains("its maximum and reduced to its maximum"));
}

#[test]
fn short_axes_of_every_length_and_size_move_as_whole_vectors() {
    let graphs = [
        "x = input T[300, K];w = input T[K];y = max(x, w);output y",
        "x = input T[300, K];y = flip(x, axis=1);output y",
        "x = input T[300, K];y = flip(x, axis=0);output y",
        "x = input T[300, K];y = permute(x, axes=[1, 0]);output y",
        "x = input T[K, 300];y = permute(x, axes=[1, 0]);output y",
        "x = input T[300, 1];y = broadcast(x, shape=[300, K]);output y",
        "x = input T[300, K];m = amax(x);y = min(x, m);output y, m",
        "x = input T[300, K];a = input T[300, 1];y = concat(x, a, axis=1);output y",
        "x = input T[70, K, K];y = permute(x, axes=[0, 2, 1]);output y",
    ];
    for (seed, (channels, dtype)) in
        (0..).zip((2..=8).flat_map(|k| ["u8", "f16", "f32", "i64"].map(|dtype| (k, dtype))))
    {
        for graph in
            graphs.map(|graph| text(graph).replace('T', dtype).replace('K', &channels.to_string()))
        {
            assert!(!loops(&graph).contains("lane by lane"), "{graph}\n{}", loops(&graph));
            assert_backends_agree(&graph, &[], seed);
        }
    }
}

/// Graphs over `N` rows that need only a few, or that must not hold all pairs.
const PARTS: [&str; 7] = [
    "t = input i8[N, 64];s = input f32[N, 1];i_below_100 = input i32[2];c = cast(t, to=f32);w = mul(c, s);y = gather(w, i_below_100);output y",
    "t = input f32[N, 64];w = input f32[64];i_below_100 = input u16[3];n = rms_norm(t, w);y = gather(n, i_below_100);output y",
    "t = input f32[N, 64];n = softmax(t);y = slice(n, axis=0, start=5, stop=6);output y",
    "a = input f16[70, 64];b = input f16[N, 64];i_below_140 = input i64[9];c = concat(a, b, axis=0);y = gather(c, i_below_140);output y",
    "c = input bf16[N, 2, 4, 8];i_below_400 = input i32[5];p = permute(c, axes=[0, 2, 1, 3]);r = reshape(p, shape=[-1, 2, 8]);y = gather(r, i_below_400);output y",
    "c = input bf16[N, 2, 4, 8];v = input bf16[3, 2, 8];i_distinct_400 = input i32[3];p = permute(c, axes=[0, 2, 1, 3]);r = reshape(p, shape=[-1, 2, 8]);store(r, v, axis=0, rows=i_distinct_400)",
    "c = input bf16[N, 2, 4, 8];v = input bf16[7, 16];i_below_400 = input i32[];p = permute(c, axes=[0, 2, 1, 3]);r = reshape(p, shape=[-1, 16]);store(r, v, axis=0, offset=i_below_400)",
];

#[test]
fn a_few_rows_cost_only_themselves() {
    for (seed, graph) in (0..).zip(PARTS) {
        let plan = explain(&graph.replace('N', "10000000"));
        assert!(
            plan.bytes_moved() + plan.temporary_bytes() + plan.scratch_bytes() < 8 << 10,
            "{graph}\n{plan}"
        );
        assert_backends_agree(&text(graph).replace('N', "1100"), &[], seed);
    }
}

const PAIRS: [&str; 4] = [
    "d = sub(a, b);e = exp(d);rows = sum(e, axis=1);columns = sum(e, axis=0);output rows, columns",
    "d = sub(a, b);p = abs(d);f = reshape(p, shape=[-1]);y = mean(f);output y",
    "d = sub(a, b);s = softmax(d);y = sum(s, axis=0);output y",
    "t = input f32[200];i_below_99 = input i32[N, 1];j_below_99 = input i32[N];k = add(i_below_99, j_below_99);g = gather(t, k);y = amax(g);output y",
];

#[test]
fn all_pairs_are_never_held() {
    let with = |graph: &str, n: &str| {
        text(&format!("a = input f32[N, 1];b = input f32[N];{graph}")).replace('N', n)
    };
    for (seed, graph) in (0..).zip(PAIRS) {
        for n in ["50000", "50001"] {
            let plan = explain(&with(graph, n));
            assert!(plan.temporary_bytes() + plan.scratch_bytes() <= 32 << 20, "{graph}\n{plan}");
        }
        // The pairs are just large enough to be planned in the same way.
        assert_backends_agree(&with(graph, "1451"), &[], seed);
    }
    let odd = "a = input f32[500, 1];b = input f32[4201];d = sub(a, b);f = reshape(d, shape=[-1]);y = sum(f);output y";
    assert!(loops(odd).contains("+ an index"), "{}", loops(odd));
    assert_backends_agree(&text(odd), &[], 0);
}

#[test]
fn an_index_that_cannot_miss_is_not_checked() {
    let is_checked = |index: &str, rows: usize| {
        loops(&format!("t = input f32[{rows}];u = input u8[99];h = input i32[99];i = {index};y = gather(t, i);output y")).contains("check")
    };
    for (index, rows) in
        [("abs(u)", 256), ("mod(h, 1009)", 1009), ("and(h, 63)", 64), ("clamp(h, 0, 9)", 10)]
    {
        assert!(!is_checked(index, rows) && is_checked(index, rows - 1), "{index}");
    }
}

#[test]
fn indices_may_be_overwritten_by_what_they_gather() {
    let graph = "t = input i32[50];i_below_50 = input i32[90];g = gather(t, i_below_50);a = slice(g, axis=0, stop=20)
        b = slice(g, axis=0, start=20);n = neg(b);y = concat(a, n, axis=0);store(i_below_50, y)";
    assert_backends_agree(&text(graph), &[], 0);
}

#[test]
fn a_small_slice_of_a_reshape_needs_no_index() {
    let plan = loops(
        "x = input f32[300, 700];e = exp(x);r = reshape(e, shape=[700, 300]);y = slice(r, axis=0, start=5, stop=8);output y",
    );
    assert!(!plan.contains("+ an index") && plan.contains("no temporaries"), "{plan}");
}

#[test]
fn broadcast_indices_are_checked_once_and_blamed_where_they_are() {
    let graph = "t = input f32[4];i = input i32[2, 1];b = broadcast(i, shape=[2, 500000000000]);g = gather(t, b);y = slice(g, axis=1, stop=1);output y";
    for program in jits().map(|jit| compile_for(&text(graph), jit)) {
        let call = |indices: [i32; 2]| {
            program.eval(&[View::new(&[5f32, 6.0, 7.0, 8.0], &[4])?, View::new(&indices, &[2, 1])?])
        };
        assert_eq!(call([3, 1]).unwrap()[0].to_vec::<f32>().unwrap(), [8.0, 6.0]);
        assert!(call([3, 4]).unwrap_err().to_string().contains("4 as element 500000000000"));
    }
}

#[test]
fn fusion_leaves_no_large_kernel_on_one_thread() {
    let plan = explain(
        "h = input bf16[576];up = input bf16[1536, 576];down = input bf16[576, 1536];p = mul(up, h);u = sum(p);a = silu(u)
        r = reshape(a, shape=[1536]);q = mul(down, r);y = sum(q);output y",
    );
    assert_eq!(plan.to_string().matches("MiB, up to").count(), 2, "{plan}");
}

#[test]
fn a_matrix_counts_each_time_that_it_is_streamed() {
    // Each tile of the matrix serves all 16 rows while it is in cache.
    let product = "x = input f32[16, 1, 1024];w = input f32[1024, 1024];p = mul(x, w);s = sum(p)";
    assert_eq!(explain(&format!("{product};output s")).bytes_moved() >> 20, 4);
    // A softmax needs whole rows of results, so each row streams the whole matrix.
    let plan = explain(&format!("{product};y = softmax(s, axis=1);output y"));
    assert_eq!(plan.bytes_moved() >> 20, 16 * 4, "{plan}");
}

#[test]
fn a_large_plan_is_a_line_for_each_kernel() {
    let graph = Graph::new();
    let x = graph.input::<f32>("x", (4, 64));
    let weight = graph.input::<f32>("w", [64]);
    graph.output("y", (0..700).fold(x, |x, _| x + x.rms_norm(weight, 1e-5).silu()));
    let plan = graph.compile().unwrap().explain(&[]).unwrap();
    assert_eq!(plan.to_string().lines().count(), plan.kernels() + 3);
    assert!(plan.stage(Stage::Loops).unwrap().lines().count() > 2000);
}

#[test]
fn the_name_of_a_view_and_the_time_of_a_check_reach_the_profile() {
    let graph = Graph::new();
    let table = graph.input::<f32>("t", (2, 3)).transpose(0, 1).named("turned");
    graph.output("y", table.gather(graph.input::<i32>("i", [1])).exp());
    let program = graph.compile().unwrap();
    assert!(program.explain(&[]).unwrap().to_string().contains("y (through turned)"));
    let (table, mut y) = ([0f32; 6], [0f32; 2]);
    let inputs = [View::new(&table, &[2, 3]).unwrap(), View::new(&[2], &[1]).unwrap()];
    let profile = program.profile(&inputs, &mut [ViewMut::new(&mut y, &[1, 2]).unwrap()]).unwrap();
    let kernel = &profile.kernels()[0];
    assert_eq!(kernel.views, ["turned"]);
    assert!(!kernel.checking.is_zero() && kernel.checking <= kernel.time, "{profile}");
}
