//! Bounds the bytes of messages that are still arriving, whose callers are not known yet.

use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::try_unfold;
use http_body_util::{BodyExt, StreamBody};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;
use tonic::Status;
use tonic::body::Body;

/// What HTTP/2 lets a message send before the service reads it.
pub(super) const STREAM_WINDOW_BYTES: u32 = 512 << 10;
/// A large message that waits must not keep the small ones on its connection from arriving.
pub(super) const CONNECTION_WINDOW_BYTES: u32 = 2 * MAX_LARGE as u32 * STREAM_WINDOW_BYTES;

const SMALL_BYTES: usize = 128 << 10;
const MAX_LARGE: usize = 64;
const READ_AT_ONCE: usize = 4;
/// A proxy that has frozen must not keep its turn.
const MAX_PAUSE: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(super) struct Intake {
    waiting: Arc<Semaphore>,
    reading: Arc<Semaphore>,
}

struct Arriving {
    body: Body,
    intake: Intake,
    bytes: usize,
    turn: Option<[OwnedSemaphorePermit; 2]>,
}

impl Intake {
    pub fn new() -> Self {
        Self {
            waiting: Arc::new(Semaphore::new(MAX_LARGE)),
            reading: Arc::new(Semaphore::new(READ_AT_ONCE)),
        }
    }

    /// The same body. If it turns out large, the rest of it is read only in its turn.
    pub fn meter(&self, body: Body) -> Body {
        let arriving = Arriving { body, intake: self.clone(), bytes: 0, turn: None };
        Body::new(StreamBody::new(try_unfold(arriving, |mut arriving| async move {
            let stalled = |_| Status::deadline_exceeded("the message stopped arriving");
            let frame = match arriving.turn {
                Some(_) => timeout(MAX_PAUSE, arriving.body.frame()).await.map_err(stalled)?,
                None => arriving.body.frame().await,
            };
            let Some(frame) = frame.transpose()? else { return Ok(None) };
            arriving.bytes += frame.data_ref().map_or(0, |data| data.len());
            if arriving.bytes > SMALL_BYTES && arriving.turn.is_none() {
                arriving.turn = Some(arriving.intake.turn().await?);
            }
            Ok::<_, Status>(Some((frame, arriving)))
        })))
    }

    async fn turn(&self) -> Result<[OwnedSemaphorePermit; 2], Status> {
        let busy = || Status::resource_exhausted("too many large messages are arriving");
        let place = self.waiting.clone().try_acquire_owned().map_err(|_| busy())?;
        Ok([place, self.reading.clone().acquire_owned().await.map_err(|_| busy())?])
    }
}
