//! Reading files that untrusted jobs wrote.

mod place;
mod tail;

pub use place::{Place, Root};
pub use tail::{Line, MAX_LINE, Position, Tail};
