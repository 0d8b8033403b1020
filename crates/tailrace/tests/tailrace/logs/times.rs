//! Local times, a column's own time format, and amounts of money.

use super::*;

#[test]
fn a_time_with_no_zone_is_read_in_the_set_one_as_postgresql_reads_it() {
    let (locals, instants): (Vec<_>, Vec<_>) = [
        ("2024-07-15 12:00:00", "2024-07-15T10:00:00Z"),
        ("2024-01-15", "2024-01-14T23:00:00Z"),
        // The clocks skip the first of these, and show the second twice.
        ("2024-03-31 02:30:00", "2024-03-31T01:30:00Z"),
        ("2024-10-27 02:30:00", "2024-10-27T01:30:00Z"),
        ("15.07.2024 12:00", "2024-07-15T10:00:00Z"),
        ("2024-07-15T12:00:00Z", "2024-07-15T12:00:00Z"),
        ("2024-07-15T12:00:00-04:00", "2024-07-15T16:00:00Z"),
    ]
    .into_iter()
    .unzip();
    type Line = fn(&str) -> String;
    let formats: [(Value, Line); 5] = [
        (json!({"type": "csv", "header": false}), |time| format!("{time}\n")),
        (json!({"type": "json"}), |time| format!("{}\n", json!({"at": time}))),
        (json!({"type": "logfmt"}), |time| format!("at=\"{time}\"\n")),
        (json!({"type": "regex", "pattern": "(?<at>.*)"}), |time| format!("{time}\n")),
        (json!({"type": "text"}), |time| format!("{time}\n")),
    ];
    for (format, line) in formats {
        let format = with(format, json!({"timezone": "Europe/Berlin", "timestamp_format": "%d.%m.%Y %H:%M"}));
        let log = String::from_iter(locals.iter().map(|time| line(time)));
        let project = of_log(json!({"format": format, "schema": {"at": "timestamp"}}), log);
        run(&project);
        assert_eq!(texts(&project, "at"), instants, "{format}");
    }
}

#[test]
fn columns_are_read_and_written_in_their_own_formats() {
    let own = json!({"born": "%d/%m/%Y", "seen": "epoch_ms", "paid": "%m/%d/%Y %H:%M"});
    let format = json!({"type": "csv", "timezone": "America/New_York", "column_formats": own});
    let csv = "born,seen,paid,at\n03/04/1990,1709544600000,03/04/2024 09:30,2024-07-01T08:00:00-04:00\n";
    let row = json!({"born": "1990-04-03", "seen": "2024-03-04T09:30:00Z", "paid": "2024-03-04T14:30:00Z",
        "at": "2024-07-01T12:00:00Z"});
    assert_eq!(run(&of_log(json!({"format": format}), csv)), std::slice::from_ref(&row));

    let schema = json!({"born": "date", "seen": "timestamp", "paid": "timestamp", "at": "timestamp"});
    let sink = json!({"type": "file", "path": "out.csv", "format": format});
    let writing = crate::net::sending_lines(schema, &row.to_string(), sink);
    writing.exits(0, "run p.yaml");
    assert_eq!(writing.read("out.csv"), csv);
}

#[test]
fn a_currency_sign_is_dropped_only_if_it_is_listed() {
    let format = json!({"type": "csv", "delimiter": ";", "thousands": ",", "currency": ["$", "US$"]});
    let csv = "total\n$1,200.50\n-$5\n$-6\n($7.25)\n$ (8)\n9 US$\n10\n€11\n--$12\n$\n";
    let project = of_log(json!({"format": format, "schema": {"total": "double"}}), csv);
    let totals = Vec::from_iter(run(&project).iter().map(|row| row["total"].as_f64().unwrap()));
    assert_eq!(totals, [1200.5, -5.0, -6.0, -7.25, -8.0, 9.0, 10.0]);
    assert_eq!(dead(&project, "payload"), ["€11", "--$12", "$"]);
    assert_has(&dead(&project, "error")[0], &["`€11`", "`currency`"]);

    let format = json!({"type": "csv", "thousands": ".", "currency": "€"});
    let inferred = of_log(json!({"format": format}), "n;total\n1;1.200,50\u{a0}€\n2;-3,00 €\n");
    assert_eq!(run(&inferred), [json!({"n": 1, "total": 1200.5}), json!({"n": 2, "total": -3.0})]);
}

#[test]
fn mistakes_in_these_options_are_found_by_check() {
    for (options, words) in [
        (json!({"timezone": "Europe/Berlim"}), "did you mean `Europe/Berlin`"),
        (json!({"timezone": "+02:00"}), "there is no time zone"),
        (json!({"column_formats": {"paid_ad": "epoch_s"}}), "did you mean `paid_at`"),
        (json!({"column_formats": {"name": "epoch_s"}}), "not a date or a timestamp"),
        (json!({"column_formats": {"paid_at": "DD.MM.YYYY"}}), "not a strftime pattern"),
        (json!({"currency": "-"}), "cannot be a currency's sign"),
    ] {
        let (format, schema) = (with(json!({"type": "csv"}), options), json!({"name": "text", "paid_at": "timestamp"}));
        assert_has(&of_log(json!({"format": format, "schema": schema}), "").exits(2, "check p.yaml").stderr, &[words]);
    }
}
