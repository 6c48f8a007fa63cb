//! RoPE from a `config.json`, against what transformers does.

use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};
use stridefuse::{DType, Error, ErrorKind, Graph, Origin, Pairing, ResolvedRope, RopeConfig, View};

const REAL_MODELS: &str = include_str!("../../cases/rope_configs.jsonl");
const MORE_MODELS: &str = include_str!("../../cases/rope_configs_more.jsonl");
const EVERY_TYPE: &str = include_str!("../../cases/rope_types.jsonl");
const TABLE: &str = include_str!("../../../crates/stridefuse/src/config/model_types.json");
const SMALL_MODELS: &str = include_str!("../../cases/rope_answers.jsonl");

fn cases(lines: &str) -> Vec<Value> {
    // serde_json has no `Infinity`, so it travels as a string until `config_of` writes it out.
    let lines = lines.replace("Infinity", r#""Infinity""#);
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn resolve(text: &str) -> Result<ResolvedRope, Error> {
    RopeConfig::from_json(text)?.resolve()
}

fn config_of(case: &Value) -> RopeConfig {
    let text = case["config"].to_string().replace(r#""Infinity""#, "Infinity");
    let mut config = RopeConfig::from_json(&text).unwrap();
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
        // Some of the items, by their index.
        (Value::Array(found), Value::Object(expected)) => expected.iter().all(|(index, b)| {
            found.get(index.parse::<usize>().unwrap()).is_some_and(|a| close(a, b))
        }),
        (Value::Array(found), Value::String(digits)) => {
            found.iter().map(Value::to_string).collect::<String>() == *digits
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
    let channels = resolved.head_dim();
    let pairs = resolved.dim() / 2;
    let first_and_second = |pair: usize| match resolved.pairing() {
        Pairing::Half => [pair, pair + pairs].map(|channel| resolved.start() + channel),
        _ => [2 * pair, 2 * pair + 1].map(|channel| resolved.start() + channel),
    };
    let mut head = vec![0.0f64; channels];
    (0..pairs).for_each(|pair| head[first_and_second(pair)[0]] = 1.0);

    let graph = Graph::new();
    let rows = resolved.sections().map_or(1, |(_, sizes)| sizes.len());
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
    // Where nothing is expected, the layer type has no RoPE.
    let resolved = match config_of(case).resolve() {
        Ok(_) if case["expected"].is_null() => return Some("it has RoPE".into()),
        Ok(resolved) => resolved,
        Err(error) if case["expected"].is_null() && error.kind() == ErrorKind::LayerType => {
            return None;
        }
        Err(error) => return Some(error.to_string()),
    };
    let (streams, frequencies) = observe(&resolved);
    assert!(close(&json!(frequencies), &json!(resolved.inv_freq())), "{case}");
    if resolved.sections().is_some() == case["expected"]["streams"].is_null() {
        return Some(format!("the sections are {:?}", resolved.sections()));
    }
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

fn assert_no_difference(cases: &[Value]) {
    let describe = |case: &Value| {
        Some(format!("{} {}: {}", case["config"], case["layer_type"], difference(case)?))
    };
    let wrong: Vec<_> = cases.iter().filter_map(describe).collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

/// The model types of the table that are read, and those that are refused.
fn model_types() -> [BTreeSet<String>; 2] {
    let rows: BTreeMap<String, Value> = serde_json::from_str(TABLE).unwrap();
    let table: BTreeMap<_, _> = rows
        .iter()
        .flat_map(|(names, row)| names.split(' ').map(move |name| (name, row)))
        .collect();
    let mut types = [BTreeSet::new(), BTreeSet::new()];
    for (&name, &(mut row)) in &table {
        while let Some(inner) = row["inner"].as_str() {
            row = table[inner];
        }
        types[usize::from(row["refused"].is_string())].insert(name.into());
    }
    types
}

#[test]
fn configs_resolve_as_in_transformers() {
    let all = [cases(REAL_MODELS), cases(MORE_MODELS), cases(SMALL_MODELS)].concat();
    assert!(all.len() > 200);
    assert_no_difference(&all);
}

#[test]
fn every_model_type_rotates_as_its_own_code_does() {
    let mut all = Vec::new();
    let mut checked = BTreeSet::new();
    for line in cases(EVERY_TYPE) {
        for name in line["types"].as_str().unwrap().split(' ') {
            let mut config = line["config"].clone();
            config["model_type"] = name.into();
            checked.insert(name.to_string());
            for (layers, expected) in line["expected"].as_object().unwrap() {
                let layer_type = Some(layers).filter(|name| !name.is_empty());
                all.push(json!({"config": config, "layer_type": layer_type, "expected": expected}));
            }
        }
    }
    assert_no_difference(&all);
    let [read, _] = model_types();
    assert!(read.len() > 300);
    assert_eq!(Vec::from_iter(read.symmetric_difference(&checked)), [""; 0]);
}

#[test]
fn a_rotation_that_cannot_be_read_is_refused_by_name_even_with_a_pairing() {
    let refusal = |name: &str| {
        let config = json!({"model_type": name, "head_dim": 8, "rope_theta": 9});
        config_of(&json!({"config": config})).pairing(Pairing::Half).resolve().unwrap_err()
    };
    let [_, refused] = model_types();
    for name in &refused {
        let error = refusal(name);
        assert!(error.kind() == ErrorKind::Config && error.found().contains(name), "{error}");
    }
    for (name, reason) in [
        ("ernie4_5_vl_moe", "in its own order"),
        ("hunyuan_vl", "follow different streams"),
        ("mistral_large4_text", "learned"),
        ("pixtral", "image patches"),
    ] {
        assert!(refusal(name).to_string().contains(reason), "{}", refusal(name));
    }
}

#[test]
fn an_unknown_type_is_refused_for_a_scaling_key_that_is_unknown_too() {
    let with = |model_type: &str, parameters: Value| {
        let config = json!({"model_type": model_type, "head_dim": 8, "rope_theta": 9,
            "max_position_embeddings": 64, "rope_parameters": parameters});
        config_of(&json!({"config": config})).pairing(Pairing::Half).resolve()
    };
    for key in ["alpha", "short_mscale", "xdrope_section"] {
        let own = json!({"type": "dynamic", "factor": 1, key: 2});
        let error = with("new", own.clone()).unwrap_err();
        assert_eq!(error.subject(), Some(&*format!("`rope_parameters.{key}`")));
        let error = with("new", json!({"full_attention": own})).unwrap_err();
        assert_eq!(error.subject(), Some(&*format!("`rope_parameters.full_attention.{key}`")));
        with("llama", own).unwrap();
    }
    with("new", json!({"alpha": null, "llama_4_scaling_beta": 0.1})).unwrap();
}

#[test]
fn numbers_are_read_as_python_reads_them() {
    let with = |keys: &str| resolve(&format!(r#"{{"model_type": "llama", {keys}}}"#));
    let unread = r#""limits": [Infinity, -Infinity, NaN, 1e999, 1000000000000000019884624838656]"#;
    assert_eq!(with(unread).unwrap(), with(r#""limits": 0"#).unwrap());
    for number in ["Infinity", "-Infinity", "NaN"] {
        let error = with(&format!(r#""rope_theta": {number}"#)).unwrap_err();
        assert_eq!((error.subject(), error.found()), (Some("`rope_theta`"), number));
    }
    for fault in ["inf", "nan", "Infinit", "+1", "01", "1.", "[1,]", "1,", "'a'", "1 // one"] {
        assert!(with(&format!(r#""a": {fault}"#)).unwrap_err().origin().is_some(), "{fault}");
    }
    // Parsers that take a short cut get the last bit of these wrong.
    for number in ["1.0858219721122314e98", "2.2250738585072011e-308", "9007199254740993.0001"] {
        let keys = format!(
            r#""rope_scaling": {{"type": "yarn", "factor": 2, "attention_factor": {number}}}"#
        );
        assert_eq!(with(&keys).unwrap().attention_factor(), number.parse::<f64>().unwrap());
    }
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
        json!({"model_type": "jetmoe", "kv_channels": 8, "hidden_size": 64, "rope_theta": 9}),
        json!({"model_type": "zamba2", "use_mem_rope": true, "attention_head_dim": 8, "kv_channels": 4, "rope_theta": 9}),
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
fn dbrx_takes_its_base_from_where_its_checkpoints_state_it() {
    let config = json!({"model_type": "dbrx", "d_model": 8, "n_heads": 2,
        "attn_config": {"rope_theta": 16}});
    assert_eq!(resolve(&config.to_string()).unwrap().inv_freq(), [1.0, 0.25]);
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
        (r#""model_type": "gptj", "n_embd": 128"#, "`rotary_dim`: expected a part of a head of 8"),
        (r#""model_type": "gpt_neox", "rotary_pct": 2"#, "`rotary_pct`: expected a number"),
        (r#""model_type": "qwen2_vl", "head_dim": 8"#, "default is [16, 24, 24]"),
        (r#""model_type": "zamba2""#, "`use_mem_rope`: expected true"),
        (r#""model_type": "olmo_hybrid", "rope_parameters": {"rope_theta": null}"#, "has no RoPE"),
        (r#""model_type": "granite_swa", "layer_rope_theta": [9, 0, 7]"#, "one value for each"),
        (
            r#""model_type": "molmo2_text", "rope_scaling_layers": [3],
                "rope_scaling": {"type": "linear", "factor": 2}"#,
            "`rope_scaling_layers`: expected every layer",
        ),
        (r#""model_type": "falcon", "alibi": true"#, "has no RoPE"),
        (r#""model_type": "gemma3", "rope_parameters": {"factor": 2}"#, "for each layer type"),
    ] {
        // Of two equal keys the last counts, as in Python.
        let error = resolve(&format!(r#"{{"model_type": "llama", {keys}}}"#)).unwrap_err();
        assert!(error.to_string().contains(message), "{keys}: {error}");
    }
    let error = resolve("{\n\"é\": ?}").unwrap_err();
    assert_eq!(error.origin(), Some(Origin::Text { line: 2, column: 6 }));
    for (text, line, column) in [("", 1, 1), ("{\n\"é\n", 2, 2), ("\u{feff}{} x", 1, 4)] {
        assert_eq!(resolve(text).unwrap_err().origin(), Some(Origin::Text { line, column }));
    }
    assert_eq!(resolve("{}").unwrap_err().kind(), ErrorKind::ModelType);
    assert_eq!(resolve("[]").unwrap_err().kind(), ErrorKind::Config);
}

#[test]
fn limits_are_kept() {
    let nested = |levels: usize| {
        let open = "[".repeat(levels - 1);
        let close = "]".repeat(levels - 1);
        resolve(&format!(r#"{{"model_type": "llama", "a": {open}{close}}}"#))
    };
    assert!(nested(127).is_ok() && nested(128).is_err());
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
