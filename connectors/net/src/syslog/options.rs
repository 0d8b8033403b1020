//! The sink's options.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tailrace_core::format::FormatOption;
use tailrace_core::options::List;
use tailrace_core::tls::TlsOptions;

/// Sends each row to a syslog server, as a message in the form of RFC 5424 or RFC 3164.
#[derive(Debug, Deserialize, JsonSchema)]
pub(crate) struct SyslogSink {
    /// The server's `HOST:PORT`.
    pub connect: String,
    /// How messages travel.
    #[serde(default)]
    pub protocol: Protocol,
    /// The form of the messages.
    #[serde(default)]
    pub rfc: Rfc,
    /// With `rfc: 3164`, whose times name no zone: the zone that the server expects, such as `Europe/Berlin`. The
    /// default is UTC.
    pub timezone: Option<String>,
    /// Turns TLS on, over TCP. `{}` trusts the system's authorities.
    pub tls: Option<TlsOptions>,
    /// What separates messages over TCP. The default is `octet_counting`, or `lines` with `rfc: 3164`.
    pub framing: Option<Separator>,
    /// A name such as `user`, `daemon` or `local0`, or a number from 0 to 23. The default is `user`.
    pub facility: Option<String>,
    /// A name such as `error`, `warning` or `info`, or a number from 0 to 7. The default is `info`.
    pub severity: Option<String>,
    /// The default is this machine's name.
    pub hostname: Option<String>,
    /// The default is `tailrace`.
    pub app_name: Option<String>,
    /// The default is none.
    pub proc_id: Option<String>,
    /// The default is none.
    pub message_id: Option<String>,
    /// The parts of a message that come from columns. Where one is null, the option of its name holds.
    #[serde(default)]
    pub columns: Columns,
    /// Elements of structured data, each as its id and the columns that are its parameters.
    #[serde(default)]
    pub structured_data: IndexMap<String, List<String>>,
    /// How the row is written as the message's text. The default is `json`, or `text` with `columns.message`.
    pub format: Option<FormatOption>,
    /// Puts a byte order mark before the text, which declares it as UTF-8. Many servers keep the mark in the text.
    #[serde(default)]
    pub bom: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Protocol {
    /// One connection, which is made again when it is lost.
    #[default]
    Tcp,
    /// A datagram for each message.
    Udp,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(crate) enum Rfc {
    /// The current form.
    #[default]
    #[serde(rename = "5424")]
    Current,
    /// The older BSD form, which has no year, zone, fraction of a second, message id or structured data.
    #[serde(rename = "3164")]
    Bsd,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Separator {
    /// Each message follows its length, as RFC 5425 and RFC 6587 have it.
    OctetCounting,
    /// A line end, so a message that holds one fails.
    Lines,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
pub(crate) struct Columns {
    /// The message's text, in place of the whole row.
    pub message: Option<String>,
    /// A `timestamp` column. The default is the time of writing.
    pub timestamp: Option<String>,
    /// A facility's name or number.
    pub facility: Option<String>,
    /// A severity's name or number.
    pub severity: Option<String>,
    /// The name of the machine that the message is from.
    pub hostname: Option<String>,
    /// The name of the program that it is from.
    pub app_name: Option<String>,
    /// The id of the process that it is from.
    pub proc_id: Option<String>,
    /// The kind of message.
    pub message_id: Option<String>,
}
