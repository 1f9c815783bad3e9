//! Statements and sources.

use std::collections::HashMap;
use std::path::PathBuf;
use std::rc::Rc;

use super::builder::Builder;
use super::op::{Op, Start, Stream};
use super::scope::{Joined, Rows};
use super::{Host, Plan, Settings, optimise};
use crate::data::{Leaf, Shape, Slot, SlotSet};
use crate::error::{Error, Result};
use crate::format::ReadOptions;
use crate::lang::STEP_NAMES;
use crate::lang::ast::{Expr, Name, Pipeline, Script, Source, Statement, StepKind};

/// The engine recurses once for each pass, so a script's steps are bounded.
const MOST_STEPS: usize = 2000;

/// What the statements so far have defined.
#[derive(Default)]
pub(super) struct Definitions {
    /// Each with the leaves by which it is known to be sorted.
    sources: HashMap<String, (Stream, (Rows, Vec<Leaf>))>,
    functions: Vec<Rc<Defined>>,
    /// How many of the functions may be called. None sees itself or a later one, so none can loop.
    pub visible_functions: usize,
    /// Pairs of a tag and one that it may meet.
    tags: Vec<(String, String)>,
    steps: usize,
}

/// A `fn`.
pub(super) struct Defined {
    name: String,
    pub parameters: Vec<Name>,
    pub body: Expr,
    /// How many functions were defined before it.
    pub earlier: usize,
}

impl Definitions {
    pub fn function(&self, name: &str) -> Option<Rc<Defined>> {
        self.functions[..self.visible_functions].iter().find(|function| function.name == name).cloned()
    }

    pub fn function_names(&self) -> impl Iterator<Item = &str> {
        self.functions[..self.visible_functions].iter().map(|function| function.name.as_str())
    }

    /// Whether `tag` is `wanted`, directly or through others.
    pub fn tag_is(&self, tag: &str, wanted: &str) -> bool {
        let (mut reached, mut next) = (vec![tag], 0);
        while let Some(&tag) = reached.get(next) {
            for (_, parent) in self.tags.iter().filter(|(child, _)| child == tag) {
                reached.extend((!reached.contains(&parent.as_str())).then_some(parent.as_str()));
            }
            next += 1;
        }
        reached.contains(&wanted)
    }
}

pub(crate) fn goes_to_result(pipeline: &Pipeline) -> bool {
    !matches!(pipeline.steps.last().map(|step| &step.kind), Some(StepKind::Write(_)))
}

pub(crate) fn compile(script: &Script, settings: &Settings, host: &dyn Host) -> Result<Plan> {
    Ok(compile_with(script, Builder::new(settings, host))?.with_unseen_keys_doubted(script, settings, host))
}

pub(super) fn compile_with(script: &Script, mut builder: Builder) -> Result<Plan> {
    let settings = builder.settings;
    let (mut last, mut result) = (None, None);
    let spans = script.statements.iter().filter_map(|statement| match statement {
        Statement::Run { pipeline, span } => goes_to_result(pipeline).then_some(*span),
        _ => None,
    });
    match spans.take(2).collect::<Vec<_>>()[..] {
        [_, second] => {
            let error = Error::meta("only one pipeline can go to the output, and this is a second").at(second);
            return Err(error.hint("end the others in `write \"file\"`, or name them with `let`"));
        }
        [] if settings.output.is_some() => {
            return Err(Error::meta("every pipeline ends in `write`, so nothing would go to -o"));
        }
        _ => {}
    }
    for statement in &script.statements {
        match statement {
            Statement::Let { name, pipeline } => builder.define_source(name, pipeline)?,
            Statement::Function { name, parameters, body } => builder.define_function(name, parameters, body)?,
            Statement::Tag { tag, parent } => builder.definitions.tags.push((tag.text.clone(), parent.text.clone())),
            Statement::Run { pipeline, .. } => {
                let (stream, rows) = builder.in_stream(|builder| {
                    let rows = builder.pipeline(pipeline)?;
                    if goes_to_result(pipeline) {
                        builder.write_result(&rows)?;
                    }
                    Ok(rows)
                })?;
                builder.outputs.push(stream);
                *if goes_to_result(pipeline) { &mut result } else { &mut last } = Some(rows);
            }
        }
    }
    let rows = result.or(last).ok_or_else(|| {
        Error::meta("the script only defines things, and runs nothing")
            .hint("end it with a pipeline, such as a `let` name")
    })?;
    let outputs = std::mem::take(&mut builder.outputs);
    super::endpoints::check_targets(&outputs, &builder.stores, settings)?;
    Ok(builder.plan(outputs, &rows))
}

impl Builder<'_> {
    pub(super) fn plan(&self, outputs: Vec<Stream>, rows: &Rows) -> Plan {
        let (stores, outputs) =
            optimise::optimise(self.stores.clone(), outputs, &self.slots, self.settings.is_distributed);
        Plan {
            stores,
            outputs,
            row: rows.shape.to_type(),
            is_single: rows.is_single,
            reliances: self.reliances.clone(),
            needs_all_keys: self.needs_all_keys,
            tallies: self.tallies.clone(),
        }
        .with_own_doubts()
    }

    fn define_source(&mut self, name: &Name, pipeline: &Pipeline) -> Result<()> {
        if self.definitions.sources.contains_key(&name.text) {
            return Err(Error::meta(format!("`{}` is already defined", name.text)).at(name.span));
        }
        let source = self.in_stream(|builder| {
            let rows = builder.pipeline(pipeline)?;
            // Narrow steps cost less to run again than to store.
            if builder.block().ops.iter().any(|op| op.is_wide() || matches!(op, Op::Write(_))) {
                builder.fork();
            }
            Ok((rows, builder.block().sorted.clone()))
        })?;
        self.definitions.sources.insert(name.text.clone(), source);
        Ok(())
    }

    fn define_function(&mut self, name: &Name, parameters: &[Name], body: &Expr) -> Result<()> {
        let definitions = &mut self.definitions;
        if definitions.function(&name.text).is_some() {
            return Err(Error::meta(format!("the function `{}` is already defined", name.text)).at(name.span));
        }
        let earlier = definitions.functions.len();
        definitions.functions.push(Rc::new(Defined {
            name: name.text.clone(),
            parameters: parameters.to_vec(),
            body: body.clone(),
            earlier,
        }));
        definitions.visible_functions += 1;
        Ok(())
    }

    /// Checks a pipeline as the current stream, which has not begun.
    pub(super) fn pipeline(&mut self, pipeline: &Pipeline) -> Result<Rows> {
        let mut rows = match &pipeline.source {
            Some(source) => self.source(source)?,
            None => self.input()?,
        };
        self.steps(pipeline, &mut rows)?;
        Ok(rows)
    }

    pub(super) fn steps(&mut self, pipeline: &Pipeline, rows: &mut Rows) -> Result<()> {
        pipeline.steps.iter().try_for_each(|step| {
            self.definitions.steps += 1;
            if self.definitions.steps > MOST_STEPS {
                return Err(
                    Error::meta(format!("the script has more steps than the limit of {MOST_STEPS}")).at(step.span)
                );
            }
            let outer = self.step;
            self.step = if self.depth() == 0 { step.span } else { outer };
            let renames = matches!(step.kind, StepKind::Rename(_) | StepKind::RenameUsing { .. } | StepKind::Retain(_));
            let before = (renames && rows.sources.len() > 1).then(|| rows.shape.clone());
            let checked = self.at(step.span, |builder| builder.step(&step.kind, rows));
            before.inspect(|before| rows.follow_names(before));
            self.step = outer;
            checked
        })
    }

    /// Begins the current stream with `source`. The rows' first source has its alias, if it has one.
    pub(super) fn source(&mut self, source: &Source) -> Result<Rows> {
        let mut rows = self.at(source.span(), |builder| match source {
            Source::Read(endpoint) => {
                let (path, options) = builder.read_endpoint(endpoint)?;
                builder.read(&[path], &options)
            }
            Source::Named(name) if name.text == "input" => builder.input(),
            Source::Named(name) => builder.named(name),
            Source::Literal(expr) => builder.literal_source(expr),
            Source::Nested { pipeline, .. } => builder.pipeline(pipeline).map(|rows| rows.named(None)),
        })?;
        if rows.sources.is_empty() {
            rows = rows.named(None);
        }
        Ok(rows)
    }

    fn input(&mut self) -> Result<Rows> {
        let settings = self.settings;
        self.read(&settings.files, &settings.read)
    }

    pub(super) fn read(&mut self, files: &[PathBuf], options: &ReadOptions) -> Result<Rows> {
        let (input, dataset) = self.host.open(files, options)?;
        let binding = dataset.bind_with(input, self.has_unseen_keys, &mut self.slots);
        let declared = options.types.as_deref().filter(|_| binding.is_typed());
        let names = binding.shape.fields().iter().map(|(name, _)| name.clone()).collect();
        let mut rows = Rows {
            is_single: dataset.is_single(),
            input: Some((dataset.style(), names)),
            verbatim: binding.verbatim.clone(),
            ..Rows::new(binding.shape.clone())
        };
        self.start = Start::Scan { input, binding: Box::new(binding), live: SlotSet::default() };
        declared.map_or(Ok(()), |types| self.convert_to_declared(&mut rows, types))?;
        let file_name = files.first().and_then(|path| path.file_name()?.to_str());
        let stem = file_name
            .and_then(|name| name.split('.').next())
            .filter(|stem| !matches!(*stem, "" | "-") && !stem.contains(['*', '?', '@']));
        Ok(rows.named(options.table.as_deref().or(options.sheet.as_deref()).or(stem)))
    }

    fn named(&mut self, name: &Name) -> Result<Rows> {
        let sources = &self.definitions.sources;
        let (stream, (rows, sorted)) = sources.get(&name.text).cloned().ok_or_else(|| {
            let names = STEP_NAMES.iter().copied().chain(sources.keys().map(String::as_str)).chain(["input"]);
            let error = Error::meta(format!("there is no step or source called `{}`", name.text.escape_debug()));
            error.suggesting(&name.text, names).hint("a file's name goes in quotes, and `let` names a source")
        })?;
        (self.start, self.block().ops) = (stream.start, stream.ops);
        // New slots let the source meet itself in a join.
        let (slots, rows) = (rows.shape.slots(), self.copy_rows(rows));
        let copies: HashMap<Slot, Slot> = slots.into_iter().zip(rows.shape.slots()).collect();
        self.block().sorted =
            sorted.into_iter().map_while(|leaf| Some(Leaf { slot: *copies.get(&leaf.slot)?, ..leaf })).collect();
        Ok(rows.named(Some(&name.text)))
    }

    fn literal_source(&mut self, expr: &Expr) -> Result<Rows> {
        let term = self.term(expr, &self.empty_scope())?;
        match &term.shape {
            Shape::Entity(_) => Ok(Rows { is_single: true, ..Rows::new(term.shape) }),
            Shape::List(list, item) if matches!(**item, Shape::Entity(_)) => {
                Ok(Rows::new(self.explode(*list, item, false)))
            }
            _ => Err(Error::meta("a literal source is an entity, or a list of entities")),
        }
    }
}

impl Rows {
    /// The rows as one source called `alias`.
    pub fn named(self, alias: Option<&str>) -> Rows {
        Rows { sources: vec![Joined::whole(alias, &self.shape)], ..self }
    }
}
