import pytest
from typer.testing import CliRunner

from xds.cli import application

ISSUER = "--kubernetes --tls-issuer a/ca --tls-name x"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-f examples --provision zonewise:18000", "needs --kubernetes"),
        ("--kubernetes --provision 0.0.0.0:18000", "a proxy cannot connect"),
        ("--kubernetes --token-listen :18002", "goes with --provision"),
        (f"{ISSUER} --provision zonewise:18002", "goes with --provision"),
        ("-f examples --envoy-gateway eg", "needs --kubernetes"),
        ("--kubernetes --envoy-gateway eg", "need each other"),
        (f"{ISSUER} --envoy-gateway eg --envoy-gateway-server zonewise:18002", "--token-listen"),
        ("--kubernetes --tls-name x", "need --tls-issuer"),
        ("--kubernetes --tls-issuer a/ca", "needs --kubernetes and --tls-name"),
        (f"{ISSUER} --insecure", "give one of"),
        (f"{ISSUER} --tls-issue b=x", "not a Secret's"),
        (f"{ISSUER} --tls-issue a/b", "not a DNS name"),
        (f"{ISSUER} --tls-issue a/ca=x", "named twice"),
    ],
)
def test_flags_that_cannot_work_are_refused_before_any_cluster_is_asked(tmp_path, flags, message):
    words = ["serve", *flags.split()]
    env = {"KUBECONFIG": str(tmp_path / "none"), "COLUMNS": "200"}
    result = CliRunner().invoke(application("serve"), words, env=env)
    assert result.exit_code == 2
    assert message in result.stderr
