//! Packs, at loading, the matrices that nothing but products read. Their stored form is then dropped, so they take their
//! memory once. Other weights are packed by the first call, and stay beside their packed copies.

use crate::Weights;
use crate::file::script::{self, Attribute, Script, Slot, Step};
use crate::ops::quantized_blocks;
use stridefuse::{BlockFormat, Constant, Family, Graph, Result, Tensor};

pub fn pack(script: &mut Script, family: &Family, weights: Weights) -> Result<()> {
    for slot in only_multiplied(script) {
        let stored = &mut script.slots[slot].stored;
        let Some(matrix) = stored.as_ref().and_then(Constant::elements) else { continue };
        if matrix.dtype().is_float()
            && let Some(packed) = packed(matrix, family, weights)?
        {
            *stored = Some(packed);
        }
    }
    Ok(())
}

fn packed(matrix: &Tensor, family: &Family, weights: Weights) -> Result<Option<Constant>> {
    if weights == Weights::Q8_0 {
        let graph = Graph::new();
        let input = graph.input_of(matrix.dtype(), "weights", matrix.shape());
        if let Some(blocks) = quantized_blocks(input)? {
            graph.output("blocks", blocks);
            let program = family.compile(&graph, &[None])?;
            let blocks = program.eval_updating(&[matrix.view()], &mut [])?;
            return family.pack(&blocks[0].view(), Some(BlockFormat::Q8_0));
        }
    }
    family.pack(&matrix.view(), None)
}

/// The slots that are read only as the weights of products. A product of two constants is folded instead.
fn only_multiplied(script: &Script) -> Vec<Slot> {
    let mut varies = vec![false; script.slots.len()];
    let mut is_multiplied = vec![false; script.slots.len()];
    let mut has_other_use = vec![false; script.slots.len()];
    for input in &script.inputs {
        varies[input.slot] = true;
        has_other_use[input.slot] = true;
    }
    script.outputs.iter().for_each(|output| has_other_use[output.slot] = true);
    for step in &script.steps {
        match step {
            Step::Node(node) => {
                let first_varies =
                    node.inputs.first().copied().flatten().is_some_and(|x| varies[x]);
                let takes_weights = first_varies && multiplies_as_stored(node);
                for (place, slot) in node.inputs.iter().enumerate() {
                    let uses = match takes_weights && place == 1 {
                        true => &mut is_multiplied,
                        false => &mut has_other_use,
                    };
                    slot.iter().for_each(|&slot| uses[slot] = true);
                }
                let any_varies = node.inputs.iter().flatten().any(|&slot| varies[slot]);
                node.outputs.iter().flatten().for_each(|&slot| varies[slot] = any_varies);
            }
            &Step::Copy { from, to } => {
                has_other_use[from] = true;
                varies[to] = true;
            }
            &Step::Branch { condition, .. } => has_other_use[condition] = true,
            Step::Jump(_) => {}
        }
    }
    (0..script.slots.len()).filter(|&slot| is_multiplied[slot] && !has_other_use[slot]).collect()
}

/// Whether the node is a product that does not transpose its weights. A few rows read transposed ones faster unpacked.
fn multiplies_as_stored(node: &script::Node) -> bool {
    let transposes =
        !matches!(script::find(&node.attributes, "transB"), None | Some(Attribute::Int(0)));
    matches!(node.op.name, "MatMul" | "Gemm") && !transposes
}
