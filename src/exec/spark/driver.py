"""Hands gaul's jobs to Spark. Each line from the socket is a job, and is answered with a line."""

import json
import os
import queue
import socket
import struct
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from pyspark import RDD, SparkContext, SparkFiles, StorageLevel

Frame = tuple[int, bytes]
HEADER, END = "<II", 0xFFFFFFFF


def run_task(program: str, order: bytes, number: int, frames: Iterable[Frame]) -> Iterator[Frame]:
    """Feeds gaul the frames, and gives those that it makes."""
    faults: list[BaseException] = []
    with tempfile.TemporaryFile() as log:
        task = subprocess.Popen([SparkFiles.get(program), "--spark-task"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log)
        assert task.stdin and task.stdout
        into, out = task.stdin, task.stdout

        def feed() -> None:
            try:
                with into:
                    for tag, data in chain([(number, order)], frames, [(END, b"")]):
                        into.write(struct.pack(HEADER, tag, len(data)))
                        into.write(data)
            except BrokenPipeError:
                pass
            except BaseException as fault:  # noqa: BLE001
                faults.append(fault)

        feeder = threading.Thread(target=feed, daemon=True)
        feeder.start()
        with out:
            while len(header := out.read(8)) == 8:
                tag, length = struct.unpack(HEADER, header)
                yield tag, out.read(length)
        status = task.wait()
        feeder.join()
        if faults:
            raise faults[0]
        if status:
            log.seek(0)
            said = " ".join(log.read().decode(errors="replace").split())
            raise RuntimeError(f"gaul says: {said or f'a task ended with status {status}'}")


def run_job(context: SparkContext, program: str, job: dict[str, Any], done: dict[int, RDD]) -> None:
    def parcels(delivery: dict[str, Any]) -> RDD:
        return context.union([done[sender] for sender in delivery["jobs"]])

    def routed(delivery: dict[str, Any]) -> RDD:
        site, found = delivery["site"], parcels(delivery)
        if delivery["route"]:
            route = context.broadcast(delivery["route"].encode())
            found = found.mapPartitions(lambda frames: run_task(program, route.value, 0, frames))
        return found.map(lambda frame: (frame[0], (site, frame[1])))

    tasks, order = job["tasks"], context.broadcast(job["order"].encode())
    sides = context.broadcast([(side["site"], data) for side in job["broadcasts"] for _, data in parcels(side).collect()])
    if job["shuffles"]:
        inputs = context.union([routed(delivery) for delivery in job["shuffles"]]).partitionBy(tasks, lambda key: key).values()
    else:
        inputs = context.parallelize([], tasks)
    result = inputs.mapPartitionsWithIndex(lambda number, frames: run_task(program, order.value, number, chain(sides.value, frames)))
    context.setJobDescription(job["name"])
    done[job["number"]] = result.persist(StorageLevel.DISK_ONLY)
    # Counted in Java, since Python would have to be sent all the parcels again.
    result._jrdd.count()
    for sender in job["release"]:
        done[sender].unpersist()


def main(program: str, folder: str) -> None:
    # A socket's path must be short, and a temporary folder's need not be.
    here, channel = os.getcwd(), socket.socket(socket.AF_UNIX)
    os.chdir(folder)
    channel.connect("socket")
    os.chdir(here)
    jobs: queue.Queue[str] = queue.Queue()

    def listen() -> None:
        """Once gaul has gone, so does Spark, even in the middle of a job."""
        try:
            for line in channel.makefile(encoding="utf-8"):
                jobs.put(line)
        finally:
            os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    context, done = None, dict[int, RDD]()
    while line := jobs.get():
        try:
            if context is None:
                context = SparkContext()
                context.addFile(program)
            if job := json.loads(line):
                run_job(context, os.path.basename(program), job, done)
            answer = {"Ok": context.defaultParallelism}
        except Exception as fault:  # noqa: BLE001
            answer = {"Err": str(fault)}
        channel.sendall(json.dumps(answer).encode() + b"\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
