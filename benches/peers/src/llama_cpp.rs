//! llama.cpp's sampler chain, from the shared library that `LOGITWISE_LIBLLAMA` names.

use std::ffi::c_void;
use std::ptr::null;

use libloading::Library;
use serde_json::Value;

use crate::support::{measure, microseconds};

type Link = *mut c_void;

#[repr(C)]
#[derive(Clone, Copy, Default)]
struct Candidate {
    id: i32,
    logit: f32,
    p: f32,
}

#[repr(C)]
struct Candidates {
    data: *mut Candidate,
    size: usize,
    selected: i64,
    sorted: bool,
}

pub struct LlamaCpp(Library);

/// Calls `llama_sampler_<name>`, with the signature that the arguments spell out.
macro_rules! call {
    ($library:expr, $name:literal($($value:expr => $type:ty),*) $(-> $result:ty)?) => {{
        let (library, name) = (&$library.0, concat!("llama_sampler_", $name).as_bytes());
        // SAFETY: each use states the signature that llama.h declares, and passes only live samplers
        // and an array that outlives the call.
        unsafe { library.get::<unsafe extern "C" fn($($type),*) $(-> $result)?>(name).unwrap()($($value),*) }
    }};
}

impl LlamaCpp {
    pub fn load() -> Self {
        let path = std::env::var("LOGITWISE_LIBLLAMA")
            .expect("LOGITWISE_LIBLLAMA must name libllama; `npm run bench` sets it");
        // SAFETY: loading runs libllama's initialisers, which ask nothing of the caller.
        Self(unsafe { Library::new(path) }.unwrap())
    }

    /// Only the links that `request` turns on, in llama.cpp's order, which is its fastest.
    fn chain(&self, request: &Value, width: usize, window: usize) -> Vec<Link> {
        let get = |field: &str| request[field].as_f64().map(|value| value as f32);
        let temperature = get("temperature").unwrap_or(1.0);
        let links = [
            get("repetition_penalty").map(|repetition| {
                let [frequency, presence] = ["frequency_penalty", "presence_penalty"].map(|field| get(field).unwrap());
                call!(self, "init_penalties"(window as i32 => i32, repetition => f32, frequency => f32, presence => f32) -> Link)
            }),
            get("dry_multiplier").map(|multiplier| {
                call!(self, "init_dry"(null() => *const c_void, window as i32 => i32, multiplier => f32, 1.75 => f32, 2 => i32, -1 => i32, null() => *const c_void, 0 => usize) -> Link)
            }),
            get("top_n_sigma").map(|sigmas| call!(self, "init_top_n_sigma"(sigmas => f32) -> Link)),
            get("top_k").map(|k| call!(self, "init_top_k"(k as i32 => i32) -> Link)),
            get("typical_p").map(|p| call!(self, "init_typical"(p => f32, 1 => usize) -> Link)),
            get("top_p").map(|p| call!(self, "init_top_p"(p => f32, 1 => usize) -> Link)),
            get("min_p").map(|p| call!(self, "init_min_p"(p => f32, 1 => usize) -> Link)),
            get("xtc_probability").map(|p| call!(self, "init_xtc"(p => f32, 0.1 => f32, 1 => usize, 1 => u32) -> Link)),
            get("dynatemp_range").map(|range| call!(self, "init_temp_ext"(temperature => f32, range => f32, 1.0 => f32) -> Link)),
            (temperature != 1.0 && temperature != 0.0).then(|| call!(self, "init_temp"(temperature => f32) -> Link)),
            Some(match get("mirostat") {
                Some(1.0) => call!(self, "init_mirostat"(width as i32 => i32, 1 => u32, 5.0 => f32, 0.1 => f32, 100 => i32) -> Link),
                Some(_) => call!(self, "init_mirostat_v2"(1 => u32, 5.0 => f32, 0.1 => f32) -> Link),
                None if temperature == 0.0 => call!(self, "init_greedy"() -> Link),
                None => call!(self, "init_dist"(1 => u32) -> Link),
            }),
        ];
        links.into_iter().flatten().collect()
    }

    /// Filling the candidate array is inside the timing, because every caller must do it.
    pub fn step_time(&self, request: &Value, rows: &[Vec<f32>], history: &[u32]) -> f64 {
        let chain = self.chain(request, rows[0].len(), history.len());
        for (&link, &token) in
            chain.iter().flat_map(|link| history.iter().map(move |token| (link, token)))
        {
            call!(self, "accept"(link => Link, token as i32 => i32));
        }
        let mut entries = vec![Candidate::default(); rows[0].len()];
        let time = measure(rows, |row| {
            microseconds(|| {
                for (id, (entry, &logit)) in entries.iter_mut().zip(&*row).enumerate() {
                    *entry = Candidate { id: id as i32, logit, p: 0.0 };
                }
                let mut candidates = Candidates {
                    data: entries.as_mut_ptr(),
                    size: entries.len(),
                    selected: -1,
                    sorted: false,
                };
                chain.iter().for_each(|&link| call!(self, "apply"(link => Link, &raw mut candidates => *mut Candidates)));
                assert!(candidates.selected >= 0);
            })
        });
        chain.into_iter().for_each(|link| call!(self, "free"(link => Link)));
        time
    }
}
