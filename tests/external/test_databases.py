import filecmp
import json
import subprocess
import time
from pathlib import Path

import pymongo
import pytest
from conftest import GAUL, HOME, ROOT, finish, gaul, servers, start

PASSWORD = "s3cret%2Fp%40ss"
URLS = {
    "postgres": f"postgres://gaul:{PASSWORD}@127.0.0.1:25432/postgres",
    "mariadb": f"mysql://gaul:{PASSWORD}@127.0.0.1:23306/gaul",
    "mongodb": "mongodb://127.0.0.1:27117/gaul",
    "sqlite": "sqlite:test.db",
}
SERVERS = ["postgres", "mariadb", "mongodb"]
each_database = pytest.mark.parametrize("kind", URLS)


def write(kind, table, rows, mode="replace", steps="", *more, status=0):
    return gaul(steps, "-o", URLS[kind], "--out-table", table, "--mode", mode, *more, stdin=rows.encode(), status=status)


def without_ids(kind):
    return "remove _id" if kind == "mongodb" else ""


def read(kind, table):
    return gaul(without_ids(kind), URLS[kind], "--table", table, "--to", "jsonl")


def sql(kind, statement):
    client = {
        "postgres": ["psql", "-qtA", "-v", "ON_ERROR_STOP=1", URLS["postgres"], "-c"],
        "mariadb": ["mariadb", "--no-defaults", "--skip-ssl", "-N", "-h127.0.0.1", "-P23306", "-ugaul", "-ps3cret/p@ss", "gaul", "-e"],
    }
    return subprocess.run([*client[kind], statement], check=True, capture_output=True, text=True).stdout


def mongo():
    return pymongo.MongoClient(URLS["mongodb"]).gaul


@pytest.fixture(scope="session")
def million(tmp_path_factory):
    path = tmp_path_factory.mktemp("rows") / "million.jsonl"
    with path.open("w") as file:
        for n in range(1_000_000):
            calls = "" if n % 7 == 3 else f',"calls":[{{"sample":"s{n % 97}","depth":[{n % 50},null,7]}},{{"sample":"é\\t\\""}}]'
            print(f'{{"n":{n},"p":{n % 1000}.25,"locus":{{"chrom":"{n % 22 + 1}","pos":{n * 7}}}{calls},"ok":true}}', file=file)
    return path


def peak_megabytes(*arguments):
    """By GNU time, since a child of this process would start with its size."""
    subprocess.run(["/usr/bin/time", "-f", "%M", "-o", "peak", GAUL, *arguments, "--memory", "128M"], check=True)
    return int(Path("peak").read_text()) / 1024


@each_database
def test_a_million_nested_rows_come_back_equal_in_128m(kind, million):
    assert peak_megabytes("", million, "-o", URLS[kind], "--out-table", "million", "--mode", "replace") <= 128
    assert peak_megabytes(without_ids(kind), URLS[kind], "--table", "million", "-o", "back.jsonl") <= 128
    assert filecmp.cmp(million, "back.jsonl", shallow=False)


@pytest.mark.parametrize("kind", SERVERS)
def test_a_server_that_stops_fails_the_run(kind):
    rows = "n\ttext\n" + "".join(f"{n}\t{'x' * 200}\n" for n in range(300_000))
    write(kind, "long", rows)
    write(kind, "kept", "n\ttext\n1\ta\n")
    # The table is larger than the output that may wait in this budget, so the read cannot end first.
    reading = start("", URLS[kind], "--table", "long", "--to", "jsonl", "--memory", "64M")
    assert reading.stdout.read(1)
    writing = start("--types", "n:int", "", "-o", URLS[kind], "--out-table", "kept", "--mode", "append", stdin=subprocess.PIPE)
    writing.stdin.write(rows.encode())
    # MongoDB's journal is written ten times a second.
    time.sleep(0.5)
    servers("kill", kind)
    try:
        assert "cannot read" in finish(reading, 1)
        assert "cannot write" in finish(writing, 1, b"1\tlast\n")
    finally:
        servers("start", kind)
    assert read(kind, "kept") == '{"n":1,"text":"a"}\n'


@each_database
def test_only_replace_destroys_and_only_success_changes(kind):
    write(kind, "modes", "a,b\n1,x\n")
    assert "mode=append" in gaul("", "-o", URLS[kind], "--out-table", "modes", stdin=b"a,b\n2,y\n", status=1)
    write(kind, "modes", "b,a\ny,2\n", "append")
    failing = "a,b\n" + "3,z\n" * 400_000 + "-1,z\n"
    for mode in ["append", "replace"]:
        assert "assertion" in write(kind, "modes", failing, mode, "assert a > 0", status=1)
    assert [json.loads(line) for line in read(kind, "modes").splitlines()] == [{"a": 1, "b": "x"}, {"a": 2, "b": "y"}]
    gaul(f'read "{URLS[kind]}" table=modes | head 1 | retain a | write "{URLS[kind]}" table=modes mode=replace')
    assert read(kind, "modes") == '{"a":1}\n'
    assert "nothing_here" in gaul("", URLS[kind], "--table", "nothing_here", status=1)


@each_database
def test_names_and_values_stay_text(kind):
    table, name = "t\"`'; drop table x; --", "a\"`'); --"
    rows = json.dumps({name: "'); \\N \\ \" ` \t\n\r é😀", "Mixed Case": "", "null": "NULL"}, ensure_ascii=False, separators=",:") + "\n"
    write(kind, table, rows)
    assert read(kind, table) == rows


@each_database
def test_every_type_comes_back(kind):
    types = "day:date,clock:time,at:datetime,raw:bytes"
    first = '{"i":-9223372036854775807,"f":1e-300,"b":false,"day":"0001-02-03","clock":"04:05:06.789","at":"2021-02-03T04:05:06.5"'
    rows = first + ',"raw":"AP8K","mixed":1}\n{"mixed":"one"}\n{}\n'
    write(kind, "types", rows, "replace", "", "--types", types)
    assert read(kind, "types") == rows
    if kind != "mongodb":
        assert "1e-400" in write(kind, "types", "p\n1e-400\n", status=1)
        write(kind, "types", "a,b\n1,x\n", "replace", "filter a > 1")
        assert gaul("", URLS[kind], "--table", "types") == "a\tb\n"


@pytest.mark.parametrize("kind", ["postgres", "mariadb"])
def test_an_append_is_not_rounded_to_fit(kind):
    single, moment = ("real", "timestamp(0)") if kind == "postgres" else ("float", "datetime")
    sql(kind, f"drop table if exists narrow; create table narrow (n int, d decimal(5, 2), f {single}, day date, at {moment})")
    unfit = [("n", "007"), ("n", "1.5"), ("d", "1.239"), ("f", "0.123456789"), ("f", "16777217"), ("day", "2021-02-03T04:05:06")]
    for name, value in [*unfit, ("at", "2021-02-03T04:05:06.5"), ("at", "2021-02-03T04:05:06+02:00")]:
        assert "would change" in write(kind, "narrow", f"{name}\n{value}\n", "append", status=1)
    write(kind, "narrow", "n,d,f,day,at\n7,1.230,0.1,2021-02-03,2021-02-03T04:05:06\n", "append")
    assert json.loads(read(kind, "narrow")) == {"n": 7, "d": 1.23, "f": 0.1, "day": "2021-02-03", "at": "2021-02-03T04:05:06"}


def test_a_zone_may_first_show_in_the_last_row():
    write("postgres", "sparse", "n\tat\n" + "1\t\n" * 300_000 + "2\t2020-01-01T02:00:00+02:00\n")
    assert sql("postgres", "select pg_typeof(at), extract(epoch from at)::int from sparse where n = 2") == "timestamp with time zone|1577836800\n"


def test_types_of_postgres():
    query = """select 1.10::numeric(30, 20) as d, 'NaN'::float8 as nan, '-Infinity'::float4 as low, 1.1::float4 as f, array[[1, 2], [3, null]] as a,
        '2021-02-03 04:05:06+02'::timestamptz as z, '{"k": [1,\n2]}'::json as j, row(1, 'x') as r, interval '1 day' as i, ''::text as e -- last"""
    assert gaul("", URLS["postgres"], "--query", query, "--to", "jsonl") == (
        '{"d":1.10000000000000000000,"low":-1e999,"f":1.1,"a":[[1,2],[3,null]],"z":"2021-02-03T02:05:06+00:00","j":{"k":[1,2]},'
        '"r":{"f1":1,"f2":"x"},"i":"P1D","e":""}\n'
    )
    exact = "select 1234567890.12345678901234567890::numeric(30, 20) as d"
    for target in ["postgres", "mariadb", "mongodb", "sqlite"]:
        gaul("", URLS["postgres"], "--query", exact, "-o", URLS[target], "--out-table", "exact", "--mode", "replace")
        assert read(target, "exact") == '{"d":1234567890.12345678901234567890}\n'
    assert "two columns" in gaul("", URLS["postgres"], "--query", "select 1 as a, 2 as a", status=2)
    assert "63" in write("postgres", "names", "a" * 64 + "\n1\n", status=2)


def test_types_of_mariadb():
    columns = "u bigint unsigned, f float, d decimal(6, 2) zerofill, t time, z timestamp null, e enum('a'), b bit(9), y tinyint(1), o date"
    values = "18446744073709551615, 1.2345678, 1.5, '-100:00:01', '2021-02-03 04:05:06', 'a', 257, 5, '0000-00-00'"
    sql("mariadb", f"set time_zone = '+00:00'; create or replace table edges ({columns}); insert into edges values ({values})")
    assert read("mariadb", "edges") == (
        '{"u":18446744073709551615,"f":1.2345678,"d":1.50,"t":"-100:00:01","z":"2021-02-03T04:05:06Z","e":"a","b":257,"y":5}\n'
    )
    sql("mariadb", "create or replace table narrow (a varchar(2))")
    assert "too long" in write("mariadb", "narrow", "a\nabc\n", "append", status=1)


@pytest.mark.parametrize("kind", ["postgres", "mariadb"])
def test_a_query_cannot_write(kind):
    write(kind, "guarded", "a\n1\n")
    gaul("", URLS[kind], "--query", "delete from guarded returning a", status=1)
    assert sql(kind, "select count(*) from guarded") == "1\n"


def test_mongodb_takes_filters_and_refuses_a_known_id():
    write("mongodb", "ids", "_id,n\na,1\nb,2\n")
    url = URLS["mongodb"] + ".ids"
    assert gaul("", url, "--query", '{"n": {"$gt": 1}}') == "_id\tn\nb\t2\n"
    assert gaul("", url, "--query", '[{"$count": "rows"}]') == "rows\n2\n"
    assert "already" in write("mongodb", "ids", "_id,n\nc,3\nb,4\n", "append", status=1)
    assert mongo().ids.count_documents({}) == 2


def test_the_clinvar_example_loads_into_mongodb():
    example = ROOT / "examples/clinvar"
    mongo().clinvar.drop()
    Path("load.gaul").write_text((example / "clinvar.gaul").read_text() + f'\n| write "{URLS["mongodb"]}.clinvar"')
    gaul("-f", "load.gaul", example / "sample.vcf")
    wanted = [json.loads(line) for line in (example / "expected.jsonl").read_text().splitlines()]
    assert list(mongo().clinvar.find({}, None if "_id" in wanted[0] else {"_id": False})) == wanted


@pytest.mark.parametrize("kind, variable", [("postgres", "PGPASSWORD"), ("mariadb", "MYSQL_PWD")])
def test_passwords_come_from_the_environment_and_never_show(kind, variable):
    bare, one = URLS[kind].replace(f":{PASSWORD}", ""), ["--query", "select 1 as a"]
    assert gaul("", bare, *one, **{variable: "s3cret/p@ss"}) == "a\n1\n"
    assert "cannot connect" in gaul(f'read "{URLS[kind].replace("%2F", "")}" table=t', status=1)
    script = f'read "{URLS[kind]}" query="select 1 as a" | join (read "{URLS[kind]}" query="select 1 as a") on a'
    assert "s3cret" not in gaul("--explain", f'{script} | write "{URLS[kind]}" table=t')
    assert "no field" in gaul(f"{script} | retain b", status=2)
    gaul("--stats", "--progress", script, "-o", URLS[kind], "--out-table", "secret", "--mode", "replace")


@pytest.mark.parametrize("kind", SERVERS)
def test_certificates_are_verified(kind):
    write(kind, "tls", "a\n1\n")
    asking, trusting = ("?sslmode=require", "&sslrootcert=") if kind != "mongodb" else ("?tls=true&serverSelectionTimeoutMS=1000", "&tlsCAFile=")
    by_name = URLS[kind].replace("127.0.0.1", "localhost") + asking
    assert gaul("retain a", f"{by_name}{trusting}{HOME}/ca.pem", "--table", "tls") == "a\n1\n"
    for url in [by_name, f"{URLS[kind]}{asking}{trusting}{HOME}/ca.pem"]:
        assert "certificate" in gaul("", url, "--table", "tls", status=1)
