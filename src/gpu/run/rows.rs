//! Which of a run's rows go on, and the errors that have not been returned to the caller yet.

use std::collections::VecDeque;

use crate::batch::in_row;
use crate::error::{Error, Result};
use crate::sampler::{Choice, Sampler, Step};

pub(super) struct RowStatuses {
    going_on: Vec<bool>,
    faults: VecDeque<Error>,
}

impl RowStatuses {
    pub fn new(samplers: &[&mut Sampler]) -> Self {
        let going_on = samplers.iter().map(|sampler| sampler.finish_reason().is_none()).collect();
        Self { going_on, faults: VecDeque::new() }
    }

    pub fn goes_on(&self, row: usize) -> bool {
        self.going_on[row]
    }

    pub fn any_goes_on(&self) -> bool {
        self.going_on.contains(&true)
    }

    /// Records a row's step, unless the row has ended before it or fails in it.
    pub fn record(
        &mut self,
        row: usize,
        sampler: &mut Sampler,
        choice: Result<Choice>,
    ) -> Option<Step> {
        if !self.going_on[row] {
            return None;
        }
        let step = sampler.check_open().and(choice).and_then(|choice| sampler.record(choice));
        self.going_on[row] = step.as_ref().is_ok_and(|step| step.finish_reason.is_none());
        in_row(row, step).map_err(|fault| self.faults.push_back(fault)).ok()
    }

    /// Ends all rows with the error of a whole step. The error is dropped if they had all ended.
    pub fn end_all(&mut self, fault: Error) {
        if self.any_goes_on() {
            self.going_on.fill(false);
            self.faults.push_back(fault);
        }
    }

    /// Fails with the oldest error. The last error of a run with no row left is returned again and
    /// again, so that a loop which waits for a finish cannot spin for ever.
    pub fn raise(&mut self) -> Result<()> {
        let is_final = self.faults.len() == 1 && !self.any_goes_on();
        let fault = if is_final { self.faults.front().cloned() } else { self.faults.pop_front() };
        fault.map_or(Ok(()), Err)
    }
}
