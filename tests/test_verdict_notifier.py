import http.server
import json
import queue
import sys
import threading
import time

import pytest
from msgspec.structs import replace

from mzpilot.domain.findings import Alert
from mzpilot.domain.settings.alerts import AlertSettings
from mzpilot.errors import UserError
from mzpilot.formats.settings_file import load_settings
from mzpilot.workflows import notifier as module
from mzpilot.workflows.notifier import Notifier

SPRAY = Alert(
    "warning", "spray-loss", "Spray loss.", "Look at the emitter.", 4.0, evidence="9 of 9 MS1 scans"
)


@pytest.fixture
def hook(monkeypatch):
    """A server of our own. It answers with each of `statuses` in turn, then 200, once `may_answer` is set."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            server.bodies.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            server.may_answer.wait(30)
            self.send_response(server.statuses.pop(0) if server.statuses else 200)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        def log_message(self, *_):
            pass

    monkeypatch.setenv("no_proxy", "*")
    server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
    server.bodies, server.statuses, server.may_answer = queue.Queue(), [], threading.Event()
    server.may_answer.set()
    server.settings = AlertSettings(notify_webhook=f"http://127.0.0.1:{server.server_port}/secret")
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.may_answer.set()
    server.shutdown()
    server.server_close()


def sent(hook):
    return [
        [(event["kind"], event["alert"]["severity"]) for event in body["events"]]
        for body in hook.bodies.queue
    ]


def test_by_default_nothing_is_started():
    threads = set(threading.enumerate())
    notifier = Notifier(AlertSettings())
    notifier.update("run", [SPRAY])
    assert (set(threading.enumerate()) - threads, notifier.problems()) == (set(), [])


def test_an_alert_is_sent_when_raised_when_graver_and_once_it_has_stayed_away(hook):
    now_s = [0]
    notifier = Notifier(hook.settings, lambda: now_s[0])
    fault, cleared = replace(SPRAY, severity="fault"), replace(SPRAY, severity="note", until_min=5.0)
    rounds = {
        0: SPRAY,
        2: replace(SPRAY, message="Again."),
        4: cleared,
        6: SPRAY,
        8: fault,
        10: cleared,
        70: cleared,
    }
    for now_s[0], alert in rounds.items():
        notifier.update("plex 1", [alert])
    notifier.close(30)
    assert sent(hook) == [[("raised", "warning")], [("raised", "fault")], [("cleared", "fault")]]
    assert hook.bodies.get()["text"] == (
        "mzpilot, plex 1\n"
        "WARNING: From 4.0 min: Spray loss. Look at the emitter. (Certain: 9 of 9 MS1 scans.)"
    )


def test_warnings_can_be_left_out_and_runs_are_kept_apart(hook):
    notifier = Notifier(replace(hook.settings, notify_severity="fault"))
    notifier.update("a", [SPRAY])
    for run in "bc":
        notifier.update(run, [replace(SPRAY, severity="fault")])
    notifier.update("b", [], is_final=True)
    notifier.close(30)
    assert [body["run"] for body in hook.bodies.queue] == ["b", "c", "b"]


def test_a_server_that_hangs_does_not_hold_up_the_caller(hook):
    hook.may_answer.clear()
    notifier = Notifier(hook.settings)
    notifier.update("a", [SPRAY])
    hook.bodies.get(timeout=30)
    for number in range(150):
        notifier.update(f"run {number}", [SPRAY])
    assert hook.bodies.empty()
    assert "too many messages are waiting" in notifier.problems()[0]
    hook.may_answer.set()
    notifier.close(60)


def test_a_refused_message_is_tried_again(hook, monkeypatch):
    monkeypatch.setattr(module, "_RETRY_AFTER_S", (0.01, 0.01))
    hook.statuses += [500, 503]
    notifier = Notifier(hook.settings)
    notifier.update("a", [SPRAY])
    assert [hook.bodies.get(timeout=30)["run"] for _ in range(3)] == ["a"] * 3
    notifier.close(30)
    assert notifier.problems() == []


@pytest.mark.parametrize("status", [302, 404])
def test_a_message_that_did_not_arrive_is_reported_without_the_address(hook, status):
    hook.statuses.append(status)
    notifier = Notifier(hook.settings)
    notifier.update("a", [SPRAY])
    notifier.close(30)
    assert notifier.problems() == [
        f"Alerts are not getting out through notify_webhook: the server answered {status}."
    ]


def test_a_command_gets_the_message_as_input_and_its_arguments_as_they_are(tmp_path, capfd):
    script = "import sys; print('noise'); open(sys.argv[1], 'wb').write(sys.stdin.buffer.read())"
    notifier = Notifier(
        AlertSettings(notify_command=(sys.executable, "-c", script, str(tmp_path / "a & $b.json")))
    )
    notifier.update("<b> & @all; µg", [SPRAY])
    notifier.close(30)
    message = json.loads((tmp_path / "a & $b.json").read_bytes())
    assert (message["format"], message["run"]) == (1, "<b> & @all; µg")
    assert not set("<>@") & set(message["text"])
    assert capfd.readouterr().out == ""


def test_commands_that_are_missing_fail_or_hang_are_reported(tmp_path, monkeypatch):
    def problem(*command):
        notifier = Notifier(AlertSettings(notify_command=command))
        notifier.update("a", [SPRAY])
        notifier.close(30)
        return notifier.problems()[0]

    assert "notify_command" in problem(str(tmp_path / "absent"))
    assert "status 3" in problem(sys.executable, "-c", "raise SystemExit(3)")
    monkeypatch.setattr(module, "_TIMEOUT_S", 0.2)
    started_s = time.monotonic()
    assert "took over 0.2 s" in problem(sys.executable, "-c", "import time; time.sleep(100)")
    assert time.monotonic() - started_s < 50


@pytest.mark.parametrize(
    "line",
    [
        'notify_webhook = "chat.example.org/hook"',
        'notify_webhook = "ftp://example.org/hook"',
        'notify_webhook = "https://example.org:port/"',
        'notify_command = "mail -s alert"',
        "notify_command = []",
    ],
)
def test_settings_that_could_never_work_are_refused_before_the_run(tmp_path, line):
    (tmp_path / "mzpilot.toml").write_text(f"[alerts]\n{line}\n")
    with pytest.raises(UserError, match="notify_"):
        load_settings(tmp_path / "mzpilot.toml", {})
