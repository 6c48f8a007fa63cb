//! Photos as bytes become the normalized planes that a vision model takes, and go back to bytes.

use stridefuse::{Graph, Program, Tensor, Value, View};
use stridefuse_examples::Result;

/// Those of ImageNet, for red, green and blue.
const MEAN: [f32; 3] = [0.485, 0.456, 0.406];
const DEVIATION: [f32; 3] = [0.229, 0.224, 0.225];
const SHAPE: [usize; 4] = [2, 224, 224, 3];

fn statistics(graph: &Graph) -> [Value<'_>; 2] {
    ["mean", "deviation"].map(|name| graph.input::<f32>(name, [3]))
}

fn to_planes() -> Result<Program> {
    let graph = Graph::new();
    let pixels = graph.input::<u8>("x", ("batch", "height", "width", 3));
    let [mean, deviation] = statistics(&graph);
    graph.output("y", ((pixels.to::<f32>() / 255.0 - mean) / deviation).permute([0, 3, 1, 2]));
    Ok(graph.compile()?)
}

fn to_pixels() -> Result<Program> {
    let graph = Graph::new();
    let planes = graph.input::<f32>("x", ("batch", 3, "height", "width"));
    let [mean, deviation] = statistics(&graph);
    // The cast saturates, so no clamp is needed.
    graph.output(
        "y",
        ((planes.permute([0, 2, 3, 1]) * deviation + mean) * 255.0).round().to::<u8>(),
    );
    Ok(graph.compile()?)
}

fn call(program: &Program, x: View) -> Result<Tensor> {
    Ok(program.eval(&[x, View::new(&MEAN, &[3])?, View::new(&DEVIATION, &[3])?])?.remove(0))
}

fn photos() -> Vec<u8> {
    (0..SHAPE.iter().product()).map(|at: usize| (at * 7 + at / 672) as u8).collect()
}

fn main() -> Result<()> {
    let bytes = photos();
    let forth = to_planes()?;
    println!("{}", forth.explain(&[("batch", 2), ("height", 224), ("width", 224)])?);
    let planes = call(&forth, View::new(&bytes, &SHAPE)?)?;
    let back = call(&to_pixels()?, planes.view())?;
    println!(
        "Planes of shape {:?}. The same bytes come back: {}",
        planes.shape(),
        back.as_bytes() == bytes
    );
    Ok(())
}

#[test]
fn agrees_with_a_loop_and_gives_the_bytes_back() -> Result<()> {
    let bytes = photos();
    let area = SHAPE[1] * SHAPE[2];
    let planes = call(&to_planes()?, View::new(&bytes, &SHAPE)?)?;
    for (at, &found) in planes.as_slice::<f32>()?.iter().enumerate() {
        let photo = at / area / 3;
        let channel = at / area % 3;
        let pixel = at % area;
        let byte = f32::from(bytes[(photo * area + pixel) * 3 + channel]);
        assert_eq!(found, (byte / 255.0 - MEAN[channel]) / DEVIATION[channel]);
    }
    assert!(call(&to_pixels()?, planes.view())?.as_bytes() == bytes);
    Ok(())
}
