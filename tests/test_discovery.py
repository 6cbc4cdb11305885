import sys

import pytest

from seqyard import InputError
from seqyard.plugin.discovery import discover, discover_built_in
from seqyard.plugin.registry import BUILT_IN_TASKS, Registry
from seqyard.plugin.task import TASKS
from support import PARITY, write

BUILT_IN = list(BUILT_IN_TASKS)


def named(name):
    return PARITY.replace('"parity"', f'"{name}"')


def test_every_place_is_searched_and_later_forgotten(monkeypatch):
    write("plugins/a.py", named("a"))
    write("plugins/_helper.py", "raise RuntimeError")
    write("folder/b.py", named("b"))
    write("one/c.py", named("c"))
    write("one/not_asked_for.py", named("not_asked_for"))
    write("env/b.py", named("d"))
    monkeypatch.setenv("SEQYARD_PLUGINS", "env")
    discover(["folder", "one/c.py", "plugins"])
    assert TASKS.names() == sorted([*BUILT_IN, "a", "b", "c", "d"])
    assert TASKS.get("a").name == "a"
    discover()
    assert TASKS.names() == sorted([*BUILT_IN, "a", "d"])


def test_entry_points(tmp_path, monkeypatch):
    write("site/shipped_task.py", named("shipped"))
    write("site/broken_task.py", "\n\nx = 1\nraise OSError('no disk')")
    write("site/shipped-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: shipped\nVersion: 1.0\n")
    write(
        "site/shipped-1.0.dist-info/entry_points.txt",
        "[seqyard.plugins]\na = broken_task\nb = shipped_task\n",
    )
    monkeypatch.syspath_prepend(tmp_path / "site")
    try:
        for _ in range(2):
            with pytest.warns(UserWarning, match=r"broken_task\.py:2: OSError: no disk"):
                discover()
            assert TASKS.get("shipped").origin.file == tmp_path / "site/shipped_task.py"
    finally:
        Registry.forget(lambda origin: origin.module == "shipped_task")
        sys.modules.pop("shipped_task", None)


def test_relative_imports_work_even_beside_an_old_registry_file():
    write("plugins/registry.py", "def register(name): return lambda function: function")
    write("plugins/_names.py", "NAME = 'old_style'")
    old = PARITY.replace("from seqyard import", "from ._names import NAME; from .registry import")
    write("plugins/old.py", old.replace('"parity"', "NAME"))
    write("plugins/early.py", "from .old import input_fn")
    discover()
    assert TASKS.get("old_style").origin.file.name == "old.py"


def test_a_duplicate_names_both_files_and_blocks_only_itself():
    first, second = write("plugins/one.py", PARITY), write("more/one.py", PARITY)
    discover("more")
    with pytest.raises(InputError) as error:
        TASKS.get("parity")
    assert f"{first.resolve()}:4 and {second.resolve()}:4" in str(error.value)
    assert TASKS.get("sort").name == "sort"


@pytest.mark.parametrize(
    ("tail", "cause"),
    [
        ("import no_such_module", "ModuleNotFoundError: No module named 'no_such_module'"),
        ("def f(:", "SyntaxError"),
        ("raise SystemExit(4)", "SystemExit"),
        ("register(input_fn)", "needs the name of the task"),
        ("register('../x')(input_fn)", "needs a name of letters"),
        ("register('x')(lambda: 1)", r"should take \(data_sources, params, training\)"),
        ("register('x', metrics={'loss': max})", "reports 'loss' itself"),
        ("register('x', metrics={'f1': (max, 'up')})", "which way is better"),
        ("register('x', kind='stream', parse=max)", "'stream' takes no parse"),
        (
            "register('x', kind='pair')",
            "kind should be one of classify, examples, forecast, pairs, series, stream, tag",
        ),
    ],
)
def test_a_broken_plugin_is_reported_by_line_and_leaves_the_rest(tail, cause):
    write("plugins/bad.py", named("half_done") + f"    {tail}\n")
    write("plugins/good.py", PARITY)
    with pytest.warns(UserWarning, match=rf"at \S*bad\.py:10: .*{cause}"):
        discover()
    assert TASKS.names() == BUILT_IN
    assert TASKS.get("parity").origin.file.name == "good.py"


def test_an_unknown_task_lists_the_known_ones():
    with pytest.raises(
        InputError, match=rf"Did you mean 'addition'\? Known tasks: {', '.join(BUILT_IN)}\..*`plugins`"
    ):
        TASKS.get("adition")


def test_a_missing_plugin_path_is_an_error():
    with pytest.raises(InputError, match="plugins='nowhere': there is no such"):
        discover("nowhere")


def test_a_built_in_task_is_imported_again_only_once_it_is_edited(monkeypatch):
    discover()
    before = TASKS.get("parity")
    discover()
    assert TASKS.get("parity") is before
    with monkeypatch.context() as patch:
        patch.setattr("seqyard.plugin.discovery.PLUGINS", write("clone/parity.py", PARITY).parent.resolve())
        discover_built_in("parity")
    assert [entry.origin.file.parent.name for entry in TASKS.claims("parity")] == ["clone"]
    discover()
    assert [entry.origin for entry in TASKS.claims("parity")] == [before.origin]
