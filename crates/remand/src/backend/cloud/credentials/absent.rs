//! Stands in for the clouds' credentials in a build without the feature `cloud`.

use bytes::Bytes;
use remand_core::Failure;
use remand_core::provider::Cloud;

use super::CloudSettings;

pub(in crate::backend) enum Credentials {}

pub(in crate::backend) enum Lease {}

impl Credentials {
    pub(super) fn new(_: Cloud, _: &CloudSettings<'_>, _: &str) -> Result<Self, String> {
        Err("this build takes only keys; turn on the feature `cloud` of the `remand` crate".into())
    }

    pub(in crate::backend) async fn authorize(&self, _: &mut http::Request<Bytes>) -> Result<Lease, Failure> {
        match *self {}
    }
}

impl Lease {
    pub(in crate::backend) fn review(self, _: &mut Failure) {
        match self {}
    }
}

pub(super) fn region_of_profile(_: &CloudSettings<'_>) -> Option<String> {
    None
}
