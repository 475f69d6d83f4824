"""Holds the build in $CLQUANT_NATIVE_DIR to every pinned release."""

import json
import os
import shutil
import tempfile
import unittest
from pathlib import Path

from c_interface import Headers, run_client
from inputs import write_inputs
from names import flags, python_names, takes_the_same_calls
from running import HERE, RELEASES, Build, load_tuning, read_json, run

SOURCES = HERE.parent.parent
BUILD = Path(os.environ["CLQUANT_NATIVE_DIR"])

# Each scheme's kernels take a second to compile, so only these commands also run on the device.
ON_THE_DEVICE = ["quantized-all", "quantized-asymmetric", "plain-mixed", "cast-mxfp4.safetensors", "table-kl"]

# The wording and the timings of a report may change.
FREE_KEYS = {"seconds", "reason", "clquant"}


def differences(released, current, place=""):
    """Where a report has lost or changed something. It may gain keys."""
    if isinstance(released, dict) and isinstance(current, dict):
        for key, value in released.items():
            if key not in current or (key in FREE_KEYS and type(value) is not type(current[key])):
                yield f"{place}/{key} is gone"
            elif key not in FREE_KEYS:
                yield from differences(value, current[key], f"{place}/{key}")
    elif isinstance(released, list) and isinstance(current, list) and len(released) == len(current):
        for index, pair in enumerate(zip(released, current, strict=True)):
            yield from differences(*pair, f"{place}/{index}")
    elif isinstance(released, float) and isinstance(current, float):
        if abs(released - current) > 1e-6 * abs(released):
            yield f"{place} was {released}, and is {current}"
    elif released != current:
        yield f"{place} was {released}, and is {current}"


class Pinned(unittest.TestCase):
    maxDiff = None
    release: Path

    def setUp(self):
        self.folder = Path(tempfile.mkdtemp(prefix="clquant-test-"))
        self.addCleanup(shutil.rmtree, self.folder)
        self.build = Build(BUILD, self.folder, self.release.name)

    def pinned(self, name):
        return read_json(self.release / name)


class Outputs(Pinned):
    def setUp(self):
        super().setUp()
        write_inputs(self.folder)

    def assert_writes(self, rows, extra="", **options):
        """A failure prints the whole row, as it would stand in the release's folder."""
        wrong = []
        for name, row in rows.items():
            found = {"command": row["command"]} | self.build.write(name, f"{row['command']} {extra}", **options)
            changed = [key for key in row | found if row.get(key) != found.get(key)]
            wrong += [f'{", ".join(changed)} changed in "{name}": {json.dumps(found)}'] * bool(changed)
        self.assertFalse(len(wrong), "\n" + "\n".join(wrong))

    def test_commands_give_the_same_bytes(self):
        rows = self.pinned("outputs.json")
        self.assert_writes(rows)
        device = os.environ.get("CLQ_TEST_DEVICE", "cpu")
        self.assert_writes({name: rows[name] for name in ON_THE_DEVICE}, "--force", device=device)
        checkpoints = {name: row for name, row in rows.items() if row["command"].startswith("quantize ")}
        self.assert_writes(checkpoints, "--force --tile-bytes 3000")

    def test_reports_keep_their_keys_and_values(self):
        for line, report in self.pinned("reports.json").items():
            self.assertEqual([], list(differences(report, self.build.report(f"{line} --verify all"), line)))
            if line.startswith("quantize") and "--dry-run" in line:
                self.build.run(f"{line} --verify all --report report.json")
                self.assertEqual([], list(differences(report, read_json(self.folder / "report.json"), "--report")))

    def test_stored_files_are_read_as_before(self):
        shutil.copytree(self.release / "files", self.folder, dirs_exist_ok=True)
        self.assert_writes(self.pinned("readings.json"))

    def test_a_killed_job_resumes(self):
        job = self.pinned("killed-job.json")
        shutil.copytree(self.release / "files/killed-job", self.folder / ".resumed.partial")
        if self.build.version == self.release.name:
            self.assertEqual(job["resumed_bytes"], self.build.report(job["command"])["outputs"][0]["resumed_bytes"])
        else:
            # A shard names the version that wrote it, so no other version may finish it.
            self.assertIn("starting again", self.build.run(f"{job['command']} --force").stderr)
        self.assertEqual(job["hashes"], self.build.hashes("resumed"))

    def test_tuned_values_are_found(self):
        tuning = self.pinned("files/tuning.json")
        self.assertEqual(tuning["variants"], load_tuning(self.build, tuning)[0])


class Interface(Pinned):
    def setUp(self):
        super().setUp()
        self.released, self.current = Headers(self.release / "include"), Headers(SOURCES / "include")

    def test_a_program_built_for_the_release_runs(self):
        write_inputs(self.folder)
        printed = run_client(self.release / "client.c", self.released.include, BUILD, self.folder)
        self.assertEqual((self.release / "client.txt").read_text(), printed)

    def test_every_function_is_exported(self):
        exported = set(run("nm", "-D", "--defined-only", BUILD / "libclquant.so").stdout.split())
        self.assertEqual(set(), set(self.released.functions) - exported)

    def test_headers_macros_and_types_remain(self):
        self.assertLessEqual({path.name for path in self.released.files}, {path.name for path in self.current.files})
        self.assertEqual(set(), self.released.macros - self.current.macros)
        self.current.compile(self.released.type_assertions(), self.folder, "-fsyntax-only")

    def test_layouts_and_constants_remain(self):
        released, current = self.released.measure(self.folder), self.current.measure(self.folder)
        growing = {struct for struct in self.released.structs if self.released.may_grow(struct)}
        fixed = {name: value for name, value in released.items() if name not in growing}
        self.assertEqual(
            {}, {name: (old, current.get(name)) for name, old in fixed.items() if current.get(name) != old}
        )
        # An old program leaves garbage in the padding of its options, so a new field must lie past their old end.
        for name in current.keys() - released.keys():
            struct = name.partition(".")[0]
            if struct in growing and self.released.states_its_size(struct):
                self.assertGreaterEqual(current[name], released[struct], f"{name} is inside the released struct")

    def test_flags_remain(self):
        current = flags(self.build.command)
        for name, words in self.pinned("flags.json").items():
            self.assertIn(name, current.keys())
            self.assertEqual("VALUE" in words, "VALUE" in current[name], name)
            self.assertEqual(set(), set(words) - set(current[name]), name)

    def test_python_takes_the_same_calls(self):
        current = python_names(SOURCES / "host/python")
        for name, parameters in self.pinned("python.json").items():
            self.assertTrue(name in current, f"{name} is gone")
            self.assertTrue(takes_the_same_calls(parameters, current[name]), f"{name}{parameters} is {current[name]}")


def load_tests(loader, _tests, _pattern):
    assert RELEASES
    cases = [type(kind.__name__, (kind,), {"release": path}) for path in RELEASES for kind in (Outputs, Interface)]
    return unittest.TestSuite(map(loader.loadTestsFromTestCase, cases))


if __name__ == "__main__":
    unittest.main()
