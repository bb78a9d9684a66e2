"""A standalone Spark master and two workers of one core each, bound to loopback."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import pyspark

SPARK = Path(pyspark.__file__).parent
LAUNCHER = Path(__file__).resolve().parents[1] / "brimful_spark.py"
ENVIRONMENT = {**os.environ, "SPARK_LOCAL_IP": "127.0.0.1", "SPARK_HOME": str(SPARK), "PYSPARK_PYTHON": sys.executable}


def free_port() -> str:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


def descendants(pid: int) -> Iterator[int]:
    with suppress(OSError):
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            with suppress(OSError):
                for child in map(int, children.read_text().split()):
                    yield child
                    yield from descendants(child)


def status(pid: int, field: str) -> str:
    with suppress(OSError, IndexError):
        return Path(f"/proc/{pid}/status").read_text().split(f"{field}:")[1].split()[0]
    return "0"


class Standalone:
    def __init__(self, folder: Path) -> None:
        self.folder, port = folder, free_port()
        self.url = f"spark://127.0.0.1:{port}"
        self.daemons = [self.start("master", "master.Master", "--port", port)]
        self.await_log("master", "I have been elected leader")
        for name in ("worker-1", "worker-2"):
            self.daemons.append(
                self.start(
                    name, "worker.Worker", "--cores", "1", "--memory", "2g", "--work-dir", str(folder / name), self.url
                )
            )
        for name in ("worker-1", "worker-2"):
            self.await_log(name, "Successfully registered")

    def start(self, name: str, role: str, *arguments: str) -> "subprocess.Popen[bytes]":
        command = [
            str(SPARK / "bin/spark-class"),
            f"org.apache.spark.deploy.{role}",
            "--host",
            "127.0.0.1",
            "--webui-port",
            free_port(),
        ]
        options = {
            "SPARK_LOCAL_DIRS": str(self.folder / f"{name}-disk"),
            "SPARK_DAEMON_JAVA_OPTS": "-Dspark.master.rest.enabled=false -XX:TieredStopAtLevel=1",
        }
        with (self.folder / f"{name}.log").open("w") as log:
            return subprocess.Popen([*command, *arguments], env=ENVIRONMENT | options, stdout=log, stderr=log)

    def await_log(self, name: str, words: str) -> None:
        deadline, log = time.monotonic() + 120, self.folder / f"{name}.log"
        while words not in log.read_text():
            if time.monotonic() > deadline:
                raise TimeoutError(log.read_text())
            time.sleep(0.2)

    def submit(self, *arguments: str | Path) -> "subprocess.Popen[bytes]":
        """Starts spark-submit, whose output goes to `driver.log`."""
        settings = ["spark.ui.enabled=false", "spark.driver.host=127.0.0.1", "spark.executor.cores=1"]
        command = [SPARK / "bin/spark-submit", "--master", self.url, *(f"--conf={it}" for it in settings), *arguments]
        with (self.folder / "driver.log").open("w") as log:
            return subprocess.Popen(command, cwd=self.folder, env=ENVIRONMENT, stdout=log, stderr=log)

    def driver_log(self) -> str:
        return (self.folder / "driver.log").read_text()

    def kill(self, daemon: "subprocess.Popen[bytes]", spare: str = "") -> None:
        """Kills a daemon and all that it started, but for processes named `spare`."""
        for pid in [daemon.pid, *descendants(daemon.pid)]:
            if status(pid, "Name") != spare:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        daemon.wait()

    def stop(self) -> None:
        for daemon in self.daemons:
            self.kill(daemon)
