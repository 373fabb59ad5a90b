"""A terminal program in a tmux server of its own."""

import subprocess
import time
from contextlib import suppress

import psutil

from tests.support.processes import free_port, program, wait_for


class Screen:
    def __init__(self, processes, *command, cwd, env=None):
        # A relative name, since a socket's path has a limit of about 100 bytes.
        self._tmux = [program("tmux"), "-u", "-f", "/dev/null", "-S", f"tmux-{free_port()}"]
        self._options = {"cwd": processes.folder, "env": processes.env | (env or {})}
        self._run(
            "new-session", "-d", "-x", 200, "-y", 50, "-c", cwd, *command, ";", "set", "-g", "remain-on-exit", "on"
        )
        self._server = psutil.Process(int(self._run("display", "-p", "#{pid}")))
        processes.on_exit(self.close)

    def _run(self, *words):
        command = [*self._tmux, *map(str, words)]
        return subprocess.run(command, capture_output=True, text=True, check=True, timeout=60, **self._options).stdout

    @property
    def text(self):
        return self._run("capture-pane", "-p", "-J")

    def wait(self, text):
        wait_for(lambda: text in self.text, lambda: f"for {text!r} in\n{self.text}")

    def press(self, *keys):
        self._run("send-keys", *keys)

    def press_until(self, key, shown):
        def done():
            self.press(key)
            time.sleep(0.3)  # two at once would be read as one key
            return shown(self.text)

        wait_for(done, lambda: self.text)

    def submit(self, prompt):
        """As a paste, since an Enter right after fast typing can be taken for a part of one."""
        self._run("set-buffer", prompt, ";", "paste-buffer", "-p")
        self.wait(prompt)
        self.press("Enter")

    def kill_program(self):
        """Children first, so that each is reaped: a container's first process may not do that."""
        for process in reversed(self._server.children(recursive=True)):
            with suppress(psutil.NoSuchProcess, psutil.TimeoutExpired):
                process.kill()
                process.wait(0.5)

    def close(self):
        self.kill_program()
        self._server.terminate()
