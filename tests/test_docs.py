"""The Python examples in the docs run as written."""

import json
import re
import shlex
from pathlib import Path

import pytest
import yaml

import seqyard
from seqyard.plugin.discovery import discover
from seqyard.testing import check_task
from seqyard.training.distributed.cluster import read_cluster
from support import CURVES, ROOT, TINY, cli, on_the_hub, slow, train_until, write


def examples(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.DOTALL)


def test_the_plugin_page():
    task, model, *_ = examples("plugins.md")
    write("plugins/odd.py", task)
    write("plugins/conv.py", model)
    run = seqyard.train("odd", steps=2, overrides={**CURVES, "model.name": "conv"}, quiet=True)
    assert (run.settings.model["filters"], len(run.predict(["3 1 4"])[0].split())) == (32, 3)


@pytest.mark.slow
def test_the_plugin_pages_task_is_learnt():
    write("plugins/odd.py", examples("plugins.md")[0])
    assert seqyard.train("odd", quiet=True).predict(["3 1 4 1"]) == ["1 0 0 1"]


@pytest.mark.slow
def test_the_python_page(capsys):
    for code in examples("python.md"):
        exec(code, {})
    assert "['-1.2 0.3 7']" in capsys.readouterr().out


@pytest.mark.parametrize(
    "steps", [pytest.param(["--steps", 2], marks=pytest.mark.eager), slow([])], ids=["briefly", "as written"]
)
@pytest.mark.parametrize("page", ["classify", "forecast", "series", "tag"])
def test_a_tasks_page(page, steps):
    text = (ROOT / f"docs/{page}.md").read_text(encoding="utf-8")
    train, predict, shown = re.search(r"```sh\n(.*)\n(.*)\n```\n\n```text\n([^`]*)```", text).groups()
    Path("docs").symlink_to(ROOT / "docs")
    cli(*shlex.split(train)[1:], *steps, "--set", "board.show=curves")
    echo, _, predict = predict.rpartition("|")
    found = cli(*shlex.split(predict)[1:], stdin="".join(shlex.split(echo)[1:])).stdout.splitlines()
    for line, wanted in zip(found, shown.removesuffix("...\n").splitlines(), strict=page != "forecast"):
        if page == "forecast":
            assert line.split(",")[:2] == wanted.split(",")[:2]
            numbers = [list(map(float, re.findall(r"\d+\.\d+", row))) for row in (line, wanted)]
            assert numbers[0] == pytest.approx(numbers[1], rel=0.5 if steps else 0.05)
        else:
            assert len(line.split()) == len(wanted.split()) if steps else line == wanted


@pytest.mark.slow
def test_the_pretrained_page():
    text = (ROOT / "docs/pretrained.md").read_text(encoding="utf-8")
    train, line, shown = re.search(r"```sh\n(.*)\necho '(.*)'.*\n```\n\n```text\n([^`]*)```", text).groups()
    on_the_hub(train.split()[-1])
    Path("docs").symlink_to(ROOT / "docs")
    cli(*shlex.split(train)[1:])
    assert cli("predict", "runs/classify", stdin=line).stdout == shown


@pytest.mark.slow
def test_the_tf1_page():
    (code,) = examples("tf1.md")
    write("plugins/signs.py", code)
    assert {verdict.status for verdict in check_task("signs")} == {"ok"}
    run = train_until(lambda metrics: metrics["token_accuracy"] > 0.97, "signs", overrides=TINY)
    assert run.predict(["1.5 -2 -1 3"]) == ["1 0 0 1"]

    write("plugins/signs.py", code.replace("import tensorflow.compat.v1 as tf ", "import tensorflow as tf"))
    with pytest.raises(seqyard.InputError) as error:
        seqyard.train("signs")
    assert str(error.value).split("train batch 1: ")[1] in (ROOT / "docs/tf1.md").read_text()


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("tf.train.string_input_producer", "tf.train.string_input_producer is TensorFlow 1's"),
        ("tf.contrib.slim", "tf.contrib is gone"),
        ("tf.compat.v1.contrib", "tf.contrib is gone"),
        ("tf.nonsense", "AttributeError: module 'tensorflow' has no attribute 'nonsense'"),
    ],
)
def test_an_old_name_at_import(line, advice):
    write("plugins/old.py", f"import tensorflow as tf\n{line}\n")
    with pytest.warns(UserWarning, match=rf"old\.py:2: {advice}"):
        discover()


def test_the_kubernetes_job_lists_its_own_pods():
    service, job = yaml.safe_load_all((ROOT / "docs/examples/kubernetes-job.yaml").read_text())
    name, pod = job["metadata"]["name"], job["spec"]["template"]["spec"]
    assert (service["spec"]["selector"], service["metadata"]["name"]) == (
        {"job-name": name},
        pod["subdomain"],
    )
    index, config = pod["containers"][0]["env"]
    value = config["value"].replace(f"$({index['name']})", "1")
    assert read_cluster(value) == (("worker 0", "worker 1"), "worker 1")
    hosts = [address.split(":")[0] for address in json.loads(value)["cluster"]["worker"]]
    assert hosts == [f"{name}-{at}.{pod['subdomain']}" for at in range(job["spec"]["completions"])]


def test_every_link_leads_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for path, anchor in re.findall(
            r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", page.read_text(encoding="utf-8")
        ):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            headings = (
                re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE) if anchor else [""]
            )
            assert anchor in [re.sub(r"[^\w-]", "", h.lower().replace(" ", "-")) for h in headings], (
                page.name,
                anchor,
            )
