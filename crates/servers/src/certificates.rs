//! Certificates for a test that is itself one end of a TLS connection.

use std::path::Path;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

/// Makes `ca.pem` in `folder`, and signed by it `server.pem` and `client.pem` for localhost and 127.0.0.1, with
/// `server.key` and `client.key`. Each call makes another authority.
pub fn write(folder: &Path) {
    let save = |name: &str, pem: String| std::fs::write(folder.join(name), pem).expect("the folder is writable");
    let new_key = || KeyPair::generate().expect("a key");
    std::fs::create_dir_all(folder).expect("the folder can be made");

    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, format!("test authority {:x}", fastrand::u64(..)));
    let authority = CertifiedIssuer::self_signed(authority, new_key()).expect("an authority");
    save("ca.pem", authority.pem());

    for who in ["server", "client"] {
        let mut subject = CertificateParams::new(["localhost", "127.0.0.1"].map(String::from)).expect("valid names");
        subject.distinguished_name.push(DnType::CommonName, who);
        let key = new_key();
        save(&format!("{who}.pem"), subject.signed_by(&key, &authority).expect("a certificate").pem());
        save(&format!("{who}.key"), key.serialize_pem());
    }
}
