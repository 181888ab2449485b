"""One pod's life: volumes, init containers, probes, status and graceful shutdown."""

import base64
import contextlib
import re
import threading
import traceback
import urllib.request

import urllib3

from e2e.api import ApiError
from e2e.node.container import Container, Mount
from e2e.node.watch import unless_gone

CREDENTIALS = "/var/run/secrets/kubernetes.io/serviceaccount"
PROBES = ("startupProbe", "livenessProbe", "readinessProbe")
POLL_SECONDS = 0.2
POLLS = 1500


class Abandoned(Exception):
    """The pod was told to stop before it was ready."""


class Pod(threading.Thread):
    def __init__(self, cluster, manifest):
        super().__init__(daemon=True)
        self._cluster = cluster
        self._api = cluster.api
        self._manifest = manifest
        self._spec = manifest["spec"]
        self.namespace = manifest["metadata"]["namespace"]
        self.name = manifest["metadata"]["name"]
        self._path = f"/api/v1/namespaces/{self.namespace}/pods/{self.name}"
        self._directory = cluster.directory / "pods" / f"{self.namespace}_{self.name}"
        self._security = self._spec.get("securityContext", {})
        self._stopping = threading.Event()
        self._grace = 0
        self.containers = {}

    def stop(self, grace):
        self._grace = grace
        self._stopping.set()

    def run(self):
        self._directory.mkdir(parents=True)
        sysctls = [(each["name"], each["value"]) for each in self._security.get("sysctls", ())]
        for spec in self._spec["containers"]:
            # A capability in a container's own user namespace would not reach the pod's network.
            added = spec.get("securityContext", {}).get("capabilities", {}).get("add", ())
            if "NET_BIND_SERVICE" in added:
                sysctls.append(("net.ipv4.ip_unprivileged_port_start", "0"))
        self._host = self._cluster.network.add_host(sysctls=sysctls)
        try:
            with unless_gone(), contextlib.suppress(Abandoned):
                self._start()
                self._follow_readiness()
                self._shut_down()
        except Exception:
            self._cluster.failures.append(f"{self.namespace}/{self.name}: {traceback.format_exc()}")
        finally:
            for container in self.containers.values():
                container.stop()
            self._host.close()
        self._stopping.wait()
        with unless_gone():
            self._api.delete(f"{self._path}?gracePeriodSeconds=0")

    def _start(self):
        for volume in self._spec.get("volumes", ()):
            self._fill(volume)
        self._report(ready=False)
        for spec in self._spec.get("initContainers", ()):
            if (container := self._launch(spec)).wait():
                container.check_running()
        for spec in self._spec["containers"]:
            self._launch(spec)
        for spec in self._spec["containers"]:
            for probe in PROBES:
                if probe in spec:
                    self._until(self._passes, spec, probe)
        self._report(ready=True)

    def _follow_readiness(self):
        probed = [spec for spec in self._spec["containers"] if "readinessProbe" in spec]
        reported = True
        while not self._stopping.wait(1):
            ready = all(self._passes(spec, "readinessProbe") for spec in probed)
            if ready != reported:
                # Told again a second later, if the API server is away.
                with contextlib.suppress(urllib3.exceptions.HTTPError):
                    self._report(ready)
                    reported = ready

    def _shut_down(self):
        for spec in self._spec["containers"]:
            container = self.containers[spec["name"]]
            container.check_running()
            if self._grace and (hook := spec.get("lifecycle", {}).get("preStop")):
                container.execute(hook["exec"]["command"], self._grace)
            container.stop(self._grace)

    def _launch(self, spec):
        image = self._cluster.images[spec["image"].rpartition(":")[0]]
        env = {each["name"]: self._value(each) for each in spec.get("env", ())}
        mounts = [
            Mount(self._directory / each["name"], each["mountPath"], not each.get("readOnly"))
            for each in spec.get("volumeMounts", ())
        ]
        if any(mount.target == CREDENTIALS for mount in mounts):
            env["ZONEWISE_KUBECONFIG"] = f"{CREDENTIALS}/kubeconfig"
        security = self._security | spec.get("securityContext", {})
        user = security.get("runAsUser", image.user)
        if security.get("runAsNonRoot") and user == 0:
            raise RuntimeError(f"{spec['name']} has runAsNonRoot and would run as root")
        argv = [
            re.sub(r"\$\((\w+)\)", lambda match: env.get(match[1], match[0]), word)
            for word in image.argv(spec.get("command"), spec.get("args"))
        ]
        log_file = self._directory / f"{spec['name']}.log"
        options = {"env": env, "mounts": mounts, "user": user, "hostname": self.name}
        container = Container(self._cluster.network, self._host, image, argv, log_file, **options)
        self.containers[spec["name"]] = container
        return container

    def _value(self, variable):
        if "valueFrom" not in variable:
            return variable.get("value", "")
        if "resourceFieldRef" in variable["valueFrom"]:  # only ever the proxy's memory limit
            limit = self._spec["containers"][0]["resources"]["limits"]["memory"]
            return str(int(limit[:-2]) << {"Mi": 20, "Gi": 30}[limit[-2:]])
        section, name = variable["valueFrom"]["fieldRef"]["fieldPath"].split(".")
        status = dict.fromkeys(("podIP", "podIPs"), self._host.address)
        return (self._manifest | {"status": status})[section][name]

    def _fill(self, volume):
        files = {}
        if source := volume.get("secret"):
            data = self._until(self._data, f"secrets/{source['secretName']}")
            files = {key: base64.b64decode(value) for key, value in data.items()}
        elif source := volume.get("configMap"):
            data = self._until(self._data, f"configmaps/{source['name']}")
            files = {key: value.encode() for key, value in data.items()}
        elif "projected" in volume:
            files = self._projected(volume["projected"]["sources"][0]["serviceAccountToken"])
        if source and "items" in source:
            files = {item["path"]: files[item["key"]] for item in source["items"]}
        directory = self._directory / volume["name"]
        directory.mkdir()
        for name, content in files.items():
            (directory / name).write_bytes(content)

    def _projected(self, token):
        account = self._spec["serviceAccountName"]
        if "audience" not in token:
            return self._cluster.credentials(self.namespace, account)
        issue = f"/api/v1/namespaces/{self.namespace}/serviceaccounts/{account}/token"
        issued = self._api.create(issue, {"spec": {"audiences": [token["audience"]]}})
        return {token["path"]: issued["status"]["token"].encode()}

    def _data(self, path):
        with contextlib.suppress(ApiError):
            return self._api.get(f"/api/v1/namespaces/{self.namespace}/{path}")["data"]

    def _passes(self, spec, kind):
        probe = spec[kind]["httpGet"]
        self.containers[spec["name"]].check_running()
        named = {port.get("name"): port["containerPort"] for port in spec.get("ports", ())}
        url = f"http://{self._host.address}:{named.get(probe['port'], probe['port'])}"
        with contextlib.suppress(OSError), urllib.request.urlopen(url + probe["path"], timeout=10):
            return True

    def _until(self, condition, *arguments):
        for _ in range(POLLS):
            if result := condition(*arguments):
                return result
            if self._stopping.wait(POLL_SECONDS):
                raise Abandoned
        raise TimeoutError(f"waited in vain for {arguments[-1]}")

    def _report(self, ready):
        status = {
            "phase": "Running",
            "podIP": self._host.address,
            "podIPs": [{"ip": self._host.address}],
            "conditions": [{"type": "Ready", "status": str(ready)}],
        }
        self._api.patch(f"{self._path}/status", {"status": status})
