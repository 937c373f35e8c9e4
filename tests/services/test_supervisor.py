"""The supervisor's pauses, with stand-ins for the worker and the clock."""

from unittest.mock import Mock

from tastemix.worker import supervisor


def test_a_worker_that_keeps_ending_soon_after_it_is_ready_is_started_less_often(monkeypatch):
    lifetimes = [1] * 8 + [3600, 1]
    clock = Mock(side_effect=[moment for seconds in lifetimes for moment in (0, seconds)])
    monkeypatch.setattr(supervisor, "time", Mock(monotonic=clock))
    ended = Mock(child=Mock(exit_code=1))
    starter = Mock(start=Mock(side_effect=[ended] * len(lifetimes) + [None]))
    stopping = Mock()
    supervisor.keep_alive(starter, stopping)
    pauses = [call.args[0] for call in stopping.wait.call_args_list]
    assert pauses == [0.5, 1, 2, 4, 8, 16, 30, 30, 0.5]  # The steady worker is replaced at once.
