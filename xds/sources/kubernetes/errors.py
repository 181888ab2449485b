"""What goes wrong between us and a cluster. Importing this loads no client library."""


class ClusterError(Exception):
    """A failure to use the cluster, with a message for the operator."""


class ApiError(ClusterError):
    """A request that failed. `status` is the HTTP status, or 0 if there was no answer."""

    def __init__(self, message: str, status: int = 0, retry_after: float = 0) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after

    @property
    def refused(self) -> bool:
        """Whether the request will keep failing until somebody changes the cluster."""
        return self.status in (400, 403, 404, 405, 422)
