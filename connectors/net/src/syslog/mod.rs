//! The `syslog` sink: messages that the workers make, sent as the `tcp` and `udp` sinks send any record. The format of
//! the same name, which reads them, is in [`read`].

mod fields;
mod message;
pub(crate) mod options;
mod priority;
pub(crate) mod read;

use std::sync::Arc;

use tailrace_core::format::Writer;
use tailrace_core::framing::Framing;
use tailrace_core::{Operator, PlanError, Planning, SinkPlan, schema};

use super::dialer::Dialer;
use super::{tcp, udp};
use fields::Fields;
use message::Syslog;
use options::{Protocol, Rfc, Separator, SyslogSink};

impl SyslogSink {
    /// Refuses the options for which the form of its messages has no place.
    fn check_form(&self) -> Result<(), PlanError> {
        let unfit = |option: &str| {
            let error = PlanError::new(format_args!("a message of RFC 3164 has no `{option}`"));
            error.hint("remove it, or set `rfc: 5424`").at_key(option)
        };
        match self.rfc {
            Rfc::Current if self.timezone.is_some() => {
                let error = PlanError::new("`timezone` goes with `rfc: 3164`, whose times name no zone");
                Err(error.hint("remove it").at_key("timezone"))
            }
            Rfc::Bsd if self.message_id.is_some() => Err(unfit("message_id")),
            Rfc::Bsd if self.columns.message_id.is_some() => Err(unfit("message_id").at("columns")),
            Rfc::Bsd if !self.structured_data.is_empty() => Err(unfit("structured_data")),
            Rfc::Bsd if self.bom => Err(unfit("bom")),
            _ => Ok(()),
        }
    }
}

impl Operator for SyslogSink {
    const TYPE: &'static str = "syslog";
    type Plan = SinkPlan;

    fn plan(self, cx: &mut Planning<'_>) -> Result<SinkPlan, PlanError> {
        let input = cx.input()?.schema;
        let text = match &self.columns.message {
            Some(name) => {
                let column = schema::column(&input, name).map_err(|error| error.at("message").at("columns"))?;
                Writer::of_columns(cx.format(self.format.as_ref(), Some("text"))?, &input, vec![column], None)?
            }
            None => Writer::new(cx.format(self.format.as_ref(), Some("json"))?, &input, None)?,
        };
        self.check_form()?;
        let usual = if self.rfc == Rfc::Bsd { Separator::Lines } else { Separator::OctetCounting };
        let separator = (self.protocol == Protocol::Tcp).then(|| self.framing.unwrap_or(usual));
        let format = Syslog { fields: Arc::new(Fields::plan(&self, &input)?), text, separator, bom: self.bom };
        let framing = (separator == Some(Separator::Lines)).then_some(Framing::Lines);
        let writer = Writer::new(Arc::new(format), &input, framing)?;
        let only_for_tcp = |option| PlanError::new(format_args!("`{option}` goes with `protocol: tcp`")).at_key(option);
        match self.protocol {
            Protocol::Tcp => Ok(tcp::Link::plan(Dialer::plan(cx, &self.connect, self.tls.as_ref())?, writer)),
            Protocol::Udp if self.tls.is_some() => Err(only_for_tcp("tls")),
            Protocol::Udp if self.framing.is_some() => Err(only_for_tcp("framing")),
            Protocol::Udp => udp::Sender::plan(&self.connect, writer),
        }
    }
}
