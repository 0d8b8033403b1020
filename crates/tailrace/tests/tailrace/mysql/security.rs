//! Logging in, TLS, and the rights that the guide names.

use super::*;

const TABLE: &str = "create table t (id int primary key); insert into t values (1)";

#[test]
fn the_rights_in_the_guide_are_enough_and_a_missing_one_is_named() {
    let Some(db) = Database::new(TABLE) else { return };
    let rights = ["replication slave", "replication client", "process"];
    for missing in rights {
        let others = Vec::from_iter(rights.into_iter().filter(|right| *right != missing));
        let project = logging(&db, json!({"url": db.url_of_user(&others.join(", "), "select")}));
        assert_has(&project.exits(1, "run p.yaml").stderr.to_lowercase(), &[missing]);
    }
    let url = db.url_of_user(&rights.join(", "), "select, lock tables");
    db.run(&format!("grant select, insert, update, delete, create, alter on {}.* to {}", db.copy, db.name));
    let project = copying(&db, until_end());
    project.write("p.yaml", project.read("p.yaml").replace(&db.url, &url));
    project.exits(0, "check --connect p.yaml");
    catch_up(&project, &db);
    db.run("alter table t add v int; insert into t values (2, 2); update t set v = 3; delete from t limit 1");
    catch_up(&project, &db);
}

#[test]
fn tls_is_used_by_default_and_verifies_the_server_when_asked() {
    let (Some(db), Some(folder)) = (Database::new(TABLE), tailrace_servers::variable("mysql", "MYSQL_CERTIFICATES"))
    else {
        return;
    };
    let (url, ca) = (db.url_of_user("usage", "select"), format!("{folder}/ca.pem"));
    let said =
        |status, options| to_file(db.operator(with(json!({"url": url}), options))).exits(status, "run p.yaml").stderr;
    db.run(&format!("alter user {} require ssl", db.name));
    said(0, json!({}));
    said(0, json!({"tls": {"ca": ca}}));
    assert_has(&said(1, json!({"url": format!("{url}?ssl-mode=disabled")})), &["Access denied"]);
    assert_has(&said(1, json!({"url": format!("{url}?ssl-mode=VERIFY_IDENTITY")})), &["TLS failed"]);
    let wrong = said(1, json!({"password": "not-this-one"}));
    assert!(wrong.contains("Access denied") && !wrong.contains("not-this-one"), "{wrong}");

    db.run(&format!("alter user {} require x509", db.name));
    assert_has(&said(1, json!({"tls": {"ca": ca}})), &["Access denied"]);
    said(
        0,
        json!({"tls": {"ca": ca, "certificate": format!("{folder}/client.pem"), "key": format!("{folder}/client.key")}}),
    );
}
