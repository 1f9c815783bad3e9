//! Objects in S3, or in any store with its interface. Keys come from the standard variables and from nowhere else.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::Path;
use std::time::Duration;

use rusty_s3::actions::CreateMultipartUpload;
use rusty_s3::{Bucket, Credentials, S3Action, UrlStyle};
use ureq::{Agent, SendBody};

use super::http::{self, checked, header};
use super::{Failure, parse_url, retrying};
use crate::error::{Error, Result};
use crate::io::Supply;
use crate::resources::MIB;

const SIGNED_FOR: Duration = Duration::from_hours(1);

/// It doubles with every thousand parts, of which there can be ten thousand, so that the largest object fits.
const FIRST_PART_SIZE: u64 = 8 * MIB as u64;

pub(super) struct Object {
    name: String,
    bucket: Bucket,
    key: String,
    /// `None` for a public bucket.
    credentials: Option<Credentials>,
}

fn variable(names: &[&str]) -> Option<String> {
    names.iter().find_map(|name| std::env::var(name).ok().filter(|value| !value.is_empty()))
}

impl Object {
    pub fn at(name: &str) -> Result<Object> {
        let unfit = || Error::meta(format!("{name} is not of the form s3://bucket/key"));
        let is_bucket =
            |bucket: &str| bucket.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte));
        let (bucket, key) = name.split_once("://").and_then(|(_, rest)| rest.split_once('/')).ok_or_else(unfit)?;
        // A URL cannot spell these parts of a key, and would name another.
        if bucket.is_empty()
            || !is_bucket(bucket)
            || key.is_empty()
            || key.split('/').any(|part| matches!(part, "." | ".."))
        {
            return Err(unfit());
        }
        let region = variable(&["AWS_REGION", "AWS_DEFAULT_REGION"]).unwrap_or_else(|| "us-east-1".to_owned());
        let endpoint = variable(&["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"]);
        // Amazon's certificates do not cover a bucket with a dot in a host's name.
        let style = if endpoint.is_some() || bucket.contains('.') { UrlStyle::Path } else { UrlStyle::VirtualHost };
        let endpoint = parse_url(&endpoint.unwrap_or_else(|| format!("https://s3.{region}.amazonaws.com")))?;
        let bucket = Bucket::new(endpoint, style, bucket.to_owned(), region)
            .map_err(|cause| Error::meta(format!("the endpoint of {name} is not usable: {cause}")))?;
        let keys = variable(&["AWS_ACCESS_KEY_ID"]).zip(variable(&["AWS_SECRET_ACCESS_KEY"]));
        let credentials = keys.map(|(key, secret)| match variable(&["AWS_SESSION_TOKEN"]) {
            Some(token) => Credentials::new_with_token(key, secret, token),
            None => Credentials::new(key, secret),
        });
        Ok(Object { name: name.to_owned(), bucket, key: key.to_owned(), credentials })
    }

    pub fn download(&self, supply: &mut Supply) -> Result<()> {
        let url = || self.bucket.get_object(self.credentials.as_ref(), &self.key).sign(SIGNED_FOR);
        http::download(&self.name, url, supply).map_err(|error| self.explained(error))
    }

    fn explained(&self, error: Error) -> Error {
        match self.credentials {
            None if error.message().contains("403") => error.hint("set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"),
            _ => error,
        }
    }

    fn writing<T>(&self, mut attempt: impl FnMut() -> Result<T, Failure>) -> Result<T> {
        retrying(&format!("write {}", self.name), |_| Ok(attempt())).map_err(|error| self.explained(error))
    }
}

/// An object that is written a part at a time, and exists only once it is committed.
pub(in crate::io) struct Upload {
    object: Object,
    agent: Agent,
    /// Until it is committed.
    id: Option<String>,
    /// The part that is being collected, which waits on disk so that its size is no matter for the budget.
    part: File,
    part_size: u64,
    tags: Vec<String>,
}

fn body(response: Result<ureq::http::Response<ureq::Body>, ureq::Error>) -> Result<String, Failure> {
    checked(response)?.body_mut().read_to_string().map_err(|cause| Failure::Passing(cause.to_string()))
}

impl Upload {
    pub fn begin(name: &str, tmp: &Path) -> Result<Upload> {
        let object = Object::at(name)?;
        let part = tempfile::tempfile_in(tmp)
            .map_err(|cause| Error::io(format_args!("cannot write in {}", tmp.display()), &cause))?;
        let agent = http::agent(object.bucket.base_url());
        let id = object.writing(|| {
            let url = object.bucket.create_multipart_upload(object.credentials.as_ref(), &object.key).sign(SIGNED_FOR);
            let reply = CreateMultipartUpload::parse_response(&body(agent.post(url.as_str()).send_empty())?);
            reply.map(|reply| reply.upload_id().to_owned()).map_err(|cause| Failure::Lasting(cause.to_string()))
        })?;
        Ok(Upload { object, agent, id: Some(id), part, part_size: 0, tags: Vec::new() })
    }

    fn local_failure(&self, cause: &io::Error) -> Error {
        Error::io(format_args!("cannot keep a part of {} in a temporary file", self.object.name), cause)
    }

    pub fn write(&mut self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            // Some stores take only parts of one size, which these are for the first 8 GB.
            let room = (FIRST_PART_SIZE << (self.tags.len() / 1000).min(9)) - self.part_size;
            let fitting;
            (fitting, bytes) = bytes.split_at(bytes.len().min(room as usize));
            self.part.write_all(fitting).map_err(|cause| self.local_failure(&cause))?;
            self.part_size += fitting.len() as u64;
            if fitting.len() as u64 == room {
                self.send_part()?;
            }
        }
        Ok(())
    }

    fn send_part(&mut self) -> Result<()> {
        let (Object { bucket, credentials, key, .. }, id) = (&self.object, self.id.as_deref().unwrap_or_default());
        let tag = self.object.writing(|| {
            let url = bucket.upload_part(credentials.as_ref(), key, self.tags.len() as u16 + 1, id).sign(SIGNED_FOR);
            (&self.part).rewind().map_err(|cause| Failure::Lasting(cause.to_string()))?;
            let request = self.agent.put(url.as_str()).header("content-length", self.part_size);
            let response = checked(request.send(SendBody::from_reader(&mut (&self.part).take(self.part_size))))?;
            header(&response, "etag").map(str::to_owned).ok_or(Failure::Lasting("a part got no ETag".to_owned()))
        })?;
        self.tags.push(tag);
        self.part_size = 0;
        self.part.rewind().map_err(|cause| self.local_failure(&cause))
    }

    pub fn finish(&mut self) -> Result<()> {
        if self.part_size > 0 || self.tags.is_empty() { self.send_part() } else { Ok(()) }
    }

    pub fn commit(mut self) -> Result<()> {
        let (Object { bucket, credentials, key, .. }, id) = (&self.object, self.id.as_deref().unwrap_or_default());
        self.object.writing(|| {
            let action =
                bucket.complete_multipart_upload(credentials.as_ref(), key, id, self.tags.iter().map(String::as_str));
            let url = action.sign(SIGNED_FOR);
            let parts = action.body().map_err(|cause| Failure::Lasting(cause.to_string()))?;
            let reply = body(self.agent.post(url.as_str()).send(parts))?;
            // The status is sent before the outcome is known.
            let is_done = reply.contains("<CompleteMultipartUploadResult");
            if is_done {
                Ok(())
            } else {
                Err(Failure::Passing(format!("the server answers {}", crate::error::shown(reply.as_bytes()))))
            }
        })?;
        self.id = None;
        Ok(())
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        let (Object { bucket, credentials, key, .. }, Some(id)) = (&self.object, &self.id) else { return };
        _ = self
            .agent
            .delete(bucket.abort_multipart_upload(credentials.as_ref(), key, id).sign(SIGNED_FOR).as_str())
            .call();
    }
}
