//! Holds the first release to its promises.

mod program;
mod runs;
