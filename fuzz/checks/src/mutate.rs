//! Changes to `.sf` text that often still parse. Changes to single bytes seldom reach the planner.

use fastrand::Rng;

const OPS: &str = include_str!("../../ops.txt");

/// `text` with a number, an operand or an op changed.
pub fn mutate(text: &str, seed: u32) -> String {
    let mut rng = Rng::with_seed(seed.into());
    let mut lines: Vec<String> = text.lines().map(String::from).collect();
    let Some(at) = rng.choice(0..lines.len()) else { return String::new() };
    let defined = lines[..at].iter().filter_map(|line| Some(line.split_once(" = ")?.0));
    let defined: Vec<_> = defined.collect();

    let line = match lines[at].split_once(" = ") {
        Some((name, _)) if rng.u8(..3) == 0 => format!("{name} = {}", call(&defined, &mut rng)),
        Some((name, rest)) if rng.u8(..3) == 0 => {
            let earlier = format!("v{}", rng.u16(..));
            format!("{earlier} = {rest}\n{name} = {}", call(&[&earlier], &mut rng))
        }
        _ => change_word(&lines[at], &defined, &mut rng),
    };
    lines[at] = line;
    lines.join("\n")
}

fn call(defined: &[&str], rng: &mut Rng) -> String {
    let templates: Vec<_> = OPS.lines().filter(|line| !line.starts_with('#')).collect();
    let template = templates[rng.usize(..templates.len())].chars();
    let fill = |character| match character {
        '@' => rng.choice(defined).map_or("1".into(), |name| name.to_string()),
        '%' => number(rng),
        '^' => rng.i8(-2..2).to_string(),
        other => other.to_string(),
    };
    template.map(fill).collect()
}

fn change_word(line: &str, defined: &[&str], rng: &mut Rng) -> String {
    let is_separator = |character: char| " ,=*()[]".contains(character);
    let mut pieces: Vec<String> = line.split_inclusive(is_separator).map(String::from).collect();
    let word = |piece: &str| piece.trim_end_matches(is_separator).to_string();
    let is_number = |piece: &str| word(piece).parse::<f64>().is_ok();
    let changeable = |&at: &usize| is_number(&pieces[at]) || defined.contains(&&*word(&pieces[at]));
    if let Some(at) = rng.choice((0..pieces.len()).filter(changeable).collect::<Vec<_>>()) {
        let name = rng.choice(defined).filter(|_| !is_number(&pieces[at]));
        let new = name.map_or_else(|| number(rng), |name| name.to_string());
        pieces[at] = pieces[at].replacen(&word(&pieces[at]), &new, 1);
    }
    pieces.concat()
}

/// A small number, or one next to a power of two.
fn number(rng: &mut Rng) -> String {
    let magnitude = if rng.bool() { rng.i128(0..7) } else { (1 << rng.u8(..65)) + rng.i128(-1..2) };
    (if rng.u8(..8) == 0 { -magnitude } else { magnitude }).to_string()
}
