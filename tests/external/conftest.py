"""Tests of the binary that GAUL names, or else the release one, beside other programs. They need `scripts/servers start`, but for test_other_programs.py."""

import os
import subprocess
import tempfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
GAUL = os.environ.get("GAUL", str(ROOT / "target/release/gaul"))
HOME = Path(os.environ.get("GAUL_SERVERS", Path(tempfile.gettempdir(), "gaul-servers")))
S3 = {"AWS_ENDPOINT_URL": "http://127.0.0.1:28333", "AWS_ACCESS_KEY_ID": "gaul", "AWS_SECRET_ACCESS_KEY": "s3cret"}


def start(*arguments, stdin=subprocess.DEVNULL, **variables):
    """Nothing of the caller's environment is passed on, so no proxy or key of its own is used."""
    environment = {"PATH": os.environ["PATH"], **S3, **variables}
    pipes = {"stdin": stdin, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([GAUL, *map(str, arguments)], env=environment, **pipes)


def finish(process, status=0, stdin=None):
    """Standard output on success, and else standard error."""
    out, err = process.communicate(stdin, timeout=600)
    assert process.returncode == status, err.decode()
    assert b"s3cret" not in err and b"panicked" not in err, err.decode()
    return (err if status else out).decode()


def gaul(*arguments, status=0, stdin=b"", **variables):
    return finish(start(*arguments, stdin=subprocess.PIPE, **variables), status, stdin)


def servers(*arguments):
    subprocess.run([ROOT / "scripts/servers", *arguments], check=True)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
