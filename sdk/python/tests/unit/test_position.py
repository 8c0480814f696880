from trainyard.logs import Position


def test_a_resumed_log_repeats_and_loses_nothing():
    log = [
        "2030-01-01T09:00:00.900000000+02:00 old",
        "2030-01-01T09:00:01.100000000+02:00 twin",
        "2030-01-01T09:00:01.100000000+02:00 twin",
        # Standard error can be stamped before the line that it follows.
        "2030-01-01T09:00:01.050000000+02:00 10%\r20%",
        "2030-01-01T09:00:02.000000000+02:00 ",
    ]
    position = Position()
    assert position.query() == {"timestamps": "true"}
    assert list(position.new_lines(iter(log[:2]))) == ["old", "twin"]
    assert position.query()["sinceTime"] == "2030-01-01T09:00:01+02:00"
    assert list(position.new_lines(iter(log[1:]))) == ["twin", "10%\r20%", ""]
    assert list(position.new_lines(iter(log[4:]))) == []


def test_the_kubelets_remarks_are_left_out():
    assert list(Position().new_lines(iter(["unable to retrieve container logs for containerd://1"]))) == []
