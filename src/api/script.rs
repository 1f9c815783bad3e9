//! A script, and what can be done with one.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use serde::de::DeserializeOwned;

use super::report::threads_used;
use super::text::Written;
use super::{Options, Pipeline, Report, Rows, Schema};
use crate::error::{Error, Result, Signal};
use crate::exec::{Session, run_on_spark};
use crate::io::Destination;
use crate::lang::{ast, parse_script};
use crate::plan::{self, Plan, Presentation, Settings};
use crate::resources::{Chosen, size_text};

/// Statements in gaul's language.
#[derive(Clone)]
pub struct Script {
    written: Written,
    tree: ast::Script,
}

impl Script {
    /// Reads a script's text. An error's [`span`](Error::span) is a range of `text`.
    pub fn parse(text: &str) -> Result<Script> {
        Ok(Script { tree: parse_script(text)?, written: Written { text: text.to_owned(), ..Written::default() } })
    }

    /// Pipelines to run together. All but one at most end in `write`.
    ///
    /// ```
    /// # use gaul::{Options, Pipeline, Script};
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let (all, firsts) = (folder.path().join("sorted.tsv.gz"), folder.path().join("firsts.tsv"));
    /// let sorted = Pipeline::read("examples/variants/variants.tsv").sort("@1, @2");
    /// let outputs = [sorted.clone().write(all), sorted.head_by(1, "@1").write(firsts)];
    /// Script::from_pipelines(outputs)?.run(&Options::default())?;
    /// # Ok::<(), gaul::Error>(())
    /// ```
    pub fn from_pipelines(pipelines: impl IntoIterator<Item = Pipeline>) -> Result<Script> {
        let written = Written::new(&Vec::from_iter(pipelines));
        let tree = match &written.mistake {
            Some(mistake) => Err(mistake.clone()),
            None if written.text.is_empty() => Err(Error::meta("there is no pipeline to run")),
            None => parse_script(&written.text),
        };
        Ok(Script { tree: tree.map_err(|error| written.naming_step(error))?, written })
    }

    /// Runs both phases. Files appear under their names only if this succeeds.
    pub fn run(&self, options: &Options) -> Result<Report> {
        let settings = self.settings(options);
        self.run_into(&settings.output.clone().map_or(Destination::Stdout, Destination::Path), &settings, options)
    }

    /// Runs, and gives the result as the bytes that [`Options::write`] asks for. They are held beside the budget.
    pub fn run_to_bytes(&self, options: &Options) -> Result<Vec<u8>> {
        self.run_to_memory(&self.settings_to_return(options)?, options)
    }

    /// Runs, and gives a table with a line for each field of the result: its type, the share of it that is missing, its
    /// range, a histogram and its commonest values.
    pub fn describe(&self, options: &Options) -> Result<String> {
        let settings = Settings { presentation: Presentation::Profile, ..self.settings_to_return(options)? };
        self.run_to_memory(&settings, options).map(|table| String::from_utf8_lossy(&table).into_owned())
    }

    fn run_to_memory(&self, settings: &Settings, options: &Options) -> Result<Vec<u8>> {
        let bytes = Arc::new(Mutex::default());
        self.run_into(&Destination::Memory(Arc::clone(&bytes)), settings, options)?;
        Ok(std::mem::take(&mut bytes.lock().unwrap_or_else(PoisonError::into_inner)))
    }

    /// [`run_to_bytes`](Self::run_to_bytes) for a result that is UTF-8.
    pub fn run_to_string(&self, options: &Options) -> Result<String> {
        let not_text = |_| Error::data("the result is not UTF-8").hint("name the input's encoding, or take bytes");
        String::from_utf8(self.run_to_bytes(options)?).map_err(not_text)
    }

    /// Starts a run, and gives the result's rows as they come: as structs by name, or as tuples in order.
    ///
    /// `T` is checked in the meta phase, and only its fields are computed. This waits for the first rows, so a meta
    /// error is returned here, as is a file that cannot be opened. Any other error is the iterator's last item.
    pub fn rows<T: DeserializeOwned + Send + 'static>(&self, options: &Options) -> Result<Rows<T>> {
        let (script, options, mut settings) = (self.clone(), options.clone(), self.settings_to_return(options)?);
        Rows::start(move |receiver| {
            settings.embedded.receiver = Some(Arc::new(receiver));
            script.run_into(&Destination::Iterator, &settings, &options).map(drop)
        })
    }

    /// All of [`rows`](Self::rows). They are held beside the budget.
    pub fn collect<T: DeserializeOwned + Send + 'static>(&self, options: &Options) -> Result<Vec<T>> {
        self.rows(options)?.collect()
    }

    fn run_into(&self, result: &Destination, settings: &Settings, options: &Options) -> Result<Report> {
        let (started, grant) = (Instant::now(), options.grant()?);
        let limits = options.limits(&grant);
        let session = Session::new(&self.tree, settings, &limits);
        let tasks = (options.task_memory(&grant), &options.tmp[..]);
        let done = match &options.spark {
            Some(spark) => run_on_spark(&session, &self.written.text, spark, tasks, result),
            None => session.run(result),
        };
        done.map_err(|error| self.written.naming_step(error))?;
        Ok(Report::new(&session, &self.written.text, result, grant, started.elapsed()))
    }

    fn settings(&self, options: &Options) -> Settings {
        let mut settings = Settings { embedded: self.written.embedded.clone(), ..options.settings() };
        settings.parameters.extend(self.written.parameters.clone());
        settings
    }

    /// For a result that goes to the caller.
    fn settings_to_return(&self, options: &Options) -> Result<Settings> {
        let has_result = |statement: &ast::Statement| matches!(statement, ast::Statement::Run { pipeline, .. } if plan::goes_to_result(pipeline));
        if !self.tree.statements.iter().any(has_result) {
            return Err(Error::meta("no pipeline gives a result").hint("`tee` writes rows and also passes them on"));
        }
        Ok(Settings { output: None, ..self.settings(options) })
    }

    /// Runs the meta phase alone, which reads a sample of each input, and gives the result's schema.
    ///
    /// There is none if a step's keys come from the data. The steps up to that one are checked, and a note says so.
    pub fn check(&self, options: &Options) -> Result<Option<Schema>> {
        self.planned(options, |plan, _| Schema { row: plan.row.clone(), is_single: plan.is_single })
    }

    /// The passes that a run would make, and the resources that it would take. There are none where [`Script::check`] has no schema.
    pub fn explain(&self, options: &Options) -> Result<Option<String>> {
        let grant = options.grant()?;
        self.planned(options, |plan, session| {
            let Chosen { value: threads, reason: fewer } = threads_used(session.resources(plan)?.threads, &grant);
            Ok(format!(
                "{}memory: {} ({})\nthreads: {threads} ({fewer})\ntemporary folder: {} ({})\n",
                plan::explain(plan, &self.written.text, &|input| session.input_name(input)),
                size_text(grant.memory.value),
                grant.memory.reason,
                grant.tmp.value.display(),
                grant.tmp.reason,
            ))
        })?
        .transpose()
    }

    fn planned<T>(&self, options: &Options, describe: impl FnOnce(&Plan, &Session) -> T) -> Result<Option<T>> {
        let (settings, limits) = (self.settings(options), options.limits(&options.grant()?));
        let session = Session::new(&self.tree, &settings, &limits);
        match session.compile() {
            Ok(plan) => Ok(Some(describe(&plan, &session))),
            Err(error) if error.signal() == Some(Signal::Undiscovered) => {
                settings.notes.say(format!(
                    "the check stops at {}, whose keys come from the data; all before it is sound",
                    self.place(&error)
                ));
                Ok(None)
            }
            Err(error) => Err(self.written.naming_step(error)),
        }
    }

    fn place(&self, error: &Error) -> String {
        let text = error.span().and_then(|span| self.written.text.get(span.start..span.end));
        text.map_or("a step".to_owned(), |text| format!("`{}`", text.split_whitespace().collect::<Vec<_>>().join(" ")))
    }
}

/// The script's text, of which an error's [`span`](Error::span) is a range.
impl fmt::Display for Script {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.written.text)
    }
}

impl fmt::Debug for Script {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_tuple("Script").field(&crate::secrets::without_passwords(&self.written.text)).finish()
    }
}
