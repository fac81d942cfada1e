//! An ext_authz server that allows everything: the benchmark's baseline.
//!
//! Usage: `allow_all ADDRESS`

use std::convert::Infallible;
use std::future::{Ready, ready};
use std::task::{Context, Poll};

use anyhow::Context as _;
use tonic::body::Body;
use tonic::codegen::{BoxFuture, Service, http};
use tonic::server::{Grpc, UnaryService};
use tonic::{Request, Response, Status};
use tonic_prost::ProstCodec;
use toolgate_wire::proto::{CheckRequest, CheckResponse};
use toolgate_wire::{Grant, Reply};

#[derive(Clone)]
struct AllowAll;

impl Service<http::Request<Body>> for AllowAll {
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<Self::Response, Infallible>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<Body>) -> Self::Future {
        Box::pin(async { Ok(Grpc::new(ProstCodec::default()).unary(Self, request).await) })
    }
}

impl UnaryService<CheckRequest> for AllowAll {
    type Response = CheckResponse;
    type Future = Ready<Result<Response<CheckResponse>, Status>>;

    fn call(&mut self, _: Request<CheckRequest>) -> Self::Future {
        ready(Ok(Response::new(Reply::Allow(Grant::default()).into())))
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let address = std::env::args().nth(1).context("usage: allow_all ADDRESS")?.parse()?;
    Ok(tonic::transport::Server::builder().serve(address, AllowAll).await?)
}
