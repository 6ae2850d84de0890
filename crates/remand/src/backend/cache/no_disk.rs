//! Stands in for `disk.rs` in a build without the feature `sqlite`.

use std::time::Duration;

use super::{Entry, Key};
use crate::Error;

pub(super) enum Disk {}

impl Disk {
    pub(super) async fn get(&self, _: Key) -> Result<Option<Entry>, Error> {
        match *self {}
    }

    pub(super) async fn put(&self, _: Vec<(Key, Entry)>, _: Duration) -> Result<(), Error> {
        match *self {}
    }

    pub(super) fn clear(&self) -> Result<(), Error> {
        match *self {}
    }
}
