//! The pipeline from PostgreSQL to Iceberg that the README and the guide show.

use super::*;

fn first_pipeline(page: &str) -> &str {
    page.split_once("```yaml\n").unwrap().1.split_once("```").unwrap().0
}

#[test]
fn the_pipeline_of_the_readme_and_the_guide_follows_a_database() {
    let readme = include_str!("../../../../../README.md").split_once("\n## From PostgreSQL to Iceberg").unwrap().1;
    assert_eq!(first_pipeline(readme), first_pipeline(include_str!("../../../../../docs/postgres-to-iceberg.md")));
    let project = Project::new(first_pipeline(readme));
    let Some(db) = Database::new(include_str!("../../../../../examples/postgres-copy/shop.sql")) else { return };
    let run = format!("run p.yaml --set SHOP={} --option sources.shop.until=end", db.url);
    let query = |query: &str| {
        let output = project.command("sql --output csv").arg(query).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    let revenue = "select * from 'reports/revenue' order by country";

    project.exits(0, &run);
    assert_eq!(query(revenue), "country,total\nDE,55.40\nFR,12.00\n");

    db.run("alter table orders add coupon text; delete from orders where id = 1");
    db.run("update orders set status = 'cancelled', coupon = 'spring' where id = 3");
    project.exits(0, &run);
    assert_eq!(query(revenue), "country,total\nDE,35.50\n");
    let orders = query("select id, status, coupon from 'lake/orders' order by id");
    assert_eq!(orders, "id,status,coupon\n2,shipped,\n3,cancelled,spring\n");
}
