//! The gateway's side of the wire: requests as clients wrote them, and replies as clients read them.

mod abridged;
pub mod history;
mod original;
mod problem;
mod reasoning;
mod references;
mod splice;
mod tools;
mod view;
mod writer;

pub use original::{History, Original};
pub use problem::Problem;
pub use references::is_own_id;
pub use splice::Changes;
pub use writer::Writer;
