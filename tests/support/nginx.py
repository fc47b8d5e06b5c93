"""Real nginx, on the configuration that the manual gives."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from dashboard.demo import servers

MANUAL = Path(__file__).parents[2] / "docs/deploying.md"


def nginx(folder, port, upstream_port):
    program = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
    assert program, "nginx is not installed."
    certify = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost"
    certify += f" -addext subjectAltName=IP:{servers.HOST} -keyout site.key -out site.pem"
    subprocess.run(certify.split(), cwd=folder, check=True, capture_output=True)
    [site] = re.findall(r"```nginx\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    for theirs, ours in {
        "listen 443": f"listen {servers.HOST}:{port}",
        "127.0.0.1:8470": f"{servers.HOST}:{upstream_port}",
        "/etc/ssl/ops.example.com": f"{folder}/site",
    }.items():
        assert theirs in site
        site = site.replace(theirs, ours)
    scratch = "".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid nginx.pid; events {{}} http {{ access_log off; {scratch}\n{site}}}"
    )
    return servers.process([program, "-p", folder, "-c", "nginx.conf", "-e", "stderr"], folder / "nginx.log", port=port)
