# rsyslog, from Debian. It takes UDP and TCP on `plain`, and TLS with a client's certificate on `tls`, and appends the
# parts of each message, as it has parsed them, to SYSLOG_FILE as a line of JSON. What it takes over TCP on `relay`,
# it writes to two log files in SYSLOG_FOLDER and forwards to `onward` in three ways, all in its own standard forms.

port=([plain]=10514 [tls]=16514 [relay]=10515 [onward]=10516)

fetch() {
    local packages=(rsyslog rsyslog-openssl)
    # They are unpacked rather than installed, which needs no root and starts no service.
    mapfile -t -O 2 packages < <(apt-get install --simulate --no-install-recommends "${packages[@]}" | awk '/^Inst/ {print $2}')
    apt-get download "${packages[@]}"
    printf '%s\n' ./*.deb | xargs -I{} dpkg --extract {} root
    rm ./*.deb
}

setup() {
    certificates
    local name parts=
    for name in syslogfacility-text syslogseverity-text hostname app-name procid msgid msg; do
        parts+="property(outname=\"$name\" name=\"$name\" format=\"jsonf\") "
    done
    : >messages
    cat >rsyslog.conf <<END
global(workDirectory="$data" maxMessageSize="64k" parser.escapeControlCharactersOnReceive="off"
       parser.dropTrailingLFOnReception="off" net.enableDNS="off" defaultNetstreamDriverCAFile="$data/ca.pem"
       defaultNetstreamDriverCertFile="$data/server.pem" defaultNetstreamDriverKeyFile="$data/server.key")
module(load="imudp")
module(load="imptcp")
module(load="imtcp" streamDriver.name="ossl" streamDriver.mode="1" streamDriver.authMode="x509/certvalid")
module(load="mmpstrucdata")
template(name="parts" type="list" option.jsonf="on") {
    $parts
    property(outname="time" name="timereported" dateFormat="rfc3339" format="jsonf")
    property(outname="data" name="\$!rfc5424-sd" format="jsonf")
}
ruleset(name="keep") {
    action(type="mmpstrucdata")
    action(type="omfile" file="$data/messages" template="parts")
}
ruleset(name="relay") {
    action(type="omfile" file="$data/traditional.log" template="RSYSLOG_TraditionalFileFormat")
    action(type="omfile" file="$data/precise.log" template="RSYSLOG_FileFormat")
    action(type="omfwd" target="127.0.0.1" port="${port[onward]}" protocol="udp")
    action(type="omfwd" target="127.0.0.1" port="${port[onward]}" protocol="tcp")
    action(type="omfwd" target="127.0.0.1" port="${port[onward]}" protocol="tcp" tcp_framing="octet-counted"
           template="RSYSLOG_SyslogProtocol23Format")
}
input(type="imptcp" address="127.0.0.1" port="${port[relay]}" ruleset="relay")
input(type="imudp" address="127.0.0.1" port="${port[plain]}" ruleset="keep")
input(type="imptcp" address="127.0.0.1" port="${port[plain]}" ruleset="keep")
input(type="imtcp" address="127.0.0.1" port="${port[tls]}" ruleset="keep")
END
}

serve() {
    local libraries
    libraries=$home/root/usr/lib/$(uname -m)-linux-gnu
    LD_LIBRARY_PATH=$libraries RSYSLOG_MODDIR=$libraries/rsyslog/ \
        exec "$home/root/usr/sbin/rsyslogd" -n -i NONE -f "$data/rsyslog.conf"
}

is_ready() {
    listens "${port[plain]}" && listens "${port[tls]}" && listens "${port[relay]}"
}

variables() {
    cat <<END
SYSLOG_ADDRESS=127.0.0.1:${port[plain]}
SYSLOG_TLS_ADDRESS=localhost:${port[tls]}
SYSLOG_CERTIFICATES=$data
SYSLOG_FILE=$data/messages
SYSLOG_RELAY_ADDRESS=127.0.0.1:${port[relay]}
SYSLOG_ONWARD_ADDRESS=127.0.0.1:${port[onward]}
SYSLOG_FOLDER=$data
END
}
