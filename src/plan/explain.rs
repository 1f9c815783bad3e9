//! The plan as `--explain` shows it: passes, the steps fused into each, and the fields that are read.

use std::fmt::Write as _;

use super::Plan;
use super::op::{Aggregate, Group, Op, Start, Stream, Target};
use crate::error::Span;

/// `source` is the script's text, and `input` names an input by its number.
pub(crate) fn explain(plan: &Plan, source: &str, input: &dyn Fn(usize) -> String) -> String {
    let mut explainer = Explainer { plan, source, input, passes: Vec::new(), stored: vec![None; plan.stores.len()] };
    for stream in &plan.outputs {
        let pass = explainer.stream(stream);
        explainer.end(pass);
    }
    let mut text = String::new();
    for (number, pass) in explainer.passes.iter().enumerate() {
        let _ = writeln!(text, "pass {}", number + 1);
        pass.iter().for_each(|line| text.extend(["  ", line, "\n"]));
    }
    crate::secrets::without_passwords(&text).into_owned()
}

type Pass = Vec<String>;

struct Explainer<'a> {
    plan: &'a Plan,
    source: &'a str,
    input: &'a dyn Fn(usize) -> String,
    passes: Vec<Pass>,
    /// The pass that fills each store.
    stored: Vec<Option<usize>>,
}

impl Explainer<'_> {
    /// Returns the pass's number.
    fn end(&mut self, pass: Pass) -> usize {
        self.passes.push(pass);
        self.passes.len()
    }

    fn text(&self, span: Span, otherwise: &str) -> String {
        let text = self.source.get(span.start..span.end).filter(|text| !text.is_empty()).unwrap_or(otherwise);
        text.split_whitespace().collect::<Vec<_>>().join(" ")
    }

    fn start(&mut self, start: &Start) -> Pass {
        match start {
            Start::Unit => vec!["literal rows".to_owned()],
            Start::Scan { input, binding, live } => {
                let fields = binding.shape.fields();
                let is_read = |shape: &crate::data::Shape| shape.slots().into_iter().any(|slot| live.contains(slot));
                let (read, pruned): (Vec<_>, Vec<_>) = fields.iter().partition(|(_, shape)| is_read(shape));
                let mut pass =
                    vec![format!("read {}: {} of {} fields", (self.input)(*input), read.len(), fields.len())];
                let names: Vec<String> =
                    pruned.iter().take(20).map(|(name, _)| crate::data::quoted_name(name)).collect();
                let more = if pruned.len() > names.len() { ", …" } else { "" };
                pass.extend((!names.is_empty()).then(|| format!("pruned: {}{more}", names.join(", "))));
                pass.extend(
                    (!binding.bounds.is_empty()).then(|| "skip the row groups that the filter rules out".to_owned()),
                );
                pass
            }
            Start::Stored(store) => {
                let filled = self.stored[*store].unwrap_or_else(|| {
                    let mut pass = self.stream(&self.plan.stores[*store].stream);
                    pass.push("store the rows, to read them more than once".to_owned());
                    self.end(pass)
                });
                self.stored[*store] = Some(filled);
                vec![format!("read the rows stored in pass {filled}")]
            }
        }
    }

    /// Lists the stream's finished passes, and gives its last.
    fn stream(&mut self, stream: &Stream) -> Pass {
        let mut pass = self.start(&stream.start);
        for op in &stream.ops {
            let step = op.keyed().map(|keyed| self.text(keyed.span, keyed.step)).unwrap_or_default();
            let carried = op.keyed().map_or(0, |keyed| keyed.layout.slots().count());
            let (into, out_of) = match op {
                Op::Group(Group { grouping, .. }) | Op::Aggregate(Aggregate { grouping, .. })
                    if grouping.is_adjacent =>
                {
                    pass.retain(|line| line.strip_prefix("fused: ") != Some(&step));
                    pass.push(format!("stream the groups, which are in order: {step}"));
                    continue;
                }
                Op::Sort(sort) if sort.restores.is_some() => ("sort back into input order".to_owned(), "merge"),
                Op::Sort(sort) => {
                    (sort.limit.map_or("sort".to_owned(), |limit| format!("keep the top {limit}")), "merge")
                }
                Op::Group(group) => {
                    let into =
                        if group.order.is_some() { "sort by key and by the members' order" } else { "sort by key" };
                    (
                        into.to_owned(),
                        if group.streamed.is_some() { "merge, streaming each group of" } else { "merge and group" },
                    )
                }
                Op::Aggregate(_) | Op::Window(_) => {
                    ("combine in a hash table while that pays, and sort by key".to_owned(), "merge and finish")
                }
                _ => {
                    self.streaming(op, &step, &mut pass);
                    continue;
                }
            };
            pass.retain(|line| line.strip_prefix("fused: ") != Some(&step));
            pass.push(format!("{into}, carrying {carried} columns: {step}"));
            let sorted = self.end(pass);
            pass = vec![format!("{out_of} pass {sorted}")];
        }
        pass
    }

    fn streaming(&mut self, op: &Op, step: &str, pass: &mut Pass) {
        let line = match op {
            Op::Join(join) => {
                pass.retain(|line| line.strip_prefix("fused: ") != Some(step));
                let mut right = self.stream(&join.right);
                right.push(format!("keep as the right side, carrying {} columns", join.right_layout.slots().count()));
                let method = if join.overlap.is_some() { "sweep ranges" } else { "look up" };
                let order = if join.is_zipped {
                    "stream past it in key order"
                } else if join.restored.is_some() {
                    "sort both sides, merge, and sort back"
                } else {
                    "sort both sides and merge"
                };
                format!("{method} in pass {} if that fits in memory, else {order}: {step}", self.end(right))
            }
            Op::Union { other, .. } => {
                let mut other = self.stream(other);
                other.push("go on after the union".to_owned());
                format!("append pass {}", self.end(other))
            }
            Op::Write(write) => {
                let format = write.format.map_or("rows of a table".to_owned(), |format| format.to_string());
                match &write.target {
                    Target::Result => format!("write the result as {format}"),
                    Target::File(path) => format!("write {} as {format}", path.display()),
                    Target::Files(_) => format!("write a file for each value as {format}"),
                }
            }
            Op::Compute(compute) => return self.fused(compute.step, pass),
            Op::Each { body, .. } => return body.iter().for_each(|op| self.streaming(op, "inside a list", pass)),
            _ => return,
        };
        pass.push(line);
    }

    fn fused(&self, step: Span, pass: &mut Pass) {
        let line = format!("fused: {}", self.text(step, ""));
        if step != Span::default() && !pass.contains(&line) {
            pass.push(line);
        }
    }
}
