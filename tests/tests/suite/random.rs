//! Random graphs on random layouts, what they cover, and how a failure is reported.

use std::collections::BTreeMap;
use std::ops::Range;
use std::process::{Command, Output};
use stridefuse::{Backend, DType, Graph, Layout, Stage, Target};
use stridefuse_tests::differential::{Case, Form, shrink};
use stridefuse_tests::{BINARY_OPS, UNARY_OPS, Values, compile_for, jits};

/// The seeds of the quick run.
const QUICK: Range<u64> = 0..800;

fn differential(arguments: &[&str]) -> Output {
    Command::new(env!("CARGO_BIN_EXE_differential")).args(arguments).output().unwrap()
}

#[test]
fn random_graphs_agree_on_every_backend() {
    let Output { status, stdout, stderr } = differential(&[&format!("{QUICK:?}")]);
    assert!(status.success(), "\n{}", String::from_utf8_lossy(&stderr));
    let jits = jits().map(Backend::name).collect::<Vec<_>>().join(", ");
    let verdict = format!("{0} of {0} graphs pass on {jits},", QUICK.count());
    assert!(String::from_utf8_lossy(&stdout).contains(&verdict));
}

#[test]
fn random_cases_print_and_parse_back() {
    for case in QUICK.map(Case::random) {
        let text = case.to_string();
        assert_eq!(text.parse(), Ok(case));
        let printed = Graph::parse(&text).unwrap_or_else(|e| panic!("{e}\n{text}")).to_string();
        assert_eq!(Graph::parse(&printed).unwrap().to_string(), printed, "{text}");
    }
}

/// A case's live nodes, and for each call its settings, layouts and plan.
fn description(case: &Case) -> String {
    let program = compile_for(&case.graph, Backend::Auto);
    let mut text = Graph::parse(&case.graph).unwrap().to_string();
    let mut note = |applies: bool, what: &str| text.extend(applies.then(|| format!("<{what}>")));
    note(program.targets().iter().all(|port| port.is_updated()), "stores alone");
    let mut plans = String::new();
    for call in &case.calls {
        note(true, &format!("{:?}", call.form));
        note(true, &format!("{:?}", call.values));
        call.dims.iter().for_each(|(_, size)| note(true, &format!("length {size}")));
        let layouts = call.layouts(&program).unwrap();
        for (number, (_, layout)) in layouts.iter().enumerate() {
            let role = if number < program.inputs().len() { "input" } else { "target" };
            kinds(layout).for_each(|kind| note(true, &format!("{kind} {role}")));
        }
        let plan = call.explain(&program);
        // One pass over this much is worth a second thread, whatever its ops.
        let is_shared = plan.kernels() == 1 && plan.bytes_moved() > 4 << 20;
        note(is_shared && case.threads != 1, "threads");
        let loops = plan.stage_for(Stage::Loops, Target::X86_64V4).unwrap();
        let has = |line: &str, words: [&str; 2]| words.iter().all(|word| line.contains(word));
        note(loops.lines().any(|line| has(line, ["a strip", "summed"])), "summed strips");
        note(loops.lines().any(|line| has(line, ["store", "3 of 3"])), "stored groups");
        note(
            loops.contains("a transposing copy") && plan.scratch_bytes() == 0,
            "transposed directly",
        );
        note(loops.contains("+ an index") && !loops.contains("check that"), "unchecked");
        note(
            loops
                .lines()
                .any(|line| line.starts_with("  nest") && line.matches(" and ").count() > 1),
            "two folds",
        );
        let flow = plan.stage(Stage::Flow).unwrap();
        note(
            flow.matches("= gather").count() > case.graph.matches(" gather(").count(),
            "gathered below",
        );
        let is_in_a_port = |line: &str| {
            ["= scatter", "= product", "= routine"].iter().any(|kind| line.contains(kind))
                && line.split("# in ").nth(1).is_some_and(|rest| !rest.contains('#'))
        };
        note(flow.lines().any(is_in_a_port), "built in place");
        plans += &loops;
    }
    text + &plans
}

fn kinds(layout: &Layout) -> impl Iterator<Item = &'static str> {
    let axes = layout.shape().iter().zip(layout.strides());
    let strides: Vec<_> = axes.filter(|(size, _)| **size > 1).map(|(_, stride)| *stride).collect();
    let kinds = [
        ("scalar", layout.rank() == 0),
        ("empty", layout.is_empty()),
        ("offset", layout.span().start > 0),
        ("gapped", layout.span().len() > layout.len()),
        ("flipped", strides.iter().any(|&stride| stride < 0)),
        ("permuted", !strides.contains(&0) && !strides.iter().rev().is_sorted_by_key(|s| s.abs())),
        ("broadcast", strides.contains(&0)),
        ("sliding", !strides.contains(&0) && layout.overlaps_itself()),
    ];
    kinds.into_iter().filter(|(_, applies)| *applies).map(|(kind, _)| kind)
}

#[test]
fn the_quick_run_covers_every_op_layout_and_path() {
    let others = "select fma clamp cast reshape permute slice flip broadcast concat rope rope_at \
        sum mean amax amin softmax rms_norm layer_norm gather iota \
        prod var logsumexp log_softmax argmax argmin cumsum cumprod cummax cummin argsort top_k take_along index_add \
        scatter_add scatter squeeze unsqueeze pad windows bitcast random \
        matmul dequantize quantized_linear reshape_like broadcast_like repeats unslice part \
        conv conv_transpose conv_transpose_like conv_weights max_pool avg_pool resize";
    let ops = UNARY_OPS.iter().chain(BINARY_OPS).copied().chain(others.split(' '));
    let mut wanted: Vec<_> = ops.map(|op| format!("= {op}(")).collect();
    wanted
        .extend(DType::ALL.iter().flat_map(|dtype| [format!(" {dtype}["), format!("to={dtype})")]));
    wanted.extend(Form::ALL.map(|form| format!("<{form:?}>")));
    wanted.extend(Values::ALL.map(|values| format!("<{values:?}>")));
    for boundary in [1, 4, 8, 16, 32, 64, 128, 256, 512, 1024] {
        wanted.extend((boundary - 1..=boundary + 1).map(|length| format!("<length {length}>")));
    }
    for kind in ["scalar", "empty", "offset", "gapped", "flipped", "permuted"] {
        wanted.extend(["input", "target"].map(|role| format!("<{kind} {role}>")));
    }
    let phrases = [
        "<broadcast input>",
        "<sliding input>",
        "<stores alone>",
        "<threads>",
        "offset=",
        "rows=",
        "_below_",
        "_distinct_",
        "*n0",
        "frequencies=",
        "sections=",
        "<summed strips>",
        "<stored groups>",
        "<transposed directly>",
        "<unchecked>",
        "<gathered below>",
        "<built in place>",
        "running sums along the last",
        "an ordering of the last",
        "a band of pixels",
        "the inner axis unrolled",
        "in dots of",
        "in strips of",
        "read in place",
        "packed strip by strip",
        "decoded strip by strip",
        "a strip",
        "2 of 2",
        "4 of 4",
        "1 of 3",
        " of -",
        "in 8-bit lanes",
        "in 16-bit lanes",
        "<two folds>",
        "for each tile",
        "a transposing copy",
        "fetch  ",
        "(lane by lane)",
        "+ an index",
        "a store overwrites",
        "as one unbroken row",
        "several passes use it",
        "a broadcast would repeat it",
        "many shifted positions",
        "conflict with those of a reshape",
        "rows are gathered from it",
        "checked before anything is written",
    ];
    wanted.extend(phrases.map(String::from));

    let all: Vec<_> = QUICK.map(|seed| description(&Case::random(seed))).collect();
    let count = |phrase: &str| all.iter().filter(|text| text.contains(phrase)).count();
    let mut rare: BTreeMap<_, _> = wanted.iter().map(|phrase| (phrase, count(phrase))).collect();
    rare.retain(|_, count| *count < 2);
    assert!(rare.is_empty(), "too few cases have {rare:?}");
}

#[test]
fn a_long_run_reaches_spread_tables_plain_copies_and_streaming_stores() {
    let mut shared = (49..10_000).step_by(50).map(Case::random);
    assert!(shared.any(|case| description(&case).contains("a plain copy")));
    let mut parts = (18..2000).step_by(19).map(Case::random);
    assert!(parts.any(|case| description(&case).contains("a short fastest axis")));
    let mut largest = (999..10_000).step_by(1000).map(Case::random);
    assert!(largest.any(|case| description(&case).contains("    stream ")));
}

#[test]
fn a_failure_shrinks_to_what_it_needs() {
    // As if `tanh` went wrong on five elements or more, when an input runs backwards.
    let fails = |case: &Case| {
        let program = compile_for(&case.graph, Backend::Interpreter);
        let layouts = case.calls.iter().flat_map(|call| {
            call.layouts(&program).unwrap().into_iter().take(program.inputs().len())
        });
        let flipped = |(_, layout): (_, Layout)| {
            layout.len() >= 5 && kinds(&layout).any(|kind| kind == "flipped")
        };
        case.graph.contains(" tanh(") && layouts.into_iter().any(flipped)
    };
    let text = "\
        # threads 3
        # call dims:n=0 seed:1 form:Eval values:Moderate quirks: plain:
        # call dims:n=1025 seed:SEED form:Bound values:AnyBits quirks:Gapped,Flipped plain:
        x = input f32[n, 12]
        w = input f32[12]
        scaled = mul(x, w)
        wave = sin(scaled)
        squashed = tanh(wave)
        total = sum(squashed, axis=0)
        store(x, wave)
        output total";
    let text: String = text.lines().map(|line| format!("{}\n", line.trim())).collect();
    let cases = (0..40).map(|seed| text.replace("SEED", &seed.to_string()).parse().unwrap());
    let failing: Vec<Case> = cases.filter(fails).collect();
    assert!(failing.len() >= 5);
    for case in failing {
        let small = shrink(case, fails);
        let (program, [call]) = (compile_for(&small.to_string(), Backend::Auto), &small.calls[..])
        else {
            panic!("more than one call in\n{small}")
        };
        let elements = call.layouts(&program).unwrap().iter().map(|(_, layout)| layout.len()).max();
        assert!(
            fails(&small) && small.graph.lines().count() <= 5 && elements <= Some(8),
            "{small}"
        );
        assert_eq!((small.threads, call.form, call.values), (1, Form::Run, Values::Moderate));
        assert_eq!(call.quirks.len(), 1, "{small}");
    }
}

/// The other "CPU" is a script that stands in for a faulty build.
#[cfg(unix)]
#[test]
fn a_crash_or_other_bits_elsewhere_are_named_and_shrunk() {
    let has_sum = |&seed: &u64| Case::random(seed).graph.contains(" sum(");
    let seed = QUICK.into_iter().find(has_sum).unwrap();
    for (fault, report) in [("kill -KILL $$", "SIGKILL"), ("echo digest 1", "other bits")] {
        let script = format!(
            r#"while read -rd '' case; do
                if [[ $case == *" sum("* ]]; then {fault}; else printf '%s\n' "$case" | "$0" "$1"; fi
            done"#
        );
        let script = script.replace('\n', " ");
        let this = env!("CARGO_BIN_EXE_differential");
        let output = differential(&[&format!("{QUICK:?}"), "bash", "-c", &script, this]);
        let printed = String::from_utf8(output.stderr).unwrap();
        assert!(!output.status.success() && printed.contains(report), "{printed}");
        assert!(printed.contains(&format!("-- {seed}..{}", seed + 1)), "{printed}");
        // The report is a case again, and a graph: an input, its sum and the output.
        let case: Case = printed.parse().unwrap();
        assert_eq!(Graph::parse(&printed).unwrap().to_string().lines().count(), 3, "{printed}");
        assert!(case.graph.contains(" sum("), "{printed}");
    }
}
