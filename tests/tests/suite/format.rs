//! Stored `.sf` files open, print and compute as they did in the first release.

use std::fs;
use std::path::Path;
use stridefuse::{Backend, DType, Graph, Options, Port, Program, Tensor, bf16, f16};
use stridefuse_tests::{backends, compile_for, views};

fn counting(dtype: DType, shape: &[usize]) -> Tensor {
    let count: usize = shape.iter().product();
    let text = format!(
        "i = iota(length={count}, dtype={dtype})\nj = add(i, 1)\n\
         y = reshape(j, shape={shape:?})\noutput y"
    );
    compile_for(&text, Backend::Interpreter).eval(&[]).unwrap().remove(0)
}

fn results(program: &Program) -> Vec<Tensor> {
    let shapes = program.shapes(&[]).unwrap();
    let input = |(port, shape): (&Port, &Vec<usize>)| counting(port.dtype(), shape);
    let target = |(port, shape): (&Port, &Vec<usize>)| match port.is_updated() {
        true => counting(port.dtype(), shape),
        false => Tensor::zeros(port.dtype(), shape).unwrap(),
    };
    let inputs: Vec<_> = program.inputs().iter().zip(&shapes.inputs).map(input).collect();
    let mut targets: Vec<_> = program.targets().iter().zip(&shapes.targets).map(target).collect();
    let mut lent: Vec<_> = targets.iter_mut().map(Tensor::view_mut).collect();
    program.run(&views(&inputs), &mut lent).unwrap();
    drop(lent);
    targets
}

fn elements(tensor: &Tensor) -> Vec<String> {
    let dtype = tensor.dtype();
    let size = tensor.dtype().size();
    let show = |bytes: &[u8]| {
        let bits = bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
        let spare = 64 - 8 * size;
        match dtype {
            DType::F16 => format!("{:?}", f16::from_bits(bits as u16).to_f64()),
            DType::BF16 => format!("{:?}", bf16::from_bits(bits as u16).to_f64()),
            DType::F32 => format!("{:?}", f32::from_bits(bits as u32)),
            DType::F64 => format!("{:?}", f64::from_bits(bits)),
            _ if dtype.name().starts_with('i') => ((bits << spare) as i64 >> spare).to_string(),
            _ => bits.to_string(),
        }
    };
    tensor.as_bytes().chunks(size).map(show).collect()
}

/// A later release may round a function differently, within its documented accuracy.
fn agrees(dtype: DType, found: &str, recorded: &str) -> bool {
    let share = match dtype {
        DType::F32 => 2e-5,
        DType::F64 => 1e-15,
        _ => return found == recorded,
    };
    let (a, b): (f64, f64) = (found.parse().unwrap(), recorded.parse().unwrap());
    found == recorded || (a - b).abs() < share * b.abs()
}

#[test]
fn files_of_format_1_mean_what_they_did() {
    let cases = Path::new(env!("CARGO_MANIFEST_DIR")).join("cases");
    let folders =
        ["format-1", "format-1-products"].map(|name| fs::read_dir(cases.join(name)).unwrap());
    let paths = folders.into_iter().flatten().map(|entry| entry.unwrap().path());
    let paths: Vec<_> = paths.filter(|path| path.extension() == Some("sf".as_ref())).collect();
    assert!(paths.len() >= 8);
    for path in paths {
        let read = |extension| fs::read_to_string(path.with_extension(extension)).unwrap();
        let graph = Graph::parse(&read("sf"));
        let printed = read("printed");
        let values = read("values");
        let graph = graph.unwrap_or_else(|error| panic!("{path:?}: {error}"));
        assert_eq!(graph.to_string(), printed, "{path:?}");
        assert_eq!(Graph::parse(&printed).unwrap().to_string(), printed, "{path:?}");

        for backend in backends() {
            let options = Options::new().backend(backend);
            let has_n = printed.contains("n]") || printed.contains("[n,");
            let options = if has_n { options.dim("n", 4) } else { options };
            let program = graph.compile_with(options).unwrap();
            assert_eq!(program.targets().len(), values.lines().count(), "{path:?}");
            let found = program.targets().iter().zip(results(&program));
            for ((port, tensor), line) in found.zip(values.lines()) {
                let dtype = tensor.dtype();
                let elements = elements(&tensor);
                let head = format!("{} {dtype}{:?}:", port.name(), tensor.shape());
                let recorded = line.strip_prefix(&head).unwrap_or("").split_whitespace();
                assert!(
                    line.starts_with(&head)
                        && recorded.clone().count() == elements.len()
                        && elements.iter().zip(recorded).all(|(a, b)| agrees(dtype, a, b)),
                    "{path:?} on {backend}: {head} {elements:?}, not {line}"
                );
            }
        }
    }
}
