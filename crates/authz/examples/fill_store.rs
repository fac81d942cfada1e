//! Fills a service's store through its gRPC port, faster than one proxy could, for the benchmark.
//!
//! Usage: `fill_store ADDRESS CATALOG CALLS CALLER_PREFIX`

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;
use tokio::task::JoinSet;
use tonic::client::Grpc;
use tonic::transport::Channel;
use tonic_prost::ProstCodec;
use toolgate_catalog::{Catalog, Options};
use toolgate_wire::proto::{CheckRequest, CheckResponse};
use toolgate_wire::{
    CHECK_METHOD, CHECK_SERVICE, Call, Caller, Check, DriftView, ErrorCode, Reply, Subject,
};
use uuid::Uuid;

const IN_FLIGHT: usize = 128;
const CALLERS: usize = 1000;

/// Callers and tools are spread evenly, and every call has arguments of its own.
fn request(catalog: &Catalog, prefix: &str, number: usize) -> Result<CheckRequest> {
    let tools = catalog.tools();
    let tool = tools.get(number * 7919 % 10_007 % tools.len()).context("the catalog is empty")?;
    let arguments = json!({"limit": 100, "query": number.to_string()});
    let call = Call {
        tool: tool.name.clone(),
        facts: None,
        body: json!({"params": {"name": tool.name, "arguments": arguments}}).to_string(),
        drift: DriftView::Clear,
        finding: None,
    };
    let caller = Caller::named(format!("{prefix}{}", number % CALLERS));
    let mut request = CheckRequest::from(Check {
        call_id: Uuid::new_v4().to_string(),
        catalog_hash: catalog.hash().to_owned(),
        server: tool.server.url.clone(),
        caller: Caller { groups: vec!["support".into(), "staff".into()], ..caller },
        advisory: false,
        host: String::new(),
        path: String::new(),
        headers: Default::default(),
        subject: Subject::Call(Box::new(call)),
    });
    request.set_client_id("support-desk");
    Ok(request)
}

async fn send(grpc: &mut Grpc<Channel>, request: CheckRequest) -> Result<()> {
    grpc.ready().await?;
    let path = format!("/{CHECK_SERVICE}/{CHECK_METHOD}").parse()?;
    let codec = ProstCodec::<CheckRequest, CheckResponse>::default();
    let response = grpc.unary(tonic::Request::new(request), path, codec).await?;
    if let Reply::Deny(denial) = response.into_inner().try_into()? {
        ensure!(denial.code == Some(ErrorCode::PolicyDeny), "{denial:?}");
    }
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [address, catalog, calls, prefix] = arguments.as_slice() else {
        bail!("usage: fill_store ADDRESS CATALOG CALLS CALLER_PREFIX");
    };
    let calls: usize = calls.parse()?;
    let catalog = Arc::new(Catalog::load(&std::fs::read_to_string(catalog)?, &Options::default())?);
    let channel = Channel::from_shared(format!("http://{address}"))?.connect().await?;
    let mut senders = JoinSet::new();
    for first in 0..IN_FLIGHT {
        let (catalog, prefix) = (catalog.clone(), prefix.clone());
        let mut grpc = Grpc::new(channel.clone());
        senders.spawn(async move {
            for number in (first..calls).step_by(IN_FLIGHT) {
                send(&mut grpc, request(&catalog, &prefix, number)?).await?;
            }
            anyhow::Ok(())
        });
    }
    senders.join_all().await.into_iter().collect()
}
