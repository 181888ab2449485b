"""Real etcd, kube-apiserver and kube-controller-manager, as plain processes."""

import json
import os
import secrets
import shutil
import signal
import subprocess
from pathlib import Path

import trustme
import urllib3

from e2e.api import TOOLS, Api, ApiError, eventually
from xds.demo.process import free_ports

CONTROLLERS = (
    "endpointslice-controller",
    "serviceaccount-controller",
    "namespace-controller",
    "garbage-collector-controller",
)

# Only what service accounts ask for is recorded, which leaves out the tests and the controllers.
AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["ResponseStarted"],
    "rules": [{"level": "Metadata", "userGroups": ["system:serviceaccounts"]}],
}


class ControlPlane:
    """A context manager, for a process that runs under e2e/isolate. Logs go to `directory`."""

    def __init__(self, directory, extra_controllers=(), apiserver_flags=()):
        if not os.environ.get("ZONEWISE_ISOLATED"):
            raise RuntimeError("start this with e2e/run, or under e2e/isolate")
        if not (TOOLS / "installed").exists():
            raise RuntimeError("run e2e/install-tools first")
        self.directory = Path(directory)
        self.port, etcd_port, self._etcd_peer_port = free_ports(3)
        self.url = f"https://127.0.0.1:{self.port}"
        self.ca_file = self.directory / "ca.crt"
        self.certificate = self.directory / "apiserver.pem"  # with its key
        self._controllers = (*CONTROLLERS, *extra_controllers)
        self._apiserver_flags = apiserver_flags
        self._etcd = f"http://127.0.0.1:{etcd_port}"
        self._processes = {}
        self.kubeconfig = self.write_kubeconfig("admin", {"token": self._write_credentials()})
        self.api = Api(self.kubeconfig)

    def __enter__(self):
        try:
            self._start_etcd()
            self.start_apiserver()
            self.start_controllers()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for name in reversed(list(self._processes)):
            self._stop(name)

    def write_kubeconfig(self, name, user, url=None):
        """`user` is a kubeconfig's user entry, such as {"token": ...}."""
        cluster = {"server": url or self.url, "certificate-authority": str(self.ca_file)}
        content = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": name,
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "clusters": [{"name": name, "cluster": cluster}],
            "users": [{"name": name, "user": user}],
        }
        return self._write(f"{name}.kubeconfig", json.dumps(content))

    def token(self, namespace, account):
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"
        return self.api.create(path, {"spec": {"expirationSeconds": 86400}})["status"]["token"]

    def kubeconfig_for(self, namespace, account):
        """The kubeconfig of an existing service account."""
        user = {"token": self.token(namespace, account)}
        return self.write_kubeconfig(f"{namespace}-{account}", user)

    def audit_events(self):
        lines = (self.directory / "audit.log").read_text().split("\n")
        return [json.loads(line) for line in lines[:-1]]

    def start_apiserver(self):
        self._start(
            "kube-apiserver",
            f"--etcd-servers={self._etcd}",
            "--bind-address=127.0.0.1",
            f"--secure-port={self.port}",
            f"--tls-cert-file={self.certificate}",
            f"--tls-private-key-file={self.certificate}",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--advertise-address=192.0.2.1",
            "--endpoint-reconciler-type=none",
            "--disable-admission-plugins=TaintNodesByCondition",
            "--shutdown-watch-termination-grace-period=1s",
            "--feature-gates=WatchList=false",  # needs etcd 3.5
            "--audit-policy-file=audit-policy.json",
            "--audit-log-path=audit.log",
            *self._apiserver_flags,
        )
        eventually(lambda: self._answers("/readyz"), "the API server", timeout=180)

    def stop_apiserver(self):
        self._stop("kube-apiserver")

    def freeze_apiserver(self):
        self._processes["kube-apiserver"].send_signal(signal.SIGSTOP)

    def thaw_apiserver(self):
        self._processes["kube-apiserver"].send_signal(signal.SIGCONT)

    def back_up_etcd(self):
        self._with_etcd_stopped(shutil.copytree, "etcd", "etcd-backup")

    def restore_etcd(self):
        """Without a bump of the revision, which therefore goes back."""

        def restore(backup, data):
            shutil.rmtree(data)
            backup.rename(data)

        self._with_etcd_stopped(restore, "etcd-backup", "etcd")

    def _with_etcd_stopped(self, action, *folders):
        self.stop_apiserver()
        self._processes["etcd"].terminate()
        self._processes.pop("etcd").wait()
        action(*(self.directory / each for each in folders))
        self._start_etcd()
        self.start_apiserver()

    def start_controllers(self):
        """Restarts them if they run, which spares the wait for their backoff after an outage."""
        self._stop("kube-controller-manager")
        self._start(
            "kube-controller-manager",
            f"--kubeconfig={self.kubeconfig}",
            f"--controllers={','.join(self._controllers)}",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=1000",
            "--kube-api-burst=1000",
        )
        account = "/api/v1/namespaces/default/serviceaccounts/default"
        eventually(lambda: self._answers(account), "the controllers", timeout=180)

    def _start_etcd(self):
        peers = f"http://127.0.0.1:{self._etcd_peer_port}"
        self._start(
            "etcd",
            "--data-dir=etcd",
            f"--listen-client-urls={self._etcd}",
            f"--advertise-client-urls={self._etcd}",
            f"--listen-peer-urls={peers}",
            f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}",
            "--unsafe-no-fsync",
        )

    def _write_credentials(self):
        """Returns the administrator's token."""
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.ca_file)
        serving = authority.issue_cert("127.0.0.1", "192.0.2.1", "localhost")
        serving.private_key_and_cert_chain_pem.write_to_path(self.certificate)
        trustme.CA().private_key_pem.write_to_path(self.directory / "accounts.key")
        self._write("audit-policy.json", json.dumps(AUDIT_POLICY))
        token = secrets.token_hex(16)
        self._write("tokens.csv", f"{token},admin,admin,system:masters\n")
        return token

    def _write(self, name, text):
        path = self.directory / name
        path.write_text(text)
        return path

    def _answers(self, path):
        for name, process in self._processes.items():
            if process.poll() is not None:
                log = (self.directory / f"{name}.log").read_text()
                raise RuntimeError(f"{name} ended:\n{log[-3000:]}")
        try:
            return self.api.get(path)
        except (ApiError, urllib3.exceptions.HTTPError):
            return None

    def _start(self, name, *flags):
        with open(self.directory / f"{name}.log", "ab") as log:
            self._processes[name] = subprocess.Popen(
                [TOOLS / "bin" / name, *flags], cwd=self.directory, stdout=log, stderr=log
            )

    def _stop(self, name):
        if process := self._processes.pop(name, None):
            process.kill()
            process.wait()
