//! Temporal, or in a build without it, the way to get it. The commands and flags are the same in both.

#[cfg(not(feature = "temporal"))]
pub(crate) use absent::Queue;
#[cfg(feature = "temporal")]
pub(crate) use remand_temporal::Queue;

pub(crate) fn require() -> anyhow::Result<()> {
    anyhow::ensure!(
        cfg!(feature = "temporal"),
        "this build has no Temporal. Get one that has, from Remand's source: \
         cargo install --locked --path crates/remand-cli --features temporal"
    );
    Ok(())
}

#[cfg(not(feature = "temporal"))]
mod absent {
    use std::convert::Infallible;
    use std::fmt;
    use std::num::NonZero;

    use remand::batch::{Item, ItemResult};
    use remand::{Error, Pipeline};

    /// There is never one.
    #[derive(Clone)]
    pub(crate) struct Queue(Infallible);

    impl Queue {
        pub(crate) async fn connect(_: &str, _: &Pipeline) -> Result<Self, Error> {
            Err(Error::Settings("this build has no Temporal".into()))
        }

        pub(crate) async fn run(self, _: Item) -> Result<ItemResult, Error> {
            match self.0 {}
        }

        pub(crate) async fn watch(&self, _: impl Fn(&str)) -> Infallible {
            self.0
        }

        pub(crate) async fn work(&self, _: NonZero<usize>, _: impl Future) -> Result<(), Error> {
            match self.0 {}
        }
    }

    impl fmt::Display for Queue {
        fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
            match self.0 {}
        }
    }
}
