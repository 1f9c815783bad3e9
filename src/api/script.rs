//! A script, and the three things that can be done with one.

use super::{Options, Schema};
use crate::error::{Error, Result, Signal};
use crate::exec::Session;
use crate::io::Destination;
use crate::lang::{ast, parse_script};
use crate::plan::{self, Plan};
use crate::resources::size_text;

/// Statements in gaul's language.
#[derive(Debug, Clone)]
pub struct Script {
    text: String,
    tree: ast::Script,
}

impl Script {
    /// Reads a script's text. An error's [`span`](Error::span) is a range of `text`.
    pub fn parse(text: &str) -> Result<Script> {
        Ok(Script { text: text.to_owned(), tree: parse_script(text)? })
    }

    /// Runs both phases. Files appear under their names only if this succeeds.
    pub fn run(&self, options: &Options) -> Result<()> {
        let (settings, limits) = (options.settings(), options.limits(&options.grant()?));
        let result = settings.output.clone().map_or(Destination::Stdout, Destination::Path);
        Session::new(&self.tree, &settings, &limits).run(&result)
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
            let threads = session.resources(plan).threads;
            let fewer =
                if threads < grant.threads.value { "as many as fit in the memory" } else { &grant.threads.reason };
            format!(
                "{}memory: {} ({})\nthreads: {threads} ({fewer})\ntemporary folder: {} ({})\n",
                plan::explain(plan, &self.text, &|input| session.input_name(input)),
                size_text(grant.memory.value),
                grant.memory.reason,
                grant.tmp.value.display(),
                grant.tmp.reason,
            )
        })
    }

    fn planned<T>(&self, options: &Options, describe: impl FnOnce(&Plan, &Session) -> T) -> Result<Option<T>> {
        let (settings, limits) = (options.settings(), options.limits(&options.grant()?));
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
            Err(error) => Err(error),
        }
    }

    fn place(&self, error: &Error) -> String {
        let text = error.span().and_then(|span| self.text.get(span.start..span.end));
        text.map_or("a step".to_owned(), |text| format!("`{}`", text.split_whitespace().collect::<Vec<_>>().join(" ")))
    }
}
