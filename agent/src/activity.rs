//! What happened to a watched file, in terms that know neither the kernel nor Hadoop.

use hadoopwatch_proto::Transfer;

use crate::files::Place;

#[derive(Clone, Debug)]
pub struct Activity {
    pub place: Place,
    pub time_us: i64,
    pub what: What,
}

#[derive(Clone, Debug, PartialEq)]
pub enum What {
    /// Opened for reading.
    Opened,
    Appended,
    /// Closed after writing, or renamed to this place.
    Published,
    Sent(Transfer),
}
