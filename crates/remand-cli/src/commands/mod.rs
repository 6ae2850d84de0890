//! One module for each command.

pub(crate) mod batch;
pub(crate) mod cache;
pub(crate) mod eval;
pub(crate) mod judge;
pub(crate) mod mock;
pub(crate) mod report;
pub(crate) mod review;
pub(crate) mod run;
pub(crate) mod serve;
pub(crate) mod worker;
