//! One loaded configuration on one worker, and the state that its streams share.

mod context;
pub(crate) mod drift;
mod url;

pub(crate) use self::context::Context;
pub(crate) use self::url::RequestUrl;
use std::cell::{Cell, RefCell};

use crate::config::ConfigError;
use crate::settings::Settings;
use crate::telemetry::Counters;
use crate::telemetry::Outbox;
use crate::{GrpcCall, Host};

pub struct Gate {
    pub(crate) settings: Settings,
    pub(crate) host: Box<dyn Host>,
    pub(crate) counters: Counters,
    pub(crate) outbox: RefCell<Outbox>,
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
        let (tools, hash) = (settings.catalog.tools().len(), settings.catalog.hash());
        log::info!("toolgate: loaded {tools} tools from catalog {hash}");
        settings.warnings().iter().for_each(|warning| log::warn!("toolgate: {warning}"));
        Ok(Self {
            settings,
            host,
            counters: Counters::default(),
            outbox: RefCell::default(),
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
        self.outbox.borrow_mut().next_batch(self).map(|report| authorizer.report(report))
    }

    /// Takes the reply's bytes, or the gRPC status. Tells whether a full batch is waiting.
    pub fn report_done(&self, outcome: Result<&[u8], u32>) -> bool {
        let mut outbox = self.outbox.borrow_mut();
        for change in outbox.batch_done(outcome, &*self.host) {
            drift::hand_over(&*self.host, &change);
        }
        outbox.has_full_batch()
    }

    /// A UUID that counts up from a random start, so that making one needs no host call.
    pub(crate) fn new_id(&self) -> String {
        let bits = self.next_id.replace(self.next_id.get().wrapping_add(1));
        uuid::Builder::from_random_bytes(bits.to_be_bytes()).into_uuid().to_string()
    }
}
