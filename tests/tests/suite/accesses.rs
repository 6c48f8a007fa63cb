//! Each class of stride, on each side of a kernel, with every length of tail.

use fastrand::Rng;
use stridefuse::{Backend, DType, Layout};
use stridefuse_tests::{Placed, assert_same_bits, compile_for, jits, random_tensor};

#[test]
fn every_stride_class_loads_and_stores() {
    let rng = &mut Rng::with_seed(0);
    let line =
        |length: usize, stride: isize| Layout::new(&[length], &[stride], 3 * length).unwrap();
    for dtype in [DType::F32, DType::F16, DType::BF16] {
        let text = format!("a = input {dtype}[n]\nb = input {dtype}[n]\ny = sub(a, b)\noutput y");
        let oracle = compile_for(&text, Backend::Interpreter);
        for program in jits().map(|jit| compile_for(&text, jit)) {
            for length in (0..=35).chain([63, 64, 65, 129]) {
                let [a, b] = [(); 2].map(|()| random_tensor(dtype, &[length], rng));
                for (read, write) in [1, -1, 0, 2, -2, 3]
                    .into_iter()
                    .flat_map(|read| [1, -1, 2, -3].map(|write| (read, write)))
                {
                    let a = Placed::new(&a, line(length, read));
                    let inputs = [a.view(), b.view()];
                    let mut y = Placed::blank(dtype, line(length, write));
                    program.run(&inputs, &mut [y.view_mut()]).unwrap();
                    println!("{:?}, {dtype}[{length}], {read} to {write}", program.backend());
                    assert_same_bits(&[y.read()], &oracle.eval(&inputs).unwrap());
                }
            }
        }
    }
}
