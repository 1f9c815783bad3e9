//! The steps and functions, as the help and the reference show them.

use crate::error::{Error, Result};
use crate::lang::STEPS;
use crate::plan::FAMILIES;

/// One form of a step, or one function. Its texts are Markdown.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Topic {
    /// The step's or the function's name.
    pub name: &'static str,
    /// Its heading in the reference.
    pub section: &'static str,
    /// How it is written.
    pub usage: &'static str,
    /// What it does, or gives.
    pub effect: &'static str,
    /// A use of it.
    pub example: &'static str,
    /// For a function, the example's value as JSON.
    pub result: Option<&'static str>,
}

impl Topic {
    /// The steps, and then the functions.
    pub fn all() -> impl Iterator<Item = Topic> {
        let steps = STEPS.iter().flat_map(|step| {
            let (name, example) = (step.name, step.example);
            step.forms.iter().map(move |&(section, usage, effect)| Topic {
                name,
                section,
                usage,
                effect,
                example,
                result: None,
            })
        });
        steps.chain(FAMILIES.iter().flat_map(|&(section, family)| {
            family.iter().map(move |function| {
                let (name, [example, result]) = (function.name(), function.example);
                Topic { name, section, usage: function.usage, effect: function.gives, example, result: Some(result) }
            })
        }))
    }

    /// All with this name, which a step and a function may share.
    pub fn named(name: &str) -> Result<Vec<Topic>> {
        let found: Vec<Topic> = Topic::all().filter(|topic| topic.name == name).collect();
        if !found.is_empty() {
            return Ok(found);
        }
        let names: indexmap::IndexSet<&str> = Topic::all().map(|topic| topic.name).collect();
        let error = Error::meta(format!("there is no step or function {name:?}")).suggesting(name, names);
        Err(error.hint("`gaul --help steps` and `gaul --help functions` list them"))
    }
}
