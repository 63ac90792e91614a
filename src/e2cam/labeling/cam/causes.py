"""Corrupts the documents of a solved problem, and searches them for causes of failure."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache

from e2cam.hashing import derive_seed
from e2cam.labeling.cam.analysis import CauseSearch, Execution, Retest
from e2cam.labeling.cam.corruption import Corrupter, accepted
from e2cam.labeling.cam.execution import JsonClient, run_pipeline, unless_unusable
from e2cam.labeling.cam.meaning import changed_in_meaning
from e2cam.labeling.cam.oracle import ExecutionsSpentError, Features, Oracle
from e2cam.labeling.cam.pipeline import Documents, Value
from e2cam.labeling.cam.prompts import PARAPHRASE, REWORD
from e2cam.labeling.cam.searches import GroupSearch, audit, search_as_the_paper, search_exhaustively
from e2cam.runtime.concurrency import all_or_none

_RETEST = -1  # a fresh seed that no other run has


@dataclass(frozen=True)
class CauseFinder(Corrupter):
    """The search's runs share the seeds of the unperturbed one."""

    _corruptions: dict[str, Value] = field(default_factory=dict)
    _after_corrupting: dict[str, Documents] = field(default_factory=dict)
    _influence: dict[str, tuple[str, ...]] = field(default_factory=dict)

    async def find(self) -> CauseSearch:
        options, spent = self.options, len(self.baseline.tally.calls)
        attempts = await self.corrupt(self.pipeline.features, self._client(0))
        self._corruptions.update(accepted(attempts, self.pipeline.features))
        limit = None if options.search == "exhaustive" else options.max_executions
        oracle = Oracle(list(self._corruptions), self._execute, limit, options.confirm)
        finished = await self._search(oracle)

        def ordered(features: Features) -> tuple[str, ...]:
            return tuple(name for name in oracle.features if name in features)

        audited, cured = audit(oracle)
        causes = tuple(ordered(c) for c in oracle.causes if len(c) <= options.max_size)
        return CauseSearch(
            corruptions=dict(self._corruptions),
            causes=causes,
            unproved=tuple(
                sorted(ordered(s) for s in oracle.unproved if not oracle.holds_a_cause(s))
            ),
            finished=finished,
            executions=tuple(
                Execution(features=ordered(s), failed=v, fresh_runs=oracle.fresh_runs.get(s, ()))
                for s, v in oracle.observed.items()
            ),
            audited=audited,
            cured=cured,
            influence=self._influence,
            attempts=tuple(attempts),
            calls=len(self.baseline.tally.calls) - spent,
            paraphrased=await self._control(),
            retests=await self._retests(causes) if options.retest else (),
        )

    async def _search(self, oracle: Oracle) -> bool:
        options, reaches = self.options, cache(self.pipeline.all_reach_the_code)
        try:
            if options.search == "exhaustive":
                await search_exhaustively(oracle, options.max_size, reaches)
            elif options.search == "paper":
                limits = (options.max_size, options.patience, options.overlap)
                await search_as_the_paper(oracle, *limits, self._influence_of)
            else:
                seed = derive_seed(self.baseline.stream, self.baseline.task.id)
                await GroupSearch(oracle, options.max_size, reaches, options.audits, seed).run()
        except ExecutionsSpentError:
            return False
        return True

    async def _control(self) -> tuple[bool | None, ...]:
        """Whether runs fail when one stage's features, each stage in turn, are only reworded."""
        if not self.options.paraphrases:
            return ()
        reworded = await self.paraphrase(PARAPHRASE, self.pipeline.features, self._client(0))
        planners = self.pipeline.planners
        stages = [{n: reworded[n] for n in stage.names if n in reworded} for stage in planners]
        if not (stages := list(filter(None, stages))):
            return ()
        runs = range(self.options.paraphrases)
        results = await all_or_none(self._run(stages[i % len(stages)], i + 1) for i in runs)
        return tuple(result and result[0] for result in results)

    async def _retests(self, causes: Sequence[tuple[str, ...]]) -> tuple[Retest, ...]:
        """Confirmation chose the causes, so this takes a seed and corruptions that it never saw."""
        features = [name for name in self.pipeline.features if any(name in c for c in causes)]
        attempts = await self.corrupt(features, self._client(_RETEST), self._corruptions)
        anew = accepted(attempts, features)
        reworded = await self.paraphrase(REWORD, features, self._client(_RETEST))

        async def retest(cause: tuple[str, ...]) -> Retest:
            wrong, control = ({n: v[n] for n in cause if n in v} for v in (anew, reworded))
            run = await self._run(wrong, _RETEST) if len(wrong) == len(cause) else None
            control_run = await self._run(control, _RETEST) if control else None
            return Retest(
                features=cause,
                corruptions=wrong,
                failed=run and run[0],
                paraphrases=control,
                paraphrase_failed=control_run and control_run[0],
            )

        return tuple(await all_or_none(map(retest, causes)))

    async def _execute(self, features: Features, fresh_seed: int) -> bool | None:
        result = await self._run({name: self._corruptions[name] for name in features}, fresh_seed)
        if result and len(features) == 1 and not fresh_seed:
            self._after_corrupting[min(features)] = result[1]
        return result and result[0]

    async def _run(self, replaced: Documents, fresh_seed: int) -> tuple[bool, Documents] | None:
        job = run_pipeline(self.pipeline, self._client(fresh_seed), replaced, self.documents)
        if (result := await unless_unusable(job)) is None:
            return None
        outcome = await self.baseline.runner.outcome(self.baseline.task, result[0])
        return not outcome.correct, result[1]

    def _client(self, fresh_seed: int) -> JsonClient:
        if not fresh_seed:
            return self.baseline
        varied = self.baseline.runner.at_temperature(self.options.fresh_temperature)
        stream = (*self.baseline.stream, "fresh", fresh_seed)
        return replace(self.baseline, runner=varied, stream=stream)

    def _influence_of(self, feature: str) -> tuple[str, ...]:
        others = [name for name in self.pipeline.features if name != feature]
        before, after, options = self.documents, self._after_corrupting[feature], self.options
        changed = changed_in_meaning(before, after, others, options.encoder, options.threshold)
        self._influence[feature] = tuple(changed)
        return self._influence[feature]
