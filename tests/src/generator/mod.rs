//! Random graphs, as `.sf` text. To widen them, write a rule and add it to [`RULES`].

mod elementwise;
mod images;
mod indexing;
mod products;
mod rows;
mod size;
mod stores;
mod views;
mod writer;

pub use elementwise::{BINARY_OPS, UNARY_OPS};

use fastrand::Rng;
use size::{CALLS, Size};
use std::ops::RangeInclusive;
use stridefuse::DType;
use writer::{Value, Writer};

/// Writes nodes over a value and gives the one to go on from, or declines if it does not suit.
type Rule = fn(&mut Writer, &Value) -> Option<Value>;

/// Each rule, after its weight.
const RULES: &[(usize, Rule)] = &[
    (20, elementwise::unary),
    (20, elementwise::binary),
    (4, elementwise::ternary),
    (6, elementwise::cast),
    (1, elementwise::constant),
    (3, elementwise::by_literal),
    (2, elementwise::table),
    (1, elementwise::crowd),
    (8, views::reshape),
    (8, views::permute),
    (8, views::slice),
    (5, views::flip),
    (3, views::broadcast),
    (6, views::concat),
    (2, views::halves),
    (2, views::stack),
    (2, views::stencil),
    (4, views::modelled),
    (5, views::pad),
    (4, views::windows),
    (2, views::squeeze),
    (4, views::bitcast),
    (3, views::in_eight_bits),
    (1, elementwise::random),
    (5, indexing::take),
    (6, indexing::scatter),
    (6, indexing::order),
    (6, indexing::scan),
    (10, products::matmul),
    (2, products::attention),
    (3, products::blocks),
    (15, rows::reduce),
    (1, rows::crossed),
    (4, rows::siblings),
    (4, rows::sums),
    (6, rows::layer),
    (5, rows::rope),
    (3, rows::rope_at),
    (4, rows::gather),
    (2, rows::iota),
    (3, stores::update),
    (4, stores::through_views),
    (4, stores::shifted),
    (4, stores::cache),
];

/// The rules that keep a graph one pass over memory, as streaming stores need.
const ONE_PASS_RULES: &[(usize, Rule)] =
    &[(2, elementwise::unary), (2, elementwise::binary), (1, views::flip)];

/// The rules whose loops hand rows to each other in scratch, which each thread has for itself.
const SCRATCH_RULES: &[(usize, Rule)] = &[
    (2, rows::layer),
    (1, rows::reduce),
    (2, rows::crossed),
    (1, indexing::order),
    (1, indexing::scan),
    (1, indexing::scatter),
    (1, views::permute),
    (1, stores::update),
];

/// The rules that take a small part of something large, or repeat something small over it.
const PART_RULES: &[(usize, Rule)] = &[
    (3, views::row),
    (2, rows::gather),
    (6, elementwise::per_group),
    (2, elementwise::binary),
    (2, rows::layer),
    (1, rows::reduce),
    (2, rows::total),
    (3, rows::siblings),
    (2, views::reshape),
    (1, views::permute),
    (1, views::concat),
];

/// Products, and what stands before and after them.
const PRODUCT_RULES: &[(usize, Rule)] = &[
    (10, products::matmul),
    (2, products::attention),
    (5, products::blocks),
    (2, elementwise::binary),
    (1, elementwise::unary),
    (1, rows::layer),
    (1, rows::reduce),
    (1, views::permute),
    (1, views::concat),
    (1, views::broadcast),
    (1, views::reshape),
    (1, stores::update),
];

/// Convolutions, and what stands between them.
const IMAGE_RULES: &[(usize, Rule)] = &[
    (14, images::convolution),
    (2, images::pool),
    (1, images::resize),
    (2, elementwise::binary),
    (1, elementwise::unary),
    (1, views::permute),
    (1, views::concat),
    (1, views::pad),
    (1, rows::reduce),
];

/// The rules for what people mostly write.
const ORDINARY_RULES: &[(usize, Rule)] = &[
    (4, elementwise::unary),
    (8, elementwise::binary),
    (3, elementwise::cast),
    (1, elementwise::by_literal),
    (1, elementwise::per_group),
    (2, views::reshape),
    (4, views::permute),
    (2, views::slice),
    (2, views::flip),
    (2, views::concat),
    (1, views::stack),
    (1, views::stencil),
    (6, rows::reduce),
    (1, rows::siblings),
    (1, rows::total),
    (3, rows::layer),
    (2, rows::gather),
];

const RANKS: &[usize] = &[0, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4, 4, 6];

/// Small sizes, and those around the vector widths.
const SIZES: &[usize] = &[1, 1, 2, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 9, 12, 16, 17, 32, 33, 64, 100];

/// What a length lies at or next to: vectors, unrolled loops, tiles and the blocks of a sum.
const BOUNDARIES: &[usize] = &[1, 1, 4, 8, 16, 24, 32, 48, 64, 128, 256, 512, 1024, 1536, 2048];

/// How large a graph is.
struct Scale {
    /// It is that of one seed in this many.
    every: u64,
    /// The elements of the first input. No value has more than the upper end.
    elements: RangeInclusive<usize>,
    /// Its ranks.
    ranks: &'static [usize],
    /// The sizes of its axes, besides [`BOUNDARIES`].
    sizes: &'static [usize],
    /// Its dtypes, or none for any.
    dtypes: &'static [DType],
    most_steps: usize,
    rules: &'static [(usize, Rule)],
}

const SMALL: Scale = Scale {
    every: 1,
    elements: 0..=6000,
    ranks: RANKS,
    sizes: SIZES,
    dtypes: &[],
    most_steps: 12,
    rules: RULES,
};

/// For tiles and transposing copies.
const TILED: Scale = Scale {
    every: 10,
    elements: 10_000..=100_000,
    sizes: &[2, 3, 6, 16, 24, 40, 64, 130, 257, 600, 1100, 40_000],
    most_steps: 6,
    ..SMALL
};

/// For prefetches, and for threads even where the ops are cheap.
const SHARED: Scale = Scale {
    every: 50,
    elements: 400_000..=700_000,
    ranks: RANKS,
    sizes: &[2, 3, 16, 40, 130, 600, 777, 4099, 150_001, 450_007],
    dtypes: &[DType::F32, DType::F64, DType::I64, DType::BF16],
    most_steps: 3,
    rules: RULES,
};

/// For the tiles and the chunks of products.
const PRODUCTS: Scale = Scale {
    every: 13,
    elements: 8..=120_000,
    ranks: RANKS,
    sizes: &[1, 1, 2, 3, 5, 8, 9, 13, 20, 33, 64, 100, 130, 257, 600, 2100, 4200],
    dtypes: &[
        DType::F32,
        DType::F32,
        DType::F32,
        DType::BF16,
        DType::F16,
        DType::F64,
        DType::I8,
        DType::U8,
    ],
    most_steps: 4,
    rules: PRODUCT_RULES,
};

/// For convolutions.
const IMAGES: Scale = Scale {
    every: 11,
    elements: 1..=60_000,
    ranks: &[3, 3, 4, 4, 4, 4, 5],
    sizes: &[1, 1, 2, 2, 3, 3, 4, 5, 6, 7, 9, 12, 16, 20, 33, 66, 150],
    most_steps: 5,
    rules: IMAGE_RULES,
    ..PRODUCTS
};

/// The first that a seed fits is taken. The large ones are rare, as the interpreter is slow.
const SCALES: &[Scale] = &[
    // For streaming stores.
    Scale {
        every: 1000,
        elements: 4_200_000..=4_600_000,
        ranks: RANKS,
        sizes: &[2, 3, 1100, 4099, 1_450_001, 4_200_003],
        dtypes: &[DType::F64, DType::I64],
        most_steps: 2,
        rules: ONE_PASS_RULES,
    },
    Scale {
        every: 100,
        sizes: &[3, 40, 130, 600, 777, 4099],
        dtypes: &[DType::F32, DType::F64],
        rules: SCRATCH_RULES,
        ..SHARED
    },
    SHARED,
    Scale {
        every: 19,
        elements: 66_000..=100_000,
        sizes: &[3, 10, 12, 32, 40, 130, 600],
        most_steps: 4,
        rules: PART_RULES,
        ..SMALL
    },
    Scale { every: 30, most_steps: 3, rules: SCRATCH_RULES, ..TILED },
    TILED,
    PRODUCTS,
    IMAGES,
    // For deep graphs, with many views on top of each other.
    Scale { every: 23, elements: 4..=400, most_steps: 50, ..SMALL },
    SMALL,
];

/// For timing.
const ORDINARY: Scale = Scale {
    every: 1,
    elements: 200_000..=1_000_000,
    ranks: RANKS,
    sizes: &[2, 3, 4, 7, 10, 16, 24, 32, 49, 64, 100, 256, 768, 1000, 4096, 50_000, 300_000],
    dtypes: &[DType::F32, DType::F32, DType::F32, DType::BF16, DType::F64, DType::U8, DType::I32],
    most_steps: 3,
    rules: ORDINARY_RULES,
};

/// A sound graph, and the sizes of its named dimensions in each call that it was made for.
pub type Sample = (String, Vec<Vec<(String, usize)>>);

/// The seeds from here on all give graphs of products.
const PRODUCTS_FROM: u64 = 1_000_000;
/// Those from here on give graphs of convolutions.
const IMAGES_FROM: u64 = 2_000_000;

/// A graph of any kind.
pub fn random_graph(seed: u64) -> Sample {
    let fitting = SCALES.iter().find(|scale| seed % scale.every == scale.every - 1);
    let scale = match seed {
        IMAGES_FROM.. => &IMAGES,
        PRODUCTS_FROM.. => &PRODUCTS,
        _ => fitting.unwrap_or(&SMALL),
    };
    graph_of(scale, seed)
}

/// A short graph of ordinary ops, on tensors that are large enough to time.
pub fn ordinary_graph(seed: u64) -> Sample {
    graph_of(&ORDINARY, seed)
}

fn graph_of(scale: &Scale, seed: u64) -> Sample {
    let mut graph = Writer::new(Rng::with_seed(seed), *scale.elements.end());
    let dtype = graph.rng.choice(scale.dtypes).copied();
    let dtype = dtype.unwrap_or_else(|| elementwise::dtype(&mut graph));
    let shape = first_shape(&mut graph, scale);
    let mut last = graph.input(dtype, &shape);

    let rules: Vec<_> = scale.rules.iter().flat_map(|&(weight, rule)| vec![rule; weight]).collect();
    for _ in 0..graph.rng.usize(1..=scale.most_steps) {
        // Mostly a chain. Now and then it ends, and another branches off an earlier value.
        if graph.one_in(8) {
            graph.output(&last);
            last = graph
                .earlier(|value| elementwise::computes(&value.dtype))
                .expect("there is an input");
        }
        last = graph.pick(&rules)(&mut graph, &last).unwrap_or(last);
    }
    if !(graph.ends_with_a_store() && graph.rng.bool()) {
        graph.output(&last);
    }
    graph.finish()
}

fn first_shape(graph: &mut Writer, scale: &Scale) -> Vec<Size> {
    let is_named = graph.one_in(3);
    loop {
        let rank = graph.pick(scale.ranks);
        let size = |_| match graph.rng.u8(..60) {
            0 => Size::fixed(0),
            1..10 => Size::fixed(length(graph)),
            30.. if is_named => {
                let mut sizes = [(); CALLS].map(|()| length(graph));
                sizes[graph.rng.usize(..CALLS)] = graph.pick(scale.sizes);
                Size(sizes)
            }
            _ => Size::fixed(graph.pick(scale.sizes)),
        };
        let shape: Vec<_> = (0..rank).map(size).collect();
        if graph.fits(&shape) && scale.elements.contains(&Size::product(shape.clone()).most()) {
            return shape;
        }
    }
}

fn length(graph: &mut Writer) -> usize {
    graph.pick(BOUNDARIES) + graph.rng.usize(..3) - 1
}
