//! Our own buffers. Each is leased for as long as a step needs it, and then serves a later one.

use std::ops::Deref;
use std::sync::{Arc, Mutex, Weak};

use wgpu::BufferUsages as Usage;

use super::{Meter, lock, wgpu};
use crate::error::{Code, Error, Result};

/// Small buffers are all of one size, so that any of them serves any step.
const SMALLEST: u64 = 16 << 10;

/// Buffers that come back to a pool which holds this much are freed instead.
const MOST_IDLE_BYTES: u64 = 256 << 20;

/// Keeps idle buffers for reuse. Dropping it frees them, and each leased one as its lease ends.
pub(super) struct Pool {
    device: wgpu::Device,
    pub meter: Meter,
    idle: Arc<Mutex<Vec<wgpu::Buffer>>>,
}

/// A buffer on loan from a [`Pool`], to which it returns when dropped.
pub(super) struct Lease {
    buffer: wgpu::Buffer,
    /// The idle list to which the buffer returns, or `None` once the lease is abandoned.
    home: Mutex<Option<Weak<Mutex<Vec<wgpu::Buffer>>>>>,
}

/// Sizes go up in steps of a quarter at most, so that a growing history seldom needs a new buffer.
fn size_class(bytes: u64) -> u64 {
    let bytes = bytes.max(SMALLEST);
    bytes.next_multiple_of(bytes.next_power_of_two() / 8)
}

impl Pool {
    pub fn new(device: &wgpu::Device, meter: &Meter) -> Self {
        Self { device: device.clone(), meter: meter.clone(), idle: Arc::default() }
    }

    /// A buffer for shaders and copies, with whatever an earlier step left in it.
    pub fn storage(&self, bytes: u64) -> Result<Arc<Lease>> {
        self.lease(bytes, Usage::STORAGE | Usage::COPY_SRC | Usage::COPY_DST)
    }

    pub fn mappable(&self, bytes: u64) -> Result<Arc<Lease>> {
        self.lease(bytes, Usage::MAP_READ | Usage::COPY_DST)
    }

    /// Uploads any number of bytes, with zeros up to the end of the last word.
    pub fn write(&self, queue: &wgpu::Queue, buffer: &wgpu::Buffer, at: u64, bytes: &[u8]) {
        let (words, odd) = bytes.as_chunks::<4>();
        queue.write_buffer(buffer, at, words.as_flattened());
        if let [low, high] = *odd {
            queue.write_buffer(buffer, at + 4 * words.len() as u64, &[low, high, 0, 0]);
        }
        self.meter.count(|stats| stats.bytes_uploaded += bytes.len() as u64);
    }

    fn lease(&self, bytes: u64, usage: Usage) -> Result<Arc<Lease>> {
        let limits = self.device.limits();
        let most = limits.max_buffer_size.min(limits.max_storage_buffer_binding_size);
        if bytes > most {
            let message = format!(
                "the call needs a GPU buffer of {bytes} bytes; the device's limit is {most}"
            );
            return Err(Error::new(Code::LimitExceeded, message));
        }
        let size = size_class(bytes).min(most / 16 * 16);
        let mut idle = lock(&self.idle);
        let buffer = match idle.iter().position(|old| (old.size(), old.usage()) == (size, usage)) {
            Some(index) => idle.swap_remove(index),
            None => {
                self.meter.count(|stats| stats.buffers_created += 1);
                self.device.create_buffer(&wgpu::BufferDescriptor {
                    label: Some("logitwise"),
                    size,
                    usage,
                    mapped_at_creation: false,
                })
            }
        };
        Ok(Arc::new(Lease { buffer, home: Mutex::new(Some(Arc::downgrade(&self.idle))) }))
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        lock(&self.idle).drain(..).for_each(|buffer| buffer.destroy());
    }
}

impl Lease {
    /// Frees the buffer when the lease ends, because it is in no state to be used again.
    pub fn condemn(&self) {
        if let Some(home) = &mut *lock(&self.home) {
            *home = Weak::new();
        }
    }

    /// Leaves the buffer to wgpu, because commands that name it may yet be submitted.
    pub fn abandon(&self) {
        *lock(&self.home) = None;
    }
}

impl Deref for Lease {
    type Target = wgpu::Buffer;

    fn deref(&self) -> &wgpu::Buffer {
        &self.buffer
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let Some(home) = lock(&self.home).take() else { return };
        let pool = home.upgrade();
        match pool.as_deref().map(lock) {
            Some(mut idle)
                if idle.iter().map(wgpu::Buffer::size).sum::<u64>() < MOST_IDLE_BYTES =>
            {
                idle.push(self.buffer.clone());
            }
            // Work that was submitted already keeps the memory until it is done.
            _ => self.buffer.destroy(),
        }
    }
}

/// Memory that a step is done with by its end, so that all steps can share it.
#[derive(Default)]
pub(super) struct Scratch(Option<Arc<Lease>>);

impl Scratch {
    /// Steps that hold a smaller buffer keep it until they are over.
    pub fn at_least(&mut self, pool: &Pool, bytes: u64) -> Result<Arc<Lease>> {
        if let Some(outgrown) = self.0.take_if(|lease| lease.size() < bytes) {
            outgrown.condemn();
        }
        match &self.0 {
            Some(lease) => Ok(lease.clone()),
            None => Ok(self.0.insert(pool.storage(bytes)?).clone()),
        }
    }
}
