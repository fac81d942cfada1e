//! Verifies a server before anything is sent to it, and keeps its certificate's digests.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, ensure};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, CryptoProvider};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use crate::pin::Fingerprint;

/// What a server's certificate must satisfy.
#[derive(Clone, Debug, Default)]
pub struct Trust {
    /// A pin stands in for an authority and a host name, as it does in Envoy.
    pub pin: Option<Fingerprint>,
    /// The pin must be the whole certificate's digest, not its key's.
    pub cert_pinned: bool,
    /// Stands in for the host name.
    pub spiffe_id: Option<String>,
    /// Replace the system's authorities.
    pub authorities: Option<Vec<CertificateDer<'static>>>,
    /// Take whichever certificate comes first.
    pub first_use: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Presented {
    pub certificate: Fingerprint,
    pub key: Fingerprint,
}

impl Presented {
    /// The digest that a new pin should hold.
    pub fn pin(&self, cert_pinned: bool) -> Fingerprint {
        if cert_pinned { self.certificate } else { self.key }
    }

    pub fn matches(&self, pin: Fingerprint, cert_pinned: bool) -> bool {
        pin == self.certificate || pin == self.pin(cert_pinned)
    }
}

#[derive(Clone, Debug)]
pub struct Verifier {
    trust: Trust,
    client: Option<Arc<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>)>>,
    provider: Arc<CryptoProvider>,
    presented: Arc<OnceLock<Presented>>,
}

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds without CMake")]
pub fn provider() -> CryptoProvider {
    crypto::ring::default_provider()
}

pub fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let pem = crate::files::read_text(path)?;
    let certificates: Vec<_> = CertificateDer::pem_slice_iter(pem.as_bytes())
        .collect::<Result<_, _>>()
        .with_context(|| format!("{} is not PEM", path.display()))?;
    ensure!(!certificates.is_empty(), "{} holds no PEM certificate", path.display());
    Ok(certificates)
}

impl Verifier {
    /// `client` names our own certificate and key, for a server that asks for one.
    pub fn new(trust: Trust, client: Option<(&Path, &Path)>) -> Result<Self> {
        let client = client.map(|(certificate, key)| {
            let key = PrivateKeyDer::from_pem_slice(crate::files::read_text(key)?.as_bytes())
                .with_context(|| format!("{} holds no PEM private key", key.display()))?;
            anyhow::Ok(Arc::new((read_certificates(certificate)?, key)))
        });
        let provider = Arc::new(provider());
        Ok(Self { trust, client: client.transpose()?, provider, presented: Arc::default() })
    }

    /// The first certificate that the server showed, whether or not it was accepted.
    pub fn presented(&self) -> Option<Presented> {
        self.presented.get().copied()
    }

    pub(super) fn client_config(&self) -> Result<ClientConfig> {
        let builder = ClientConfig::builder_with_provider(self.provider.clone())
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(self.clone()));
        Ok(match self.client.as_deref() {
            Some((chain, key)) => builder.with_client_auth_cert(chain.clone(), key.clone_key())?,
            None => builder.with_no_client_auth(),
        })
    }

    fn verify_digest(&self, presented: Presented) -> Result<(), Error> {
        let Trust { pin, cert_pinned, .. } = self.trust;
        let first = self.presented.get_or_init(|| presented);
        let problem = match pin {
            Some(pin) if !presented.matches(pin, cert_pinned) => {
                format!("its fingerprint is {}, not {pin}", presented.pin(cert_pinned))
            }
            None if self.trust.spiffe_id.is_none() && first.key != presented.key => {
                "it shows several keys, so one fingerprint cannot pin it".into()
            }
            _ => return Ok(()),
        };
        Err(Error::General(problem))
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let parsed = ParsedCertificate::try_from(leaf)?;
        let key = Fingerprint::of(&parsed.subject_public_key_info());
        self.verify_digest(Presented { certificate: Fingerprint::of(leaf), key })?;
        let Trust { pin, spiffe_id, authorities, first_use, .. } = &self.trust;
        if let Some(id) = spiffe_id {
            let certificate = webpki::EndEntityCert::try_from(leaf);
            if !certificate.is_ok_and(|it| it.valid_uri_names().any(|uri| uri == id)) {
                return Err(Error::General("its certificate lacks the SPIFFE id".into()));
            }
        }
        if let Some(authorities) = authorities {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(authorities.iter().cloned());
            let algorithms = self.provider.signature_verification_algorithms.all;
            rustls::client::verify_server_cert_signed_by_trust_anchor(
                &parsed,
                &roots,
                intermediates,
                now,
                algorithms,
            )?;
            if pin.is_none() && spiffe_id.is_none() {
                rustls::client::verify_server_name(&parsed, name)?;
            }
        } else if pin.is_none() && !first_use {
            return rustls_platform_verifier::Verifier::new(self.provider.clone())?
                .verify_server_cert(leaf, intermediates, name, ocsp, now);
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let algorithms = &self.provider.signature_verification_algorithms;
        crypto::verify_tls12_signature(message, leaf, signature, algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let algorithms = &self.provider.signature_verification_algorithms;
        crypto::verify_tls13_signature(message, leaf, signature, algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
