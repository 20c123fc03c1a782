"""A daemon in a process of its own, and a link to it that can be cut. The tests use these too."""

import contextlib
import select
import socket
import subprocess
import threading
import time

import psutil
from figures import command

from mzpilot.daemon.status import StatusClient


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as listening:
        return f"127.0.0.1:{listening.getsockname()[1]}"


class Daemon:
    """`mzpilot serve`, started on entering and killed on leaving."""

    def __init__(self, out, *flags, address=None, key=None, **popen):
        self.out, self.address, self.key = out, address or free_address(), key
        self._command, self._popen = command("serve", "--out", out, "--listen", self.address, *flags), popen

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()

    def start(self):
        self.process = subprocess.Popen(
            self._command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **self._popen
        )
        return self

    def processes(self):
        """The receiving process, then its worker."""
        own = psutil.Process(self.process.pid)
        return [own, *own.children()]

    def kill(self):
        if self.process.poll() is None:
            for process in self.processes():
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
        self.process.wait()

    def wait_for(self, condition=lambda status: True, timeout_s=300):
        deadline_s, status = time.monotonic() + timeout_s, None
        with StatusClient(self.address, self.key) as client:
            while time.monotonic() < deadline_s:
                assert self.process.poll() is None, "the daemon has ended"
                status = client.ask(0.5) or status
                if status and condition(status):
                    return status
                assert not status or "fault in mzpilot" not in str(status.alerts), status.alerts
                time.sleep(0.1)
        raise TimeoutError(status)

    def wait_for_alert(self, code):
        status = self.wait_for(lambda status: any(alert.code == code for alert in status.all_alerts()))
        return next(alert for alert in status.all_alerts() if alert.code == code)

    def wait_until_finished(self):
        return self.wait_for(lambda status: {run.state for run in status.runs} == {"finished"})


class Link:
    """Passes connections on to `address`. `cut` drops them, with whatever is on its way."""

    def __init__(self, address):
        self._listening = socket.create_server(("127.0.0.1", 0))
        self._target = "127.0.0.1", int(address.rpartition(":")[2])
        self.address, self.cuts = f"127.0.0.1:{self._listening.getsockname()[1]}", 0
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        self.cuts += 1

    def close(self):
        self._listening.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._pass_on, args=self._listening.accept()[:1], daemon=True).start()

    def _pass_on(self, near):
        cuts = self.cuts
        with near, contextlib.suppress(OSError), socket.create_connection(self._target) as far:
            while cuts == self.cuts:
                for source in select.select([near, far], [], [], 0.05)[0]:
                    if not (data := source.recv(1 << 16)):
                        return
                    (far if source is near else near).sendall(data)
