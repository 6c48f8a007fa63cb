//! Times the `f32` functions on one thread and in cache, beside Rust's std and PyTorch.

use crate::{Function, Outcome};
use std::hint::black_box;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Instant;
use stridefuse::{Backend, DType, View, ViewMut};

/// Long enough to hide PyTorch's dispatch, and short enough for the L2 cache.
const LENGTH: usize = 1 << 15;
/// The sides take turns, so that a busy spell of the machine hits all alike.
const ROUNDS: usize = 10;
const CALLS: usize = 8;

/// Nanoseconds per element in the fastest call.
#[derive(Clone, Copy, Debug)]
pub struct Times {
    /// Through `Program::run`.
    pub own: f64,
    /// A loop over std's function, or the usual formula in std's functions. std has no `erf`.
    pub std: Option<f64>,
    /// The eager op, with `out=`.
    pub torch: Option<f64>,
}

/// A Python process that runs `torch_peer.py`.
pub struct Torch(Child);

impl Torch {
    /// Starts it in this interpreter.
    pub fn start(python: &Path) -> Outcome<Self> {
        let mut command = Command::new(python);
        command
            .args(["-c", include_str!("../torch_peer.py")])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        Ok(Self(
            command.spawn().map_err(|error| format!("cannot run {}: {error}", python.display()))?,
        ))
    }

    fn time(&mut self, name: &str, operands: &[Vec<f32>; 2]) -> Outcome<f64> {
        let mut request = format!("{name} {LENGTH} {CALLS}\n").into_bytes();
        request.extend(operands.iter().flatten().flat_map(|x| x.to_ne_bytes()));
        let stopped = "the Python script stopped; does the interpreter have PyTorch?";
        self.0.stdin.as_mut().ok_or(stopped)?.write_all(&request).map_err(|_| stopped)?;
        let mut answer = String::new();
        BufReader::new(self.0.stdout.as_mut().ok_or(stopped)?).read_line(&mut answer)?;
        Ok(answer.trim().parse::<f64>().map_err(|_| stopped)? / LENGTH as f64)
    }
}

impl Drop for Torch {
    fn drop(&mut self) {
        // This closes its input, which ends it.
        let _ = self.0.wait();
    }
}

type Loop = fn(&[f32], &[f32], &mut [f32]);

fn std_loop(name: &str) -> Option<Loop> {
    macro_rules! loops {
        ($a:ident, $b:ident; $($method:ident)*; $($name:literal => $value:expr,)*) => {
            match name {
                $(stringify!($method) => loops!(@ $a, $b, $a.$method()),)*
                $($name => loops!(@ $a, $b, $value),)*
                _ => return None,
            }
        };
        (@ $a:ident, $b:ident, $value:expr) => {
            |a, b, out| out.iter_mut().zip(a).zip(b).for_each(|((y, &$a), $b)| *y = $value)
        };
    }
    Some(loops! {
        x, _second;
        exp exp2 log2 sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh recip sqrt;
        "expm1" => x.exp_m1(),
        "log" => x.ln(),
        "log1p" => x.ln_1p(),
        "rsqrt" => x.sqrt().recip(),
        "sigmoid" => 1.0 / (1.0 + (-x).exp()),
        "silu" => x / (1.0 + (-x).exp()),
        "softplus" => x.exp().ln_1p(),
        "gelu_tanh" => 0.5 * x * (1.0 + (0.797_884_6 * (x + 0.044715 * x * x * x)).tanh()),
        "pow" => x.powf(*_second),
        "atan2" => x.atan2(*_second),
    })
}

/// Uniform operands within the function's domain.
fn operands(name: &str) -> [Vec<f32>; 2] {
    let first = match name {
        "log" | "log2" | "log1p" | "sqrt" | "rsqrt" | "recip" | "pow" => (0.01, 10.0),
        "asin" | "acos" | "atanh" => (-0.99, 0.99),
        "acosh" => (1.0, 10.0),
        _ => (-5.0, 5.0),
    };
    let mut random = fastrand::Rng::with_seed(0);
    [first, (-5.0, 5.0)]
        .map(|(low, high)| (0..LENGTH).map(|_| low + (high - low) * random.f32()).collect())
}

fn fastest(mut call: impl FnMut() -> Outcome<()>) -> Outcome<f64> {
    (0..CALLS).try_fold(f64::INFINITY, |best, _| {
        let start = Instant::now();
        call()?;
        Ok(best.min(start.elapsed().as_nanos() as f64 / LENGTH as f64))
    })
}

/// Times one function.
pub fn time(
    function: &Function,
    backend: Backend,
    mut torch: Option<&mut Torch>,
) -> Outcome<Times> {
    let program = function.compile(DType::F32, backend)?;
    let (operands, mut out) = (operands(function.name), vec![0f32; LENGTH]);
    let [a, b] = &operands;
    let inputs = [View::new(a, &[LENGTH])?, View::new(b, &[LENGTH])?];
    let mut best = Times { own: f64::INFINITY, std: None, torch: None };
    let keep = |best: &mut Option<f64>, time: f64| *best = Some(time.min(best.unwrap_or(time)));
    for _ in 0..ROUNDS {
        let own = fastest(|| Ok(program.run(&inputs, &mut [ViewMut::new(&mut out, &[LENGTH])?])?))?;
        best.own = best.own.min(own);
        if let Some(run) = std_loop(function.name) {
            let call = || {
                run(a, b, black_box(&mut out));
                Ok(())
            };
            keep(&mut best.std, fastest(call)?);
        }
        if let Some(torch) = &mut torch {
            keep(&mut best.torch, torch.time(function.name, &operands)?);
        }
    }
    Ok(best)
}
