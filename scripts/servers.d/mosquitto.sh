# Eclipse Mosquitto, from Debian. `tls` is TLS alone, and `mutual` also asks for a client's certificate.
# It saves its sessions when it is stopped, and not when it is killed. MQTT_PROGRAMS holds it and its clients.
# `permissions` is an `acl_file` that is not in use: with one, it queues nothing for a restored session with no user.

port=([plain]=1883 [tls]=8883 [mutual]=8884)
user=tester
password=tester-secret

fetch() {
    local program packages=(mosquitto mosquitto-clients libmosquitto1)
    # They are unpacked rather than installed, which needs no root and starts no service.
    mapfile -t -O 3 packages < <(apt-get install --simulate --no-install-recommends "${packages[@]}" | awk '/^Inst/ {print $2}')
    apt-get download "${packages[@]}"
    printf '%s\n' ./*.deb | xargs -I{} dpkg --extract {} root
    rm ./*.deb
    mkdir bin
    for program in sbin/mosquitto bin/mosquitto_{passwd,pub,sub}; do
        cat >"bin/${program#*/}" <<END
#!/bin/sh
root=\$(dirname "\$0")/../root
LD_LIBRARY_PATH=\$root/usr/lib/$(uname -m)-linux-gnu exec "\$root/usr/$program" "\$@"
END
    done
    chmod +x bin/*
}

setup() {
    certificates
    "$home/bin/mosquitto_passwd" -c -b passwords "$user" "$password"
    printf '%s\n' 'topic readwrite #' "user $user" 'topic readwrite #' 'topic deny forbidden/#' >permissions
    local tls="cafile $data/ca.pem"$'\n'"certfile $data/server.pem"$'\n'"keyfile $data/server.key"
    cat >mosquitto.conf <<END
user $(id --user --name)
allow_anonymous true
password_file $data/passwords
persistence true
persistence_location $data/
max_queued_messages 0
set_tcp_nodelay true

listener ${port[plain]} 127.0.0.1
listener ${port[tls]} 127.0.0.1
$tls
listener ${port[mutual]} 127.0.0.1
$tls
require_certificate true
END
}

serve() {
    exec "$home/bin/mosquitto" -c mosquitto.conf
}

is_ready() {
    grep --quiet 'version .* running' "$data/log"
}

variables() {
    cat <<END
MQTT_URL=mqtt://127.0.0.1:${port[plain]}
MQTT_TLS_URL=mqtts://localhost:${port[tls]}
MQTT_MUTUAL_URL=mqtts://localhost:${port[mutual]}
MQTT_USER=$user
MQTT_PASSWORD=$password
MQTT_FOLDER=$data
MQTT_PROGRAMS=$home/bin
END
}
