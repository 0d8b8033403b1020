//! What to write instead of a function that is not there.

use tailrace_core::PlanError;

/// What Flink, Spark, MySQL and DataFusion call things, and how they are written here.
const ELSEWHERE: [(&[&str], &str); 53] = [
    (&["get_json_object", "json_query", "json_tuple", "json_unquote"], "json_extract_string(doc, '$.path')"),
    (&["parse_json", "try_parse_json"], "cast(text as json)"),
    (&["json_string"], "to_json(value)"),
    (&["json_arrayagg", "json_agg", "jsonb_agg", "json_group_array"], "to_json(array_agg(value))"),
    (&["explode", "explode_outer", "posexplode", "inline"], "unnest(array)"),
    (&["collect_list", "collect"], "array_agg(value)"),
    (&["collect_set"], "array_agg(distinct value)"),
    (&["percentile", "percentile_approx", "approx_percentile"], "percentile_cont(value, fraction)"),
    (&["days_in_month"], "day(last_day(date))"),
    (&["std", "stdev"], "stddev(value)"),
    (&["some", "any"], "bool_or(condition)"),
    (&["size", "array_size"], "len(array)"),
    (&["array"], "[1, 2]"),
    (&["sort_array"], "list_sort(array)"),
    (&["slice"], "array[from:to]"),
    (&["sequence"], "generate_series(first, last)"),
    (&["aggregate"], "list_reduce(array, lambda total, x: …, start)"),
    (&["split_index"], "split_part(text, separator, index + 1)"),
    (&["locate", "charindex"], "strpos(text, part)"),
    (&["ucase"], "upper(text)"),
    (&["lcase"], "lower(text)"),
    (&["format_string"], "printf(format, …)"),
    (&["format_number"], "to_char(number, '999,999.99')"),
    (&["regexp", "rlike"], "regexp_like(text, pattern)"),
    (&["sha2"], "sha256(text)"),
    (&["unbase64"], "from_base64(text)"),
    (&["iff", "iif"], "if(condition, yes, no)"),
    (&["isnull"], "value is null"),
    (&["isnotnull"], "value is not null"),
    (&["pmod"], "(a % b + b) % b"),
    (&["truncate"], "trunc(number, places)"),
    (&["bround"], "round_even(number, places)"),
    (&["timestampdiff", "timestamp_diff"], "date_sub('minute', from, to)"),
    (&["months_between"], "date_diff('month', from, to)"),
    (&["timestampadd", "dateadd", "adddate"], "time + n * interval '1 day'"),
    (&["add_months"], "time + n * interval '1 month'"),
    (&["unix_timestamp", "unix_seconds"], "to_unixtime(time)"),
    (&["unix_millis"], "epoch_ms(time)"),
    (&["unix_micros"], "epoch_us(time)"),
    (&["to_timestamp_ltz", "timestamp_millis"], "to_timestamp_millis(number)"),
    (&["timestamp_seconds"], "to_timestamp(number)"),
    (&["timestamp_micros"], "to_timestamp_micros(number)"),
    (&["str_to_date", "parse_timestamp", "parse_date"], "strptime(text, format)"),
    (
        &["convert_tz", "convert_timezone", "from_utc_timestamp", "to_utc_timestamp"],
        "time at time zone 'Europe/Berlin'",
    ),
    (&["curdate"], "current_date"),
    (&["getdate", "sysdate", "proctime", "processing_time", "current_row_timestamp"], "now()"),
    (&["tumble_start", "hop_start", "session_start"], "window_start"),
    (&["tumble_end", "hop_end", "session_end"], "window_end"),
    (&["tumble", "hop", "session", "window"], "from tumble(stream, time, interval '1 minute')"),
    (&["arrow_cast", "cast_to_type"], "cast(value as type)"),
    (&["arrow_try_cast", "try_cast_to_type"], "try_cast(value as type)"),
    (&["arrow_typeof", "pg_typeof"], "typeof(value)"),
    (&["countif"], "count_if(condition)"),
];

/// The refusal of a name that no function has.
pub(crate) fn unknown(name: &str, known: impl Iterator<Item = &'static str>) -> PlanError {
    let error = PlanError::new(format_args!("there is no function `{name}`"));
    if let Some((_, ours)) = ELSEWHERE.iter().find(|(theirs, _)| theirs.contains(&name)) {
        return error.hint(format_args!("write `{ours}`"));
    }
    // Among hundreds of names, anything further off than a slip of the hand is another function.
    let slips = if name.len() < 10 { usize::from(name.len() > 3) } else { 2 };
    let known = known.chain(["unnest", "row_number"]);
    match known.map(|it| (strsim::osa_distance(name, it), it)).min().filter(|(distance, _)| *distance <= slips) {
        Some((_, near)) => error.hint(format_args!("did you mean `{near}`?")),
        None => error,
    }
}
