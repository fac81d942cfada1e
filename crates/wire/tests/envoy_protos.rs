//! Holds our messages to those generated from Envoy's published protos.
#![cfg(test)]

use std::collections::BTreeMap;

use envoy_types::pb::envoy::service::auth::v3 as envoy;
use envoy_types::pb::google::rpc::Status;
use prost::Message;
use toolgate_wire::{
    Call, Caller, Check, Denial, DriftView, ErrorCode, Exception, Finding, Grant, Reply, Subject,
    ToolFacts, UnusableReply, proto,
};

fn recode<T: Message + Default>(message: &impl Message) -> T {
    T::decode(message.encode_to_vec().as_slice()).unwrap()
}

fn read(response: &envoy::CheckResponse) -> Result<Reply, UnusableReply> {
    recode::<proto::CheckResponse>(response).try_into()
}

fn with_status(code: i32) -> envoy::CheckResponse {
    let status = Some(Status { code, ..Status::default() });
    envoy::CheckResponse { status, ..Default::default() }
}

#[test]
fn a_check_is_a_standard_check_request() {
    let check = Check {
        call_id: "call-1".into(),
        catalog_hash: "sha256:ab".into(),
        server: "https://crm.example/mcp".into(),
        caller: Caller {
            session: Some("s".into()),
            groups: vec!["support".into()],
            claims: [("level".to_owned(), 3.into())].into_iter().collect(),
            ..Caller::named("agent")
        },
        advisory: true,
        host: "crm.example".into(),
        path: "/mcp".into(),
        headers: BTreeMap::from([("traceparent".into(), "00-1".into())]),
        subject: Subject::Call(Box::new(Call {
            tool: "lookup".into(),
            facts: Some(ToolFacts {
                definition_hash: "sha256:cd".into(),
                compliance_domain: "crm".into(),
                sensitivity_level: "pii".into(),
                requires_baa: true,
                approved_by: "security".into(),
            }),
            body: "{}".into(),
            drift: DriftView::Drifted,
            finding: Some(Finding::Redacted { fields: vec!["/extra".into()], count: 1 }),
        })),
    };
    let standard: envoy::CheckRequest = recode(&proto::CheckRequest::from(check.clone()));
    assert_eq!(Check::try_from(recode::<proto::CheckRequest>(&standard)).unwrap(), check);

    let attributes = standard.attributes.unwrap();
    assert_eq!(attributes.source.unwrap().principal, "agent");
    assert_eq!(attributes.context_extensions["tool_name"], "lookup");
    assert_eq!(attributes.context_extensions["sensitivity_level"], "pii");
    let http = attributes.request.unwrap().http.unwrap();
    let texts = [&http.id, &http.method, &http.host, &http.path, &http.body];
    assert_eq!(texts, ["call-1", "POST", "crm.example", "/mcp", "{}"]);
    assert_eq!(http.headers["traceparent"], "00-1");
}

#[test]
fn a_reply_is_a_standard_check_response() {
    let exception = Exception { id: "e".into(), tool: "t".into(), definition: Some("{}".into()) };
    let grant =
        Grant { tools: Some(vec![]), drifted: vec!["d".into()], exceptions: vec![exception] };
    let denial = Denial { code: Some(ErrorCode::PolicyDeny), reason: Some("why".into()) };
    for (reply, code) in [(Reply::Allow(grant), 0), (Reply::Deny(denial), 7)] {
        let standard: envoy::CheckResponse = recode(&proto::CheckResponse::from(reply.clone()));
        assert_eq!(read(&standard), Ok(reply));
        assert_eq!(standard.status.unwrap().code, code);
    }
}

#[test]
fn a_denial_keeps_its_meaning_when_it_is_marked_as_entered() {
    let denial = Reply::Deny(Denial { code: Some(ErrorCode::AuthzUnavailable), reason: None });
    let mut response = proto::CheckResponse::from(denial.clone());
    assert!(!response.is_marked_entered());
    response.mark_entered();
    let standard: envoy::CheckResponse = recode(&response);
    assert!(recode::<proto::CheckResponse>(&standard).is_marked_entered());
    assert_eq!(read(&standard), Ok(denial));
}

#[test]
fn only_an_explicit_ok_allows() {
    let denied = Ok(Reply::Deny(Denial { code: None, reason: None }));
    assert_eq!(read(&with_status(0)), Ok(Reply::Allow(Grant::default())));
    assert_eq!(read(&with_status(16)), denied);
    assert_eq!(read(&envoy::CheckResponse::default()), Err(UnusableReply::NoStatus));

    let http_response =
        Some(envoy::check_response::HttpResponse::DeniedResponse(Default::default()));
    assert_eq!(read(&envoy::CheckResponse { http_response, ..with_status(0) }), denied);
}
