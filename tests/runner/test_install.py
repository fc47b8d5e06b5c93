"""Installed away from the checkout. The dependencies come from the test environment."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.waiting import until

ROOT = Path(__file__).parents[2]
PIP = [sys.executable, "-m", "pip", "--quiet"]


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_serves(product, lists, tmp_path, origin):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    if origin == "wheel":
        subprocess.run([*PIP, "wheel", "--no-deps", "--wheel-dir", tmp_path, source], check=True)
        [requirement] = tmp_path.glob("*.whl")
    else:
        for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "All"]):
            subprocess.run(
                ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", *step], cwd=source, check=True
            )
        requirement = f"git+{source.as_uri()}"
    subprocess.run([*PIP, "install", "--no-deps", "--target", site, requirement], check=True)
    shutil.rmtree(source)
    product.environment["PYTHONPATH"] = str(site)
    product.command = [site / "bin" / "queuewatch"]
    assert str(site) in product.run("shell", "-v0", "-c", "import dashboard; print(dashboard.__file__)").stdout
    lists.kill("jobs", b"x")
    product.serve(lists.url)
    product.create_admin()
    until(lambda: "jobs:dlq" in product.get("/"))
    assert "--accent" in product.get("/static/queuewatch/base.css")
    assert "htmx" in product.get("/static/django_htmx/htmx-4.min.js")
