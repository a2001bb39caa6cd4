//! Tries an adapter on steps whose answers the CPU knows, before any caller's step relies on it.
//!
//! WGSL fixes no rounding mode, and drivers have faults. The total of a row's integer weights
//! changes with the last bit of any of its logits or weights, so it shows what a token would hide.

use super::faults::Faults;
use super::flight::Waiting;
use super::jobs::Work;
use super::layout::{Mode, Outcome};
use super::outcomes::Answer;
use super::prepare::Buffers;
use super::{Gpu, GpuLogits, Meter, released};
use crate::error::{Code, Error, Result};
use crate::kernels::Logits;
use crate::params::Params;
use crate::sampler::{Sampler, SamplerOptions};

/// The trial's rows are longer than one workgroup covers, so that workgroups must cooperate.
const WIDTH: usize = 4200;

/// Between them, these take every pass of a step.
const FILTERS: [&str; 3] = [
    r#""temperature": 0.8, "top_k": 40, "top_p": 0.95"#,
    r#""temperature": 1.3, "top_p": 0.9"#,
    r#""min_p": 0.001"#,
];

const PENALTIES: &str = r#""repetition_penalty": 1.1, "frequency_penalty": 0.3,
    "presence_penalty": 0.2, "presence_frequency_scope": "all", "seed": 1"#;

pub(super) fn failed() -> Error {
    let message = "this GPU does not give the CPU's answers, so from now on rows are read back \
                   for the CPU, and cannot be penalised in place";
    Error::new(Code::GpuFailed, message)
}

/// Values from -4 to 8 in no order, which use all of their bits.
fn logits() -> Vec<f32> {
    let scrambled = (0..(FILTERS.len() * WIDTH) as u32).map(|at| at.wrapping_mul(0x9E37_79B9));
    scrambled.map(|bits| bits as f32 / u32::MAX as f32 * 12.0 - 4.0).collect()
}

fn samplers() -> Result<Vec<Sampler>> {
    let prompt: Vec<u32> = (0..600).map(|at| at * at % WIDTH as u32).collect();
    let options = SamplerOptions::new(WIDTH).prompt(&prompt);
    let request = |filters| Params::from_json(format!("{{ {filters}, {PENALTIES} }}"));
    FILTERS.iter().map(|filters| Sampler::with_options(&request(filters)?, &options)).collect()
}

impl Gpu {
    /// Whether steps may run on the device. Natively, the first call waits here for the trial. In a
    /// browser it cannot, so it goes ahead, and fails through `faults` if the trial does.
    pub(super) fn is_trusted(&self, faults: &mut Faults) -> Result<bool> {
        if let Some(verdict) = self.state().as_ref().ok_or_else(released)?.verdict {
            return Ok(verdict);
        }
        #[cfg(not(target_arch = "wasm32"))]
        {
            let _ = faults;
            pollster::block_on(self.try_adapter(Waiting::Here)?)
        }
        #[cfg(target_arch = "wasm32")]
        {
            let trial = self.try_adapter(Waiting::InBackground)?;
            faults.require(Box::pin(async { trial.await?.then_some(()).ok_or_else(failed) }));
            Ok(true)
        }
    }

    /// Keeps the verdict and returns it. A device that is lost meanwhile gets none.
    pub(super) fn try_adapter(
        &self,
        waiting: Waiting,
    ) -> Result<impl Future<Output = Result<bool>> + use<>> {
        let logits = logits();
        let mut expected = Vec::new();
        let source = GpuLogits::from_slice(&logits);
        let mut work = Work::new(Mode::Sample, source, source.rows(FILTERS.len(), WIDTH)?, 0);
        for (mut sampler, row) in samplers()?.into_iter().zip(logits.chunks(WIDTH)) {
            work.add_next_step(&mut sampler, true);
            expected.push(sampler.token_and_total(Logits::F32(row))?);
        }
        // The trial is not the caller's work, so it has its own memory and is not counted.
        let mut buffers = Buffers::new(self.device(), &Meter::default());
        let (answers, flight) = {
            let mut state = self.state();
            let pipelines = &mut state.as_mut().ok_or_else(released)?.pipelines;
            self.launch_work(work, Faults::default(), pipelines, &mut buffers)?
        };
        let gpu = self.clone();
        let pending = flight.start_waiting(waiting);
        Ok(async move {
            let verdict = match pending.await.and_then(|read_back| read_back.words(0)) {
                Ok(words) => answers.groups[0].iter().zip(expected).all(|(answer, expected)| {
                    let Answer::Device(question) = answer else { return false };
                    let outcome = Outcome::at(&words, question.step_at);
                    outcome.is_ok_and(|outcome| (outcome.token, outcome.total()) == expected)
                }),
                // A failure of the device, such as a shader that does not compile, fails the trial.
                Err(error) if error.code() == Code::GpuFailed => false,
                Err(error) => return Err(error),
            };
            gpu.state().as_mut().ok_or_else(released)?.verdict = Some(verdict);
            Ok(verdict)
        })
    }
}
