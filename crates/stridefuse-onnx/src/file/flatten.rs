//! Writes the script of a model. Names become slots, functions are inlined, and each `If` becomes jumps:
//!
//! ```text
//! 0  branch on the condition, otherwise 4
//! 1  the nodes of `then_branch`
//! 2  copy its results to the outputs of the `If`
//! 3  jump to 6
//! 4  the nodes of `else_branch`
//! 5  copy its results there too
//! ```

use super::external::Folder;
use super::proto::{self, Bytes, decode};
use super::refusals::Refusals;
use super::scope::{Scope, is_standard, opset_in, outputs_of};
use super::script::{Attribute, Attributes, Input, Node, Script, Size, Slot, SlotInfo, Step, find};
use super::stream::{Contents, Initializer};
use super::{order, tensors};
use crate::errors::{check_length, malformed, past_limit, printable, unsupported};
use crate::{limits, ops};
use rustc_hash::FxHashMap;
use std::rc::Rc;
use std::sync::Arc;
use stridefuse::{ErrorKind, Result, Tensor};

pub fn script_of(contents: Contents, folder: Folder) -> Result<Script> {
    let Contents { model, graph, initializers, file_bytes } = contents;
    let mut functions = FxHashMap::default();
    check_length(&model.functions, limits::NODES, "functions")?;
    for bytes in &model.functions {
        let function: proto::Function = decode(bytes)?;
        let key = [&function.domain, &function.name, &function.overload].map(String::clone);
        functions.insert(key, Rc::new(function));
    }
    let script = Script { file_bytes, ..Script::default() };
    let mut writer = Writer {
        script,
        folder,
        functions,
        refusals: Refusals::default(),
        nodes: 0,
        made_bytes: 0,
    };
    let mut scope = Scope {
        names: FxHashMap::default(),
        outer: None,
        opset: opset_in(&model.opsets)?,
        call: &Vec::new(),
        depth: 0,
    };
    writer.initializers(&graph, initializers, &mut scope)?;
    writer.inputs(&graph, &mut scope)?;
    writer.nodes(&graph.nodes, &mut scope)?;
    writer.refusals.check()?;
    writer.script.outputs = outputs_of(&graph, &scope)?;
    if writer.script.outputs.is_empty() {
        return Err(malformed("a graph with an output", "none"));
    }
    writer.script.file_bytes += writer.folder.bytes();
    writer
        .script
        .outputs
        .iter()
        .for_each(|output| writer.script.slots[output.slot].end = usize::MAX);
    Ok(writer.script)
}

struct Writer {
    script: Script,
    folder: Folder,
    /// By domain, name and overload.
    functions: FxHashMap<[String; 3], Rc<proto::Function>>,
    refusals: Refusals,
    /// How many have been read, each time that their function was called.
    nodes: usize,
    made_bytes: usize,
}

impl Writer {
    fn spend(&mut self, nodes: usize, bytes: usize) -> Result<()> {
        self.nodes += nodes;
        self.made_bytes += bytes;
        let most_bytes = 2 * (self.script.file_bytes + self.folder.bytes()) + limits::SPARE_BYTES;
        if self.nodes > limits::NODES {
            return Err(past_limit(
                limits::NODES,
                "nodes and initializers, with functions inlined",
            ));
        }
        if self.made_bytes > most_bytes {
            return Err(past_limit(
                most_bytes,
                "bytes of nodes and tensors from files of this size",
            ));
        }
        Ok(())
    }

    fn new_slot(&mut self, stored: Option<Arc<Tensor>>) -> Slot {
        self.script.slots.push(SlotInfo { stored: stored.map(Into::into), end: 0 });
        self.script.slots.len() - 1
    }

    /// Adds a step that reads these slots, and gives its number.
    fn push(&mut self, step: Step, read: impl IntoIterator<Item = Slot>) -> usize {
        self.script.steps.push(step);
        read.into_iter().for_each(|slot| self.script.slots[slot].end = self.script.steps.len());
        self.script.steps.len() - 1
    }

    /// Notes what is not supported, so that the rest of the model is still searched for more.
    fn unless_refused<T>(&mut self, result: Result<T>, user: &str) -> Result<Option<T>> {
        match result {
            Err(error) if error.kind() == ErrorKind::Unsupported => {
                self.refusals.add(error.found().into(), user);
                Ok(None)
            }
            result => result.map(Some).map_err(|error| error.about(format_args!("`{user}`"))),
        }
    }

    fn tensor(&mut self, message: &proto::Tensor, raw: Option<Tensor>) -> Result<Arc<Tensor>> {
        let tensor = tensors::read(message, raw, &mut self.folder)?;
        self.spend(0, tensor.as_bytes().len())?;
        Ok(Arc::new(tensor))
    }

    /// Those of the `graph`, and those that have been `taken` out of it.
    fn initializers(
        &mut self,
        graph: &proto::Graph,
        taken: Vec<Initializer>,
        scope: &mut Scope,
    ) -> Result<()> {
        if !graph.sparse_initializers.is_empty() {
            return Err(unsupported("dense initializers", "sparse ones"));
        }
        self.spend(graph.initializers.len() + taken.len(), 0)?;
        let inside = graph
            .initializers
            .iter()
            .map(|bytes| Ok(Initializer { message: decode(bytes)?, raw: None }));
        for initializer in inside.chain(taken.into_iter().map(Result::Ok)) {
            let Initializer { message, raw } = initializer?;
            self.spend(0, message.name.len())?;
            let tensor = self.tensor(&message, raw);
            let stored = self.unless_refused(tensor, &printable(&message.name))?;
            scope.names.insert(message.name, Some(self.new_slot(stored)));
        }
        Ok(())
    }

    fn inputs(&mut self, graph: &proto::Graph, scope: &mut Scope) -> Result<()> {
        check_length(&graph.inputs, limits::NODES, "inputs of a graph")?;
        for bytes in &graph.inputs {
            let proto::ValueInfo { name, value_type } = decode(bytes)?;
            let label = printable(&name);
            let slot = match scope.names.get(&name) {
                Some(&Some(slot)) if self.script.slots[slot].stored.is_some() => slot,
                _ => self.new_slot(None),
            };
            scope.names.insert(name.clone(), Some(slot));
            let Some(tensor) = value_type.and_then(|value_type| value_type.tensor) else {
                self.refusals.add("an input that is no tensor".into(), &label);
                continue;
            };
            let size = |dimension: proto::Dimension| match dimension.size.map(usize::try_from) {
                Some(Ok(size)) => Size::Fixed(size),
                _ => Size::Named(dimension.name),
            };
            let shape = tensor.shape.map(|shape| shape.dims.into_iter().map(size).collect());
            let has_default = self.script.slots[slot].stored.is_some();
            if let Some(dtype) =
                self.unless_refused(tensors::dtype(tensor.data_type.into()), &label)?
            {
                self.script.inputs.push(Input { name, dtype, shape, has_default, slot });
            }
        }
        Ok(())
    }

    fn nodes(&mut self, encoded: &[Bytes], scope: &mut Scope) -> Result<()> {
        self.spend(encoded.len(), 0)?;
        let mut nodes = Vec::new();
        for bytes in encoded {
            let node: proto::Node = decode(bytes)?;
            let longest = node.inputs.len().max(node.outputs.len()).max(node.attributes.len());
            if longest > limits::LIST {
                return Err(past_limit(limits::LIST, "inputs, outputs or attributes of a node"));
            }
            // Attributes are paid for when they are read.
            self.spend(
                0,
                bytes.len() - node.attributes.iter().map(Bytes::len).sum::<usize>() + 64 * longest,
            )?;
            nodes.push(node);
        }
        for place in order::of(&nodes)? {
            let node = &nodes[place];
            let label = node.label();
            let outputs = self.node(node, &label, scope);
            let outputs = match self.unless_refused(outputs, &label)? {
                Some(outputs) => outputs,
                None => self.outputs_for(node),
            };
            if node.outputs.iter().skip(outputs.len()).any(|name| !name.is_empty()) {
                let error =
                    malformed(format_args!("{} output(s)", outputs.len()), node.outputs.len());
                return Err(error.about(format_args!("`{label}`")));
            }
            scope.names.extend(node.outputs.iter().cloned().zip(outputs));
        }
        Ok(())
    }

    fn outputs_for(&mut self, node: &proto::Node) -> Vec<Option<Slot>> {
        node.outputs.iter().map(|name| (!name.is_empty()).then(|| self.new_slot(None))).collect()
    }

    /// Writes its steps, and gives the slots of its outputs.
    fn node(
        &mut self,
        node: &proto::Node,
        label: &str,
        scope: &Scope,
    ) -> Result<Vec<Option<Slot>>> {
        let inputs = node.inputs.iter().map(|name| scope.slot(name)).collect::<Result<Vec<_>>>()?;
        let attributes = self.attributes(&node.attributes, scope)?;
        let key = [&node.domain, &node.op_type, &node.overload].map(String::clone);
        if let Some(function) = self.functions.get(&key).cloned() {
            return self.inline(&function, inputs, attributes, scope);
        }
        let op_type = printable(&node.op_type);
        if !is_standard(&node.domain) {
            return Err(unsupported(
                "an op",
                format_args!("{}.{op_type}", printable(&node.domain)),
            ));
        }
        let opset = scope.opset.ok_or_else(|| malformed("the version of ONNX's opset", "none"))?;
        match (op_type.as_str(), &inputs[..]) {
            ("Constant", []) => {
                let tensor = constant(&attributes)?;
                // A list that a function's call gives is copied each time that the function refers to it.
                self.spend(
                    0,
                    if Arc::strong_count(&tensor) == 1 { tensor.as_bytes().len() } else { 0 },
                )?;
                return Ok(vec![Some(self.new_slot(Some(tensor)))]);
            }
            ("If", &[Some(condition)]) => {
                return self.branches(node, condition, &attributes, scope);
            }
            ("Identity", [_]) => return Ok(inputs),
            _ => {}
        }
        let op = ops::find(&op_type).ok_or_else(|| unsupported("an op", &op_type))?;
        for (name, _) in attributes.iter().filter(|(name, _)| !op.takes(name)) {
            self.refusals.add(format!("the attribute {} of {op_type}", printable(name)), label);
        }
        let outputs = self.outputs_for(node);
        let read = inputs.clone().into_iter().flatten();
        self.push(
            Step::Node(Node {
                label: label.into(),
                op,
                opset,
                inputs,
                outputs: outputs.clone(),
                attributes,
            }),
            read,
        );
        Ok(outputs)
    }

    fn attributes(&mut self, encoded: &[Bytes], scope: &Scope) -> Result<Attributes> {
        check_length(encoded, limits::LIST, "attributes")?;
        let mut attributes = Attributes::new();
        for bytes in encoded {
            let message: proto::Attribute = decode(bytes)?;
            self.spend(0, bytes.len() - message.graph.len() - message.tensor.len())?;
            let attribute = match message.kind {
                _ if !message.reference.is_empty() => match find(scope.call, &message.reference) {
                    Some(given) => given.clone(),
                    None => continue,
                },
                1 => Attribute::Float(message.float),
                2 => Attribute::Int(message.int),
                3 => Attribute::Text(String::from_utf8_lossy(&message.text).into()),
                4 => Attribute::Tensor(self.tensor(&decode(&message.tensor)?, None)?),
                5 => Attribute::Graph(message.graph),
                6 => Attribute::Floats(message.floats.into()),
                7 => Attribute::Ints(message.ints.into()),
                _ => Attribute::Other,
            };
            attributes.push((message.name, attribute));
        }
        Ok(attributes)
    }

    fn inline(
        &mut self,
        function: &proto::Function,
        inputs: Vec<Option<Slot>>,
        mut attributes: Attributes,
        caller: &Scope,
    ) -> Result<Vec<Option<Slot>>> {
        let names = function.inputs.iter().chain(&function.outputs);
        self.spend(
            0,
            names.map(|name| name.len() + 64).sum::<usize>() + 64 * function.opsets.len(),
        )?;
        attributes.extend(self.attributes(&function.default_attributes, caller)?);
        let slots = inputs.into_iter().chain(std::iter::repeat(None));
        let mut scope = Scope {
            names: function.inputs.iter().cloned().zip(slots).collect(),
            outer: None,
            opset: opset_in(&function.opsets)?.or(caller.opset),
            call: &attributes,
            depth: caller.one_deeper()?,
        };
        self.nodes(&function.nodes, &mut scope)?;
        function.outputs.iter().map(|name| scope.slot(name)).collect()
    }

    fn branches(
        &mut self,
        node: &proto::Node,
        condition: Slot,
        attributes: &Attributes,
        scope: &Scope,
    ) -> Result<Vec<Option<Slot>>> {
        let outputs = self.outputs_for(node);
        let test = self.push(Step::Jump(0), [condition]);
        self.branch("then_branch", attributes, &outputs, scope)?;
        let jump = self.push(Step::Jump(0), []);
        self.branch("else_branch", attributes, &outputs, scope)?;
        self.script.steps[test] =
            Step::Branch { label: node.label(), condition, otherwise: jump + 1 };
        self.script.steps[jump] = Step::Jump(self.script.steps.len());
        Ok(outputs)
    }

    fn branch(
        &mut self,
        name: &str,
        attributes: &Attributes,
        outputs: &[Option<Slot>],
        outer: &Scope,
    ) -> Result<()> {
        let Some(Attribute::Graph(bytes)) = find(attributes, name) else {
            return Err(malformed(format_args!("a graph as `{name}`"), "none"));
        };
        let graph: proto::Graph = decode(bytes)?;
        let mut scope = Scope {
            names: FxHashMap::default(),
            outer: Some(outer),
            depth: outer.one_deeper()?,
            ..*outer
        };
        self.spend(graph.outputs.len(), 0)?;
        self.initializers(&graph, Vec::new(), &mut scope)?;
        self.nodes(&graph.nodes, &mut scope)?;
        let results = outputs_of(&graph, &scope)?;
        if results.len() != outputs.len() {
            return Err(malformed(
                format_args!("{} output(s) of `{name}`", outputs.len()),
                results.len(),
            ));
        }
        for (result, &output) in results.iter().zip(outputs) {
            if let Some(to) = output {
                self.push(Step::Copy { from: result.slot, to }, [result.slot]);
            }
        }
        Ok(())
    }
}

/// The value of a `Constant` node.
fn constant(attributes: &Attributes) -> Result<Arc<Tensor>> {
    let tensor = match &attributes[..] {
        [(_, Attribute::Tensor(tensor))] => return Ok(tensor.clone()),
        [(_, Attribute::Float(number))] => Tensor::from_slice(&[*number], &[]),
        [(_, Attribute::Int(number))] => Tensor::from_slice(&[*number], &[]),
        [(_, Attribute::Floats(numbers))] => Tensor::from_slice(numbers, &[numbers.len()]),
        [(_, Attribute::Ints(numbers))] => Tensor::from_slice(numbers, &[numbers.len()]),
        [(name, _)] => {
            return Err(unsupported(
                "a dense tensor",
                format_args!("the attribute {} of Constant", printable(name)),
            ));
        }
        _ => return Err(malformed("one attribute of a Constant", attributes.len())),
    };
    tensor.map(Arc::new)
}
