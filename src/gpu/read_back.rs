//! The third stage: brings the results of any number of steps to the host, with one wait.

use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::task::{Poll, Waker};

use super::commands::{Commands, Region};
use super::faults::{Blame, Faults, device_lost};
use super::memory::{Lease, Pool};
use super::{Meter, lock, wgpu};
use crate::error::Result;

/// Results share a buffer up to this size, which is well within every device's limits.
const MOST_BYTES: u64 = 64 << 20;

/// Where the maps of one read-back stand.
#[derive(Default)]
struct Progress {
    mapped: usize,
    has_failed: bool,
    waker: Option<Waker>,
}

/// Tells a read-back how its maps have ended.
#[derive(Clone, Default)]
pub(super) struct Signal(Arc<Mutex<Progress>>);

impl Signal {
    pub fn report(&self, is_mapped: bool) {
        let mut progress = lock(&self.0);
        progress.mapped += usize::from(is_mapped);
        progress.has_failed |= !is_mapped;
        let waker = progress.waker.take();
        drop(progress);
        waker.into_iter().for_each(Waker::wake);
    }
}

pub(super) struct ReadBack {
    device: wgpu::Device,
    /// The mappable buffers, each with the number of its bytes that are in use.
    buffers: Vec<(Arc<Lease>, u64)>,
    /// For each of the results, its buffer and its bytes there.
    parts: Vec<(usize, Range<u64>)>,
    pub signal: Signal,
}

impl ReadBack {
    /// Adds the copies to `commands`.
    pub fn new(
        device: &wgpu::Device,
        pool: &Pool,
        results: &[Region],
        commands: &mut Commands,
    ) -> Result<Self> {
        let (mut sizes, mut parts) = (Vec::<u64>::new(), Vec::new());
        for result in results {
            // A mapped range must begin at a multiple of 8.
            let start = match sizes.pop_if(|size| *size + result.size() <= MOST_BYTES) {
                Some(size) => size.next_multiple_of(wgpu::MAP_ALIGNMENT),
                None => 0,
            };
            parts.push((sizes.len(), start..start + result.size()));
            sizes.push(start + result.size());
        }
        let buffers = sizes.into_iter().map(|size| Ok((pool.mappable(size)?, size)));
        let buffers: Vec<_> = buffers.collect::<Result<_>>()?;
        for (result, (index, bytes)) in results.iter().zip(&parts) {
            commands.copy(result.clone(), &buffers[*index].0, bytes.start);
        }
        Ok(Self { device: device.clone(), buffers, parts, signal: Signal::default() })
    }

    /// Starts mapping the buffers. The copies must have been submitted already.
    pub fn map(&self, meter: &Meter) {
        for (buffer, size) in &self.buffers {
            let signal = self.signal.clone();
            buffer.map_async(wgpu::MapMode::Read, ..size, move |map| signal.report(map.is_ok()));
            meter.count(|stats| stats.bytes_read_back += size);
        }
        meter.count(|stats| stats.read_backs += 1);
    }

    /// Waits until the results can be read. Natively, someone must be polling the device.
    pub async fn arrival(&self) -> Result<()> {
        std::future::poll_fn(|context| {
            let mut progress = lock(&self.signal.0);
            if progress.has_failed {
                return Poll::Ready(Err(device_lost()));
            }
            if progress.mapped == self.buffers.len() {
                return Poll::Ready(Ok(()));
            }
            progress.waker = Some(context.waker().clone());
            Poll::Pending
        })
        .await
    }

    /// One of the results, once they have arrived.
    pub fn words(&self, part: usize) -> Result<Vec<u32>> {
        let (index, bytes) = self.parts[part].clone();
        let view = self.buffers[index].0.get_mapped_range(bytes).map_err(|_| device_lost())?;
        Ok(view.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect())
    }
}

impl Drop for ReadBack {
    fn drop(&mut self) {
        let leases = self.buffers.iter().map(|(lease, _)| lease);
        if lock(&self.signal.0).mapped < self.buffers.len() {
            return leases.for_each(|lease| lease.condemn());
        }
        // Unmapping fails only if the device is gone, which the next call will say.
        Faults::default()
            .watch(&self.device, Blame::Ours, || leases.for_each(|lease| lease.unmap()));
    }
}
