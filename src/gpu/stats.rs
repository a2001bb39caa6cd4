//! Counts of what is asked of the device.

use std::sync::{Arc, Mutex};

use super::lock;

/// What a [`Gpu`](super::Gpu) and its runs have asked of the device so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct GpuStats {
    /// Submissions to the queue: one for each call.
    pub submits: u64,
    /// Waits for the device: one for each call that gives a result.
    pub read_backs: u64,
    /// The size of all read-backs.
    pub bytes_read_back: u64,
    /// Buffers created. The count stops growing in a steady state.
    pub buffers_created: u64,
    /// Pipelines compiled. The count stops growing in a steady state.
    pub pipelines_created: u64,
    /// Dispatches of a shader.
    pub dispatches: u64,
    /// Bytes copied from one buffer to another.
    pub bytes_copied: u64,
    /// Bytes sent from the host to the device.
    pub bytes_uploaded: u64,
}

#[derive(Clone, Default)]
pub(super) struct Meter(Arc<Mutex<GpuStats>>);

impl Meter {
    pub fn count(&self, change: impl FnOnce(&mut GpuStats)) {
        change(&mut lock(&self.0));
    }

    pub fn read(&self) -> GpuStats {
        *lock(&self.0)
    }
}
