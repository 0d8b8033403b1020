# Kubernetes' API server and its etcd, from conda-forge. There is no node and no controller, so it validates and stores
# objects but runs no pod. Its one user has every right.

port=([client]=16443 [etcd]=12379 [peer]=12380)

fetch() {
    micromamba create --yes --quiet --prefix "$home/conda" --override-channels --channel conda-forge \
        kubernetes-server=1.34 etcd
}

setup() {
    local token
    certificates
    token=$(openssl rand -hex 16)
    echo "$token,tester,tester,system:masters" >tokens.csv
    openssl genrsa -out accounts.key 2048
    umask 077
    cat >kubeconfig <<END
apiVersion: v1
kind: Config
clusters: [{name: test, cluster: {server: "https://127.0.0.1:${port[client]}", certificate-authority: "$data/ca.pem"}}]
users: [{name: tester, user: {token: "$token"}}]
contexts: [{name: test, context: {cluster: test, user: tester}}]
current-context: test
END
}

serve() {
    local etcd=http://127.0.0.1:${port[etcd]} peer=http://127.0.0.1:${port[peer]}
    # It is in the server's process group, and so ends with it.
    "$home/conda/bin/etcd" --data-dir "$data/etcd" --listen-client-urls "$etcd" --advertise-client-urls "$etcd" \
        --listen-peer-urls "$peer" --initial-advertise-peer-urls "$peer" --initial-cluster "default=$peer" &
    # Without a controller, no namespace gets the service account that this plugin looks for.
    exec "$home/conda/bin/kube-apiserver" --etcd-servers "$etcd" --disable-admission-plugins ServiceAccount \
        --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --secure-port "${port[client]}" \
        --endpoint-reconciler-type none --service-cluster-ip-range 10.96.0.0/16 \
        --tls-cert-file "$data/server.pem" --tls-private-key-file "$data/server.key" \
        --token-auth-file "$data/tokens.csv" --authorization-mode RBAC --service-account-issuer tailrace-tests \
        --service-account-key-file "$data/accounts.key" --service-account-signing-key-file "$data/accounts.key"
}

is_ready() {
    python3 -c '
import http.client, ssl, sys
server = http.client.HTTPSConnection("127.0.0.1", int(sys.argv[1]), context=ssl.create_default_context(cafile=sys.argv[2]))
server.request("GET", "/readyz")
sys.exit(server.getresponse().status != 200)' "${port[client]}" "$data/ca.pem" 2>/dev/null
}

variables() {
    echo "KUBERNETES_CONFIG=$data/kubeconfig"
}
