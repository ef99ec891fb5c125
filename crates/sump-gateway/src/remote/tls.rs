//! Which certificates are trusted, on Linux. On macOS the system's TLS decides.

use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};

/// Without `needs_certificates` none are loaded, so plain HTTP works on a machine that has none.
pub fn config(needs_certificates: bool) -> Result<ClientConfig, String> {
    #[allow(deprecated, reason = "the provider that is advised instead needs a large C build")]
    let ring = Arc::new(rustls::crypto::ring::default_provider());
    let builder = ClientConfig::builder_with_provider(ring.clone());
    let builder = builder.with_safe_default_protocol_versions().map_err(|e| e.to_string())?;
    let mut roots = RootCertStore::empty();
    if !needs_certificates {
        return Ok(builder.with_root_certificates(roots).with_no_client_auth());
    }
    let loaded = rustls_native_certs::load_native_certs();
    roots.add_parsable_certificates(loaded.certs.iter().cloned());
    let usual = WebPkiServerVerifier::builder_with_provider(roots.into(), ring).build();
    let usual = usual.map_err(|_| {
        let cause = loaded.errors.first().map(|error| format!(" ({error})")).unwrap_or_default();
        format!("no certificates were found{cause}; install ca-certificates or set SSL_CERT_FILE")
    })?;
    let verifier = Arc::new(Verifier { usual, trusted: loaded.certs });
    Ok(builder.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth())
}

/// The usual checks, with one more certificate accepted: one that is itself on the trusted list.
///
/// `openssl req -x509` marks a self-signed certificate as an authority, and webpki refuses an
/// authority as a server's own certificate. OpenSSL's clients accept it when it is trusted.
#[derive(Debug)]
struct Verifier {
    usual: Arc<WebPkiServerVerifier>,
    trusted: Vec<CertificateDer<'static>>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self.usual.verify_server_cert(certificate, intermediates, name, ocsp_response, now) {
            // webpki has checked the dates by the time that it gives this error, but not the name.
            Err(Error::InvalidCertificate(CertificateError::Other(other)))
                if matches!(other.0.downcast_ref(), Some(webpki::Error::CaUsedAsEndEntity)) =>
            {
                if !self.trusted.contains(certificate) {
                    return Err(CertificateError::UnknownIssuer.into());
                }
                let certificate = ParsedCertificate::try_from(certificate)?;
                rustls::client::verify_server_name(&certificate, name)?;
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}

/// Whether a connection failed because nothing trusted has signed the server's certificate.
pub fn is_untrusted(error: &(dyn std::error::Error + 'static)) -> bool {
    if let Some(error) = error.downcast_ref() {
        return matches!(error, Error::InvalidCertificate(CertificateError::UnknownIssuer));
    }
    // The `source` of an I/O error skips the error that it wraps.
    match error.downcast_ref::<std::io::Error>().and_then(std::io::Error::get_ref) {
        Some(wrapped) => is_untrusted(wrapped),
        None => error.source().is_some_and(is_untrusted),
    }
}
