//! Rust values as JSON text. `serde_json` would write an infinite float as `null`, and so lose it.

use std::fmt::NumBuffer;

use serde::Serialize;

use super::Fault;
use super::events::{Event, Listener, Taken, announce};
use crate::error::Result;

#[derive(Default)]
pub(in crate::api) struct Json {
    pub(super) text: Vec<u8>,
}

impl Json {
    /// `value` and a line break.
    pub fn line(&mut self, value: &impl Serialize) -> Result<&[u8]> {
        self.text.clear();
        announce(value, self).map_err(Fault::into_error)?;
        self.text.push(b'\n');
        Ok(&self.text)
    }
}

impl Listener for Json {
    fn take(&mut self, event: Event) -> Taken {
        let text = &mut self.text;
        let follows_value = text.last().is_some_and(|last| !b"[{:".contains(last));
        if follows_value && !matches!(event, Event::CloseList | Event::CloseEntity) {
            text.push(b',');
        }
        match event {
            Event::Missing => text.extend(b"null"),
            Event::Float(value) if value.is_nan() => text.extend(b"null"),
            Event::Float(f64::INFINITY) => text.extend(b"1e999"),
            Event::Float(f64::NEG_INFINITY) => text.extend(b"-1e999"),
            Event::Float(value) => text.extend(zmij::Buffer::new().format_finite(value).bytes()),
            Event::Int(value) => text.extend(value.format_into(&mut NumBuffer::new()).bytes()),
            Event::Bool(value) => text.extend(if value { "true" } else { "false" }.bytes()),
            Event::Text(value) | Event::Key(value) => {
                serde_json::to_writer(&mut *text, value).map_err(|error| Fault(error.to_string()))?;
                text.extend(matches!(event, Event::Key(_)).then_some(b':'));
            }
            Event::OpenList => text.push(b'['),
            Event::CloseList => text.push(b']'),
            Event::OpenEntity => text.push(b'{'),
            Event::CloseEntity => text.push(b'}'),
        }
        Ok(())
    }
}
