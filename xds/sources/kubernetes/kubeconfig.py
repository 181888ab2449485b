"""A kubeconfig as kubectl reads it, where the client library would act as somebody else."""

import os
from datetime import datetime
from typing import Any
from urllib.parse import quote

from kubernetes.aio.config.exec_provider import ExecProvider
from kubernetes.aio.config.kube_config import FileOrData, KubeConfigLoader, KubeConfigMerger

# With any of these, kubectl does not run the user's plugin.
_STATIC_CREDENTIALS = ("token", "tokenFile", "client-certificate", "client-certificate-data")


class Kubeconfig(KubeConfigLoader):  # type: ignore[misc]
    def __init__(self, files: str) -> None:
        merged = KubeConfigMerger(files)
        # The first file that names a context wins. The library takes the last.
        named = (each.get("current-context") for each in merged.config_files.values())
        super().__init__(merged.config, next(filter(None, named), None), config_base_path=None)
        self.expires = float("inf")  # as time.time()

    @property
    def impersonation(self) -> list[tuple[str, str]]:
        """The headers for `as`, `as-uid`, `as-groups` and `as-user-extra`."""
        user: dict[str, Any] = self._user.value if self._user else {}
        headers = [("Impersonate-Uid", uid) for uid in filter(None, [user.get("as-uid")])]
        headers += (("Impersonate-Group", group) for group in user.get("as-groups") or ())
        for key, values in (user.get("as-user-extra") or {}).items():
            headers += ((f"Impersonate-Extra-{quote(key, safe='')}", each) for each in values)
        if user.get("as"):
            return [
                (name, str(value)) for name, value in (("Impersonate-User", user["as"]), *headers)
            ]
        if headers:
            raise ValueError("as-uid, as-groups and as-user-extra need `as`")
        return []

    async def load_from_exec_plugin(self) -> bool:
        """Gets credentials from the kubeconfig's exec plugin.

        Raises if the plugin fails. The library logs that, and goes on as nobody.
        """
        if any(self._user.safe_get(key) for key in _STATIC_CREDENTIALS):
            return False
        plugin = ExecProvider(self._user["exec"])
        command = plugin.args[0]
        if os.sep in command:  # else it is looked up in PATH
            plugin.args[0] = os.path.join(self._get_base_path(self._user.path), command)
        try:
            status = await plugin.run()
        except OSError as error:
            raise ValueError(f"cannot run its plugin {plugin.args[0]}: {error.strerror}") from error
        if not (status.get("token") or status.get("clientCertificateData")):
            raise ValueError(f"its plugin {command} gave neither a token nor a certificate")
        if token := status.get("token"):
            self.token = f"Bearer {token}"
        if status.get("clientCertificateData"):
            self.cert_file, self.key_file = (
                FileOrData(status, None, key, base64_file_content=False).as_file()
                for key in ("clientCertificateData", "clientKeyData")
            )
        if expiry := status.get("expirationTimestamp"):
            self.expires = datetime.fromisoformat(expiry).timestamp()
        return True
