//! Every admin route: where it is, who may use it, what it takes and what it answers.

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use crate::{
    Approval, ApprovalList, ApprovalQuery, DriftList, EntryList, EntryQuery, ExceptionList,
    ExceptionRequest, ExceptionRevoked, ExceptionsAdded, ExportQuery, Note, Nothing, Operator,
    PublicKey, Reloaded, Role, SessionList, SessionQuery, SessionReset, SignInSettings, Summary,
    SummaryQuery, Suspension, SuspensionList, SuspensionRequest, Who,
};

pub trait Route: 'static {
    const ENDPOINT: Endpoint;
    type Request: Serialize + DeserializeOwned + JsonSchema + Send;
    type Answer: Serialize + DeserializeOwned + JsonSchema + Send;
}

#[derive(Clone, Copy, Debug)]
pub struct Endpoint {
    pub action: Action,
    /// It may have one parameter, `{id}`.
    pub path: &'static str,
    pub access: Access,
}

/// Only `Create` takes its request as a JSON body. The others take a query string.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Get,
    Post,
    Create,
    Delete,
}

impl Action {
    pub fn method(self) -> &'static str {
        match self {
            Self::Get => "GET",
            Self::Post | Self::Create => "POST",
            Self::Delete => "DELETE",
        }
    }

    pub fn status(self) -> u16 {
        if self == Self::Create { 201 } else { 200 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    Anybody,
    Operators,
    Readers,
    Approvers,
    Admins,
}

impl Access {
    pub fn admits(self, operator: &Operator) -> bool {
        self.roles().is_none_or(|roles| roles.iter().any(|role| operator.roles.contains(role)))
    }

    /// Any one of them is enough. `None` if no token is needed.
    pub fn roles(self) -> Option<&'static [Role]> {
        match self {
            Self::Anybody => None,
            Self::Operators => Some(&Role::ALL),
            Self::Readers => Some(&[Role::Auditor, Role::Admin]),
            Self::Approvers => Some(&[Role::Approver]),
            Self::Admins => Some(&[Role::Admin]),
        }
    }
}

pub(crate) struct Description {
    pub name: &'static str,
    pub summary: &'static str,
    pub endpoint: Endpoint,
    pub request: fn(&mut SchemaGenerator) -> Schema,
    pub answer: fn(&mut SchemaGenerator) -> Schema,
}

macro_rules! routes {
    ($(
        #[doc = $summary:literal]
        $name:ident: $action:ident $path:literal for $access:ident, $request:ty => $answer:ty;
    )*) => {
        $(
            #[doc = $summary]
            pub struct $name;

            impl Route for $name {
                const ENDPOINT: Endpoint =
                    Endpoint { action: Action::$action, path: $path, access: Access::$access };
                type Request = $request;
                type Answer = $answer;
            }
        )*

        pub(crate) const ALL: &[Description] = &[$(Description {
            name: stringify!($name),
            summary: $summary.trim_ascii(),
            endpoint: $name::ENDPOINT,
            request: <$request>::json_schema,
            answer: SchemaGenerator::subschema_for::<$answer>,
        }),*];
    };
}

routes! {
    /// Admits tools on a server for a while, or lifts their drift blocks.
    AddExceptions: Create "/catalog/exception" for Admins, ExceptionRequest => ExceptionsAdded;
    /// Lists the exceptions in force.
    ListExceptions: Get "/catalog/exception" for Readers, Nothing => ExceptionList;
    /// Ends an exception now.
    RevokeException: Delete "/catalog/exception/{id}" for Admins, Who => ExceptionRevoked;
    /// Lists the drift blocks in force.
    ListDrift: Get "/catalog/drift" for Readers, Nothing => DriftList;
    /// Lists requests for approval, newest first. An approver sees those for their own groups.
    ListApprovals: Get "/approvals" for Operators, ApprovalQuery => ApprovalList;
    /// Returns a request for approval, with its arguments if the operator is asked to decide it.
    GetApproval: Get "/approvals/{id}" for Operators, Nothing => Approval;
    /// Approves a request, for each rule that asks one of the operator's groups.
    Approve: Post "/approvals/{id}/approve" for Approvers, Note => Approval;
    /// Denies a request.
    Deny: Post "/approvals/{id}/deny" for Approvers, Note => Approval;
    /// Shuts a caller out on every proxy.
    SuspendCaller: Post "/callers/{id}/suspend" for Admins, SuspensionRequest => Suspension;
    /// Lets a suspended caller in again, and returns the suspension that has ended.
    ResumeCaller: Post "/callers/{id}/resume" for Admins, Who => Suspension;
    /// Lists the suspended callers.
    ListSuspensions: Get "/callers/suspended" for Readers, Nothing => SuspensionList;
    /// Lists sessions, newest first.
    ListSessions: Get "/sessions" for Readers, SessionQuery => SessionList;
    /// Clears the labels of the session's caller, and closes the caller's sessions.
    ResetSession: Post "/sessions/{id}/reset" for Admins, Who => SessionReset;
    /// Closes the session, and returns its trace claim.
    CloseSession: Post "/sessions/{id}/close" for Admins, Who => Box<RawValue>;
    /// Returns a closed session's trace claim.
    GetTraceClaim: Get "/sessions/{id}/trace-claim" for Readers, Nothing => Box<RawValue>;
    /// Returns a session's entries, signed, as cMCP's audit bundle.
    ExportSession: Get "/audit/export" for Readers, ExportQuery => Box<RawValue>;
    /// Returns the newest matching entries or, with `after`, the first past that position.
    SearchEntries: Get "/audit/entries" for Readers, EntryQuery => EntryList;
    /// Counts the decisions in the matching entries by policy, tool and caller.
    Summarize: Get "/audit/summary" for Readers, SummaryQuery => Summary;
    /// Returns the key that checks the service's signatures.
    GetPublicKey: Get "/audit/public-key" for Readers, Nothing => PublicKey;
    /// Loads this replica's catalogs and bundle again.
    Reload: Post "/reload" for Admins, Nothing => Reloaded;
    /// Says whose token this is.
    GetOperator: Get "/operator" for Operators, Nothing => Operator;
    /// Says where operators sign in.
    GetSignIn: Get "/operator/sign-in" for Anybody, Nothing => SignInSettings;
    /// Returns the OpenAPI description of these routes.
    GetOpenApi: Get "/openapi.json" for Anybody, Nothing => serde_json::Value;
}
