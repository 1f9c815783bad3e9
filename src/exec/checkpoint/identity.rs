//! Hashes of all that a run's result depends on. The grant and the node are no part of that.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use super::manifest::Header;
use crate::format::Dataset;
use crate::io::Location;
use crate::lang::ast::Script;
use crate::plan::op::{Op, Start};
use crate::plan::{Plan, Settings};

/// What a run was asked to do.
pub(in crate::exec) struct Request<'a> {
    pub script: &'a Script,
    pub settings: &'a Settings,
}

fn add(hasher: &mut DefaultHasher, value: impl Debug) {
    format!("{value:?}").hash(hasher);
}

fn add_file(hasher: &mut DefaultHasher, path: &Path) -> Result<(), String> {
    let metadata = path.metadata().ok().filter(|metadata| metadata.is_file());
    let metadata = metadata.ok_or_else(|| format!("{} is no regular file", path.display()))?;
    add(hasher, (path, std::path::absolute(path).ok(), metadata.len(), metadata.mtime(), metadata.mtime_nsec()));
    Ok(())
}

impl Header {
    /// Fails with the reason why another run could not tell whether it is doing the same.
    pub fn of(request: &Request, plan: &Plan, datasets: &[Arc<Dataset>]) -> Result<Header, String> {
        let settled = datasets.iter().map(|dataset| dataset.is_settled()).collect();
        Ok(Header { request: hash_request(request, datasets)?, plan: hash_plan(plan), settled })
    }
}

fn hash_request(Request { script, settings }: &Request, datasets: &[Arc<Dataset>]) -> Result<u64, String> {
    if !settings.embedded.closures.is_empty() {
        return Err("a change in a Rust closure cannot be detected".to_owned());
    }
    let hasher = &mut DefaultHasher::new();
    // Builds of one version may differ in how they lay out keys and rows.
    let build = Path::new("/proc/self/exe").metadata().map(|program| program.len()).ok();
    add(hasher, (env!("CARGO_PKG_VERSION"), build, script, BTreeMap::from_iter(&settings.parameters)));
    add(hasher, (&settings.output, &settings.write));
    datasets.iter().try_for_each(|dataset| hash_input(dataset).map(|hash| add(hasher, hash)))?;
    Ok(hasher.finish())
}

pub(in crate::exec) fn hash_input(dataset: &Dataset) -> Result<u64, String> {
    let (hasher, (locations, options)) = (&mut DefaultHasher::new(), dataset.sources());
    add(hasher, options);
    options.schema.iter().try_for_each(|schema| add_file(hasher, schema))?;
    for location in locations {
        match location {
            Location::Path(path) => add_file(hasher, path)?,
            _ => return Err(format!("{} is no named file", location.name())),
        }
    }
    Ok(hasher.finish())
}

/// The types that the plan was made for, and how its rows are packed.
pub(in crate::exec) fn hash_plan(plan: &Plan) -> u64 {
    let (mut starts, mut ops) = (DefaultHasher::new(), DefaultHasher::new());
    let mut start = |start: &Start| {
        if let Start::Scan { input, binding, live } = start {
            add(&mut starts, (input, &binding.shape, live));
        }
    };
    plan.visit(&mut start, &mut |op| {
        add(&mut ops, (std::mem::discriminant(op), op.outputs()));
        add(&mut ops, op.keyed().map(|keyed| (keyed.key, keyed.position, &keyed.layout)));
        if let Op::Join(join) = op {
            add(&mut ops, (&join.right_layout, &join.restored));
        }
    });
    plan.stores.iter().for_each(|store| add(&mut ops, &store.layout));
    add(&mut ops, starts.finish());
    ops.finish()
}
