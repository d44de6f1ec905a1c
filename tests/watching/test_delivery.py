import base64
import json
import threading
import time
from contextlib import closing

import pytest
from peers import FakeBroker, FakeWebhook
from samples import crop, wait_for

from unpatch import UnpatchError
from unpatch.watching import Mqtt, Snapshots, Webhook
from unpatch.watching.alerts import Episode
from unpatch.watching.outbox import Outbox


def test_a_webhook_that_is_down_or_redirects_gets_every_alert_later_in_order(caplog):
    hook = FakeWebhook()
    hook.up = False
    outbox = Outbox(Webhook(f"http://me:s3%2Fcret@{hook.host}/s3cret?a=b c"))
    for number in range(20):
        outbox.put({"number": number})
    wait_for(lambda: "is down" in caplog.text)
    hook.status, hook.up = 302, True
    wait_for(lambda: hasattr(hook, "headers"))
    hook.status = 200
    assert outbox.close(60) == 0
    assert hook.received == [{"number": number} for number in range(20)]
    assert hook.headers.startswith("POST /s3cret?a=b%20c ")
    assert base64.b64encode(b"me:s3/cret").decode() in hook.headers
    assert "cret" not in caplog.text


def test_a_broker_that_dies_with_a_message_unconfirmed_loses_none():
    broker = FakeBroker()
    with closing(Mqtt(f"mqtt://me:s3cret@{broker.host}/site/a")) as mqtt:
        outbox = Outbox(mqtt)
        wait_for(lambda: ("site/a/available", "online") in broker.received)
        broker.up = False
        for number in range(5):
            outbox.put({"number": number})
        time.sleep(0.3)
        broker.up = True
        assert outbox.close(60) == 0
    numbers = [json.loads(payload)["number"] for topic, payload in broker.received if topic == "site/a/events"]
    assert list(dict.fromkeys(numbers)) == [0, 1, 2, 3, 4]
    assert b"s3cret" in broker.login
    wait_for(lambda: broker.received[-1] == ("site/a/available", "offline"))


def test_a_stuck_receiver_holds_up_nobody_and_past_the_bound_the_oldest_are_counted_as_lost():
    stuck, release, received = threading.Event(), threading.Event(), []
    outbox = Outbox(lambda alert: (stuck.set(), release.wait(60), received.append(alert["number"])), most_waiting=3)
    for number in range(10):
        outbox.put({"number": number})
        stuck.wait(60)
    release.set()
    assert (outbox.close(60), received) == (6, [0, 7, 8, 9])


@pytest.mark.parametrize(
    "url", ["s3cret", "ftp://me:s3cret@localhost", "http://me:s3cret", "mqtt://me:s3cret@localhost:x"]
)
def test_a_wrong_address_is_refused_without_being_shown(url):
    for receiver in (Webhook, Mqtt):
        with pytest.raises(UnpatchError, match="address") as refusal:
            receiver(url)
        assert "s3cret" not in str(refusal.value)


def test_snapshots_stay_under_their_cap_across_runs_and_spare_other_files(tmp_path):
    (tmp_path / "holiday.jpg").write_bytes(bytes(200_000))
    now = time.monotonic()
    saved = [Snapshots(tmp_path, 0.1).save(crop(1), Episode("patch", "a", now + second)) for second in range(12)]
    kept = sorted(str(path) for path in tmp_path.glob("2*.jpg"))
    assert 2 < len(kept) < 12
    assert kept == saved[-len(kept) :]
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= 300_000
    assert (tmp_path / "holiday.jpg").exists()
    assert Snapshots(tmp_path / "tiny", 0.001).save(crop(1), Episode("patch", "a", now)) is None
