//! Steps that call Rust closures.

use std::convert::Infallible;
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Pipeline;
use super::records::{Columns, Values, type_of};
use super::text::{Part, path, selection, word};
use crate::data::{Frame, Shape};
use crate::error::{Error, Result};
use crate::plan::{Closure, RustType};

/// # Steps that call closures
///
/// A closure runs on the workers, for many rows at once and in no fixed order. It may be called again for a row when a
/// run starts over, and not at all if nothing uses its result.
///
/// Its types are checked in the meta phase, through their `Deserialize`, which is why a result needs one too. Only the
/// fields of the argument's struct are read. The `try_` forms take a closure that can fail. Its error, like a panic,
/// stops the run with a data error that names the row.
impl Pipeline {
    /// Keeps the rows for which `test` is true.
    ///
    /// `fields` is a selection, which the closure takes as a struct by name, or as a tuple in order. One field may also
    /// be taken as its value. If that value is missing and the type is no `Option`, the closure's result is missing,
    /// which here drops the row.
    pub fn filter_with<In: DeserializeOwned>(
        self,
        fields: &str,
        test: impl Fn(In) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.try_filter_with(fields, move |value| Ok::<_, Infallible>(test(value)))
    }

    /// [`filter_with`](Self::filter_with) for a closure that can fail.
    pub fn try_filter_with<In: DeserializeOwned, E: Display>(
        self,
        fields: &str,
        test: impl Fn(In) -> Result<bool, E> + Send + Sync + 'static,
    ) -> Self {
        self.then([word("filter"), Part::Call(closure(test), Some(fields.to_owned()))])
    }

    /// Replaces each of the selected `fields` by what `change` makes of it, or of each of its items if it is a list.
    /// A missing value stays missing.
    pub fn transform_with<In: DeserializeOwned, Out: Serialize + DeserializeOwned>(
        self,
        fields: &str,
        change: impl Fn(In) -> Out + Send + Sync + 'static,
    ) -> Self {
        self.try_transform_with(fields, move |value| Ok::<_, Infallible>(change(value)))
    }

    /// [`transform_with`](Self::transform_with) for a closure that can fail.
    pub fn try_transform_with<In: DeserializeOwned, Out: Serialize + DeserializeOwned, E: Display>(
        self,
        fields: &str,
        change: impl Fn(In) -> Result<Out, E> + Send + Sync + 'static,
    ) -> Self {
        self.then([word("transform"), selection(fields), word("using"), Part::Call(closure(change), None)])
    }

    /// Sets `field` to what `compute` makes of `fields`, which it takes as in [`filter_with`](Self::filter_with).
    pub fn set_with<In: DeserializeOwned, Out: Serialize + DeserializeOwned>(
        self,
        field: &str,
        fields: &str,
        compute: impl Fn(In) -> Out + Send + Sync + 'static,
    ) -> Self {
        self.try_set_with(field, fields, move |value| Ok::<_, Infallible>(compute(value)))
    }

    /// [`set_with`](Self::set_with) for a closure that can fail.
    pub fn try_set_with<In: DeserializeOwned, Out: Serialize + DeserializeOwned, E: Display>(
        self,
        field: &str,
        fields: &str,
        compute: impl Fn(In) -> Result<Out, E> + Send + Sync + 'static,
    ) -> Self {
        self.then([word("set"), path(field), word("="), Part::Call(closure(compute), Some(fields.to_owned()))])
    }

    /// Replaces each row by the struct that `change` makes of it.
    ///
    /// ```
    /// # use gaul::{Options, Pipeline};
    /// # use serde::{Deserialize, Serialize};
    /// #[derive(Serialize, Deserialize)]
    /// struct Region { start: u64, end: u64 }
    /// #[derive(Serialize, Deserialize)]
    /// struct Size { bases: u64 }
    ///
    /// let total = Pipeline::from_rows([Region { start: 10, end: 25 }, Region { start: 40, end: 45 }])
    ///     .map(|region: Region| Size { bases: region.end - region.start })
    ///     .aggregate("sum(bases)", "");
    /// assert_eq!(total.collect::<(u64,)>(&Options::default())?, [(20,)]);
    /// # Ok::<(), gaul::Error>(())
    /// ```
    pub fn map<In: DeserializeOwned, Out: Serialize + DeserializeOwned>(
        self,
        change: impl Fn(In) -> Out + Send + Sync + 'static,
    ) -> Self {
        self.try_map(move |value| Ok::<_, Infallible>(change(value)))
    }

    /// [`map`](Self::map) for a closure that can fail.
    pub fn try_map<In: DeserializeOwned, Out: Serialize + DeserializeOwned, E: Display>(
        self,
        change: impl Fn(In) -> Result<Out, E> + Send + Sync + 'static,
    ) -> Self {
        const MAPPED: &str = "_mapped";
        if !matches!(type_of::<Out>(), RustType::Struct(_)) {
            let message = format!("`map` needs a struct with named fields, not `{}`", std::any::type_name::<Out>());
            return self.then([Part::Mistake(Error::meta(message).hint("`set_with` puts any value in a field"))]);
        }
        self.try_set_with(MAPPED, "*", change).retain(MAPPED).unnest(MAPPED)
    }
}

fn closure<In: DeserializeOwned, Out: Serialize + DeserializeOwned, E: Display>(
    call: impl Fn(In) -> Result<Out, E> + Send + Sync + 'static,
) -> Arc<Closure> {
    let input = type_of::<In>();
    let takes_missing = matches!(input, RustType::Option(_));
    let call = move |frame: &Frame, input: &Shape, output: &Shape| {
        let (values, mut columns) = (Values::new(input, frame), Columns::new(output));
        let skips_missing = !takes_missing && !values.is_container();
        each_row(frame, |row| {
            if skips_missing && values.is_missing(row) {
                return columns.push(&());
            }
            columns.push(&call(values.get(row)?).map_err(|error| Error::data(error.to_string()))?)
        })?;
        Ok(columns.finish())
    };
    Arc::new(Closure { input, output: type_of::<Out>(), call: Box::new(call) })
}

/// Runs the program's own code for each row. Its error or panic becomes an error in that row.
pub(super) fn each_row(frame: &Frame, mut visit: impl FnMut(usize) -> Result<()>) -> Result<()> {
    (0..frame.len()).try_for_each(|row| {
        let outcome = catch_unwind(AssertUnwindSafe(|| visit(row))).unwrap_or_else(|panic| {
            let cause = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            Err(Error::data(format!("the Rust code panicked: {}", cause.unwrap_or("no message"))))
        });
        outcome.map_err(|error| error.in_row(row))
    })
}
