"""Pins the release in a built checkout: python3 pin.py CHECKOUT writes the folder VERSION beside this file."""

import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import commands
from c_interface import run_client
from inputs import write_inputs
from names import flags, python_names
from running import HERE, Build, load_tuning

# The winner of a real search depends on the machine, so the release is given a value and saves it.
TUNED = {"format": "clquant-tuning", "version": 1, "variants": {"copy.streaming_run": {"BYTES_PER_ITEM": 262144}}}


def save(path, rows):
    """One row a line, so that a correction shows as one line of a diff."""
    lines = (f"{json.dumps(name)}: {json.dumps(row)}" for name, row in rows.items())
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def pin_stored_files(build, files):
    readings = {}
    for name, (writer, readers) in commands.STORED.items():
        build.run(f"{writer} {name}")
        (shutil.copytree if (build.folder / name).is_dir() else shutil.copy)(build.folder / name, files / name)
        for line in readers:
            output = f"read-{len(readings)}"
            readings[output] = {"command": line} | build.write(output, line)
    return readings


def unwritten_share(staged):
    data = b"".join(path.read_bytes() for path in staged.glob("new/*/*.safetensors"))
    return data.count(0) / len(data) if data else 1


def advance_until(job, is_there):
    while job.poll() is None and not is_there():
        job.send_signal(signal.SIGCONT)
        time.sleep(0.0002)
        job.send_signal(signal.SIGSTOP)


def kill_half_way(build, staged):
    """A job records its progress every quarter of a second, so it is held that long and killed after the record."""
    line = ["nice", "-n", "19", build.command, *commands.KILLED_JOB.split(), "--device", "reference", "--quiet"]
    journal = staged / "journal-0"
    with subprocess.Popen(line, cwd=build.folder) as job:
        os.sched_setaffinity(job.pid, {min(os.sched_getaffinity(0))})
        advance_until(job, lambda: unwritten_share(staged) < 0.6)
        recorded = journal.stat().st_size if journal.exists() else 0
        time.sleep(0.3)
        advance_until(job, lambda: journal.exists() and journal.stat().st_size > recorded)
        job.kill()


def pin_killed_job(build, files):
    """Tries until the job dies inside a matrix, with much of its output still missing."""
    staged, finished, kept = build.folder / ".resumed.partial", build.folder / "resumed", files / "killed-job"
    build.run(commands.KILLED_JOB)
    hashes = build.hashes("resumed")
    for _ in range(30):
        for folder in (staged, finished, kept):
            shutil.rmtree(folder, ignore_errors=True)
        kill_half_way(build, staged)
        if finished.exists() or unwritten_share(staged) < 0.3:
            continue
        shutil.copytree(staged, kept)
        report = build.report(commands.KILLED_JOB)["outputs"][0]
        sizes = [row["input_bytes"] for row in sorted(report["tensors"], key=lambda row: row["name"])]
        done = report["resumed_bytes"]
        if done > 0.3 * report["input_bytes"] and done not in itertools.accumulate(sizes):
            return {"command": commands.KILLED_JOB, "resumed_bytes": done, "hashes": hashes}
    sys.exit("the job was never killed at a useful moment")


def pin(checkout, scratch):
    build = Build(checkout / "build", scratch)
    release = HERE / build.version
    (files := release / "files").mkdir(parents=True)
    write_inputs(scratch)

    shutil.copytree(checkout / "include", release / "include")
    shutil.copy(HERE / "client.c", release)
    (release / "client.txt").write_text(run_client(HERE / "client.c", release / "include", checkout / "build", scratch))
    save(release / "flags.json", flags(build.command))
    save(release / "python.json", python_names(checkout / "host/python"))

    reports = {line: build.report(f"{line} --verify all") for line in commands.REPORTS}
    save(release / "reports.json", reports)
    save(release / "readings.json", pin_stored_files(build, files))
    save(release / "killed-job.json", pin_killed_job(build, files))
    found, tuning = load_tuning(build, TUNED)
    assert found == TUNED["variants"]
    (files / "tuning.json").write_text(json.dumps(tuning, indent=2) + "\n")
    outputs = {name: {"command": line} | build.write(name, line) for name, line in commands.OUTPUTS.items()}
    save(release / "outputs.json", outputs)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        pin(Path(sys.argv[1]).resolve(), Path(folder))
