"""A bridge, and hosts on it that each have a network namespace of their own."""

import ipaddress
import itertools
import os
import subprocess

from e2e.node.dns import serving_dns


class Network:
    """A context manager, for a process that runs under e2e/isolate."""

    def __init__(self, subnet, directory):
        if not os.environ.get("ZONEWISE_ISOLATED"):
            raise RuntimeError("start this with e2e/run, or under e2e/isolate")
        self._subnet = ipaddress.ip_network(subnet)
        self.gateway = str(self._subnet[1])
        self._bridge = f"br{int(self._subnet[0]):x}"
        self._indexes = itertools.count(2)
        self._names = {}
        self._dns = serving_dns(self.gateway, self._names)
        self.resolv_conf = directory / "resolv.conf"
        self.resolv_conf.write_text(f"nameserver {self.gateway}\n")

    def __enter__(self):
        # A bridge with no MAC address of its own changes it as ports come and go.
        _ip(
            f"link add {self._bridge} address 02:00:00:00:00:01 type bridge",
            f"address add {self.gateway}/{self._subnet.prefixlen} dev {self._bridge}",
            f"link set {self._bridge} up",
        )
        self._dns.__enter__()
        return self

    def __exit__(self, *_):
        self._dns.__exit__(None, None, None)
        _ip(f"link delete {self._bridge}")

    def add_host(self, sysctls=()):
        address = str(self._subnet[next(self._indexes)])
        host = Host(address)
        _ip(
            f"link add veth{host.pid} type veth peer name eth0 netns {host.pid}",
            f"link set veth{host.pid} master {self._bridge} up",
        )
        _ip(
            "link set lo up",
            f"address add {address}/{self._subnet.prefixlen} dev eth0",
            "link set eth0 up",
            f"route add default via {self.gateway}",
            prefix=host.enter,
        )
        for name, value in sysctls:
            path = "/proc/sys/" + name.replace(".", "/")
            subprocess.run([*host.enter, "sh", "-c", 'echo "$0" >"$1"', value, path], check=True)
        return host

    def publish(self, name, addresses):
        self._names[name] = addresses


class Host:
    """A network namespace, held open by an idle process."""

    def __init__(self, address):
        self.address = address
        command = ["unshare", "--net", "sh", "-c", "echo; exec cat"]
        self._holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        if not self._holder.stdout.readline():
            raise RuntimeError("could not make a network namespace")
        self.pid = self._holder.pid
        self.enter = ["nsenter", f"--net=/proc/{self.pid}/ns/net"]

    def close(self):
        self._holder.communicate()


def _ip(*commands, prefix=()):
    subprocess.run([*prefix, "ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)
