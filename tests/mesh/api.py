"""A real Kubernetes API server, with etcd behind it."""

import contextlib
import json
import secrets
import ssl
import urllib.error
import urllib.request

import yaml
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from cli.pki import new_key
from harness import tools
from harness.process import Process, free_port, run

PROGRAMS = tools.TOOLS / "kubernetes/env/bin"
SERVICE_ADDRESSES = "10.96.0.0/16"
STRICT = ["--server-side", "--validate=strict"]


def flags(**values):
    return [f"--{name.replace('_', '-')}={value}" for name, value in values.items()]


def as_yaml(documents):
    return documents if isinstance(documents, str) else yaml.safe_dump_all(documents)


class Api(contextlib.ExitStack):
    """Listens on loopback. Whatever enters this stack ends before the server does."""

    def __init__(self, directory):
        super().__init__()
        self.directory = directory
        self.kubeconfig = directory / "kubeconfig"
        self._token = secrets.token_hex()
        self._port = free_port()
        self._url = f"https://127.0.0.1:{self._port}"
        with contextlib.ExitStack() as on_failure:
            on_failure.push(self)
            self._start_server(self._start_etcd())
            on_failure.pop_all()

    def _start_etcd(self):
        port, peers = free_port(), f"http://127.0.0.1:{free_port()}"
        url = f"http://127.0.0.1:{port}"
        options = flags(
            data_dir=self.directory / "etcd",
            listen_client_urls=url,
            advertise_client_urls=url,
            listen_peer_urls=peers,
            initial_advertise_peer_urls=peers,
            initial_cluster=f"default={peers}",
            unsafe_no_fsync="true",
        )
        self.start([PROGRAMS / "etcd", *options]).wait_for_port(port)
        return url

    def _start_server(self, etcd):
        key, tokens = self.directory / "accounts.key", self.directory / "tokens.csv"
        pem = new_key().private_bytes(
            Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption()
        )
        key.write_bytes(pem)
        tokens.write_text(f"{self._token},admin,admin,system:masters\n")
        options = flags(
            etcd_servers=etcd,
            bind_address="127.0.0.1",
            advertise_address="127.0.0.1",
            secure_port=self._port,
            cert_dir=self.directory,
            endpoint_reconciler_type="none",
            service_account_issuer="https://kubernetes.default.svc.cluster.local",
            service_account_key_file=key,
            service_account_signing_key_file=key,
            service_cluster_ip_range=SERVICE_ADDRESSES,
            token_auth_file=tokens,
            authorization_mode="RBAC",
        )
        server = self.start([PROGRAMS / "kube-apiserver", *options]).wait_for_port(self._port)
        self.authority = self.directory / "apiserver.crt"
        tls = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=self.authority))
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), tls)
        cluster = {"server": self._url, "certificate-authority": str(self.authority)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": self._token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        self.kubeconfig.write_text(json.dumps(config))
        server.wait_for(lambda: self.find("/api/v1/namespaces/default"), "it was ready")

    def start(self, command, **options):
        """A process that is killed when this stack ends. None of them has state worth saving."""
        process = Process(command, **options)
        self.callback(process.kill)
        return process

    def request(self, method, path, body=None, patch="merge-patch+json"):
        kind = patch if method == "PATCH" else "json"
        headers = {"authorization": f"Bearer {self._token}", "content-type": f"application/{kind}"}
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self._url + path, data, headers, method=method)
        with self._opener.open(request, timeout=60) as response:
            return json.load(response)

    def find(self, path):
        try:
            return self.request("GET", path)
        except urllib.error.HTTPError as error:
            if error.code != 404:
                raise
            return None

    @property
    def version(self):
        return self.request("GET", "/version")["gitVersion"]

    @property
    def environment(self):
        return {"KUBECONFIG": str(self.kubeconfig), "KUBECACHEDIR": str(self.directory / "cache")}

    def try_kubectl(self, *arguments, stdin=""):
        command = [PROGRAMS / "kubectl", *arguments]
        return run(command, env=self.environment, stdin=stdin, timeout=280)

    def kubectl(self, *arguments, stdin=""):
        done = self.try_kubectl(*arguments, stdin=stdin)
        assert done.returncode == 0, done.stderr[-4000:]
        return done.stdout

    def get(self, *arguments):
        return json.loads(self.kubectl("get", *arguments, "--output=json"))

    def apply(self, documents, *options):
        self.kubectl("apply", *STRICT, *options, "--filename=-", stdin=as_yaml(documents))

    def delete(self, documents, *options):
        options = ["--ignore-not-found", *options, "--filename=-"]
        self.kubectl("delete", *options, stdin=as_yaml(documents))

    def add_namespaces(self, *names):
        for name in names:
            self.request("POST", "/api/v1/namespaces", {"metadata": {"name": name}})

    def add_definitions(self, files):
        self.kubectl("create", "--validate=false", *(f"--filename={file}" for file in files))
        self.kubectl("wait", "--for=condition=Established", "--timeout=120s", "crd", "--all")


def resource(kind, name, namespace="mcp", labels=None, **body):
    """`kind` is `apiVersion/Kind`."""
    version, kind = kind.rsplit("/", 1)
    metadata = {"name": name, "namespace": namespace, "labels": labels or {}}
    return {"apiVersion": version, "kind": kind, "metadata": metadata, **body}
