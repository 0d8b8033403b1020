//! Lookup tables follow their changes with no option.

use super::*;

/// Looks up the customer of each order on standard input.
pub fn shop(customers: Value) -> Project {
    let query = "select name from orders left join customers using (id)";
    let file = json!({
        "checkpoint": {"interval": "50ms"},
        "sources": {"orders": {"type": "stdin", "schema": {"id": "bigint"}}},
        "tables": {"customers": customers},
        "processors": {"named": {"type": "sql", "query": query}},
        "sinks": {"out": {"type": "file", "input": "named", "path": "out.jsonl"}},
    });
    Project::new(file.to_string())
}

pub struct Shop<'a> {
    pub run: Running<'a>,
    orders: PipeWriter,
    sent: usize,
}

impl<'a> Shop<'a> {
    pub fn open(project: &'a Project) -> Self {
        let (run, orders) = start_piped(project);
        Self { run, orders, sent: 0 }
    }

    /// Sends one order, and gives the name that it was joined with.
    pub fn name_of(&mut self, id: i64) -> Value {
        writeln!(self.orders, "{}", json!({"id": id})).unwrap();
        self.sent += 1;
        let (project, sent) = (self.run.project(), self.sent);
        self.run.until("the order is written", || lines_of(project, "out.jsonl").len() >= sent);
        lines_of(project, "out.jsonl")[sent - 1]["name"].clone()
    }

    /// The table has only Ada, with the id 1, until `add` gives it more.
    pub fn finds_new_customers_at_once(&mut self, add: impl Fn(i64, &str)) {
        assert_eq!([self.name_of(1), self.name_of(2)], [json!("Ada"), Value::Null]);
        add(3, "Cy");
        assert_eq!(self.name_of(3), "Cy");
        // This one was looked for in vain, so the join may be sparing the table for now.
        add(2, "Bo");
        tailrace_servers::eventually("the missed customer is found", || self.name_of(2) == "Bo");
        assert_eq!([self.name_of(3), self.name_of(1)], ["Cy", "Ada"]);
    }
}

fn of_file(more: Value) -> Project {
    let project = shop(crate::running::with(json!({"type": "file", "path": "customers.csv"}), more));
    project.write("customers.csv", "id,name\n1,Ada\n");
    project
}

fn append(project: &Project, text: &str) {
    let mut file = std::fs::File::options().append(true).open(project.path("customers.csv")).unwrap();
    file.write_all(text.as_bytes()).unwrap();
}

#[test]
fn a_customer_who_is_added_to_a_file_matches_the_next_order() {
    let project = of_file(json!({}));
    let mut shop = Shop::open(&project);
    shop.finds_new_customers_at_once(|id, name| append(&project, &format!("{id},{name}\n")));
    project.write("customers.csv", project.read("customers.csv").replace("Ada", "Ada King"));
    tailrace_servers::eventually("the new name is used", || shop.name_of(1) == "Ada King");
}

#[test]
fn a_file_that_is_half_written_or_broken_leaves_the_old_rows_with_a_warning() {
    let project = of_file(json!({}));
    let mut shop = Shop::open(&project);
    assert_eq!(shop.name_of(1), "Ada");
    for (content, warning) in
        [("", "is empty"), ("id,name\n2,Bo\n1,A", "middle of a line"), ("id,name\n2,Bo\none,Ada\n", "customers.csv:3")]
    {
        project.write("customers.csv", content);
        shop.run.says(warning);
        assert_eq!(shop.name_of(1), "Ada", "{content}");
    }
    project.write("customers.csv", "id,name\n2,Bo\n1,Ada King\n");
    tailrace_servers::eventually("the fixed file is used", || shop.name_of(1) == "Ada King");
}

#[test]
fn a_table_with_a_refresh_keeps_its_rows_for_that_long() {
    let project = of_file(json!({"refresh": "1h"}));
    let mut shop = Shop::open(&project);
    assert_eq!(shop.name_of(1), "Ada");
    append(&project, "2,Bo\n");
    assert_eq!(shop.name_of(2), Value::Null);
}

#[test]
fn a_run_over_files_joins_every_row_with_the_table_as_it_was_at_the_start() {
    let project = Project::new(
        "sources: {orders: {type: file, path: orders.jsonl, max_rate: 20}}
tables: {customers: {type: file, path: customers.csv}}
processors: {named: {type: sql, query: select name from orders left join customers using (id)}}
sinks: {out: {type: stdout, input: named}}",
    );
    project.write("customers.csv", "id,name\n1,Ada\n");
    project.write("orders.jsonl", "{\"id\": 2}\n".repeat(50));
    let mut command = project.command("run p.yaml");
    let mut child = command.stdout(std::fs::File::create(project.path("out")).unwrap()).spawn().unwrap();
    tailrace_servers::eventually("the run has begun", || !lines_of(&project, "out").is_empty());
    append(&project, "2,Bo\n");
    assert!(child.wait().unwrap().success());
    assert_eq!(lines_of(&project, "out"), vec![json!({"name": null}); 50]);
}

#[test]
fn a_delete_cancels_its_insert_although_the_table_has_changed_between_them() {
    let project = Project::new(
        "checkpoint: {interval: 50ms}
sources: {log: {type: stdin, schema: {op: text, order_id: bigint, id: bigint}}}
tables: {customers: {type: file, path: customers.csv}}
processors:
  orders: {type: upsert, input: log, key: order_id, op: op}
  named: {type: sql, query: 'select name, count(*) as n from orders left join customers using (id) group by name'}
sinks: {out: {type: file, input: named, path: out.jsonl}}",
    );
    project.write("customers.csv", "id,name\n1,Ada\n");
    let (mut run, mut log) = start_piped(&project);
    let mut until_result_is =
        |result: &[Value]| run.until("it is the result", || lines_of(&project, "out.jsonl") == result);
    writeln!(log, "{}", json!({"order_id": 7, "id": 2})).unwrap();
    until_result_is(&[json!({"name": null, "n": 1})]);
    append(&project, "2,Bo\n");
    until_result_is(&[json!({"name": "Bo", "n": 1})]);
    writeln!(log, "{}\n{}", json!({"order_id": 7, "op": "delete"}), json!({"order_id": 8, "id": 1})).unwrap();
    until_result_is(&[json!({"name": "Ada", "n": 1})]);
}
