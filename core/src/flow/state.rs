//! The kinds and the states of flows, and the one rule that gives any flow its state.

/// The kinds are in the order of a job's phases.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Import,
    Shuffle,
    Export,
    Replication,
}

impl Kind {
    pub const ALL: [Self; 4] = [Self::Import, Self::Shuffle, Self::Export, Self::Replication];

    /// Picks the end that opens the connection for a flow of this kind.
    #[inline]
    pub(crate) fn client<T>(self, src: T, dst: T) -> T {
        match self {
            Self::Import | Self::Shuffle => dst,
            Self::Export | Self::Replication => src,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum State {
    Forecast,
    Active,
    Done,
    Cancelled,
}

impl State {
    pub const ALL: [Self; 4] = [Self::Forecast, Self::Active, Self::Done, Self::Cancelled];

    #[inline]
    pub fn is_open(self) -> bool {
        matches!(self, Self::Forecast | Self::Active)
    }
}

/// What is known about a flow's fate. Each kind of flow has its own way to tell these, and they all weigh them alike.
#[derive(Clone, Copy, Debug, Default)]
pub struct Evidence {
    /// All of the flow was seen to be sent.
    pub is_complete: bool,
    /// Nobody will send or want the rest, as when the attempt at either end has died.
    pub is_withdrawn: bool,
    /// Whoever needed the flow has finished.
    pub is_over: bool,
    /// The flow was not bound to happen, and an agent that would have seen it has seen none of it.
    pub is_refuted: bool,
    /// The flow was seen to begin, and not to break off.
    pub is_under_way: bool,
}

impl Evidence {
    /// What was seen counts for more than what the logs imply, and that counts for more than the absence of either.
    #[inline]
    pub fn state(self) -> State {
        if self.is_complete {
            State::Done
        } else if self.is_withdrawn || self.is_over && self.is_refuted {
            State::Cancelled
        } else if self.is_over {
            State::Done
        } else if self.is_under_way {
            State::Active
        } else {
            State::Forecast
        }
    }
}
