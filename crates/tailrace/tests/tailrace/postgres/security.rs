//! TLS, and the ways of logging in. `cdc` is tried, since it makes both kinds of connection.

use tailrace_servers::Server;

use super::*;

#[test]
fn each_way_of_logging_in_works_and_a_wrong_one_ends_the_run() {
    let Some(server) = Server::start("postgres") else { return };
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
        let project = to_file(db.operator(with(options, json!({"mode": "cdc", "schema": {"id": "int"}}))));
        let Some(words) = refusal else {
            project.exits(0, "check p.yaml --connect");
            continue;
        };
        let told = project.exits(1, "run p.yaml").stderr;
        assert_has(&told, &[words]);
        assert!(!["tester-secret", "mistaken", "reading"].iter().any(|secret| told.contains(secret)), "{told}");
    }
}
