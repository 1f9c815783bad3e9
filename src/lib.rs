//! Sort, group, join and reshape files far larger than memory, on one machine.
//!
//! A [`Pipeline`] has a method for each step of gaul's language, and a [`Script`] is the language itself. Both become
//! the same plan, and run within the memory and threads of their [`Options`].
//!
//! ```
//! use gaul::{ErrorKind, Options, Pipeline};
//! use serde::{Deserialize, Serialize};
//!
//! #[derive(Serialize)]
//! struct Variant { gene: &'static str, pval: f64, cadd: f64 }
//!
//! #[derive(Debug, PartialEq, Deserialize)]
//! struct Gene { gene: String, worst: f64 }
//!
//! // `Pipeline::read("variants.tsv.gz")` would start from a file.
//! let variants = Pipeline::from_rows([
//!     Variant { gene: "tp53", pval: 1e-9, cadd: 24.5 },
//!     Variant { gene: "tp53", pval: 3e-8, cadd: 31.0 },
//!     Variant { gene: "apoe", pval: 0.2, cadd: 12.0 },
//! ]);
//! let genes = variants
//!     .filter("pval < $threshold")
//!     .param("threshold", 5e-8)
//!     .transform_with("gene", |gene: String| gene.to_uppercase())
//!     .aggregate("worst = max(cadd)", "gene");
//!
//! let options = Options::default();
//! for gene in genes.rows::<Gene>(&options)? {
//!     assert_eq!(gene?, Gene { gene: "TP53".into(), worst: 31.0 });
//! }
//!
//! // A mistake is a value, and comes before any row is processed.
//! let error = genes.sort("wurst desc").check(&options).unwrap_err();
//! assert_eq!(error.kind(), ErrorKind::Meta);
//! assert!(error.to_string().contains("did you mean `worst`?"));
//! # Ok::<(), gaul::Error>(())
//! ```

#![warn(missing_docs)]

mod api;
mod data;
mod database;
mod error;
mod exec;
mod expr;
mod format;
mod io;
mod lang;
mod plan;
mod resources;
mod secrets;
mod sort;

pub use api::{
    AssertionReport, Join, JoinMethod, JoinReport, Options, PassReport, Pipeline, Report, RowCount, Rows, Schema,
    Script, Topic,
};
pub use error::{Error, ErrorKind, Result, Span};
pub use exec::{Spark, run_spark_task};
pub use format::{Format, ReadOptions, WriteOptions};
pub use io::{ExitingAllocator, clean_up_on_signals};
pub use lang::MOST_SCRIPT_BYTES;
pub use lang::ast::JoinKind;
pub use resources::{Chosen, Progress, Unit, parse_size, tune_allocator};
pub use secrets::without_passwords;

#[cfg(doctest)]
#[doc = include_str!("../docs/rust.md")]
struct RustPage;
