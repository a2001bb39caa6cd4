//! Catches a device's errors, which would otherwise panic natively and pass unseen on the web.

use std::pin::Pin;

use super::wgpu;
use crate::error::{Code, Error, Result};

#[cfg(not(target_arch = "wasm32"))]
pub(super) type Boxed<T> = Pin<Box<dyn Future<Output = T> + Send>>;
#[cfg(target_arch = "wasm32")]
pub(super) type Boxed<T> = Pin<Box<dyn Future<Output = T>>>;

/// Whose buffers a piece of work touches, and so who has broken a rule if one is broken.
#[derive(Clone, Copy)]
pub(super) enum Blame {
    Ours,
    Callers,
}

/// The errors that the device may report for some work. A browser reports them asynchronously.
#[derive(Default)]
pub(super) struct Faults {
    out_of_memory: Vec<Boxed<Result<()>>>,
    others: Vec<Boxed<Result<()>>>,
}

pub(super) fn device_lost() -> Error {
    Error::new(Code::DeviceLost, "the GPU device is lost; the sampler can go on with the CPU")
}

fn blamed(blame: Blame, fault: Boxed<Option<String>>) -> Boxed<Result<()>> {
    Box::pin(async move {
        let Some(fault) = fault.await else { return Ok(()) };
        Err(match blame {
            Blame::Ours => Error::new(Code::GpuFailed, format!("the GPU failed: {fault}")),
            Blame::Callers => {
                let causes = "it may be destroyed, mapped or another device's";
                let message = format!("buffer cannot be used; {causes}: {fault}");
                Error::on(Code::InvalidBuffer, "buffer", message)
            }
        })
    })
}

impl Faults {
    /// Runs `work` inside error scopes, and keeps whatever errors they catch.
    pub fn watch<T>(&mut self, device: &wgpu::Device, blame: Blame, work: impl FnOnce() -> T) -> T {
        let (result, [memory, internal, validation]) = scopes::around(device, work);
        self.out_of_memory.push(blamed(Blame::Ours, memory));
        self.others.extend([blamed(Blame::Ours, internal), blamed(blame, validation)]);
        result
    }

    /// Adds a condition on which the work's results rest.
    #[cfg(target_arch = "wasm32")]
    pub fn require(&mut self, condition: Boxed<Result<()>>) {
        self.others.push(condition);
    }

    /// Fails at once on native targets, where errors are known already. A browser's are kept.
    pub fn check_if_known(&mut self) -> Result<()> {
        #[cfg(not(target_arch = "wasm32"))]
        pollster::block_on(std::mem::take(self).check(Ok(())))?;
        Ok(())
    }

    /// Fails with the first fault, of which the others are usually consequences. `arrival` is how
    /// the read-back has ended: if that has failed, only a lack of memory explains it better.
    pub async fn check(self, arrival: Result<()>) -> Result<()> {
        for fault in self.out_of_memory {
            fault.await?;
        }
        arrival?;
        for fault in self.others {
            fault.await?;
        }
        Ok(())
    }
}

#[cfg(not(target_arch = "wasm32"))]
mod scopes {
    use super::wgpu::ErrorFilter::{Internal, OutOfMemory, Validation};

    use super::{Boxed, wgpu};

    pub fn around<T>(
        device: &wgpu::Device,
        work: impl FnOnce() -> T,
    ) -> (T, [Boxed<Option<String>>; 3]) {
        let [validation, internal, memory] =
            [Validation, Internal, OutOfMemory].map(|filter| device.push_error_scope(filter));
        let result = work();
        let faults = [memory, internal, validation].map(|scope| -> Boxed<_> {
            let fault = scope.pop();
            Box::pin(async { fault.await.map(|fault| fault.to_string()) })
        });
        (result, faults)
    }
}

/// wgpu's own scopes sort errors with `instanceof`, and panic on those of an iframe or of Dawn in
/// Node. So these ask the browser's device.
#[cfg(target_arch = "wasm32")]
mod scopes {
    use wasm_bindgen::prelude::*;
    use wasm_bindgen_futures::JsFuture;

    use super::{Boxed, wgpu};

    #[wasm_bindgen]
    extern "C" {
        type WebDevice;
        #[wasm_bindgen(method, js_name = pushErrorScope)]
        fn push_error_scope(this: &WebDevice, filter: &str);
        #[wasm_bindgen(method, js_name = popErrorScope)]
        fn pop_error_scope(this: &WebDevice) -> js_sys::Promise;
    }

    pub fn around<T>(
        device: &wgpu::Device,
        work: impl FnOnce() -> T,
    ) -> (T, [Boxed<Option<String>>; 3]) {
        let device: Option<&WebDevice> = device.as_webgpu().map(JsCast::unchecked_ref);
        for filter in ["validation", "internal", "out-of-memory"] {
            device.inspect(|device| device.push_error_scope(filter));
        }
        let result = work();
        let faults = std::array::from_fn(|_| -> Boxed<_> {
            let popped = device.map(|device| JsFuture::from(device.pop_error_scope()));
            Box::pin(async {
                let fault = popped?.await.ok()?;
                // Where there was none, there is nothing to read a message from.
                let fault = fault.is_object().then_some(fault)?;
                js_sys::Reflect::get(&fault, &"message".into()).ok()?.as_string()
            })
        });
        (result, faults)
    }
}
