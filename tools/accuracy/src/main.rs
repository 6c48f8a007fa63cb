//! Prints a Markdown table of each math function's error and speed.

use clap::{ArgGroup, Parser};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use std::path::PathBuf;
use std::process::ExitCode;
use stridefuse::{Backend, DType};
use stridefuse_accuracy::slope::{self, Slope};
use stridefuse_accuracy::{Function, Outcome, Worst, products, sample, speed, sweep};

/// Measures the math functions. Exits with 1 if an error is past its bound.
#[derive(Parser)]
#[command(group(ArgGroup::new("work").required(true).multiple(true)))]
struct Arguments {
    /// The functions to measure [default: all]
    #[arg(value_parser = function)]
    functions: Vec<Function>,
    /// Run unary functions on all 2^32 f32 inputs; sample pow and atan2
    #[arg(long, group = "work")]
    f32: bool,
    /// Sample the functions in f64
    #[arg(long, group = "work")]
    f64: bool,
    /// With --f32 and --f64, measure the functions' slopes in their place
    #[arg(long, conflicts_with = "speed")]
    slopes: bool,
    /// Time the f32 functions beside Rust's std
    #[arg(long, group = "work")]
    speed: bool,
    /// Measure long dot products in f32, in place of the functions
    #[arg(long, group = "work", conflicts_with_all = ["f32", "f64", "speed"])]
    products: bool,
    /// Time PyTorch too, in this Python interpreter
    #[arg(long, requires = "speed")]
    python: Option<PathBuf>,
    /// Random operands for each sampled function
    #[arg(long, default_value_t = 1 << 20)]
    samples: u32,
    /// auto, cranelift, avx2, avx512 or interp
    #[arg(long, default_value = "auto", value_parser = backend)]
    backend: Backend,
}

fn function(name: &str) -> Result<Function, String> {
    let names: Vec<_> = Function::all().map(|function| function.name).collect();
    Function::all()
        .find(|function| function.name == name)
        .ok_or(format!("expected one of {}", names.join(", ")))
}

fn backend(name: &str) -> Result<Backend, &'static str> {
    Backend::from_name(name).ok_or("no such back end")
}

/// The worst error of the `function`, or of a `slope` of it.
fn measure(
    function: &Function,
    slope: Option<Slope>,
    dtype: DType,
    arguments: &Arguments,
) -> Outcome<Worst> {
    let every_input = dtype == DType::F32 && function.is_unary();
    let steps =
        if every_input { sweep::STEPS } else { arguments.samples.div_ceil(sample::STEP as u32) };
    let bar = ProgressBar::new(steps.into())
        .with_style(ProgressStyle::with_template("{msg} {wide_bar} {percent}%, {eta} left")?)
        .with_message(format!("{} {dtype}", function.name))
        .with_finish(ProgressFinish::AndClear);
    let (backend, advance) = (arguments.backend, &|| bar.inc(1));
    match (slope, every_input) {
        (None, true) => sweep::sweep(function, backend, 0..steps, advance),
        (None, false) => sample::sample(function, dtype, backend, steps, advance),
        (Some(slope), true) => slope.sweep(backend, 0..steps, advance),
        (Some(slope), false) => slope.sample(dtype, backend, steps, advance),
    }
}

fn show_operands(function: &Function, dtype: DType, at: [f64; 2]) -> String {
    let show =
        |&x: &f64| if dtype == DType::F32 { format!("{:?}", x as f32) } else { format!("{x:?}") };
    at[..function.operands()].iter().map(show).collect::<Vec<_>>().join(", ")
}

fn error_cells(function: &Function, dtype: DType, Worst { error, at }: Worst) -> [String; 2] {
    let error = if function.is_relative(dtype) {
        format!("{error:.2e} relative")
    } else {
        format!("{error:.3}")
    };
    [error, show_operands(function, dtype, at)]
}

/// Whether every slope is within its bound.
fn run_slopes(functions: &[Function], dtypes: &[DType], arguments: &Arguments) -> Outcome<bool> {
    let header: String = dtypes.iter().map(|dtype| format!(" {dtype} relative | At |")).collect();
    println!("| Slope |{header}\n|{}", "---|".repeat(1 + 2 * dtypes.len()));
    let mut within = true;
    for slope @ Slope { function, position } in functions.iter().flat_map(Slope::all) {
        let along = if function.is_unary() { "" } else { [", first", ", second"][position] };
        let mut row = format!("| `{}`{along} |", function.name);
        for &dtype in dtypes {
            let Worst { error, at } = measure(function, Some(slope), dtype, arguments)?;
            row += &format!(" {error:.1e} | {} |", show_operands(function, dtype, at));
            within &= error <= slope::BOUND;
        }
        println!("{row}");
    }
    Ok(within)
}

/// Whether the error is within its bound at every length.
fn run_products(backend: Backend) -> Outcome<bool> {
    let lengths = [1_000, 32_768, 1_000_000, 10_000_000];
    let header: String = lengths.iter().map(|length| format!(" {length} terms |")).collect();
    println!("| Op |{header}\n|{}", "---|".repeat(1 + lengths.len()));
    let errors = lengths.iter().map(|&length| products::worst_error(length, backend));
    let errors = errors.collect::<Outcome<Vec<_>>>()?;
    let cells: String = errors.iter().map(|error| format!(" {error:.1e} |")).collect();
    println!("| `matmul` |{cells}");
    Ok(errors.iter().all(|&error| error <= products::BOUND))
}

/// Whether every error is within its bound.
fn run(arguments: &Arguments) -> Outcome<bool> {
    if arguments.products {
        return run_products(arguments.backend);
    }
    let mut functions = arguments.functions.clone();
    if functions.is_empty() {
        functions.extend(Function::all());
    }
    let chosen = [(arguments.f32, DType::F32), (arguments.f64, DType::F64)];
    let dtypes: Vec<_> =
        chosen.into_iter().filter_map(|(wanted, dtype)| wanted.then_some(dtype)).collect();
    if arguments.slopes {
        return run_slopes(&functions, &dtypes, arguments);
    }
    let mut torch = arguments.python.as_deref().map(speed::Torch::start).transpose()?;

    let mut header = vec!["Function".to_string()];
    header.extend(dtypes.iter().flat_map(|dtype| [format!("{dtype} ULP"), "At".into()]));
    if arguments.speed {
        header.extend(["ns", "std ns", "Over std", "PyTorch ns", "Over PyTorch"].map(String::from));
    }
    println!("| {} |\n|{}", header.join(" | "), "---|".repeat(header.len()));

    let mut within = true;
    let mut ratios = [vec![], vec![]];
    for function in &functions {
        let mut row = vec![format!("`{}`", function.name)];
        for &dtype in &dtypes {
            let worst = measure(function, None, dtype, arguments)?;
            let bound = function.bound(dtype);
            row.extend(error_cells(function, dtype, worst));
            if worst.error > bound {
                eprintln!("{} in {dtype} is past its bound of {bound}", function.name);
                within = false;
            }
        }
        if arguments.speed {
            let times = speed::time(function, arguments.backend, torch.as_mut())?;
            row.push(format!("{:.2}", times.own));
            for (peer, ratios) in [times.std, times.torch].into_iter().zip(&mut ratios) {
                let ratio = peer.map(|peer| peer / times.own);
                ratios.extend(ratio);
                row.push(peer.map_or("-".into(), |peer| format!("{peer:.2}")));
                row.push(ratio.map_or("-".into(), |ratio| format!("{ratio:.2}×")));
            }
        }
        println!("| {} |", row.join(" | "));
    }
    for (peer, ratios) in ["std", "PyTorch"].into_iter().zip(ratios) {
        if let Some(least) = ratios.iter().copied().reduce(f64::min) {
            let mean =
                (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp();
            println!("\nSpeed over {peer}: {mean:.2}× in the geomean, {least:.2}× at least.");
        }
    }
    Ok(within)
}

fn main() -> ExitCode {
    match run(&Arguments::parse()) {
        Ok(within) => ExitCode::from(u8::from(!within)),
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::from(2)
        }
    }
}
