import pytest
from composition import SECRETS, resolve, services


@pytest.mark.parametrize("name", SECRETS)
@pytest.mark.parametrize("empty", [False, True], ids=["unset", "empty"])
def test_refuses_to_run_without(name, empty):
    others = {key: value for key, value in SECRETS.items() if key != name}
    refusal = resolve(others | ({name: ""} if empty else {}))
    assert refusal.returncode != 0
    assert f"required variable {name} is missing a value" in refusal.stderr


def test_the_api_and_the_worker_share_their_data():
    api, worker = (services()[name] for name in ("api", "worker"))
    assert api["volumes"] == worker["volumes"]
    assert [(v["type"], v["target"]) for v in api["volumes"]] == [("volume", "/data")]


def test_only_the_api_is_published_and_only_on_loopback():
    published = [
        (name, port["host_ip"])
        for name, service in services().items()
        for port in service.get("ports", [])
    ]
    assert published == [("api", "127.0.0.1")]
