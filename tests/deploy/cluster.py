"""A real Kubernetes API server, with no nodes, in a network namespace of its own."""

import contextlib
import json
import secrets
import shlex
import subprocess

import yaml
from deploy.conda_forge import from_conda_forge
from deploy.tools import CACHE, attempt, isolated, need, output_of
from support.programs import PATIENCE, wait_until

PROGRAMS = CACHE / "kubernetes"
PACKAGES = ["kubernetes-server=1.34", "kubernetes-client=1.34", "etcd"]

START = """
ip link set lo up
"$1/etcd" --data-dir /run/etcd --listen-client-urls http://127.0.0.1:2379 \
    --advertise-client-urls http://127.0.0.1:2379 &
exec "$1/kube-apiserver" --etcd-servers=http://127.0.0.1:2379 --cert-dir=certificates \
    --service-cluster-ip-range=10.0.0.0/24 --service-account-issuer=test \
    --service-account-key-file=key.pem --service-account-signing-key-file=key.pem \
    --token-auth-file=tokens.csv --bind-address=127.0.0.1 --advertise-address=127.0.0.1 \
    --endpoint-reconciler-type=none --disable-admission-plugins=ServiceAccount \
    --feature-gates=MutatingAdmissionPolicy=true \
    --runtime-config=admissionregistration.k8s.io/v1beta1=true
"""


class Cluster:
    def __init__(self, folder, process, token):
        self._command = [
            *("nsenter", f"--net=/proc/{process.pid}/ns/net", PROGRAMS / "bin/kubectl"),
            *("--kubeconfig=/dev/null", "--server=https://127.0.0.1:6443", f"--token={token}"),
            f"--certificate-authority={folder}/certificates/apiserver.crt",
            f"--cache-dir={folder}/cache",
        ]

    def shell_command(self):
        return shlex.join(map(str, self._command))

    def kubectl(self, *arguments, text=""):
        return attempt(*self._command, *arguments, stdin=text, timeout=PATIENCE)

    def submit(self, thing, namespace, *flags):
        command = ["create", "--validate=strict", "--warnings-as-errors", "-o", "json", "-f", "-"]
        return self.kubectl(*command, "-n", namespace, *flags, text=yaml.safe_dump(thing))

    def create(self, thing, namespace="default", *flags):
        """Returns the thing as the server has admitted it."""
        result = self.submit(thing, namespace, *flags)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    def admit(self, thing, namespace):
        return self.create(thing, namespace, "--dry-run=server")

    def refusal(self, thing, namespace):
        result = self.submit(thing, namespace, "--dry-run=server")
        assert result.returncode != 0, result.stdout
        return result.stderr

    def add_namespace(self, name, level):
        labels = {f"pod-security.kubernetes.io/{mode}": level for mode in ("enforce", "warn")}
        self.create(
            {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}
        )


@contextlib.contextmanager
def running_cluster(folder):
    need("ip:iproute2", "openssl", "nsenter:util-linux")
    programs = from_conda_forge(PROGRAMS, *PACKAGES) / "bin"
    token = secrets.token_hex()
    (folder / "tokens.csv").write_text(f"{token},test,test,system:masters\n")
    output_of("openssl", "genrsa", "-out", folder / "key.pem", "2048")
    log_path = folder / "log"

    with isolated() as prefix, log_path.open("w") as log:
        process = subprocess.Popen(
            [*prefix, "sh", "-ec", START, "sh", programs], cwd=folder, stdout=log, stderr=log
        )
        cluster = Cluster(folder, process, token)

        def is_ready():
            assert process.poll() is None, log_path.read_text()[-4000:]
            # Until the server has made this, the process may still be in our network namespace.
            if not (folder / "certificates/apiserver.key").exists():
                return False
            return cluster.kubectl("get", "--raw=/readyz").returncode == 0

        try:
            wait_until(is_ready, "the API server is ready")
            yield cluster
        finally:
            process.kill()
            process.wait()
