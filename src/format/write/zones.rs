//! Which datetime columns of a typed output have zones. One column cannot have both kinds of value.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;

use super::exact::mixed_zones;
use crate::data::quoted_name;
use crate::error::{Error, Result, Signal};

/// The columns, by output and path, whose first zone came after the output's types were fixed. A run keeps these when it
/// starts over.
#[derive(Clone, Default)]
pub(crate) struct LateZones(Arc<Mutex<BTreeSet<(String, String)>>>);

impl LateZones {
    pub fn zones_of(&self, output: String) -> Zones {
        let known =
            self.0.lock().iter().filter(|(of, _)| *of == output).map(|(_, path)| (path.clone(), true)).collect();
        Zones { known, is_settled: false, output, late: self.clone() }
    }
}

#[derive(Default)]
pub(crate) struct Zones {
    /// For each column that has had a value.
    known: BTreeMap<String, bool>,
    /// The output's types are fixed, with no zone in any other column.
    is_settled: bool,
    output: String,
    late: LateZones,
}

impl Zones {
    pub fn see(&mut self, path: &str, has_zone: bool) -> Result<()> {
        match self.known.insert(path.to_owned(), has_zone) {
            Some(known) if known != has_zone => Err(mixed_zones(path)),
            None if has_zone && self.is_settled => {
                self.late.0.lock().insert((self.output.clone(), path.to_owned()));
                let name = quoted_name(path);
                Err(Error::signalling(Signal::Replan, format!("{name} has zones, but no value in its first rows"))
                    .hint(format!("`convert {name} to text` keeps them")))
            }
            _ => Ok(()),
        }
    }

    pub fn include(&mut self, more: &Zones) -> Result<()> {
        more.known.iter().try_for_each(|(path, &has_zone)| self.see(path, has_zone))
    }

    pub fn settle(&mut self) -> &Zones {
        self.is_settled = true;
        self
    }

    pub fn has_zone(&self, path: &str) -> bool {
        self.known.get(path) == Some(&true)
    }
}
