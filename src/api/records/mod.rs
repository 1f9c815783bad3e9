//! Rust values to and from columns, through serde.

mod columns;
mod events;
mod json;
mod read;
mod trace;

use std::fmt::{self, Display};

pub(super) use columns::Columns;
pub(super) use json::Json;
pub(super) use read::Values;
pub(super) use trace::type_of;

use crate::error::Error;

/// Why one value could not be converted.
#[derive(Debug)]
pub(super) struct Fault(String);

impl Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for Fault {}

impl serde::de::Error for Fault {
    fn custom<T: Display>(message: T) -> Self {
        Fault(message.to_string())
    }

    fn missing_field(field: &'static str) -> Self {
        Fault(format!("`{field}` is missing, but its Rust type is not an `Option`"))
    }
}

impl serde::ser::Error for Fault {
    fn custom<T: Display>(message: T) -> Self {
        Fault(message.to_string())
    }
}

impl Fault {
    fn into_error(self) -> Error {
        Error::data(crate::error::relayed(self.0))
    }
}
