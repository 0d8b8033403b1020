//! The names of topics and of their partitions.

use tailrace_core::PlanError;

const SCHEME: &str = "persistent://";

/// The full name of a topic that a pipeline names as `TOPIC`, as `TENANT/NAMESPACE/TOPIC`, or in full.
pub(crate) fn full_name(text: &str) -> Result<String, PlanError> {
    if text.starts_with("non-persistent://") {
        let error = PlanError::new("a non-persistent topic loses messages, so it is not supported");
        return Err(error.hint("use a persistent one"));
    }
    let path = text.strip_prefix(SCHEME).unwrap_or(text);
    let parts = Vec::from_iter(path.split('/'));
    let is_sound = parts.iter().all(|part| !part.trim().is_empty() && !part.contains(char::is_control));
    match parts.len() {
        1 if is_sound && path == text => Ok(format!("{SCHEME}public/default/{path}")),
        3 if is_sound => Ok(format!("{SCHEME}{path}")),
        _ => Err(PlanError::new(format_args!("`{text}` is not the name of a topic"))
            .hint("write `TOPIC`, or `TENANT/NAMESPACE/TOPIC`")),
    }
}

/// The number and the name of each partition. A topic with none stands for itself.
pub(crate) fn partitions(topic: &str, count: u32) -> Vec<(Option<u32>, String)> {
    match count {
        0 => vec![(None, topic.to_owned())],
        _ => (0..count).map(|number| (Some(number), format!("{topic}-partition-{number}"))).collect(),
    }
}
