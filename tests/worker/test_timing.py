import itertools

from optrack.worker.replay import timing


def test_launches_take_turns_after_a_warm_up_and_stop_when_they_are_long(monkeypatch):
    calls = []

    def timer(name, microseconds):
        return lambda count: calls.append(name) or [999.0, *[microseconds] * (count - 1)]

    def measure(seconds_a_call):
        calls.clear()
        monkeypatch.setattr(timing.time, "monotonic", lambda: len(calls) * seconds_a_call)
        return timing.measure([timer("a", 1.0), timer("b", 2.0)])

    assert measure(0.03) == [[1.0] * 60, [2.0] * 60]
    assert calls == ["a", "b", *itertools.islice(itertools.cycle("abba"), 24)]
    assert measure(5) == [[1.0] * 10, [2.0] * 10]
