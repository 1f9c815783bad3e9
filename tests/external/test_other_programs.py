"""Files that pyarrow, DuckDB, fastavro and openpyxl write or read."""

import datetime as dt
import json
from decimal import Decimal
from pathlib import Path

import duckdb
import fastavro
import openpyxl
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
from conftest import gaul, start

NESTED = [
    {"id": 2**53 + 1, "p": 0.25, "ok": True, "locus": {"chrom": "X", "pos": 5}, "tx": [{"name": "é", "exons": [1, None, 3]}]},
    {"id": None, "p": None, "ok": None, "locus": None, "tx": None},
]

TYPED = pa.table({
    "i8": pa.array([-128, None], pa.int8()),
    "i64": [-(2**63), 2**63 - 1],
    "u64": pa.array([2**64 - 1, 0], pa.uint64()),
    "f32": pa.array([1.1, float("-inf")], pa.float32()),
    "decimal": pa.array([Decimal("-12345678901234567890.1234567890"), None], pa.decimal128(38, 10)),
    "day": [dt.date(1, 1, 1), dt.date(9999, 12, 31)],
    "clock": pa.array([1, None], pa.time64("ns")),
    "at": pa.array([1_600_000_000_123_456_789, None], pa.timestamp("ns")),
    "zoned": pa.array([0, -1], pa.timestamp("ms", "Europe/Paris")),
    "raw": [b"\x00\xff", b""],
    "fixed": pa.array([b"ab", None], pa.binary(2)),
    "inner": [{"small": [Decimal("1.50")]}, None],
})


def rows(*arguments):
    return [json.loads(line) for line in gaul(*arguments, "--to", "jsonl").splitlines()]


def test_others_read_what_gaul_writes():
    for form in ["parquet", "arrow", "avro"]:
        gaul("", "-o", f"out.{form}", stdin="\n".join(map(json.dumps, NESTED * 60_000)).encode())
    assert pq.read_table("out.parquet").to_pylist() == NESTED * 60_000
    assert pa.feather.read_table("out.arrow").to_pylist() == NESTED * 60_000
    assert duckdb.sql("from 'out.parquet'").to_arrow_table().to_pylist() == NESTED * 60_000
    with open("out.avro", "rb") as file:
        assert list(fastavro.reader(file)) == NESTED * 60_000


def test_a_table_gets_its_inferred_types():
    gaul("", "-o", "out.parquet", stdin=b"chr,n,day,at,z,none\n1,NA,2021-02-03,2021-02-03 04:05:06,2021-02-03T04:05:06+02:00,\nX,2,,,,\n")
    described = [row[1] for row in duckdb.sql("describe from 'out.parquet'").fetchall()]
    assert described[:5] == ["VARCHAR", "BIGINT", "DATE", "TIMESTAMP", "TIMESTAMP WITH TIME ZONE"]
    assert rows("retain n, z", "out.parquet") == [{"z": "2021-02-03T02:05:06Z"}, {"n": 2}]


@pytest.mark.parametrize("form", ["parquet", "arrow"])
def test_untouched_columns_keep_their_types(form):
    save, load = (pq.write_table, pq.read_table) if form == "parquet" else (pa.feather.write_feather, pa.feather.read_table)
    save(TYPED, f"in.{form}")
    gaul("let t = input | sort i64; t | head 2", f"in.{form}", "-o", f"out.{form}")
    assert load(f"out.{form}").equals(load(f"in.{form}"))
    assert gaul("head 1", f"in.{form}", "--to", "csv").splitlines()[1] == (
        "-128,-9223372036854775808,18446744073709551615,1.1,-12345678901234567890.1234567890,0001-01-01,00:00:00.000000001,"
        "2020-09-13T12:26:40.123456789,1970-01-01T00:00:00Z,AP8=,YWI=,1.50"
    )
    gaul("remove i8, u64, clock", f"in.{form}", "-o", "out.avro")
    assert rows("", "out.avro") == rows("remove i8, u64, clock", f"in.{form}")


def test_every_encoding_of_arrow_is_read():
    table = pa.table({
        "category": pa.array(["a", None]).dictionary_encode(),
        "view": pa.array(["b", None], pa.string_view()),
        "pair": pa.array([[1, 2], None], pa.list_(pa.int32(), 2)),
        "large": pa.array([["c"], []], pa.large_list(pa.large_string())),
        "map": pa.array([[("k", 1)], None], pa.map_(pa.string(), pa.int32())),
        "either": pa.UnionArray.from_sparse(pa.array([0, 1], pa.int8()), [pa.array([1, 2]), pa.array(["x", "y"])]),
    })
    with pa.ipc.new_stream("stream", table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as stream:
        stream.write_table(table)
    first = {"category": "a", "view": "b", "pair": [1, 2], "large": ["c"], "map": [{"key": "k", "value": 1}], "either": 1}
    assert rows("", "stream") == [first, {"either": "y"}]
    Path("cut").write_bytes(Path("stream").read_bytes()[:-8])
    assert "truncated" in gaul("", "cut", status=1)


def test_durations_and_bytes_are_in_their_own_order():
    table = pa.table({"d": pa.array([10_000, 9_001, -100_000], pa.duration("ms")), "b": [b"\xff", b"a", b"\0"]})
    pq.write_table(table, "in.parquet")
    assert rows("sort d | retain d", "in.parquet") == [{"d": -100}, {"d": 9.001}, {"d": 10}]
    gaul("sort b", "in.parquet", "-o", "out.parquet")
    assert pq.read_table("out.parquet").equals(table.sort_by("b"))


def test_types_of_duckdb():
    uuid = "550e8400-e29b-41d4-a716-446655440000"
    duckdb.sql(f"""copy (select '{uuid}'::uuid as u, '{{"a": 1}}'::json as j, interval '2 days' as days, interval '1 month' as months) to 'in.parquet'""")
    assert rows(f'filter u == "{uuid}" | remove months', "in.parquet") == [{"u": uuid, "j": {"a": 1}, "days": "2 days"}]
    assert "intervals of months" in gaul("", "in.parquet", status=1)


def test_distant_dates_are_text():
    times = pa.array([0, 1608822900000000000], pa.timestamp("us"))
    pq.write_table(pa.table({"at": pa.StructArray.from_arrays([times], ["time"]), "day": pa.array([0, 3_000_000], pa.date32())}), "in.parquet")
    assert rows('filter day == "+10183-09-21"', "in.parquet") == [{"at": {"time": "+52951-07-27T10:00:00"}, "day": "+10183-09-21"}]
    gaul("", "in.parquet", "-o", "out.parquet")
    assert rows("", "out.parquet") == rows("", "in.parquet")


@pytest.mark.parametrize("condition, groups", [("n >= 9500", 1), ("2000 > n and x > 150", 1), ('s == "k03500"', 1), ('d < "1971-01-01"', 1), ("n != 5", 10), ("n < 5 or x > 990", 10)])
def test_row_groups_are_skipped_by_their_statistics(condition, groups):
    numbers = range(10_000)
    table = pa.table({"n": numbers, "x": [n / 10 for n in numbers], "s": [f"k{n:05}" for n in numbers], "d": pa.array(numbers, pa.date32())})
    pq.write_table(table, "in.parquet", row_group_size=1000)
    pq.write_table(table, "blind.parquet", row_group_size=1000, write_statistics=False)
    assert gaul(f"filter {condition}", "in.parquet") == gaul(f"filter {condition}", "blind.parquet")
    process = start(f"filter {condition} | count", "in.parquet", "--stats=json")
    assert json.loads(process.communicate()[1])["inputs"][0]["rows"] <= 1000 * (groups + 1)


@pytest.mark.parametrize("codec", ["null", "deflate", "bzip2", "xz"])
def test_avro_from_fastavro(codec):
    fields = [{"name": "n", "type": "long"}, {"name": "u", "type": ["null", "string", "double"]}, {"name": "m", "type": {"type": "map", "values": "int"}}]
    with open("in.avro", "wb") as file:
        fastavro.writer(file, {"type": "record", "name": "r", "fields": fields}, ({"n": n, "u": [None, "a", 0.5][n % 3], "m": {"k": n}} for n in range(50_000)), codec)
    assert rows("tail 2", "in.avro") == [{"n": 49_998, "m": [{"key": "k", "value": 49_998}]}, {"n": 49_999, "u": "a", "m": [{"key": "k", "value": 49_999}]}]


@pytest.mark.parametrize("codec", ["deflate", "xz"])
def test_an_avro_block_that_unpacks_past_the_budget_is_refused(codec):
    schema = {"type": "record", "name": "r", "fields": [{"name": "t", "type": "string"}]}
    with open("in.avro", "wb") as file:
        fastavro.writer(file, schema, [{"t": "x" * 1000}] * 50_000, codec, sync_interval=2**30)
    assert "raise --memory" in gaul("distinct", "in.avro", "--memory", "64M", status=1)


@pytest.mark.parametrize("of", [pa.float32(), pa.float64()])
def test_nan_is_missing_and_comes_back(of):
    pq.write_table(pa.table({"n": [3, 2, 1], "v": pa.array([float("nan"), None, 1.1], of)}), "in.parquet")
    assert rows("", "in.parquet") == [{"n": 3}, {"n": 2}, {"n": 1, "v": 1.1}]
    assert rows("filter v <= 1.1", "in.parquet") == [{"n": 1, "v": 1.1}]
    gaul("sort n", "in.parquet", "-o", "out.parquet")
    assert str(pq.read_table("out.parquet")["v"].to_pylist()[1:]) == "[None, nan]"


@pytest.mark.parametrize("cells, wanted", [
    ([["sample"], ["S1", 1], ["S2", 3]], "sample,c2\nS1,1\nS2,3\n"),
    ([["gene"], ["A"], ["B", "odd"], ["C"]], "gene,c2\nA,\nB,odd\nC,\n"),
    ([["Title"], ["a", "b"], [2, "=A3*2"]], "a,b\n2,=A3*2\n"),
])
def test_a_workbook_loses_no_row_and_no_formula(cells, wanted):
    book = openpyxl.Workbook()
    for row in cells:
        book.active.append(row)
    book.save("in.xlsx")
    assert gaul("", "in.xlsx", "--to", "csv") == wanted


def test_a_workbook_reads_as_its_table_would():
    book = openpyxl.Workbook()
    book.active.append(["notes"])
    sheet = book.create_sheet("Table S1")
    sheet["B1"] = "Supplementary table"
    for row, cells in enumerate([["gene", "code", "p", "day", "at"], ['a,"b"\nc', "007", 1.5e-8, dt.date(2021, 2, 3), dt.time(4, 5)], ["SEPT2", None, 2, None, None]], 3):
        for column, value in enumerate(cells, 2):
            sheet.cell(row, column, value)
    sheet["Z99"].number_format = "0.00"
    book.save("in.xlsx")
    wanted = [{"gene": 'a,"b"\nc', "code": "007", "p": 1.5e-8, "day": "2021-02-03", "at": "04:05:00"}, {"gene": "SEPT2", "p": 2}]
    assert rows('read "in.xlsx" sheet="Table S1"') == rows("", "in.xlsx", "--sheet", "2") == wanted
    assert "Table S1" in gaul("", "in.xlsx", "--sheet", "S1", status=2)
    Path("cut.xlsx").write_bytes(Path("in.xlsx").read_bytes()[:-100])
    assert "cut.xlsx" in gaul("", "cut.xlsx", status=1)
