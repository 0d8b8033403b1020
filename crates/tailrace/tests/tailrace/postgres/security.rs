//! TLS, and the ways of logging in. `cdc` is tried, since it makes both kinds of connection.

use super::*;

#[test]
fn each_way_of_logging_in_works_and_a_wrong_one_ends_the_run() {
    let Some(server) = own_server() else { return };
    let db = Database::of(&server);
    db.run(
        "create table t (id int primary key); create role client superuser login; \
         create role by_password superuser login password 'p@ss word'; create role reader login password 'reading'; \
         grant select on t to reader; set password_encryption = md5; create role by_md5 superuser login password 'hashed'",
    );
    let file = |name| format!("{}/{name}", server.variable("POSTGRES_CERTIFICATES"));
    let url =
        |user: &str, parameters: &str| format!("postgres://{user}@{}{parameters}", db.url.split_once('@').unwrap().1);
    let (tester, trusting) = ("tester:tester-secret", json!({"ca": file("ca.pem")}));
    let identity = with(trusting.clone(), json!({"certificate": file("client.pem"), "key": file("client.key")}));
    let cases = [
        (json!({"url": url(tester, "?sslmode=disable")}), None),
        (json!({"url": url(tester, "?sslmode=require&channel_binding=require")}), None),
        (json!({"url": url(tester, "?sslmode=verify-full"), "tls": trusting}), None),
        (json!({"url": url("client", ""), "tls": identity}), None),
        (json!({"url": url("by_md5:hashed", "")}), None),
        (json!({"url": url("by_password", ""), "password": "p@ss word"}), None),
        (json!({"url": url(tester, "?sslmode=verify-full")}), Some("`tls.ca`")),
        (json!({"url": url("client", ""), "tls": trusting}), Some("certificate")),
        (json!({"url": url("tester:mistaken", "")}), Some("password authentication failed")),
        (json!({"url": url("reader:reading", "")}), Some("replication")),
    ];
    for (options, refusal) in cases {
        let project = to_file(cdc(&db, with(options, json!({"schema": {"id": "int"}}))));
        let Some(words) = refusal else {
            project.exits(0, "check p.yaml --connect");
            continue;
        };
        let told = project.exits(1, "run p.yaml").stderr;
        assert_has(&told, &[words]);
        assert!(!["tester-secret", "mistaken", "reading"].iter().any(|secret| told.contains(secret)), "{told}");
    }
}

/// Runs `openssl` in `folder`, and gives what it printed if it succeeded.
fn openssl(folder: &str, arguments: &str) -> Option<String> {
    let done = std::process::Command::new("openssl").args(arguments.split(' ')).current_dir(folder).output().unwrap();
    done.status.success().then(|| String::from_utf8(done.stdout).unwrap())
}

#[test]
fn an_old_or_self_signed_certificate_encrypts_and_says_what_verifying_needs() {
    let Some(server) = own_server() else { return };
    Database::of(&server).run("create table t (id int primary key)");
    let folder = server.variable("POSTGRES_CERTIFICATES");
    let new = "req -new -key server.key -subj /CN=localhost";
    // OpenSSL before 3.2 lacks the flag, and makes version 1 from a request.
    openssl(folder, &format!("{new} -x509v1 -config /dev/null -out old.pem")).unwrap_or_else(|| {
        openssl(folder, &format!("{new} -out old.csr")).unwrap();
        openssl(folder, "x509 -req -in old.csr -key server.key -out old.pem").unwrap()
    });
    assert_has(&openssl(folder, "x509 -in old.pem -text").unwrap(), &["Version: 1"]);
    let signed = |name: &str, is_authority: &str, more: &str| {
        openssl(folder, &format!("{new} -x509 -out {name} -addext basicConstraints=CA:{is_authority}{more}")).unwrap()
    };
    signed("authority.pem", "TRUE", "");
    signed("nameless.pem", "FALSE", "");
    signed("good.pem", "FALSE", " -addext subjectAltName=IP:127.0.0.1");

    let cases = [
        ("old.pem", "TLSv1.2", Some("version 1")),
        ("old.pem", "TLSv1.3", Some("version 1")),
        ("authority.pem", "TLSv1.3", Some("basicConstraints=CA:FALSE")),
        ("nameless.pem", "TLSv1.3", Some("subjectAltName")),
        ("good.pem", "TLSv1.3", None),
    ];
    for (name, protocol, hint) in cases {
        let (path, db) = (format!("{folder}/{name}"), Database::of(&server));
        db.write_file(name, &std::fs::read_to_string(&path).unwrap());
        db.run(&format!("alter system set ssl_cert_file = '{name}'"));
        db.run(&format!("alter system set ssl_max_protocol_version = '{protocol}'"));
        server.restart();
        let check = |status, options| to_file(cdc(&db, options)).exits(status, "check p.yaml --connect");
        check(0, json!({"url": format!("{}?sslmode=require&channel_binding=require", db.url)}));
        let verified = check(i32::from(hint.is_some()), json!({"tls": {"ca": path}}));
        assert_has(&(verified.stdout + &verified.stderr), hint.as_slice());
    }
}
