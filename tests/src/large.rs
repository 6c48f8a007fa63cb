//! Graphs that grow with a number `n`, each in another direction. All their ops are exact.

/// One way in which a graph can be large.
pub struct Family {
    /// What `n` counts.
    pub name: &'static str,
    /// An `n` beyond what users bring.
    pub large: usize,
    /// The graph for an `n`.
    pub text: fn(usize) -> String,
}

/// Every family.
pub const FAMILIES: [Family; 11] = [
    Family { name: "nodes in a chain", large: 20_000, text: chain },
    Family { name: "inputs of a sum", large: 650, text: sum },
    Family { name: "inputs of a concat", large: 650, text: concat },
    Family { name: "scalars", large: 10_000, text: scalars },
    Family { name: "outputs along a chain", large: 650, text: outputs },
    Family { name: "inputs updated in place", large: 650, text: updates },
    Family { name: "stores to one input", large: 650, text: stores },
    Family { name: "stencils of three shifted slices", large: 200, text: stencils },
    Family { name: "stencils on two axes", large: 200, text: plane_stencils },
    Family { name: "permutes at rank 10", large: 200, text: permutes },
    Family { name: "reshapes that conflict", large: 2_000, text: conflicts },
];

/// `step` once for each number below `n`. In it `#` is the number, and `@` the next one.
fn repeat(n: usize, step: &str) -> String {
    let one = |k: usize| step.replace('#', &k.to_string()).replace('@', &(k + 1).to_string());
    (0..n).map(|k| one(k) + "\n").collect()
}

/// `n` steps from the input `v0`, each of which makes `v@` of `v#`.
fn stack(input: &str, n: usize, step: &str) -> String {
    format!("v0 = input {input}\n{}output v{n}", repeat(n, step))
}

fn chain(n: usize) -> String {
    stack("f32[37]", n / 4, "a# = add(v#, #.5)\nb# = abs(a#)\nc# = sqrt(b#)\nv@ = sub(c#, v#)")
}

fn sum(n: usize) -> String {
    stack("i32[37]", n - 1, "x# = input i32[37]\nv@ = add(v#, x#)")
}

fn concat(n: usize) -> String {
    let inputs = repeat(n, "x# = input f32[3, 5]");
    let names = repeat(n, "x#,").replace('\n', " ");
    format!("{inputs}all = concat({names}axis=1)\ny = neg(all)\noutput y")
}

fn scalars(n: usize) -> String {
    stack("i64[37]", n, "k# = input i64[]\nv@ = xor(v#, k#)")
}

fn outputs(n: usize) -> String {
    format!("v0 = input i32[37]\n{}", repeat(n, "v@ = mul(v#, 3)\noutput v@"))
}

fn updates(n: usize) -> String {
    repeat(n, "w# = input f32[37]\ng# = input f32[37]\nnew# = fma(g#, -0.5, w#)\nstore(w#, new#)")
}

fn stores(n: usize) -> String {
    let step = "row# = slice(x, axis=0, start=#, stop=@)\nnew# = add(row#, #)\nstore(row#, new#)";
    format!("x = input f32[{n}, 9]\n{}", repeat(n, step))
}

fn stencils(n: usize) -> String {
    let step = "a# = slice(v#, axis=0, stop=-2)\nb# = slice(v#, axis=0, start=1, stop=-1)
        c# = slice(v#, axis=0, start=2)\nd# = sub(a#, b#)\nv@ = add(d#, c#)";
    stack(&format!("i32[{}]", 2 * n + 99), n, step)
}

fn plane_stencils(n: usize) -> String {
    let step = "a# = slice(v#, axis=0, stop=-1)\nb# = slice(v#, axis=0, start=1)\nc# = add(a#, b#)
        d# = slice(c#, axis=1, stop=-1)\ne# = slice(c#, axis=1, start=1)\nv@ = sub(d#, e#)";
    stack(&format!("i32[{0}, {0}]", n + 9), n, step)
}

fn permutes(n: usize) -> String {
    let step = "p# = permute(v#, axes=[2, 3, 4, 9, 8, 7, 0, 1, 6, 5])\nf# = flip(p#, axis=3)
        m# = amax(f#, axis=6)\ns# = sub(f#, m#)\nv@ = add(s#, v#)";
    stack("i16[2, 3, 2, 3, 2, 3, 2, 3, 2, 3]", n, step)
}

fn conflicts(n: usize) -> String {
    stack(
        "f32[14, 9]",
        n,
        "p# = permute(v#, axes=[1, 0])\nq# = neg(p#)\nv@ = reshape(q#, shape=[14, 9])",
    )
}
