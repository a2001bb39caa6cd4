//! A small language model on candle, for the programs in `src/bin`.

pub mod decode;
pub mod files;
pub mod model;
