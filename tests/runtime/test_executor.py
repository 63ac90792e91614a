import asyncio
from collections import Counter

import pytest
from builders import SUM, Scripted, role_of, team_of, with_runner

from e2cam.errors import E2camError
from e2cam.graph.team import VOTE
from e2cam.llm.backend import CallFailedError
from e2cam.llm.calls import Completion
from e2cam.runtime.concurrency import settle
from e2cam.runtime.run import RunSpec
from e2cam.runtime.runner import Executor


def run_team(team, backend, stream=(0,)):
    return with_runner(backend, lambda runner: runner.measure(RunSpec(team, SUM, stream)))


def heard(backend, role):
    return [request.messages[1].content for request in backend.requests if role_of(request) == role]


def test_agents_hear_their_senders_and_the_decider_hears_everyone():
    backend = Scripted(lambda request: f"said-by-{role_of(request)}")
    outcome, trace = run_team(team_of("cab", "ab bc"), backend)
    assert "said-by" not in heard(backend, "a")[0]
    assert "Message from b (Role b):\nsaid-by-b" in heard(backend, "c")[0]
    assert "said-by-a" not in heard(backend, "c")[0]
    assert all(f"said-by-{name}" in heard(backend, None)[0] for name in "abc")
    assert (trace.answer, outcome.tokens) == ("said-by-None", 4 * 15)


def test_temporal_edges_carry_the_previous_round_and_the_decider_reads_the_last():
    turns = Counter()

    def script(request):
        turns[role_of(request)] += 1
        return f"{role_of(request)}-turn-{turns[role_of(request)]}"

    backend = Scripted(script)
    run_team(team_of("ab", "ab b~a", rounds=2), backend)
    first, second = heard(backend, "a")
    assert "turn" not in first
    assert "previous round:\nb-turn-1" in second
    assert "a-turn-2" in heard(backend, "b")[1]
    assert "turn-1" not in heard(backend, None)[0]


def test_an_agent_starts_without_waiting_for_agents_that_it_does_not_hear():
    class SlowUntilC:
        c_started = asyncio.Event()

        async def speak(self, spec, turn, heard):
            if turn[0] == "c":
                self.c_started.set()
            if turn[0] == "a":
                await self.c_started.wait()
            return Completion("Answer: 4", "stop", 1, 1)

    job = Executor(RunSpec(team_of("abc", "bc"), SUM, (0,)), SlowUntilC().speak).take_all()
    assert [call.agent for call in asyncio.run(asyncio.wait_for(job, 30)).calls] == [*"abc", ""]


def test_seeds_differ_by_agent_round_and_stream_but_not_by_intervention():
    def seeds(team, stream):
        backend = Scripted()
        run_team(team, backend, stream)
        return {request.seed for request in backend.requests}

    team = team_of("abc", "ab bc", rounds=2)
    intact = seeds(team, (0,))
    assert len(intact) == 7
    assert seeds(team.without([team.edges[0]]), (0,)) == intact
    assert seeds(team.without(["a"]), (0,)) < intact
    assert not seeds(team, (1,)) & intact


def test_the_vote_counts_equal_answers_together_and_costs_no_call():
    said = {"a": "Answer: 5", "b": "**4.0**", "c": "Answer: 8/2", "d": "No idea", "e": "No idea"}
    backend = Scripted(lambda request: said[role_of(request)])
    outcome, _ = run_team(team_of("abcde", decider=VOTE), backend)
    assert (outcome.answer, outcome.correct, len(backend.requests)) == ("4", True, 5)


def test_a_tied_vote_favours_no_position():
    backend = Scripted(lambda request: {"a": "4", "b": "5"}[role_of(request)])
    team = team_of("ab", decider=VOTE)
    assert 35 < sum(run_team(team, backend, (i,))[0].correct for i in range(100)) < 65


def test_a_failed_call_fails_the_run_and_is_never_a_silent_agent():
    def script(request):
        if role_of(request) == "a":
            raise CallFailedError("overflow", "too long")
        return "Answer: 4"

    backend = Scripted(script)
    with pytest.raises(CallFailedError, match="too long"):
        run_team(team_of("abc", "ab"), backend)
    assert {role_of(request) for request in backend.requests} == {"a", "c"}


def test_cut_off_replies_are_counted():
    backend = Scripted(lambda r: Completion("4", "length" if role_of(r) == "b" else "stop", 1, 1))
    assert run_team(team_of("ab"), backend)[0].cut_off == 1


def test_a_failed_call_does_not_hide_a_fault_of_the_set_up():
    async def fail(error):
        raise error

    with pytest.raises(E2camError):
        asyncio.run(settle([fail(CallFailedError("empty", "")), fail(E2camError("no key"))]))
