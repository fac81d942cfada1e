//! One loaded configuration on one worker, and the state that its streams share.

mod context;
pub(crate) mod drift;
pub(crate) mod hiding;
#[cfg(target_arch = "wasm32")]
pub(crate) mod succession;

use std::cell::Cell;
use std::rc::Rc;

pub(crate) use self::context::Context;
use crate::authorizer::GrpcCall;
use crate::config::ConfigError;
use crate::host::Host;
use crate::settings::Settings;
use crate::telemetry::{Delivery, Telemetry};

pub struct Gate {
    pub(crate) settings: Settings,
    pub(crate) host: Box<dyn Host>,
    telemetry: Telemetry,
    next_id: Cell<u128>,
}

impl Gate {
    pub fn load(
        config: &[u8],
        env_pin: Option<&str>,
        host: Box<dyn Host>,
    ) -> Result<Self, ConfigError> {
        let settings = Settings::load(config, env_pin)?;
        let mut seed = [0; 16];
        getrandom::fill(&mut seed).map_err(|error| ConfigError::Host(error.to_string()))?;
        let catalog = &settings.catalog;
        log::info!(
            "toolgate: loaded {} tools from catalog {}",
            catalog.tools().len(),
            catalog.hash()
        );
        for warning in settings.warnings() {
            log::warn!("toolgate: {warning}");
        }
        Ok(Self {
            telemetry: Telemetry::new(&settings),
            settings,
            host,
            next_id: Cell::new(u128::from_le_bytes(seed)),
        })
    }

    /// Whether [`next_report`](Self::next_report) can ever have something to send.
    pub fn reports(&self) -> bool {
        self.settings.authorizer.is_some()
    }

    /// The next batch for the service. Its outcome must go to [`report_done`](Self::report_done).
    pub fn next_report(&self) -> Option<GrpcCall> {
        let authorizer = self.settings.authorizer.as_ref()?;
        let mut outbox = self.telemetry.outbox.as_ref()?.borrow_mut();
        let report = outbox.next_batch(&*self.host, || self.new_id())?;
        Some(authorizer.report(report))
    }

    /// Takes the reply's bytes, or the gRPC status. Tells whether to send the next at once.
    pub fn report_done(&self, outcome: Result<&[u8], u32>) -> bool {
        let Some(outbox) = &self.telemetry.outbox else { return false };
        let mut outbox = outbox.borrow_mut();
        match outbox.batch_done(outcome, &*self.host) {
            Delivery::Stored(changes) => {
                changes.iter().for_each(|change| drift::hand_over(&*self.host, change));
            }
            Delivery::EventLost => self.telemetry.count_lost_event(&*self.host),
            Delivery::Other => {}
        }
        self.telemetry.note_backlog(&*self.host, &outbox);
        outbox.is_behind()
    }

    /// For requests that outlive their exchanges.
    pub(crate) fn count_unfinished(&self, by: i64) {
        if by != 0 {
            self.telemetry.unfinished.add(&*self.host, by);
        }
    }

    /// A UUID that counts up from a random start, so that making one needs no host call.
    fn new_id(&self) -> String {
        let bits = self.next_id.replace(self.next_id.get().wrapping_add(1));
        uuid::Builder::from_random_bytes(bits.to_be_bytes()).into_uuid().to_string()
    }
}

/// A request that `toolgate run` waits for before it stops the proxy, until this is dropped.
pub(crate) struct Work(Rc<Gate>);

impl Work {
    pub fn begin(gate: &Rc<Gate>) -> Option<Self> {
        if !gate.settings.is_live {
            return None;
        }
        gate.telemetry.unfinished.add(&*gate.host, 1);
        Some(Self(gate.clone()))
    }
}

impl Drop for Work {
    fn drop(&mut self) {
        self.0.telemetry.unfinished.add(&*self.0.host, -1);
    }
}
