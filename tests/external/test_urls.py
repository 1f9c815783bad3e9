import gzip
import subprocess
from pathlib import Path

import pytest
from conftest import HOME, finish, gaul, servers, start

WEB, FTP = "http://127.0.0.1:28080", "ftp://127.0.0.1:22121"
SMALL = "a\tb\n1\tx\n"
LARGE = "n\ttext\n" + "".join(f"{n}\t{'x' * 50}\n" for n in range(350_000))


@pytest.fixture(autouse=True)
def files():
    (HOME / "files/a b.tsv").write_text(SMALL)
    (HOME / "files/small.tsv.gz").write_bytes(gzip.compress(SMALL.encode()))
    (HOME / "files/large.tsv").write_text(LARGE)


@pytest.mark.parametrize("base", [WEB, f"{WEB}/moved", f"{WEB}/chunked", FTP, f"file://{HOME}/files"])
def test_formats_and_compression_are_as_for_files(base):
    gaul("", HOME / "files/a b.tsv", "-o", HOME / "files/nameless", "--to", "parquet")
    for name in ["a%20b.tsv", "small.tsv.gz", "nameless"]:
        assert gaul("", f"{base}/{name}") == SMALL
    assert "absent.tsv" in gaul("", f"{base}/absent.tsv", status=1)


def test_a_download_of_unknown_length_must_check_itself():
    assert "how long" in gaul("", f"{WEB}/unframed/large.tsv", status=1)
    assert gaul("", f"{WEB}/unframed/small.tsv.gz") == SMALL


def test_certificates_are_verified():
    trusted = {"SSL_CERT_FILE": str(HOME / "ca.pem")}
    assert gaul("", "https://ann:s3cret@localhost:28443/small.tsv.gz?token=s3cret", "--stats", **trusted) == SMALL
    assert "certificate" in gaul("", "https://ann:s3cret@localhost:28443/small.tsv.gz", status=1)
    assert "certificate" in gaul("", "https://127.0.0.1:28443/small.tsv.gz", status=1, **trusted)


def interrupted(server, url, meanwhile=lambda: None):
    # The file is larger than the output that may wait in this budget, so the download cannot end first.
    process = start("", url, "--memory", "64M")
    first = process.stdout.raw.read(1).decode()
    servers("kill", server)
    meanwhile()
    servers("start", server)
    return first, process


@pytest.mark.parametrize("server, url", [("web", f"{WEB}/slow/large.tsv"), ("ftp", f"{FTP}/large.tsv")])
def test_a_broken_download_resumes_if_the_file_is_the_same(server, url):
    first, process = interrupted(server, url)
    assert first + finish(process) == LARGE
    _, process = interrupted(server, url, lambda: (HOME / "files/large.tsv").write_text(LARGE + "1\ty\n"))
    assert "changed" in finish(process, 1)


def test_a_broken_download_that_cannot_resume_fails():
    assert "cannot go on" in finish(interrupted("web", f"{WEB}/whole/large.tsv")[1], 1)


def test_a_line_break_cannot_start_an_ftp_command():
    assert "control" in gaul("", f"{FTP}/large.tsv%0D%0ASTAT", status=2)


def test_objects_go_to_s3_and_come_back():
    Path("large.tsv").write_text(LARGE)
    for key in ["plain/a b+é?#.tsv", "large.tsv.zst", "large.parquet"]:
        gaul("", "large.tsv", "-o", f"s3://data/{key}")
        assert gaul("", f"s3://data/{key}") == LARGE
    gaul('write f"s3://data/by/{b}.csv"', stdin=SMALL.encode())
    assert gaul("", "s3://data/by/x.csv") == "a,b\n1,x\n"
    gaul("filter a > 1", "-o", "s3://data/empty.jsonl", stdin=SMALL.encode())
    assert gaul("count", "s3://data/empty.jsonl") == '{"_count":0}\n'


def test_a_failed_run_leaves_the_object_as_it_was():
    gaul("", "-o", "s3://data/kept.tsv", stdin=SMALL.encode())
    gaul("assert n < 349999", "-o", "s3://data/kept.tsv", stdin=LARGE.encode(), status=1)
    assert gaul("", "s3://data/kept.tsv") == SMALL
    assert "404" in gaul("", "s3://data/absent.tsv", status=1)
    assert "403" in gaul("", "s3://data/kept.tsv", status=1, AWS_SECRET_ACCESS_KEY="wrong")


def test_an_s3_server_that_stops_fails_the_run():
    process = start("", "-o", "s3://data/cut.tsv", stdin=subprocess.PIPE)
    process.stdin.write(LARGE.encode())
    servers("kill", "s3")
    try:
        assert "cannot write s3://data/cut.tsv" in finish(process, 1, b"1\ty\n")
    finally:
        servers("start", "s3")
    assert "404" in gaul("", "s3://data/cut.tsv", status=1)
