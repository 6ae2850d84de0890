//! The gateway's side of the wire: requests as clients wrote them, and replies as clients read them.

mod original;
mod outline;
mod splice;
mod view;
mod writer;

pub use original::{Format, History, Original};
pub use splice::Changes;
pub use writer::{Problem, Writer};
