//! Flex tensors as inputs, results and targets, against burn's own reading of them.

mod released_0_1;

use burn_backend::{BoolStore, Bytes, DType as BurnDType, Shape, TensorData};
use burn_flex::{Flex, FlexTensor, Layout};
use burn_tensor::{Device, Tensor, activation::silu};
use stridefuse::{DType, ErrorKind, Graph, Program, View};
use stridefuse_burn::{eval, eval_updating, view, view_mut};

const DTYPES: [(&str, BurnDType); 14] = [
    ("f16", BurnDType::F16),
    ("bf16", BurnDType::BF16),
    ("f32", BurnDType::F32),
    ("f64", BurnDType::F64),
    ("i8", BurnDType::I8),
    ("i16", BurnDType::I16),
    ("i32", BurnDType::I32),
    ("i64", BurnDType::I64),
    ("u8", BurnDType::U8),
    ("u16", BurnDType::U16),
    ("u32", BurnDType::U32),
    ("u64", BurnDType::U64),
    ("bool", BurnDType::Bool(BoolStore::Native)),
    ("bool", BurnDType::Bool(BoolStore::U8)),
];

fn compile(text: &str) -> Program {
    Graph::parse(text).unwrap().compile().unwrap()
}

/// Stores its first input into its second.
fn assign(dtype: &str) -> Program {
    let text = format!("x = input {dtype}[a, b]\ny = input {dtype}[a, b]\nstore(y, x)");
    compile(&text)
}

fn layout(shape: &[usize], strides: &[isize], offset: usize) -> Layout {
    Layout::new(Shape::from(shape.to_vec()), strides.to_vec(), offset)
}

/// Shape [3, 4] in 48 elements: in order, transposed, flipped, stepped, and expanded.
fn layouts() -> [Layout; 6] {
    [([4, 1], 0), ([1, 3], 5), ([-4, 1], 8), ([-1, -9], 47), ([16, 2], 1), ([0, -1], 20)]
        .map(|(strides, offset)| layout(&[3, 4], &strides, offset))
}

/// 48 elements, none of them a NaN.
fn filled(dtype: BurnDType, layout: Layout, salt: usize) -> FlexTensor {
    let byte = |index: usize| (index * 7 + salt) % 61 % if dtype.is_bool() { 2 } else { 61 };
    let bytes = (0..48 * dtype.size()).map(|index| byte(index) as u8).collect();
    FlexTensor::new(Bytes::from_bytes_vec(bytes), layout, dtype)
}

/// The elements in logical order, as burn reads them.
fn elements(tensor: &FlexTensor) -> Vec<u8> {
    tensor.to_contiguous().bytes().to_vec()
}

fn floats(values: &[f32], shape: &[usize]) -> FlexTensor {
    FlexTensor::from_data(TensorData::new(values.to_vec(), shape.to_vec()))
}

#[test]
fn every_dtype_and_layout_is_an_input_and_gives_a_new_tensor() {
    // burn has no 8-bit floats.
    let mut shared = DType::ALL.iter().filter(|dtype| !dtype.name().starts_with("f8"));
    assert!(shared.all(|dtype| DTYPES.iter().any(|(name, _)| dtype.name() == *name)));
    for (name, dtype) in DTYPES {
        let program = compile(&format!("x = input {name}[a, b]\ny = flip(x, axis=1)\noutput y"));
        for layout in layouts() {
            let x = filled(dtype, layout.clone(), 0);
            let y = eval(&program, &[view(&x).unwrap()]).unwrap().remove(0);
            let native = if dtype.is_bool() { BurnDType::Bool(BoolStore::Native) } else { dtype };
            assert_eq!((y.dtype(), y.is_unique()), (native, true));
            assert_eq!(y.layout(), &Layout::contiguous(Shape::new([3, 4])));
            assert_eq!(y.bytes(), elements(&x.with_layout(layout.flip(&[1]))), "{name} {layout:?}");
        }
    }
}

#[test]
fn a_tensor_with_its_own_buffer_is_written_where_it_is() {
    for (name, dtype) in DTYPES {
        let program = assign(name);
        let x = filled(dtype, layouts()[0].clone(), 0);
        for layout in &layouts()[..5] {
            let mut y = filled(dtype, layout.clone(), 3);
            let address = y.bytes().as_ptr();
            let mut expected = y.bytes().to_vec();
            for (index, element) in elements(&x).chunks(dtype.size()).enumerate() {
                let start = layout.index(&[index / 4, index % 4]) * dtype.size();
                expected[start..][..dtype.size()].copy_from_slice(element);
            }
            program.run(&[view(&x).unwrap()], &mut [view_mut(&mut y).unwrap()]).unwrap();
            assert_eq!((y.bytes().as_ptr(), y.layout()), (address, layout));
            assert_eq!(y.bytes(), expected, "{name} {layout:?}");
        }
    }
}

#[test]
fn a_shared_tensor_gets_one_copy_of_its_own_elements_and_clones_stay() {
    for (name, dtype) in DTYPES {
        let program = assign(name);
        let x = filled(dtype, layouts()[0].clone(), 0);
        let whole = filled(dtype, layouts()[1].clone(), 3).to_contiguous();
        for mut y in layouts().map(|layout| filled(dtype, layout, 3)).into_iter().chain([whole]) {
            let clone = y.clone();
            let before = y.bytes().to_vec();
            view_mut(&mut y).unwrap();
            assert_eq!((y.bytes(), y.dtype()), (&elements(&clone)[..], dtype));

            let address = y.bytes().as_ptr();
            program.run(&[view(&x).unwrap()], &mut [view_mut(&mut y).unwrap()]).unwrap();
            assert_eq!((y.bytes(), y.bytes().as_ptr()), (&elements(&x)[..], address));
            assert_eq!(clone.bytes(), before);
        }
    }
}

#[test]
fn an_expanded_target_gets_an_element_for_each_index() {
    let mut y = floats(&[0.0; 2], &[2]).with_layout(layout(&[2, 2], &[0, 1], 0));
    let x = floats(&[1.0, 2.0, 3.0, 4.0], &[2, 2]);
    assign("f32").run(&[view(&x).unwrap()], &mut [view_mut(&mut y).unwrap()]).unwrap();
    assert_eq!(y.storage::<f32>(), [1.0, 2.0, 3.0, 4.0]);
}

#[test]
fn bytes_shared_below_the_tensor_are_not_written_through() {
    let bytes = Bytes::from_elems(vec![0.0f32; 2]).shared();
    let mut y = FlexTensor::new(bytes.clone(), layout(&[1, 2], &[2, 1], 0), BurnDType::F32);
    let x = floats(&[1.0, 2.0], &[1, 2]);
    assign("f32").run(&[view(&x).unwrap()], &mut [view_mut(&mut y).unwrap()]).unwrap();
    assert_eq!((y.storage::<f32>(), &bytes[..]), (&[1.0, 2.0][..], &[0; 8][..]));
}

#[test]
fn a_view_of_the_target_may_be_the_input() {
    let mut y = floats(&[1.0, 2.0, 3.0, 4.0], &[2, 2]);
    let x = y.clone().with_layout(y.layout().transpose(0, 1));
    assign("f32").run(&[view(&x).unwrap()], &mut [view_mut(&mut y).unwrap()]).unwrap();
    assert_eq!(y.storage::<f32>(), [1.0, 3.0, 2.0, 4.0]);
}

#[test]
fn a_call_gives_results_and_grows_a_cache() {
    let graph = Graph::new();
    let keys = graph.input::<f32>("keys", ("tokens", 2));
    graph.store_at(graph.input::<f32>("cache", (3, 2)), 0, graph.scalar::<u32>("position"), keys);
    graph.output("doubled", keys * 2.0);
    graph.output("whole", keys.cast(DType::I64));
    let program = graph.compile().unwrap();

    let mut cache = floats(&[0.0; 6], &[3, 2]);
    let mut append = |keys: &[f32], position: u32| {
        let keys = floats(keys, &[keys.len() / 2, 2]);
        let inputs = [view(&keys)?, View::scalar(&position)];
        eval_updating(&program, &inputs, &mut [view_mut(&mut cache)?])
    };
    let outputs = append(&[1.5, 2.5], 1).unwrap();
    assert_eq!(outputs[0].storage::<f32>(), [3.0, 5.0]);
    assert_eq!(outputs[1].storage::<i64>(), [1, 2]);
    assert_eq!(append(&[], 0).unwrap()[1].layout().shape(), &Shape::new([0, 2]));
    assert_eq!(append(&[9.0; 4], 2).unwrap_err().kind(), ErrorKind::Index);
    assert_eq!(cache.storage::<f32>(), [0.0, 0.0, 1.5, 2.5, 0.0, 0.0]);
}

#[test]
fn malformed_tensors_are_refused_without_a_panic() {
    let two = layout(&[2], &[1], 0);
    let bool = BurnDType::Bool(BoolStore::Native);
    let zeros = |count| Bytes::from_bytes_vec(vec![0; count]);
    for (bytes, layout, dtype, kind) in [
        (zeros(8), two.clone(), BurnDType::Flex32, ErrorKind::DType),
        (zeros(8), two.clone(), BurnDType::Bool(BoolStore::U32), ErrorKind::DType),
        (Bytes::from_bytes_vec(vec![1, 2]), two.clone(), bool, ErrorKind::DType),
        (zeros(1), two.clone(), bool, ErrorKind::Layout),
        (zeros(4), two.clone(), BurnDType::F32, ErrorKind::Layout),
        (zeros(9), two.clone(), BurnDType::F32, ErrorKind::Layout),
        (zeros(9).shared().view(1, 9).unwrap(), two, BurnDType::F32, ErrorKind::Layout),
        (zeros(8), layout(&[2], &[-1], 0), BurnDType::F32, ErrorKind::Layout),
    ] {
        let mut tensor = FlexTensor::new(bytes, layout, dtype);
        let clone = tensor.clone();
        assert_eq!(view(&clone).unwrap_err().kind(), kind, "{tensor:?}");
        assert_eq!(view_mut(&mut tensor).unwrap_err().kind(), kind, "{clone:?}");
        assert!(!tensor.is_unique());
    }
}

#[test]
fn a_misfit_or_an_output_too_large_for_memory_is_an_error() {
    let program = compile("x = input f32[n]\ny = neg(x)\noutput y");
    let kind = |x: FlexTensor| eval(&program, &[view(&x).unwrap()]).unwrap_err().kind();
    assert_eq!(kind(floats(&[0.0], &[1, 1])), ErrorKind::Shape);
    let huge = floats(&[0.0], &[1]).with_layout(layout(&[1 << 56], &[0], 0));
    assert_eq!(kind(huge), ErrorKind::Memory);
}

#[test]
fn burn_tensors_go_in_and_come_back_without_a_copy() {
    let values: Vec<f32> = (0..60).map(|index| index as f32 / 8.0 - 4.0).collect();
    let address = values.as_ptr().cast();
    let both = Tensor::<2>::from_data(TensorData::new(values, [6, 10]), &Device::flex());
    let gate = both.clone().narrow(1, 0, 5).flip([0]).transpose();
    let up = both.narrow(1, 5, 5).transpose();
    let expected = silu(gate.clone()) * up.clone();

    let [gate, up] = [gate, up].map(|tensor| tensor.try_into_primitive::<Flex>().unwrap());
    assert_eq!((gate.bytes().as_ptr(), gate.layout().strides()), (address, &[1, -10][..]));
    let program =
        compile("g = input f32[a, b]\nu = input f32[a, b]\ns = silu(g)\ny = mul(s, u)\noutput y");
    let y = eval(&program, &[view(&gate).unwrap(), view(&up).unwrap()]).unwrap().remove(0);

    let address = y.bytes().as_ptr();
    let y = Tensor::<2>::from_primitive::<Flex>(y);
    let error: f32 = (y.clone() - expected).abs().max().into_scalar();
    assert!(error < 1e-5, "{error}");
    assert_eq!(y.try_into_primitive::<Flex>().unwrap().bytes().as_ptr(), address);
}
