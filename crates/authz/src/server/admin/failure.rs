//! What an admin route answers when it cannot do its job.

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};

use crate::operators::Rejection;
use crate::store::DatabaseError;
use crate::writer::Unavailable;

pub(crate) struct Failure {
    pub status: StatusCode,
    pub code: &'static str,
    pub message: String,
}

impl Failure {
    pub fn new(status: StatusCode, code: &'static str, message: impl ToString) -> Self {
        Self { status, code, message: message.to_string() }
    }

    pub fn invalid(message: impl ToString) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, "INVALID_FIELD", message)
    }

    pub fn missing(field: &str) -> Self {
        let message = format!("missing field `{field}`");
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, "MISSING_FIELD", message)
    }

    pub fn not_found(code: &'static str, message: &str) -> Self {
        Self::new(StatusCode::NOT_FOUND, code, message)
    }

    pub fn no_provider() -> Self {
        Self::not_found("OIDC_DISABLED", "the service has no `service.oidc`")
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let body = toolgate_admin::Failure { error: self.message, error_code: self.code.into() };
        let challenge = (self.status == StatusCode::UNAUTHORIZED)
            .then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (self.status, challenge, Json(body)).into_response()
    }
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        let message = format!("{error:#}");
        if error.is::<DatabaseError>() {
            return Self::new(StatusCode::SERVICE_UNAVAILABLE, "STORE_UNAVAILABLE", message);
        }
        tracing::error!(error = message, "an admin request failed");
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "INTERNAL_ERROR", message)
    }
}

impl From<serde_json::Error> for Failure {
    fn from(error: serde_json::Error) -> Self {
        anyhow::Error::from(error).into()
    }
}

impl From<Unavailable> for Failure {
    fn from(error: Unavailable) -> Self {
        match error {
            Unavailable::Unreadable => anyhow::Error::from(error).into(),
            _ => Self::new(StatusCode::SERVICE_UNAVAILABLE, "STORE_UNAVAILABLE", error),
        }
    }
}

impl From<Rejection> for Failure {
    fn from(rejection: Rejection) -> Self {
        match rejection {
            Rejection::Unknown | Rejection::IdToken(_) | Rejection::NoToken(_) => {
                Self::new(StatusCode::UNAUTHORIZED, "INVALID_BEARER_TOKEN", rejection)
            }
            Rejection::ProviderUnavailable => Self::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "IDENTITY_PROVIDER_UNAVAILABLE",
                rejection,
            ),
        }
    }
}
