"""What stands in for a model in an ONNX export: its graphs, on onnxruntime."""

from functools import cached_property, partial, reduce
from operator import getitem
from pathlib import Path
from typing import Any

import numpy as np

from seqyard.data.batch import Array, Batch
from seqyard.errors import OUT_OF_MEMORY, InputError
from seqyard.nests import mapped, named, placed
from seqyard.resources import onnx_threads
from seqyard.runs.migrations import input_guard
from seqyard.serving.stored import ExportManifest, GraphNames
from seqyard.startup import require_extra

_REUSED_BYTES = 31 * 2**20


class ExportedModel:
    """It has those attributes of a `SequenceModel` that predictors read as they answer."""

    free_shapes = True

    def __init__(self, version: Path, manifest: ExportManifest) -> None:
        require_extra("serve", "answering from an ONNX export", "onnxruntime")
        self.shapes = manifest.shapes
        self.longest_state = manifest.longest_state
        self.copies = manifest.copies
        self.is_user_model = manifest.reads_padding
        self._limits = manifest.limits
        self._require_input = input_guard(version, manifest.format, manifest.settings.model)
        self.stored_graphs = {name: partial(self._run, name) for name in manifest.graphs}
        self._sessions = {
            name: _Session(version / f"{name}.onnx", graph) for name, graph in manifest.graphs.items()
        }

    def require(self, batch: Batch) -> None:
        self._limits.require(self.shapes, batch)

    def reading_state(self, batch_size: int) -> Any:
        return self._sessions["reading_state"](batch_size)

    def load_graphs(self) -> None:
        """Otherwise each is loaded when it is first run."""
        for session in self._sessions.values():
            session.loaded  # noqa: B018

    def _run(self, name: str, *arguments: Any) -> Any:
        self._require_input(*arguments)
        return self._sessions[name](*arguments)


class _Session:
    def __init__(self, file: Path, graph: GraphNames) -> None:
        self._file = file
        self._graph = graph
        self._keys: dict[str, tuple[Any, ...]] = {}  # What leads to each input. Finding that takes long.
        self._outputs = list(dict.fromkeys(name for _, name in named(graph.results, "")))

    @cached_property
    def loaded(self) -> tuple[Any, dict[str, Any]]:
        """onnxruntime's session, and the type of each input. A function with no result has neither."""
        import onnxruntime

        if not self._outputs:
            return None, {}
        onnxruntime.disable_telemetry_events()  # In case it was imported before Seqyard
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # Its errors are raised as well.
        options.intra_op_num_threads = onnx_threads()
        options.enable_mem_pattern = False  # It would keep a plan for each shape that it has met.
        options.enable_cpu_mem_arena = False  # It would keep all that the largest input took.
        # Once glibc has freed so large a block it reuses smaller ones, instead of asking for fresh pages.
        np.empty(_REUSED_BYTES, np.uint8)
        # Each graph has threads of its own, which would otherwise go on spinning while the next one runs.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        # Without VNNI, an x86's products of signed bytes would overflow.
        options.add_session_config_entry("session.x64quantprecision", "1")
        session = onnxruntime.InferenceSession(self._file, options, ["CPUExecutionProvider"])
        types = {one.name: one.type.removeprefix("tensor(").rstrip(")") for one in session.get_inputs()}
        return session, {
            name: np.dtype("float32" if kind == "float" else kind) for name, kind in types.items()
        }

    def __call__(self, *arguments: Any) -> Any:
        session, types = self.loaded
        given = dict(zip(self._graph.arguments, arguments, strict=True))
        self._keys = self._keys or {".".join(map(str, keys)): keys for keys, _ in placed(given)}
        inputs = {
            name: np.asarray(reduce(getitem, self._keys[name], given), dtype) for name, dtype in types.items()
        }
        try:
            found = self._results(session, inputs) if session else {}
        except Exception as error:  # onnxruntime's classes have no other base in common.
            if "Failed to allocate memory" in str(error) or "bad_alloc" in str(error):
                raise InputError(OUT_OF_MEMORY) from None
            raise
        return mapped(found.__getitem__, self._graph.results)

    def _results(self, session: Any, inputs: dict[str, Array]) -> dict[str, Array]:
        if not (in_place := self._graph.in_place):
            return dict(zip(self._outputs, session.run(self._outputs, inputs), strict=True))
        inputs |= {name: np.require(inputs[name], requirements=["C", "W"]) for name in in_place.values()}
        found = {name: inputs[source] for name, source in in_place.items()}
        others, binding = [name for name in self._outputs if name not in found], session.io_binding()
        for name, array in inputs.items():
            binding.bind_cpu_input(name, array)
        for name in others:
            binding.bind_output(name)
        for name, array in found.items():
            binding.bind_output(name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)
        session.run_with_iobinding(binding)
        return found | {name: one.numpy() for name, one in zip(others, binding.get_outputs(), strict=False)}
