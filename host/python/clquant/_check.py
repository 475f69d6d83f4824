"""Saying whether a quantized checkpoint will load."""

from collections.abc import Iterable
from dataclasses import dataclass

from clquant import _native
from clquant._native import FilePath, ffi, lib


@dataclass(frozen=True)
class Finding:
    """One fault. `subject` is the first of `count` modules, tensors or entries of the config that have it."""

    rule: str
    severity: str
    loaders: tuple[str, ...]
    subject: str | None
    count: int
    message: str


@dataclass(frozen=True)
class CheckReport:
    """`loaders` gives each loader's worst severity: "none", "note", "warning" or "error"."""

    loaders: dict[str, str]
    findings: list[Finding]

    @property
    def loads(self) -> bool:
        """Whether every loader that was asked about will load the checkpoint and compute rightly."""
        return "error" not in self.loaders.values()


def _severity(value: int) -> str:
    return _native.text(lib.clq_severity_name(value))


def check_checkpoint(model: FilePath, *, loaders: str | Iterable[str] = (), headers_only: bool = False) -> CheckReport:
    """Holds a checkpoint against what its loaders expect, as `clquant check` does. A fault is a finding, not an error.

    `loaders` takes "transformers-4", "transformers-5" and "vllm"; by default all are asked about.
    """
    names = _native.strings([loaders] if isinstance(loaders, str) else loaders)
    options = _native.options("clq_check_options", loaders=names, headers_only=headers_only)
    made = ffi.new("clq_check_report **")
    _native.call(lib.clq_check, _native.encode(model), options, made)
    with ffi.gc(made[0], lib.clq_check_report_destroy) as report:
        return CheckReport(
            loaders={
                _native.text(row.name): _severity(row.severity)
                for row in _native.rows(lib.clq_check_report_loader, report)
            },
            findings=[
                Finding(
                    rule=_native.text(row.rule),
                    severity=_severity(row.severity),
                    loaders=tuple(map(_native.text, _native.rows(row.loaders.__getitem__))),
                    subject=_native.optional_text(row.subject),
                    count=row.count,
                    message=_native.text(row.message),
                )
                for row in _native.rows(lib.clq_check_report_finding, report)
            ],
        )
