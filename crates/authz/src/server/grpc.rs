//! The filter's two methods, and gRPC health.

use std::convert::Infallible;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use prost::Message;
use prost::bytes::BufMut;
use tonic::body::Body;
use tonic::codec::{Codec, EncodeBuf, Encoder};
use tonic::codegen::{BoxFuture, Service as Tower, http};
use tonic::server::{Grpc, UnaryService};
use tonic::transport::Server;
use tonic::{Request, Response, Status};
use tonic_health::ServingStatus;
use tonic_health::pb::health_server::HealthServer;
use tonic_health::server::{HealthReporter, HealthService};
use tonic_prost::{ProstCodec, ProstDecoder};
use toolgate_wire::proto::{CheckRequest, ReportRequest, ReportResponse};
use toolgate_wire::{
    CHECK_METHOD, CHECK_SERVICE, Check, MalformedCheck, REPORT_METHOD, REPORT_SERVICE,
};

use super::intake::{CONNECTION_WINDOW_BYTES, Intake, STREAM_WINDOW_BYTES};
use super::listener::Listener;
use crate::service::{Answer, Asked, Received, Service};

/// Twice the largest request that a filter can be configured to take.
const MAX_MESSAGE_BYTES: usize = 64 << 20;

pub(super) async fn serve(
    service: Arc<Service>,
    listener: Listener,
    stopped: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    let statuses = HealthReporter::new();
    let health = HealthServer::new(HealthService::from_health_reporter(statuses.clone()));
    tokio::spawn(publish_health(service.clone(), statuses));
    let server = Server::builder()
        .initial_stream_window_size(STREAM_WINDOW_BYTES)
        .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
        .http2_keepalive_interval(Some(Duration::from_secs(60)));
    let methods = Methods { service, health, intake: Intake::new() };
    Ok(server.serve_with_incoming_shutdown(methods, listener, stopped).await?)
}

async fn publish_health(service: Arc<Service>, statuses: HealthReporter) {
    let mut published = None;
    loop {
        let ready = service.is_ready();
        if published.replace(ready) != Some(ready) {
            let status = if ready { ServingStatus::Serving } else { ServingStatus::NotServing };
            for name in ["", CHECK_SERVICE, REPORT_SERVICE] {
                statuses.set_service_status(name, status).await;
            }
        }
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
}

#[derive(Clone)]
struct Methods {
    service: Arc<Service>,
    health: HealthServer<HealthService>,
    intake: Intake,
}

impl Tower<http::Request<Body>> for Methods {
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<Self::Response, Infallible>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<Body>) -> Self::Future {
        let handler = Handler(self.service.clone());
        let request = request.map(|body| self.intake.meter(body));
        match request.uri().path().trim_start_matches('/').split_once('/') {
            Some((CHECK_SERVICE, CHECK_METHOD)) => unary(CheckCodec, handler, request),
            Some((REPORT_SERVICE, REPORT_METHOD)) => {
                unary(ProstCodec::<ReportResponse, ReportRequest>::default(), handler, request)
            }
            // It answers `Unimplemented` to all but its own.
            _ => self.health.call(request),
        }
    }
}

fn unary<C>(
    codec: C,
    handler: Handler,
    request: http::Request<Body>,
) -> BoxFuture<http::Response<Body>, Infallible>
where
    C: Codec + Send + 'static,
    Handler: UnaryService<C::Decode, Response = C::Encode, Future: Send>,
{
    let mut grpc = Grpc::new(codec).max_decoding_message_size(MAX_MESSAGE_BYTES);
    Box::pin(async move { Ok(grpc.unary(handler, request).await) })
}

/// Protobuf, but for the part of an answer that is encoded already.
struct CheckCodec;

impl Codec for CheckCodec {
    type Encode = Answer;
    type Decode = CheckRequest;
    type Encoder = Self;
    type Decoder = ProstDecoder<CheckRequest>;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self::Decoder {
        ProstDecoder::default()
    }
}

impl Encoder for CheckCodec {
    type Item = Answer;
    type Error = Status;

    fn encode(&mut self, answer: Answer, buffer: &mut EncodeBuf<'_>) -> Result<(), Status> {
        buffer.put_slice(answer.cached.as_deref().unwrap_or_default());
        answer.response.encode(buffer).map_err(|error| Status::internal(error.to_string()))
    }
}

struct Handler(Arc<Service>);

impl UnaryService<CheckRequest> for Handler {
    type Response = Answer;
    type Future = BoxFuture<Response<Answer>, Status>;

    fn call(&mut self, request: Request<CheckRequest>) -> Self::Future {
        let service = self.0.clone();
        Box::pin(async move {
            let _timer = service.metrics.time_check();
            let asked = read(request.into_inner());
            let asked = asked.map_err(|error| Status::invalid_argument(error.to_string()))?;
            Ok(Response::new(service.clone().check(asked).await))
        })
    }
}

fn read(mut request: CheckRequest) -> Result<Asked, MalformedCheck> {
    Ok(Asked {
        repaired: request.repaired()?,
        client_id: request.client_id().map(str::to_owned),
        ticket: request.ticket().map(str::to_owned),
        detected: request.detected()?,
        wait_ms: request.wait_ms(),
        bytes: request.encoded_len(),
        inquiry: request.take_inquiry()?,
        check: Check::try_from(request)?,
    })
}

impl UnaryService<ReportRequest> for Handler {
    type Response = ReportResponse;
    type Future = BoxFuture<Response<ReportResponse>, Status>;

    fn call(&mut self, request: Request<ReportRequest>) -> Self::Future {
        let service = self.0.clone();
        Box::pin(async move {
            let bytes = request.get_ref().json.len();
            let received = Received::read(&request.into_inner().json).map_err(|reason| {
                tracing::warn!(%reason, "a report was rejected, and nothing of it is stored");
                Status::invalid_argument(reason.to_string())
            })?;
            service
                .report(received, bytes)
                .await
                .map_err(|error| Status::unavailable(error.to_string()))?;
            Ok(Response::new(ReportResponse { stored: true }))
        })
    }
}
