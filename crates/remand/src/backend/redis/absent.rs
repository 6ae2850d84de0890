//! Stands in for `connection.rs` in a build without the feature `redis`.

use remand_core::Secret;

use crate::Error;

pub(super) enum RedisConnection {}

impl RedisConnection {
    pub(super) fn new(_: &Secret) -> Result<Self, Error> {
        Err(Error::Settings("this build cannot use `redis`; turn on the feature `redis` of the `remand` crate".into()))
    }

    pub(super) async fn eval(&self, _: &str, _: &str, _: Vec<String>) -> Option<Vec<String>> {
        match *self {}
    }

    pub(super) fn delete_matching(&self, _: &str) -> Result<(), Error> {
        match *self {}
    }
}
