//! A value of the application's own that one run hands to its tools and checks.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

/// What [`Run::deps`](crate::Run::deps) was given, such as a database connection or the user who asks.
#[derive(Clone, Default)]
pub struct Deps(Option<Arc<dyn Any + Send + Sync>>);

impl Deps {
    pub(crate) fn new(value: impl Any + Send + Sync) -> Self {
        Self(Some(Arc::new(value)))
    }

    /// The value, if the run has one and it is a `T`.
    pub fn get<T: Any>(&self) -> Option<&T> {
        self.0.as_ref()?.downcast_ref()
    }
}

impl PartialEq for Deps {
    fn eq(&self, other: &Self) -> bool {
        let address = |deps: &Self| deps.0.as_ref().map(|value| Arc::as_ptr(value).cast::<()>());
        address(self) == address(other)
    }
}

impl Eq for Deps {}

impl fmt::Debug for Deps {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Deps").finish_non_exhaustive()
    }
}
