"""Choosing the formats for a size, with sensitivities that the caller has measured."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from clquant import _native
from clquant._arrays import Array, View
from clquant._context import Context, Progress
from clquant._job import JobRequest, Source
from clquant._native import ffi, lib


class Budget:
    """A `clq_budget`, which somebody else closes."""

    def __init__(self, context: Context, handle: Any, request: JobRequest) -> None:
        self._context, self._handle, self._request = context, handle, request
        self.source = Source(context, lib.clq_budget_model(handle), request.model)
        names = itertools.takewhile(bool, (lib.clq_budget_matrix_at(handle, at) for at in itertools.count()))
        self.matrices = {name: self.source.tensors[name].shape for name in map(_native.text, names)}

    def add_sensitivity(self, name: str, rows: Array, columns: Array) -> None:
        views = View(rows), View(columns)
        self._context._call(
            lib.clq_budget_add_sensitivity, self._handle, _native.encode(name), *(view.tensor for view in views)
        )

    def choose(self, progress: Progress) -> list[JobRequest]:
        """The job of each size."""
        self._context._call(lib.clq_budget_choose, self._handle, progress=progress)
        return [
            replace(
                self._request,
                output=_native.optional_text(choice.output),
                fields={**self._request.fields, "save_recipe": _native.optional_text(choice.save_recipe)},
                recipe=_native.text(choice.recipe),
            )
            for choice in _native.rows(lib.clq_budget_choice_at, self._handle)
        ]


@contextmanager
def open_budget(context: Context, request: JobRequest, record: dict[str, Any]) -> Iterator[Budget]:
    arguments, opened = request.arguments(record), ffi.new("clq_budget **")
    try:
        context._call(lib.clq_budget_open, context._handle, *arguments, opened)
        yield Budget(context, opened[0], request)
    finally:
        lib.clq_budget_close(opened[0])
