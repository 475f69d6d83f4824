"""Running a build of the command, and hashing what it writes."""

import hashlib
import json
import os
import struct
import subprocess
from pathlib import Path

HERE = Path(__file__).parent
RELEASES = sorted(path.parent for path in HERE.glob("*/outputs.json"))


def run(*arguments, folder=None, **environment):
    result = subprocess.run(
        [str(argument) for argument in arguments],
        cwd=folder,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, f"{' '.join(result.args)}: exit {result.returncode}\n{result.stdout}{result.stderr}"
    return result


def read_json(path):
    return json.loads(path.read_text())


def digest(data):
    return hashlib.sha256(data).hexdigest()[:20]


def without_patterns(config):
    if not isinstance(config, dict):
        return config
    return {key: without_patterns(value) for key, value in config.items() if key not in ("ignore", "targets")}


class Build:
    """The command of a build folder, run in `folder`. Its files are hashed as if `release` had written them."""

    def __init__(self, build_folder, folder, release=None):
        self.command, self.folder = Path(build_folder, "clquant").resolve(), Path(folder)
        self.version = run(self.command, "--version").stdout.split()[-1]
        self.release = release or self.version

    def run(self, line, device="reference", **environment):
        return run(self.command, *line.split(), "--device", device, folder=self.folder, **environment)

    def report(self, line, **options):
        return json.loads(self.run(f"{line} --json", **options).stdout)

    def read(self, path):
        data = path.read_bytes()
        if path.suffix != ".safetensors" or self.version == self.release:
            return data
        end = 8 + struct.unpack_from("<Q", data)[0]
        header = data[8:end].rstrip().replace(self.version.encode(), self.release.encode())
        header += b" " * (-len(header) % 8)
        return struct.pack("<Q", len(header)) + header + data[end:]

    def hashes(self, name):
        """A config has a hash of its own, so that correcting its patterns leaves the rest of the output pinned."""
        output = self.folder / name
        files = sorted(path for path in output.rglob("*") if path.is_file()) if output.is_dir() else [output]
        configs = [path for path in files if path.name == "config.json"]
        lines = [f"{path.relative_to(output)} {digest(self.read(path))}" for path in files if path not in configs]
        hashes = {"data": digest("\n".join(lines).encode())}
        if configs:
            hashes["config"] = digest(b"".join(path.read_bytes() for path in configs))
            settings = [without_patterns(read_json(path)) for path in configs]
            hashes["config_without_patterns"] = digest(json.dumps(settings).encode())
        return hashes

    def write(self, name, line, **options):
        self.run(f"{line} -o {name}", **options)
        return self.hashes(name)


def tuning_key(build):
    """What a tuning file calls the CPU device, and the name of that file."""
    listing = build.report("devices", device="cpu")
    device = listing["devices"][listing["chosen"]]
    key = "{name}; {platform}; driver {driver}; {compute_units} units".format(**device)
    mixed = 0
    for byte in key.encode():
        mixed = ((mixed ^ byte) + 0x9E3779B97F4A7C15) % 2**64
        mixed = (mixed ^ mixed >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        mixed = (mixed ^ mixed >> 27) * 0x94D049BB133111EB % 2**64
        mixed ^= mixed >> 31
    return key, f"{mixed:016x}.json"


def load_tuning(build, document):
    """Gives the command a tuning file and no time to search. Returns the values it found, and the file it saved."""
    key, name = tuning_key(build)
    (build.folder / name).write_text(json.dumps(document | {"device": key}))
    line = f"tune copy --shape 4096 --seconds 1e-12 --variant {','.join(document['variants'])}"
    report = build.report(line, device="cpu", CLQ_TUNING_DIR=str(build.folder))
    return {row["variant"]: row["values"] for row in report["variants"]}, read_json(build.folder / name)
