//! What a client needs for TLS: whom it trusts, and how it proves who it is.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[cfg(feature = "tls")]
pub use {client::refusal, rustls};

/// The `tls` option of every client.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct TlsOptions {
    /// A PEM file of the authorities to trust, in place of the system's.
    pub ca: Option<String>,
    /// A PEM file of the client's certificate and then its chain, for a server that asks for one.
    pub certificate: Option<String>,
    /// A PEM file of that certificate's private key, not encrypted.
    pub key: Option<String>,
}

#[cfg(feature = "tls")]
mod client {
    use std::sync::Arc;

    use rustls::pki_types::pem::PemObject;
    use rustls::pki_types::{CertificateDer, PrivateKeyDer};
    use rustls::{CertificateError, ClientConfig, RootCertStore};

    use super::TlsOptions;
    use crate::{Error, PlanError, Planning};

    impl TlsOptions {
        /// Reads the files. An error's path starts within these options.
        pub fn plan(&self, cx: &Planning<'_>) -> Result<ClientConfig, PlanError> {
            let builder = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()))
                .with_safe_default_protocol_versions()
                .map_err(PlanError::new)?
                .with_root_certificates(self.roots(cx).map_err(|error| error.at("ca"))?);
            match (&self.certificate, &self.key) {
                (None, None) => Ok(builder.with_no_client_auth()),
                (Some(certificate), Some(key)) => {
                    let chain = read(cx, certificate, "certificate").map_err(|error| error.at("certificate"))?;
                    let keys = read::<PrivateKeyDer>(cx, key, "unencrypted private key");
                    builder.with_client_auth_cert(chain, keys.map_err(|error| error.at("key"))?.remove(0)).map_err(
                        |error| {
                            PlanError::new(format_args!("`{key}` does not go with `{certificate}`: {error}")).at("key")
                        },
                    )
                }
                (Some(_), None) => Err(PlanError::new("`certificate` needs a `key`").at_key("certificate")),
                (None, Some(_)) => Err(PlanError::new("`key` needs a `certificate`").at_key("key")),
            }
        }

        fn roots(&self, cx: &Planning<'_>) -> Result<RootCertStore, PlanError> {
            let mut roots = RootCertStore::empty();
            let Some(path) = &self.ca else {
                roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
                return Ok(roots);
            };
            for authority in read::<CertificateDer>(cx, path, "certificate")? {
                roots.add(authority).map_err(|error| PlanError::new(format_args!("`{path}` is damaged: {error}")))?;
            }
            Ok(roots)
        }
    }

    /// The one or more items of a PEM file. No message shows its content, which may be a key.
    fn read<T: PemObject>(cx: &Planning<'_>, path: &str, what: &str) -> Result<Vec<T>, PlanError> {
        if path.contains("-----BEGIN") {
            return Err(PlanError::new("expected the path of a PEM file, not its content"));
        }
        let text = std::fs::read(cx.path(path));
        let text = text.map_err(|error| PlanError::new(format_args!("cannot read `{path}`: {error}")))?;
        match T::pem_slice_iter(text.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(&text)).collect::<Result<Vec<_>, _>>() {
            Ok(items) if !items.is_empty() => Ok(items),
            _ => Err(PlanError::new(format_args!("`{path}` holds no {what} in PEM form"))),
        }
    }

    /// A fatal error, if TLS is among the causes of `error`: trying again would not help.
    pub fn refusal(error: &(dyn std::error::Error + 'static)) -> Option<Error> {
        // An I/O error's `source` passes over the error that it wraps.
        let mut causes = std::iter::successors(Some(error), |error| match error.downcast_ref::<std::io::Error>() {
            Some(error) => error.get_ref().map(|inner| inner as _),
            None => error.source(),
        });
        let cause = causes.find_map(|cause| cause.downcast_ref::<rustls::Error>())?;
        let remedy = match cause {
            rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer) => ": name its authority in `tls.ca`",
            rustls::Error::AlertReceived(_) => ": check `tls.certificate` and `tls.key`",
            rustls::Error::InvalidMessage(_) => ": the server may not speak TLS on this port",
            _ => "",
        };
        Some(Error::fatal(format_args!("TLS failed ({cause}){remedy}")))
    }
}
