//! The text form: what it reads, what it prints and what it refuses.

use stridefuse_ir::op::{BinaryOp, ReduceOp, UnaryOp};
use stridefuse_ir::text::parse;
use stridefuse_ir::{Argument, DType, ErrorKind, Graph, Op, Origin, limits};

const HERE: Origin = Origin::Text { line: 1, column: 1 };

/// Every op with attributes and every store, as the printer writes them.
const EVERYTHING: &str = "\
x = input bf16[tokens, 8]
cos = input f32[tokens, 2]
as = input i32[tokens]
input = input i64[]
store = input bf16[64, 8]
c = constant(1.5, dtype=f64)
payload = constant(bits=0x7fc00001, dtype=f32)
output = gt(x, -0.0)
a = select(output, x, -inf)
b = fma(a, 1e-5, nan)
d = clamp(b, -nan, 0.1)
e = leaky_relu(d)
f = leaky_relu(e, slope=-0)
g = cast(f, to=u8)
h = reshape(g, shape=[2*tokens, -1])
i = permute(h, axes=[-1, 0])
j = flip(i, axis=0)
k = broadcast(j, shape=[3, 4, 2*tokens])
l = slice(k, axis=1, start=-1, stop=0, step=-2)
m = concat(l, l, l)
n = concat(m, axis=0)
o = iota(length=tokens)
p = iota(length=3, dtype=f16)
q = gather(p, 2)
r = softmax(x, axis=0)
s = rms_norm(r, 1.0)
t = layer_norm(s, x, 0.0, eps=1e-6)
u = rope(t, cos, cos, pairing=interleaved, start=4, inverse=true)
v = rope_at(u, as, pairing=half)
w = rope_at(v, 7, pairing=half, dim=4, attention_factor=1.25, angles=f32, base=500000)
größe.0 = broadcast(o, shape=[2, tokens])
y = rope_at(w, größe.0, pairing=half, sections=[1, 1], section_order=interleaved, frequencies=[1, 0.01])
store(x, 0.0)
store(store, y, axis=0, offset=input)
store(store, y, axis=0, offset=3)
store(store, y, axis=-2, rows=as)
z = y
output y, z, x, output
";

fn assert_prints_as_written(text: &str) {
    assert_eq!(parse(text).unwrap().to_string(), text);
}

#[test]
fn every_op_and_store_prints_as_written() {
    assert_prints_as_written(EVERYTHING);
    let ops = (UnaryOp::ALL.iter().map(|&op| (Op::Unary(op), "x")))
        .chain(BinaryOp::ALL.iter().map(|&op| (Op::Binary(op), "x, x")))
        .chain(ReduceOp::ALL.iter().map(|&op| {
            (Op::Reduce(op, [stridefuse_ir::Axis(0)].into_iter().collect()), "x, axis=0")
        }));
    for (op, arguments) in ops {
        let dtype = if op.domain().contains(DType::F32) { "f32" } else { "i8" };
        let name = op.name();
        assert_prints_as_written(&format!(
            "x = input {dtype}[n]\n{name} = {name}({arguments})\noutput {name}\n"
        ));
    }
}

#[test]
fn constants_come_back_bit_for_bit() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..4000 {
        let dtype = *random.choice(DType::ALL).unwrap();
        if !BinaryOp::Min.domain().contains(dtype) {
            continue;
        }
        let mut constant = || match dtype.integer_range() {
            Some((low, high)) => random.i128(low..=high) as u64,
            // Half of them have every bit of the exponent set.
            None if dtype == DType::F64 => random.u64(..) | (random.u64(..2) * (0x7ff << 52)),
            None => (random.u32(..) | (random.u32(..2) * (0xff << 23))).into(),
        };
        let constants = [Op::Constant(dtype, constant()), Op::Constant(dtype, constant())];
        let mut graph = Graph::default();
        let operands =
            constants.clone().map(|op| Argument::Node(graph.add(op, &[], None, HERE).unwrap()));
        let least = graph.add(Op::Binary(BinaryOp::Min), &operands, None, HERE).unwrap();
        let cast = graph.add(Op::Cast(DType::F16), &operands[1..], None, HERE).unwrap();
        graph.add_output("least", least).unwrap();
        graph.add_output("cast", cast).unwrap();

        let again = parse(&graph.to_string()).unwrap();
        let found = again.outputs().iter().flat_map(|output| &again[output.node].operands);
        let found: Vec<_> = found.map(|&id| &again[id].op).collect();
        assert_eq!(found, [&constants[0], &constants[1], &constants[1]], "{graph}");
        assert_eq!(again.to_string(), graph.to_string());
    }
}

#[test]
fn printed_names_are_unique() {
    let mut graph = Graph::default();
    let mut last =
        graph.add(Op::Input(DType::F32, [].into_iter().collect()), &[], Some("t1"), HERE);
    for name in [None, Some("y"), Some("t1"), Some("a"), Some("a"), Some("a_1"), Some("b")] {
        last = graph.add(Op::Unary(UnaryOp::Neg), &[Argument::Node(last.unwrap())], name, HERE);
    }
    graph.add_output("y", last.unwrap()).unwrap();
    let expected = "t1 = input f32[]\nt2 = neg(t1)\ny_1 = neg(t2)\nt1_1 = neg(y_1)\na = neg(t1_1)\n\
                    a_2 = neg(a)\na_1 = neg(a_2)\nb = neg(a_1)\ny = b\noutput y\n";
    assert_eq!(graph.to_string(), expected);
    assert_prints_as_written(expected);
}

#[test]
fn files_as_people_save_them_read_like_clean_ones() {
    let clean = "x = input f32[n, 100]\ny = rope_at(x, 3, pairing=half)\noutput y\n";
    let saved = "\u{feff}# Größe ✓\r\n\r\n\tx\t=\tinput f32 [ n , 1e2, ]  # x\r\n \r\n\
                 y=rope_at(x,3.0,base=1e4,pairing=half,start=0)\r\noutput y";
    for text in [saved, &saved.replace("\r\n", "\r"), &saved.replace("# x\r\n \r\n", "# x\r")] {
        assert_eq!(parse(text).unwrap().to_string(), clean);
    }
}

#[test]
fn faults_have_a_line_and_a_column() {
    for (line, column, message) in [
        ("y = sofmax(x)", 5, "the nearest is `softmax`"),
        ("é = neg(z)", 9, "an earlier line defines, found `z`"),
        ("x = neg(x)", 1, "`x` again"),
        ("y = neg(x, axis=0)", 12, "no attributes"),
        ("y = sum(x, dim=0)", 12, "one of the attributes [axis, axes]"),
        ("y = sum(x, axis=0, axis=0)", 20, "`axis` again"),
        ("y = sum(axis=0, x)", 17, "operands come before"),
        ("y = sum(x, axis=0.5)", 17, "a whole number"),
        ("y = sum(x, axis=0 1)", 19, "`,` or `)`"),
        ("y = neg(x", 10, "the end of the line"),
        ("y = neg(x) x", 12, "expected the end of the line"),
        ("y = neg(abs(x))", 9, "a line of its own"),
        ("y = add(x, 1.2.3)", 12, "`1.2.3`"),
        ("y = add(x)", 5, "2 operand"),
        ("y = 2", 5, "constant("),
        ("nan = neg(x)", 1, "a name"),
        ("y = input f8[2]", 11, "bf16"),
        ("y = input f32[-1]", 15, "a size"),
        ("y = reshape(x, shape=[2, 2)", 27, "`]`"),
        ("y = rope(x, x, x)", 5, "`pairing`"),
        ("y = rope_at(x, 0, pairing=half, base=2, frequencies=[1])", 5, "both"),
        ("y = rope_at(x, 0, pairing=half, section_order=chunked)", 5, "`sections`"),
        ("y = constant(300, dtype=u8)", 5, "u8 can hold"),
        ("y = constant(bits=0x100, dtype=u8)", 5, "the bits of one u8"),
        ("y = constant(x, dtype=u8)", 5, "one literal"),
        ("store(x, x, axis=0)", 1, "`offset`"),
        ("format 2", 8, "a later release"),
        ("store(x)", 1, "a value"),
        ("output x, x", 11, "`x` again"),
        ("y = neg(x)", 11, "an `output` or a `store`"),
    ] {
        let error = parse(&format!("x = input f32[4]\n{line}\n")).unwrap_err();
        assert_eq!(error.origin(), Some(Origin::Text { line: 2, column }), "{line}: {error}");
        assert!(error.to_string().contains(message), "{line}: {error}");
    }
}

#[test]
fn limits_apply() {
    for text in [
        " ".repeat(limits::TEXT_BYTES + 1),
        format!("x = input f32[{}]", "1,".repeat(limits::RANK + 1)),
        "x = input f32[4294967296, 4294967296]".into(),
        format!("x = iota(length={}n)", "n*".repeat(limits::RANK)),
        format!("x = iota(length={})", "n".repeat(limits::NAME_BYTES + 1)),
        format!("x = input f32[]\n{}", "store(x,x)\n".repeat(limits::NODES)),
        format!("x = input f32[1]\ny = concat({})", "x,".repeat(limits::OPERANDS + 1)),
        format!("x = concat({})", "1,".repeat(limits::LIST_ITEMS + 1)),
    ] {
        assert_eq!(parse(&text).unwrap_err().kind(), ErrorKind::Limit);
    }
}

#[test]
fn damaged_text_is_refused_or_prints_stably() {
    let mut random = fastrand::Rng::with_seed(2);
    let pieces =
        ["", "-", "0", "9223372036854775807", ",", "[", ")", "é", "*", "=", "\n", "e", "\0"];
    for _ in 0..3000 {
        let mut text = EVERYTHING.to_string();
        let start = text.floor_char_boundary(random.usize(..text.len()));
        let end = text.ceil_char_boundary(start + random.usize(..3));
        text.replace_range(start..end, random.choice(pieces).unwrap());
        match parse(&text) {
            Ok(graph) => assert_prints_as_written(&graph.to_string()),
            Err(error) => assert!(error.origin().is_some(), "{error}"),
        }
    }
}

#[test]
fn any_name_prints_and_parses_back() {
    let mut random = fastrand::Rng::with_seed(3);
    let pieces =
        ["a", "é", "0", ".", "\"", "\\", "#", " ", "\t", ",", ")", "]", "=", "*", "?", "nan", "-"];
    for _ in 0..2000 {
        let [x, y, size] = [(); 3].map(|()| {
            (0..random.usize(..4)).map(|_| random.choice(pieces).unwrap()).collect::<String>()
        });
        let mut graph = Graph::default();
        let dim = stridefuse_ir::Dim::named(&size);
        let input = Op::Input(stridefuse_ir::DType::F32, [dim.clone()].into_iter().collect());
        let input = graph.add(input, &[], Some(&x), HERE).unwrap();
        let reshape = Op::Reshape([dim, stridefuse_ir::Dim::Unknown].into_iter().collect());
        let node = graph.add(reshape, &[Argument::Node(input)], Some(&x), HERE).unwrap();
        if graph.add_output(&y, node).is_ok() {
            let text = graph.to_string();
            let back = parse(&text).unwrap_or_else(|error| panic!("{error}\n{text}"));
            let first = &back[back.inputs()[0]];
            assert_eq!((first.name.as_deref(), &first.shape), (Some(&*x), &graph[input].shape));
            assert_eq!(*back.outputs()[0].name, *y);
            assert_eq!(back[back.outputs()[0].node].op, graph[node].op, "{text}");
        }
    }
}

#[test]
fn faults_in_quotes_are_named() {
    for (line, message) in [
        (r#""y = neg(x)"#, "a name with a closing"),
        (r#""y\" = neg(x)"#, "a name with a closing"),
        (r#""a\n" = neg(x)"#, "whose only escapes"),
        (r#"y = "neg"(x)"#, "a line of its own"),
        (r#""output" x"#, "`=` after `output`"),
        ("0.weight = neg(x)", "double quotes"),
        ("lora-A = neg(x)", "double quotes"),
    ] {
        let error = parse(&format!("x = input f32[]\n{line}\noutput x")).unwrap_err();
        assert!(error.to_string().contains(message), "{line}: {error}");
    }
}
