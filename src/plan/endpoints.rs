//! `read`, `write` and `tee`: their paths, their options, and the format that an output takes.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::builder::Builder;
use super::op::{Op, Store, Stream, Target, Write, Writer};
use super::scope::Rows;
use super::{Presentation, Reliance, Settings};
use crate::data::joining::concatenate;
use crate::data::{Kind, Leaf, Repr, Shape, Slot};
use crate::database::Database;
use crate::error::{Error, Result, shown};
use crate::format::{
    Encoding, Format, ReadOptions, WriteOptions, encoder, indented_json, profiler, separator_byte, typed_loading,
};
use crate::io::{Compression, FileName, local_path, scheme};
use crate::lang::ast::{Endpoint, Expr, ExprKind, Name};
use crate::sort::key::Order;

const READ_OPTIONS: &[&str] = &[
    "from", "types", "schema", "sep", "header", "names", "skip", "missing", "lists", "true", "false", "decimal",
    "encoding", "ragged", "filename", "sheet", "record", "table", "query",
];
const WRITE_OPTIONS: &[&str] =
    &["to", "header", "sep", "missing", "out_header", "out_sep", "out_missing", "table", "mode"];

fn unknown_option(name: &Name, step: &str, known: &[&str]) -> Error {
    let error = Error::meta(format!("there is no {step} option `{}`", name.text)).at(name.span);
    error.suggesting(&name.text, known.iter().copied()).hint(format!("the options are {}", known.join(", ")))
}

fn holds_entity(shape: &Shape) -> bool {
    super::paths::entity(shape).is_some()
}

impl Builder<'_> {
    fn constant_flag(&mut self, expr: &Expr) -> Result<bool> {
        let flag = crate::data::number::parse_bool(self.constant_text(expr)?.as_bytes());
        flag.ok_or_else(|| Error::meta("this option is true or false").at(expr.span))
    }

    fn constant_texts(&mut self, expr: &Expr) -> Result<Vec<String>> {
        let items = if let ExprKind::List(items) = &expr.kind { items.as_slice() } else { std::slice::from_ref(expr) };
        items.iter().map(|item| self.constant_text(item)).collect()
    }

    pub(super) fn read_endpoint(&mut self, endpoint: &Endpoint) -> Result<(PathBuf, ReadOptions)> {
        let mut options = ReadOptions::default();
        for (name, value) in &endpoint.options {
            match name.text.as_str() {
                "from" => {
                    options.from =
                        Some(self.constant_text(value)?.parse().map_err(|error: Error| error.at(value.span))?)
                }
                "types" => options.types = Some(self.constant_texts(value)?.join(",")),
                "schema" => options.schema = Some(self.constant_text(value)?.into()),
                "sep" => options.sep = Some(self.constant_text(value)?),
                "header" => options.no_header = !self.constant_flag(value)?,
                "names" if matches!(value.kind, ExprKind::List(_)) => options.names = self.constant_texts(value)?,
                "names" => options.names = self.constant_text(value)?.split(',').map(str::to_owned).collect(),
                "skip" => options.skip = self.constant_count(value)? as usize,
                "missing" => options.missing = self.constant_texts(value)?,
                "lists" => options.lists = Some(self.constant_text(value)?),
                "true" => options.true_text = Some(self.constant_text(value)?),
                "false" => options.false_text = Some(self.constant_text(value)?),
                "decimal" => options.decimal = Some(self.constant_text(value)?),
                "encoding" => options.encoding = Some(self.constant_text(value)?),
                "ragged" => options.ragged = self.constant_flag(value)?,
                "filename" => options.filename = Some(self.constant_text(value)?),
                "sheet" => options.sheet = Some(self.constant_text(value)?),
                "record" => options.record = Some(self.constant_text(value)?),
                "table" => options.table = Some(self.constant_text(value)?),
                "query" => options.query = Some(self.constant_text(value)?),
                _ => return Err(unknown_option(name, "read", READ_OPTIONS)),
            }
        }
        Ok((self.constant_text(&endpoint.path)?.into(), options))
    }

    fn write_options(&mut self, endpoint: &Endpoint) -> Result<WriteOptions> {
        let mut options = WriteOptions::default();
        for (name, value) in &endpoint.options {
            match name.text.as_str() {
                "to" => options.to = Some(self.constant_text(value)?),
                "header" | "out_header" => options.header = Some(self.constant_flag(value)?),
                "sep" | "out_sep" => options.sep = Some(self.constant_text(value)?),
                "missing" | "out_missing" => options.missing = Some(self.constant_text(value)?),
                "table" => options.table = Some(self.constant_text(value)?),
                "mode" => options.mode = Some(self.constant_text(value)?),
                _ => return Err(unknown_option(name, "write", WRITE_OPTIONS)),
            }
        }
        Ok(options)
    }

    pub(super) fn write_result(&mut self, rows: &Rows) -> Result<()> {
        let settings = self.settings;
        if let Some(receiver) = &settings.embedded.receiver {
            return self.hand_over(rows, receiver);
        }
        let is_plain = settings.write.to.is_none() && settings.write.sep.is_none() && settings.output.is_none();
        if settings.presentation == Presentation::Profile
            || (settings.presentation == Presentation::Terminal && is_plain)
        {
            return self.present(rows);
        }
        let name = settings.output.as_ref().map(|path| path.to_string_lossy()).unwrap_or_default();
        self.emit_write(rows, Target::Result, &name, &settings.write, None)
    }

    /// Writes the result for people to read.
    fn present(&mut self, rows: &Rows) -> Result<()> {
        let is_nested = rows.shape.fields().iter().any(|(_, field)| holds_entity(field));
        let (format, encoder) = if self.settings.presentation == Presentation::Profile {
            let shape = self.map_leaves(&rows.shape, &mut |builder, leaf| {
                builder.rely_on(leaf, Reliance::Kind);
                builder.cleaned_shape(&leaf.clone().into())
            })?;
            (Format::Table, profiler(shape))
        } else if is_nested {
            self.rely_on_written(&rows.shape, true, &self.encoding(rows, Some(Format::Jsonl), &self.settings.write)?);
            (Format::Jsonl, indented_json(&rows.shape))
        } else {
            let options = WriteOptions { to: Some(Format::Table.to_string()), ..self.settings.write.clone() };
            return self.emit_write(rows, Target::Result, "", &options, None);
        };
        self.emit(Op::Write(Write::plain(format, encoder, self.span)));
        Ok(())
    }

    /// Writes the rows, or `only` those whose flag is true, and passes them all on.
    pub(super) fn write(&mut self, rows: &Rows, endpoint: &Endpoint, only: Option<Slot>) -> Result<()> {
        if self.depth() > 0 {
            return Err(Error::meta("a file cannot be written from inside `within`")
                .hint("`explode` the list and write its rows"));
        }
        let options = self.write_options(endpoint)?;
        let parts = if let ExprKind::Format(parts) = &endpoint.path.kind {
            parts.as_slice()
        } else {
            std::slice::from_ref(&endpoint.path)
        };
        let constants: Vec<Option<String>> = parts.iter().map(|part| self.constant_text(part).ok()).collect();
        let template: String = constants.iter().map(|text| text.as_deref().unwrap_or("_")).collect();
        if constants.iter().all(Option::is_some) {
            return self.emit_write(rows, Target::File(template.clone().into()), &template, &options, only);
        }
        // One file is open at a time, so the rows are sorted by path, on a reading of their own.
        let mut stream = self.fork();
        self.on_stream(&mut stream, |builder| {
            only.into_iter().for_each(|flag| builder.filter(flag));
            let paths = builder.paths(rows, parts, &constants, &template)?;
            let key = builder.key_of(&[(Leaf::computed(paths, Kind::Text).into(), Order::ANY)], false)?;
            builder.sort_by("write", key, &[]);
            builder.emit_write(rows, Target::Files(paths), &template, &options, None)
        })?;
        self.outputs.push(stream);
        Ok(())
    }

    /// Each row's path, which its values cannot lead out of the template's folder.
    fn paths(&mut self, rows: &Rows, parts: &[Expr], constants: &[Option<String>], template: &str) -> Result<Slot> {
        let (scope, mut slots) = (self.scope(rows), Vec::new());
        for (part, constant) in parts.iter().zip(constants) {
            let term = self.term(part, &scope)?;
            let slot = self.as_spelling(&term)?;
            slots.push(slot);
            if constant.is_some() {
                continue;
            }
            self.check(&[slot], move |frame| {
                let values = frame.get(slot).texts();
                let is_unfit = |value: Option<&[u8]>| {
                    value.is_none_or(|value| value.is_empty() || value.contains(&b'/') || value.contains(&0))
                };
                let Some(row) = values.iter().position(is_unfit) else { return Ok(()) };
                let value = values.get(row).map_or("missing".to_owned(), shown);
                let error = Error::data(format!("{} is {value}, which cannot be part of a file's name", term.label))
                    .in_row(row);
                Err(error.hint("`filter` such rows out, or give them a name with `??` or `replace`"))
            });
        }
        let climbs =
            |path: &[u8]| path.split(|&byte| byte == b'/').filter(|part| matches!(*part, b".." | b".")).count();
        let allowed = climbs(template.as_bytes());
        Ok(self.compute(&slots.clone(), Repr::Text, move |frame| {
            let paths =
                concatenate(&slots.iter().map(|&slot| frame.get(slot).texts()).collect::<Vec<_>>(), frame.len());
            match paths.iter().flatten().enumerate().find(|(_, path)| climbs(path) > allowed) {
                Some((row, path)) => {
                    Err(Error::data(format!("the path {} would leave its folder", shown(path))).in_row(row))
                }
                None => Ok(paths.clone()),
            }
        }))
    }

    fn emit_write(
        &mut self,
        rows: &Rows,
        target: Target,
        name: &str,
        options: &WriteOptions,
        only: Option<Slot>,
    ) -> Result<()> {
        if let Some(database) = Database::at(Path::new(name))? {
            return self.emit_load(rows, target, &database, options, only);
        }
        if options.table.is_some() || options.mode.is_some() {
            return Err(Error::meta("table= and mode= are for databases"));
        }
        if let Some(scheme) = scheme(Path::new(name)).filter(|scheme| !matches!(scheme.as_str(), "file" | "s3")) {
            return Err(
                Error::meta(format!("{scheme}:// cannot be written")).hint("a file's URL starts with file:// or s3://")
            );
        }
        let name = FileName::split(name);
        let (asked, compression) = options.to.as_deref().map(Compression::from_name).unzip();
        let compression =
            compression.filter(|&compression| compression != Compression::None).unwrap_or(name.compression);
        let asked = asked.map(str::parse).transpose()?.or(name.extension.and_then(Format::from_extension));
        if let (None, Some(extension)) = (asked, name.extension) {
            Format::refuse_unsupported(extension)?;
        }
        let encoding = self.encoding(rows, asked, options)?;
        let writer = if encoding.format.is_genomic() {
            Writer::Bytes(self.genomic_encoder(rows, &encoding)?)
        } else if encoding.format.is_typed() {
            Writer::Rows(typed_loading(encoding.format, &self.cleaned_shape(&rows.shape)?, &self.slots)?)
        } else {
            self.rely_on_written(&rows.shape, encoding.format.is_json() || encoding.missing.is_some(), &encoding);
            Writer::Bytes(encoder(&encoding, &rows.shape, rows.is_single)?)
        };
        self.emit(Op::Write(Write {
            layout: Default::default(),
            target,
            compression,
            format: Some(encoding.format),
            writer,
            only,
            span: self.span,
        }));
        Ok(())
    }

    fn emit_load(
        &mut self,
        rows: &Rows,
        target: Target,
        database: &Database,
        options: &WriteOptions,
        only: Option<Slot>,
    ) -> Result<()> {
        let target = match target {
            Target::Result => Target::Result,
            Target::File(_) => Target::File(database.destination_name(options).into()),
            Target::Files(_) => return Err(Error::meta("a database's URL cannot depend on the rows")),
        };
        let writer = Writer::Rows(database.loading(options, &self.cleaned_shape(&rows.shape)?, &self.slots)?);
        self.emit(Op::Write(Write {
            layout: Default::default(),
            target,
            compression: Compression::None,
            format: None,
            writer,
            only,
            span: self.span,
        }));
        Ok(())
    }

    fn encoding(&self, rows: &Rows, asked: Option<Format>, options: &WriteOptions) -> Result<Encoding> {
        let style = rows.input.as_ref().map(|(style, _)| style);
        let mut format = asked.or(style.map(|style| style.format)).unwrap_or(Format::Jsonl);
        let holds_entities = rows.shape.fields().iter().any(|(_, field)| holds_entity(field));
        if asked.is_none() && format.is_genomic() {
            format = self.fitting_format(rows, format, holds_entities);
        } else if asked.is_none() && !format.is_json() && holds_entities {
            self.settings
                .notes
                .say("the result holds entities, so it is written as JSONL; --to tsv flattens them instead");
            format = Format::Jsonl;
        }
        let inherited = style.filter(|style| asked.is_none() && style.format == format && options.sep.is_none());
        let usual = if format == Format::Csv { b',' } else { b'\t' };
        let names = || rows.shape.fields().iter().map(|(name, _)| name);
        let stays_bare = rows.input.as_ref().is_some_and(|(style, read)| !style.had_header && names().eq(read.iter()));
        Ok(Encoding {
            format,
            separator: options
                .sep
                .as_deref()
                .map_or(Ok(inherited.map_or(usual, |style| style.separator)), separator_byte)?,
            has_header: options.header.unwrap_or(!stays_bare || format.is_genomic()),
            missing: options.missing.clone(),
            has_decimal_comma: inherited.is_some_and(|style| style.has_decimal_comma),
        })
    }

    /// A table takes a cell as it is, unless it is in a list or its spelling has to change.
    fn rely_on_written(&mut self, shape: &Shape, sees_kinds: bool, encoding: &Encoding) {
        shape.for_each_column(&mut |_, column| match column {
            Shape::List(_, item) => {
                // Items that a header has typed were split at their commas, and are joined as they were.
                let is_stated = item.leaf().and_then(Leaf::style).is_some_and(|style| style.is_stated);
                self.rely_on_written(item, sees_kinds || !is_stated, encoding);
            }
            Shape::Leaf(leaf)
                if sees_kinds
                    || leaf.style().is_some_and(|style| style.has_decimal_comma != encoding.has_decimal_comma) =>
            {
                self.rely_on(leaf, Reliance::Quoting);
            }
            _ => {}
        });
    }
}

/// Refuses two writes to one file or table, of which one would be lost.
pub(super) fn check_targets(outputs: &[Stream], stores: &[Store], settings: &Settings) -> Result<()> {
    let identity = |path: &Path| {
        let path = &local_path(path).ok()?;
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        path.canonicalize()
            .or_else(|_| folder.canonicalize().map(|folder| folder.join(path.file_name().unwrap_or_default())))
            .ok()
            .or_else(|| Some(path.clone()))
    };
    let (mut seen, mut twice) = (HashSet::new(), None);
    for stream in stores.iter().map(|store| &store.stream).chain(outputs) {
        stream.visit(&mut |_| {}, &mut |op| {
            let Op::Write(write) = op else { return };
            let table = if let Writer::Rows(loading) = &write.writer { loading.table() } else { None };
            let (path, table) = match (table, &write.target) {
                (Some((database, table)), _) => (Some(database), Some(table)),
                (None, Target::File(path)) => (Some(path.clone()), None),
                (None, Target::Result) => (settings.output.clone(), None),
                (None, Target::Files(_)) => (None, None),
            };
            if let Some(path) = path.filter(|path| path.is_file() || !path.exists())
                && identity(&path).is_some_and(|identity| !seen.insert((identity, table.clone())))
            {
                let table = table.map_or(String::new(), |table| format!(" table {table:?}"));
                twice = Some(Error::meta(format!("{}{table} would be written twice", path.display())).at(write.span));
            }
        });
    }
    twice.map_or(Ok(()), Err)
}
