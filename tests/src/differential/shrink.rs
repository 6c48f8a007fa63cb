//! Makes a failing case smaller by editing its text. Most edits give an unsound graph, and are
//! dropped, so none of them needs to know the ops.

use super::{Call, Case, Form};
use crate::Values;
use std::collections::BTreeSet;

/// Gives simpler cases, the boldest first.
type Pass = fn(&Case) -> Vec<Case>;

const PASSES: [Pass; 6] =
    [fewer_calls, fewer_results, fewer_nodes, smaller_sizes, plainer_calls, plainer_layouts];

/// A case that `fails` as `case` does, and of which no simpler one was found that does.
pub fn shrink(mut case: Case, mut fails: impl FnMut(&Case) -> bool) -> Case {
    loop {
        let before = case.clone();
        for pass in PASSES {
            let mut will_do =
                |simpler: &Case| has_shapes(simpler) && fails(simpler) && simpler.is_sound();
            while let Some(simpler) =
                pass(&case).into_iter().map(pruned).find(|other| *other != case && will_do(other))
            {
                case = simpler;
            }
        }
        if case == before {
            return case;
        }
    }
}

/// A quick test that spares most unsound cases a run.
fn has_shapes(case: &Case) -> bool {
    case.oracle().is_ok_and(|oracle| case.calls.iter().all(|call| call.layouts(&oracle).is_ok()))
}

fn is_in_name(character: char) -> bool {
    character.is_alphanumeric() || "_.".contains(character)
}

/// Unlike in a name, `_` separates: the 9 of `x_below_9` shrinks with the axis that it is for.
fn is_in_number(character: char) -> bool {
    character.is_alphanumeric() || character == '.'
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character| !is_in_name(character)).filter(|word| !word.is_empty())
}

/// `text` with `new` for each whole word `old`.
fn replaced(text: &str, old: &str, new: &str, is_in_word: fn(char) -> bool) -> String {
    let replace = |piece: &str| match piece.strip_prefix(old) {
        Some(end) if !end.starts_with(is_in_word) => format!("{new}{end}"),
        _ => piece.into(),
    };
    text.split_inclusive(|character| !is_in_word(character)).map(replace).collect()
}

/// The name and the definition, unless the line is an output or a store.
fn node(line: &str) -> Option<(&str, &str)> {
    line.split_once(" = ")
}

fn with_lines<T: AsRef<str>>(case: &Case, lines: impl IntoIterator<Item = T>) -> Case {
    let graph = lines.into_iter().map(|line| format!("{}\n", line.as_ref())).collect();
    Case { graph, ..case.clone() }
}

fn with_line(case: &Case, old: &str, new: &str) -> Case {
    with_lines(case, case.graph.lines().map(|line| if line == old { new } else { line }))
}

fn with_output(case: &Case, name: &str) -> Case {
    let output = format!("output {name}");
    with_lines(case, case.graph.lines().filter(|line| node(line).is_some()).chain([&*output]))
}

/// Without the nodes and the names that nothing uses.
fn pruned(case: Case) -> Case {
    let mut used = BTreeSet::new();
    let mut kept = Vec::new();
    for line in case.graph.lines().rev().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        if node(line).is_none_or(|(name, _)| used.contains(name)) {
            used.extend(words(line));
            kept.push(line);
        }
    }
    let mut pruned = with_lines(&case, kept.into_iter().rev());
    for call in &mut pruned.calls {
        call.dims.retain(|(name, _)| used.contains(&**name));
        call.plain.retain(|name| used.contains(&**name));
    }
    pruned
}

fn fewer_calls(case: &Case) -> Vec<Case> {
    let without = |dropped: usize| {
        let mut case = case.clone();
        case.calls.remove(dropped);
        case
    };
    (0..case.calls.len()).filter(|_| case.calls.len() > 1).map(without).collect()
}

/// One node as the only output, or one output or store less.
fn fewer_results(case: &Case) -> Vec<Case> {
    let outputs = case.graph.lines().filter_map(node).map(|(name, _)| with_output(case, name));
    let results = case.graph.lines().filter(|line| node(line).is_none());
    outputs.chain(results.map(|line| with_line(case, line, ""))).collect()
}

/// A node turned into an input, or skipped in favour of one of its operands.
fn fewer_nodes(case: &Case) -> Vec<Case> {
    let names: Vec<_> = case.graph.lines().filter_map(node).map(|(name, _)| name).collect();
    let mut simpler = Vec::new();
    for line in case.graph.lines().rev() {
        let Some((name, definition)) = node(line) else { continue };
        if !definition.starts_with("input ") {
            let input = type_of(case, name).map(|typed| format!("{name} = input {typed}"));
            simpler.extend(input.map(|input| with_line(case, line, &input)));
        }
        for operand in words(definition).skip(1).filter(|word| names.contains(word)) {
            let others = case.graph.lines().filter(|other| *other != line);
            simpler.push(with_lines(
                case,
                others.map(|other| replaced(other, name, operand, is_in_name)),
            ));
        }
    }
    simpler
}

/// The dtype and the shape of a node in the first call.
fn type_of(case: &Case, name: &str) -> Option<String> {
    let case = pruned(with_output(case, name));
    let oracle = case.oracle().ok()?;
    let shapes = oracle.shapes(&case.calls[0].dims()).ok()?;
    Some(format!("{}{:?}", oracle.targets()[0].dtype(), shapes.targets[0]))
}

/// One size made smaller wherever it stands. A reshape may leave its largest size open, to follow.
fn smaller_sizes(case: &Case) -> Vec<Case> {
    let numbers = |line: &str| -> Vec<usize> {
        let list = line.split_once('[').map_or("", |(_, list)| list);
        words(list).filter_map(|word| word.parse().ok()).collect()
    };
    let open = |line: &str| match numbers(line).into_iter().max() {
        Some(largest) if line.contains("= reshape(") && !line.contains("-1") => line
            .replacen(&format!("[{largest}"), "[-1", 1)
            .replacen(&format!(" {largest}"), " -1", 1),
        _ => line.into(),
    };
    let opened = with_lines(case, case.graph.lines().map(open));
    let dims = case.calls.iter().flat_map(|call| &call.dims).map(|(_, size)| *size);
    let sizes: BTreeSet<_> = case.graph.lines().flat_map(numbers).chain(dims).collect();
    let mut simpler = Vec::new();
    for &size in sizes.iter().rev().filter(|&&size| size > 1) {
        // 1, then ever smaller steps down from `size`.
        let steps = (1..=size.ilog2()).map(|halvings| size - (size >> halvings));
        for smaller in BTreeSet::from_iter(steps.chain([1, 2]).filter(|&smaller| smaller < size)) {
            for case in [case].into_iter().chain((opened != *case).then_some(&opened)) {
                let graph =
                    replaced(&case.graph, &size.to_string(), &smaller.to_string(), is_in_number);
                let mut case = Case { graph, ..case.clone() };
                let dims = case.calls.iter_mut().flat_map(|call| &mut call.dims);
                dims.filter(|(_, dim)| *dim == size).for_each(|(_, dim)| *dim = smaller);
                simpler.push(case);
            }
        }
    }
    simpler
}

/// The case with each of its calls in turn replaced by each of that call's `variants`.
fn vary_calls(case: &Case, variants: impl Fn(&Call) -> Vec<Call>) -> Vec<Case> {
    let with = |number: usize, call| {
        let mut case = case.clone();
        case.calls[number] = call;
        case
    };
    let calls = case.calls.iter().enumerate();
    calls
        .flat_map(|(at, call)| variants(call).into_iter().map(move |call| with(at, call)))
        .collect()
}

fn plainer_calls(case: &Case) -> Vec<Case> {
    let fewer = [1, 2].into_iter().filter(|_| case.threads != 1);
    let calls = vary_calls(case, |call| {
        vec![
            Call { form: Form::Run, ..call.clone() },
            Call { values: Values::Moderate, ..call.clone() },
        ]
    });
    fewer.map(|threads| Case { threads, ..case.clone() }).chain(calls).collect()
}

/// One quirk less, or one more tensor row-major.
fn plainer_layouts(case: &Case) -> Vec<Case> {
    let Ok(oracle) = case.oracle() else { return Vec::new() };
    vary_calls(case, |call| {
        let without = |dropped| {
            let quirks = call.quirks.iter().copied().filter(|quirk| quirk != dropped).collect();
            Call { quirks, ..call.clone() }
        };
        let names = oracle.inputs().iter().chain(oracle.targets()).map(|port| port.name().into());
        let plain = |name| Call { plain: [&call.plain[..], &[name]].concat(), ..call.clone() };
        let odd = names.filter(|name| !call.plain.contains(name));
        call.quirks.iter().map(without).chain(odd.map(plain)).collect()
    })
}
