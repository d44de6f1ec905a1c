import pytest

from unpatch import UnpatchError
from unpatch.watching import read_config

LOBBY = '[cameras.lobby]\nurl = "rtsp://127.0.0.1/a"\n'


def test_cameras_inherit_settings_and_take_any_password_from_the_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("KEY", "p@ss/#%41")
    monkeypatch.setenv("WHOLE", "rtsp://me:x@127.0.0.1/b")
    text = """rate = 2
    webhook = "http://127.0.0.1/hook?key=${KEY}"
    [cameras."front door"]
    url = "rtsp://me:${KEY}@127.0.0.1/a"
    ignore = [[0, 0, 0.5, 0.5], [[0, 0], [1, 0], [1, 0.2]]]
    [cameras.yard]
    url = "{WHOLE}"
    rate = 10"""
    (tmp_path / "a.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    config = read_config(tmp_path / "a.toml")
    door, yard = config.cameras
    assert (door.name, door.rate, yard.rate) == ("front door", 2, 10)
    assert door.url.address == "rtsp://me:p%40ss%2F%23%2541@127.0.0.1/a"
    assert yard.url.address == "rtsp://me:x@127.0.0.1/b"
    assert config.webhook.endswith("?key=p%40ss%2F%23%2541")
    assert "p%40" not in repr(config) + repr(door)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "names no camera"),
        ("[cameras.lobby\n", "not valid TOML"),
        (LOBBY * 2, "not valid TOML"),
        ("format_version = 2\n" + LOBBY, "reads the format 1"),
        ("[cameras.lobby]\nrate = 2", "lobby: url must be given"),
        ('[cameras.lobby]\nurl = "rtsp://me:${UNSET_KEY}@127.0.0.1"', "UNSET_KEY is not set"),
        ('[cameras.lobby]\nurl = "me:s3cret@127.0.0.1"', "must start with a protocol"),
        (LOBBY + "fps = 5", "'fps' is no setting"),
        (LOBBY + 'webhook = "http://127.0.0.1"', "'webhook' is no setting"),
        (LOBBY + "rate = nan", "the rate must be"),
        (LOBBY + "ignore = [[10, 10, 200, 200]]", "each from 0 to 1"),
        (LOBBY + "ignore = [0, 0, 0.5, 0.5]", "a zone to ignore is"),
        (LOBBY + "ignore = [[0.5, 0.5, 0.1, 0.1]]", "a zone to ignore is"),
    ],
)
def test_a_faulty_file_is_refused_with_the_cause(tmp_path, text, cause):
    (tmp_path / "a.toml").write_text(text)
    with pytest.raises(UnpatchError, match=cause) as refusal:
        read_config(tmp_path / "a.toml")
    assert "s3cret" not in str(refusal.value)
