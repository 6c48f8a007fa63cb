//! RoPE from a `config.json`, against what transformers does.

use serde_json::{Value, json};
use stridefuse::{DType, Error, ErrorKind, Graph, Origin, Pairing, ResolvedRope, RopeConfig, View};

const REAL_MODELS: &str = include_str!("../../cases/rope_configs.jsonl");
const SMALL_MODELS: &str = include_str!("../../cases/rope_answers.jsonl");

fn cases(lines: &str) -> Vec<Value> {
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn resolve(text: &str) -> Result<ResolvedRope, Error> {
    RopeConfig::from_json(text)?.resolve()
}

fn config_of(case: &Value) -> RopeConfig {
    let mut config = RopeConfig::from_json(&case["config"].to_string()).unwrap();
    if let Some(name) = case["layer_type"].as_str() {
        config = config.layer_type(name);
    }
    match case["length"].as_u64() {
        Some(length) => config.length(length as usize),
        None => config,
    }
}

fn close(found: &Value, expected: &Value) -> bool {
    match (found, expected) {
        (Value::Array(found), Value::Array(expected)) => {
            found.len() == expected.len() && found.iter().zip(expected).all(|(a, b)| close(a, b))
        }
        _ => match (found.as_f64(), expected.as_f64()) {
            (Some(found), Some(expected)) => (found - expected).abs() <= 1e-5 * expected.abs(),
            _ => found == expected,
        },
    }
}

/// The stream and the frequency of each pair, as they show when the `Rope` runs. Each stream has a
/// row in which it alone is at position 1.
fn observe(resolved: &ResolvedRope) -> (Vec<usize>, Vec<f64>) {
    let (channels, pairs) = (resolved.head_dim(), resolved.dim() / 2);
    let first_and_second = |pair: usize| match resolved.pairing() {
        Pairing::Half => [pair, pair + pairs].map(|channel| resolved.start() + channel),
        _ => [2 * pair, 2 * pair + 1].map(|channel| resolved.start() + channel),
    };
    let mut head = vec![0.0f64; channels];
    (0..pairs).for_each(|pair| head[first_and_second(pair)[0]] = 1.0);

    let (graph, rows) = (Graph::new(), resolved.sections().map_or(1, |(_, sizes)| sizes.len()));
    let row = graph.iota(DType::I32, rows);
    let streams = if resolved.sections().is_some() { row.reshape((rows, 1)) } else { row };
    let heads = graph.input::<f64>("head", [channels]).broadcast([rows, channels]);
    graph.output("y", heads.rope_at(streams.eq(row).cast(DType::I32), resolved.rope()));
    let turned = graph.compile().unwrap().eval(&[View::new(&head, &[channels]).unwrap()]).unwrap();

    let turn = |pair: usize| {
        let [cos, sin] = first_and_second(pair);
        let rows = turned[0].as_slice::<f64>().unwrap().chunks(channels);
        let angles = rows.map(|row| row[sin].atan2(row[cos]));
        angles.enumerate().find(|(_, angle)| *angle != 0.0).unwrap_or_default()
    };
    (0..pairs).map(turn).unzip()
}

fn difference(case: &Value) -> Option<String> {
    let resolved = match config_of(case).resolve() {
        Ok(resolved) => resolved,
        Err(error) => return Some(error.to_string()),
    };
    let (streams, frequencies) = observe(&resolved);
    assert!(close(&json!(frequencies), &json!(resolved.inv_freq())), "{case}");
    assert_eq!(resolved.sections().is_some(), case["expected"]["streams"].is_array(), "{case}");
    let found = json!({
        "pairing": resolved.pairing().name(),
        "dim": resolved.dim(),
        "head_dim": resolved.head_dim(),
        "start": resolved.start(),
        "attention_factor": resolved.attention_factor(),
        "inv_freq": resolved.inv_freq(),
        "streams": streams,
    });
    let mut expected = case["expected"].as_object().unwrap().iter();
    let (key, value) = expected.find(|(key, value)| !close(&found[key], value))?;
    Some(format!("{key} is {}, not {value}", found[key]))
}

#[test]
fn configs_resolve_as_in_transformers() {
    let all = [cases(REAL_MODELS), cases(SMALL_MODELS)].concat();
    assert!(all.len() > 150);
    let wrong: Vec<_> = (all.iter())
        .filter_map(|case| Some(format!("{}: {}", case["config"], difference(case)?)))
        .collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn files_as_people_save_them_read_alike() {
    let clean = "{\n\"model_type\": \"llama\",\n\"head_dim\": 128,\n\"rope_theta\": 20000\n}\n";
    for text in [
        format!("\u{feff}{clean}"),
        clean.replace('\n', "\r\n\t"),
        clean.replace("20000", "2e4").replace("128", "128.0"),
        clean.replace("20000", "20000.0, \"_name_or_path\": \"modèle\", \"rope_scaling\": null"),
    ] {
        assert_eq!(resolve(&text).unwrap(), resolve(clean).unwrap(), "{text}");
    }
}

#[test]
fn the_pairing_overrides_and_admits_an_unknown_type() {
    let with = |config: Value, pairing| {
        RopeConfig::from_json(&config.to_string()).unwrap().pairing(pairing).resolve()
    };
    let llama = with(json!({"model_type": "llama"}), Pairing::Interleaved).unwrap();
    assert_eq!(llama.pairing(), Pairing::Interleaved);
    let error = with(json!({"model_type": "new", "head_dim": 8}), Pairing::Half).unwrap_err();
    assert_eq!(error.subject(), Some("`rope_theta`"));

    let sections = json!({"mrope_section": [2, 1, 1], "mrope_interleaved": true});
    for known in [
        json!({"model_type": "gpt_neox", "head_dim": 16, "rotary_pct": 0.5, "rotary_emb_base": 9}),
        json!({"model_type": "gptj", "n_embd": 32, "n_head": 2, "rotary_dim": 4, "rope_theta": 1e4}),
        json!({"model_type": "deepseek_v3", "qk_rope_head_dim": 4, "qk_nope_head_dim": 6, "rope_theta": 9}),
        json!({"model_type": "qwen3_vl", "head_dim": 8, "rope_theta": 9, "rope_scaling": sections}),
    ] {
        let expected = resolve(&known.to_string()).unwrap();
        let mut unknown = known;
        unknown["model_type"] = "new".into();
        assert_eq!(with(unknown, expected.pairing()).unwrap(), expected);
    }
}

#[test]
fn layer_types_are_needed_only_where_they_differ() {
    let error = resolve(r#"{"model_type": "gemma3_text"}"#).unwrap_err();
    assert!(error.expected().contains("(full_attention, sliding_attention)"), "{error}");
    resolve(r#"{"model_type": "gemma3_text", "rope_theta": 1e4}"#).unwrap();

    let nested = json!({"sliding_attention": {"rope_theta": 9}, "full_attention": null});
    for (config, refused) in [
        (json!({"model_type": "cohere2", "head_dim": 8}), "full_attention"),
        (json!({"model_type": "llama4_text"}), "full_attention"),
        (json!({"model_type": "qwen3_next"}), "linear_attention"),
        (json!({"model_type": "llama", "rope_parameters": nested}), "full_attention"),
        (json!({"model_type": "llama"}), "slidng"),
    ] {
        let config = RopeConfig::from_json(&config.to_string()).unwrap();
        config.resolve().unwrap();
        let error = config.layer_type(refused).resolve().unwrap_err();
        assert_eq!((error.kind(), error.found()), (ErrorKind::LayerType, &*format!("`{refused}`")));
    }
}

#[test]
fn two_keys_that_transformers_drops_are_heeded() {
    let of = |config: Value| config_of(&json!({"config": config, "layer_type": "full_attention"}));
    let frequencies = |config| of(config).resolve().unwrap().inv_freq().to_vec();

    let yarn = |truncate| json!({"rope_type": "yarn", "factor": 4, "truncate": truncate});
    let llama = |settings| json!({"model_type": "llama", "rope_parameters": settings});
    let by_layer_type = |truncate| frequencies(llama(json!({"full_attention": yarn(truncate)})));
    assert_eq!(by_layer_type(false), frequencies(llama(yarn(false))));
    assert_ne!(by_layer_type(false), by_layer_type(true));

    for model_type in ["gemma3_text", "olmo3"] {
        let config = json!({"model_type": model_type, "head_dim": 4, "rope_theta": 16,
            "rope_scaling": {"type": "linear", "factor": 2}});
        assert_eq!(frequencies(config), [0.5, 0.125]);
    }
}

#[test]
fn refusals_name_the_cause() {
    for (keys, message) in [
        (r#""model_type": "bert""#, r#"found "bert"; give the pairing"#),
        (r#""text_config": {"model_type": "opt"}"#, "`text_config.model_type`"),
        (r#""rope_scaling": {"type": "ntk"}"#, r#"longrope, proportional), found "ntk""#),
        (r#""rope_scaling": {"type": "linear"}"#, "`rope_scaling.factor`: expected a value"),
        (r#""rope_scaling": {"type": "linear", "factor": 1e-320}"#, "finite frequencies"),
        (r#""rope_scaling": {"type": "longrope", "short_factor": [1]}"#, "64 numbers"),
        (r#""rope_scaling": {"mrope_section": [1, 2]}"#, "add up to 64 pairs, found [1,2]"),
        (r#""rope_scaling": {"factor": 4}"#, "`rope_scaling.type`: expected a known scaling"),
        (r#""rope_scaling": "yarn""#, "expected an object"),
        (r#""rope_theta": "1e4""#, "`rope_theta`: expected a number above 0"),
        (r#""num_attention_heads": 0"#, "`num_attention_heads`"),
        (r#""num_attention_heads": 5000"#, "at most the hidden size"),
        (r#""head_dim": 7"#, "the odd 7"),
        (r#""head_dim": 1e9"#, "at most 1048576"),
        (r#""head_dim": 1e30"#, "`head_dim`: expected a whole number"),
        (r#""model_type": "gptj", "head_dim": 8"#, "`rotary_dim`: expected a part of a head of 8"),
        (r#""model_type": "falcon", "alibi": true"#, "has no RoPE"),
        (r#""model_type": "gemma3", "rope_parameters": {"factor": 2}"#, "for each layer type"),
    ] {
        // Of two equal keys the last counts, as in Python.
        let error = resolve(&format!(r#"{{"model_type": "llama", {keys}}}"#)).unwrap_err();
        assert!(error.to_string().contains(message), "{keys}: {error}");
    }
    let error = resolve("{\n\"é\": ?}").unwrap_err();
    assert_eq!(error.origin(), Some(Origin::Text { line: 2, column: 6 }));
    assert_eq!(resolve("{}").unwrap_err().kind(), ErrorKind::ModelType);
    assert_eq!(resolve("[]").unwrap_err().kind(), ErrorKind::Config);
}

#[test]
fn limits_are_kept() {
    assert!(resolve(&"[".repeat(100_000)).unwrap_err().found().contains("recursion limit"));
    assert_eq!(resolve(&" ".repeat((16 << 20) + 1)).unwrap_err().kind(), ErrorKind::Limit);
    let types: Vec<_> = (0..33).map(|n| n.to_string()).collect();
    let config = json!({"model_type": "llama", "layer_types": types});
    assert_eq!(resolve(&config.to_string()).unwrap_err().kind(), ErrorKind::Limit);
}

#[test]
fn an_odd_value_anywhere_is_refused_or_gives_a_sound_rotation() {
    fn pointers(value: &Value, path: &str) -> Vec<String> {
        let children = value.as_object().into_iter().flatten();
        let below = children.flat_map(|(key, child)| pointers(child, &format!("{path}/{key}")));
        below.chain([path.into()]).collect()
    }
    let odd = json!([null, true, 0, -1, 1, 2, 0.5, 1e-320, 1e308, 1e9, "", [], [0], {}, {"a": {}}]);
    for case in cases(SMALL_MODELS) {
        for pointer in pointers(&case["config"], "").iter().filter(|path| !path.is_empty()) {
            for value in odd.as_array().unwrap() {
                let mut changed = case.clone();
                *changed["config"].pointer_mut(pointer).unwrap() = value.clone();
                let Ok(found) = config_of(&changed).resolve() else { continue };
                assert!(found.dim() > 0 && found.start() + found.dim() <= found.head_dim());
                assert!(found.inv_freq().iter().all(|f| f.is_finite()), "{}", changed["config"]);
            }
        }
    }
}
