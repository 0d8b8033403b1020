//! A test's own Mosquitto, with Mosquitto's own clients. Every method panics when it fails.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use crate::{Server, eventually, unique_name};

/// The broker.
pub struct Mosquitto {
    /// For stopping and restarting it.
    pub server: Server,
}

/// A subscriber at QoS 1, whose session outlasts a restart of the broker.
pub struct Subscriber {
    child: Child,
    output: PathBuf,
    /// A topic of its own.
    marks: String,
}

impl Mosquitto {
    /// Starts one, or gives `None` if the test is to be skipped.
    #[track_caller]
    pub fn start() -> Option<Self> {
        Server::start("mosquitto").map(|server| Self { server })
    }

    /// Its URL without TLS.
    pub fn url(&self) -> &str {
        self.server.variable("MQTT_URL")
    }

    /// The same as `HOST:PORT`.
    pub fn address(&self) -> &str {
        self.url().trim_start_matches("mqtt://")
    }

    /// One of its files, such as `ca.pem` or `log`.
    pub fn file(&self, name: &str) -> PathBuf {
        PathBuf::from(self.server.variable("MQTT_FOLDER")).join(name)
    }

    /// Restarts it with a further line in its configuration.
    pub fn configure(&self, line: &str) {
        let path = self.file("mosquitto.conf");
        std::fs::write(&path, format!("{line}\n{}", std::fs::read_to_string(&path).unwrap())).unwrap();
        self.server.restart();
    }

    fn client(&self, program: &str) -> Command {
        let (host, port) = self.address().split_once(':').unwrap();
        let mut command = Command::new(PathBuf::from(self.server.variable("MQTT_PROGRAMS")).join(program));
        command.args(["-h", host, "-p", port]);
        command
    }

    /// Publishes each line at QoS 1, and waits until the broker has them.
    pub fn publish(&self, topic: &str, lines: impl IntoIterator<Item = String>) {
        self.publish_with(&["-q", "1"], topic, lines);
    }

    /// As [`publish`](Self::publish), with these flags of `mosquitto_pub`.
    pub fn publish_with(&self, flags: &[&str], topic: &str, lines: impl IntoIterator<Item = String>) {
        let mut command = self.client("mosquitto_pub");
        let mut child = command.args(flags).args(["-t", topic, "-l"]).stdin(Stdio::piped()).spawn().unwrap();
        let text: String = lines.into_iter().map(|line| line + "\n").collect();
        child.stdin.take().unwrap().write_all(text.as_bytes()).unwrap();
        assert!(child.wait().unwrap().success(), "mosquitto_pub failed");
    }

    /// It gets all that is published from now on.
    pub fn subscribe(&self, filter: &str) -> Subscriber {
        let marks = unique_name();
        let (output, session) = (self.file(&marks), ["-c", "-i", &marks, "-q", "1", "-t", filter, "-t", &marks, "-v"]);
        let subscribed = self.client("mosquitto_sub").args(session).arg("-E").stdout(Stdio::null()).status();
        assert!(subscribed.unwrap().success(), "mosquitto_sub failed");
        let child = self.client("mosquitto_sub").args(session).stdout(File::create(&output).unwrap()).spawn().unwrap();
        let subscriber = Subscriber { child, output, marks };
        // It comes back after an outage only if it has once been connected.
        self.received(&subscriber);
        subscriber
    }

    /// The topic and payload of each message that has been published for a subscriber.
    pub fn received(&self, subscriber: &Subscriber) -> Vec<(String, String)> {
        let (mark, read) =
            (unique_name(), || String::from_utf8_lossy(&std::fs::read(&subscriber.output).unwrap()).into_owned());
        self.publish(&subscriber.marks, [mark.clone()]);
        eventually("the subscriber has caught up", || read().contains(&mark));
        let text = read();
        let messages = text.lines().take_while(|line| !line.ends_with(&mark)).filter_map(|line| line.split_once(' '));
        messages
            .filter(|(topic, _)| *topic != subscriber.marks)
            .map(|(topic, payload)| (topic.into(), payload.into()))
            .collect()
    }
}

impl Drop for Subscriber {
    fn drop(&mut self) {
        drop(self.child.kill().and_then(|()| self.child.wait()));
    }
}
