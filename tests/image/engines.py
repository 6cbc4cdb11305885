"""Building and running the image with Docker, or with buildah where no Docker engine answers."""

import json
import os
import shutil
import signal
import ssl
import subprocess
from pathlib import Path

from support import ROOT, write

VARIANTS = os.environ.get("VARIANT", "cpu").split()
MIRROR = os.environ.get("SEQYARD_DEBIAN_MIRROR", "http://deb.debian.org/debian")


def output(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == 0, (done.stdout + done.stderr)[-3000:]
    return done.stdout.strip()


def run(engine, *arguments, status=0, stdin="", **options):
    command = engine.command(*map(str, arguments), **options)
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=600)
    assert done.returncode == status, done.stderr
    return done


def _options(volumes, user):
    mounts = [f"--volume={Path(host).resolve()}:{inside}" for host, inside in volumes.items()]
    return [*mounts, *([f"--user={user}"] if user else [])]


class Docker:
    def __init__(self, variant):
        self.variant, self.image = variant, f"seqyard-test:{variant}"
        self._name = f"seqyard-test-{os.getpid()}"
        output("docker", "build", f"--build-arg=VARIANT={variant}", "--tag", self.image, ROOT)
        self.health_check = json.loads(output("docker", "inspect", self.image))[0]["Config"]["Healthcheck"][
            "Test"
        ][1:]

    def command(self, *arguments, volumes=(), user=None, program=None):
        options = [*_options(dict(volumes), user), *([f"--entrypoint={program}"] if program else [])]
        return ["docker", "run", "--rm", "-i", f"--name={self._name}", *options, self.image, *arguments]

    def stop(self, process):
        output("docker", "stop", self._name)

    def remove(self):
        output("docker", "rmi", self.image)


class ImageStore:
    """Buildah's images under `scratch`, with a Debian base of its own making, so it needs no registry."""

    def __init__(self, scratch):
        self.buildah = ["buildah", f"--root={scratch / 'images'}", f"--runroot={scratch / 'state'}"]
        self._make_base(scratch / "debian")

    def __call__(self, *arguments):
        return output(*self.buildah, *arguments)

    def clear(self):
        self("rm", "--all")
        self("rmi", "--all", "--force")

    def _make_base(self, folder):
        # As in Docker's own Debian images, dpkg does not wait for the disk, and there are no manuals.
        write(folder / "etc/dpkg/dpkg.cfg.d/unsafe-io", "force-unsafe-io\n")
        output("debootstrap", "--variant=minbase", "--include=ca-certificates", "bookworm", folder, MIRROR)
        for unused in ("var/cache/apt", "var/lib/apt/lists", "usr/share/doc", "usr/share/locale"):
            shutil.rmtree(folder / unused)
        # The base trusts what this machine trusts, which a package proxy may need.
        trusted = folder / "usr/local/share/ca-certificates/host.crt"
        shutil.copy(ssl.get_default_verify_paths().cafile, trusted)
        shutil.copy(trusted, folder / "etc/ssl/certs/ca-certificates.crt")
        container = self("from", "scratch")
        self("add", container, folder, "/")
        self("config", "--env=PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", container)
        self("commit", "--rm", container, "base")
        shutil.rmtree(folder)


class Buildah:
    def __init__(self, store, variant):
        self.variant, self._store = variant, store
        arguments = ["--build-arg=BASE=localhost/base", f"--build-arg=VARIANT={variant}"]
        # With --layers, the variants share the step that installs Debian's packages.
        options = ["--isolation=chroot", "--pull-never", "--format=docker", "--layers", f"--tag={variant}"]
        store("bud", *options, *arguments, ROOT)
        config = json.loads(store("inspect", "--type=image", variant))["Docker"]["config"]
        self._entrypoint, self.health_check = config["Entrypoint"], config["Healthcheck"]["Test"][1:]
        self._container = store("from", "--pull-never", variant)

    def command(self, *arguments, volumes=(), user=None, program=None):
        options = ["--isolation=chroot", *_options(dict(volumes), user), self._container, "--"]
        start = [program] if program else self._entrypoint
        return [*self._store.buildah, "run", *options, *start, *arguments]

    def stop(self, process):
        """Signals the image's entry point, as Docker does. A signal to buildah itself would kill it."""
        family = [process.pid]
        while Path(f"/proc/{family[0]}/comm").read_text().strip() != self._entrypoint[0]:
            lists = Path(f"/proc/{family.pop(0)}/task").glob("*/children")
            family += [int(child) for children in lists for child in children.read_text().split()]
        os.kill(family[0], signal.SIGTERM)

    def remove(self):
        self._store("rm", self._container)
