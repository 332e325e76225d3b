"""Outcome events, sent by the real Event Grid client to a receiver on loopback."""

import json
import ssl
import subprocess
import threading
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from lakefall.core.clock import now
from lakefall.ledger import messages


class Topic(BaseHTTPRequestHandler):
    def do_POST(self):
        events = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        accepted = self.server.open and self.headers["Authorization"] == "Bearer test-token"
        self.server.events += events * accepted
        self.send_response(200 if accepted else 403)
        self.send_header("Content-Length", "0")
        self.end_headers()


@pytest.fixture
def topic(host, tmp_path, monkeypatch):
    """It speaks TLS, because the client sends a token over nothing else."""
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=topic"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*command.split(), *names], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with HTTPServer(("127.0.0.1", 0), Topic) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.events, server.open = [], True
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(certificate))
        monkeypatch.setenv("LAKEFALL_EVENTS", f"https://127.0.0.1:{server.server_port}/api/events")
        yield server
        server.shutdown()


def test_each_outcome_is_published_once_even_if_the_topic_was_away(host, topic, logged):
    host.land("item/2031-01-01.csv", "k,v\nSECRET,1\nSECRET,2\n")
    [refused] = topic.events
    assert (refused["type"], refused["subject"]) == ("Lakefall.FileRefused", "item/2031-01-01.csv")
    assert refused["specversion"] == "1.0"

    topic.open = False
    host.land("item/2031-01-02.csv", "k,v\nSECRET,1\n")
    host.tick()
    host.drain()
    assert (len(host.versions()), len(topic.events), host.errors) == (1, 1, [])
    assert "StorageError 40" in logged("timer_failed")[0]["error"]

    topic.open = True
    for _ in range(2):
        host.tick(minutes=5)
    [completed] = topic.events[1:]
    assert (completed["type"], completed["data"]["added"]) == ("Lakefall.RunCompleted", 1)
    assert "SECRET" not in json.dumps(topic.events)


def test_an_event_is_kept_until_a_week_after_it_is_published(host, topic, monkeypatch):
    def refuse(number, days_later):
        monkeypatch.setattr(messages, "now", lambda: now() + timedelta(days=days_later))
        host.land(f"item/2031-01-0{number}.csv", "other\n1\n")
        return sorted(int(path[-5]) for (path,) in host.rows("SELECT subject FROM lakefall.outbox"))

    refuse(1, days_later=0)
    topic.open = False
    refuse(2, days_later=0)
    topic.open = True
    assert refuse(3, days_later=6) == [1, 2, 3]
    assert refuse(4, days_later=8) == [2, 3, 4]
    assert len(topic.events) == 4
