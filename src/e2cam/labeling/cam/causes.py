"""Corrupts the documents of a solved problem, and searches them for causes of failure."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import cycle

from e2cam.hashing import derive_seed
from e2cam.labeling.cam.analysis import CauseSearch, Execution, Retest
from e2cam.labeling.cam.corruption import Corrupter
from e2cam.labeling.cam.execution import JsonClient, run_pipeline, unless_unusable
from e2cam.labeling.cam.meaning import changed_in_meaning
from e2cam.labeling.cam.oracle import ExecutionsSpentError, Features, Oracle
from e2cam.labeling.cam.pipeline import Documents
from e2cam.labeling.cam.prompts import PARAPHRASE, REWORD
from e2cam.labeling.cam.searches import GroupSearch, audit, search_as_the_paper, search_exhaustively
from e2cam.runtime.concurrency import all_or_none

_RETEST = -1  # a fresh seed that no other run has


@dataclass(frozen=True)
class CauseFinder(Corrupter):
    """The search's runs share the seeds of the unperturbed one."""

    _after_corrupting: dict[str, Documents] = field(default_factory=dict)  # one feature alone
    _influence: dict[str, tuple[str, ...]] = field(default_factory=dict)

    async def find(self) -> CauseSearch:
        options, spent = self.options, len(self.baseline.tally)
        corruptions, attempts = await self.corrupt(self.pipeline.features, self.baseline, {})

        async def execute(features: Features, fresh_seed: int) -> bool | None:
            return await self._fails({name: corruptions[name] for name in features}, fresh_seed)

        limit = None if options.search == "exhaustive" else options.max_executions
        oracle = Oracle(list(corruptions), execute, limit, options.confirm)
        finished, ordered = await self._search(oracle), oracle.in_order
        audited, cured = audit(oracle)
        causes = [ordered(cause) for cause in oracle.causes if len(cause) <= options.max_size]
        return CauseSearch(
            corruptions=corruptions,
            causes=causes,
            unproved=sorted(ordered(s) for s in oracle.unproved if not oracle.holds_a_cause(s)),
            finished=finished,
            executions=[
                Execution(features=ordered(s), failed=v, fresh_runs=oracle.fresh_runs.get(s, ()))
                for s, v in oracle.observed.items()
            ],
            audited=audited,
            cured=cured,
            influence=self._influence,
            attempts=attempts,
            calls=len(self.baseline.tally) - spent,
            paraphrased=await self._control() if options.paraphrases else (),
            retests=await self._retests(causes, corruptions) if options.retest else (),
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

    async def _control(self) -> list[bool | None]:
        """Whether runs fail when one stage's features, each stage in turn, are only reworded."""
        reworded = await self.paraphrase(PARAPHRASE, self.pipeline.features, self.baseline)
        stages = (_only(stage.names, reworded) for stage in self.pipeline.planners)
        in_turn, seeds = cycle(filter(None, stages)), range(1, self.options.paraphrases + 1)
        return await all_or_none(map(self._fails, in_turn, seeds))

    async def _retests(self, causes: Sequence[tuple[str, ...]], used: Documents) -> list[Retest]:
        """Confirmation chose the causes, so this takes a seed and corruptions that it never saw."""
        features = [name for name in self.pipeline.features if any(name in c for c in causes)]
        anew, _ = await self.corrupt(features, self._client(_RETEST), used)
        reworded = await self.paraphrase(REWORD, features, self._client(_RETEST))

        async def retest(cause: tuple[str, ...]) -> Retest:
            wrong, control = _only(cause, anew), _only(cause, reworded)
            return Retest(
                features=cause,
                corruptions=wrong,
                failed=await self._fails(wrong, _RETEST) if len(wrong) == len(cause) else None,
                paraphrases=control,
                paraphrase_failed=await self._fails(control, _RETEST) if control else None,
            )

        return await all_or_none(map(retest, causes))

    async def _fails(self, replaced: Documents, fresh_seed: int) -> bool | None:
        client = self._client(fresh_seed)
        job = run_pipeline(self.pipeline, client, replaced, self.documents)
        if (result := await unless_unusable(job)) is None:
            return None
        run, written = result
        if len(replaced) == 1 and not fresh_seed:
            self._after_corrupting[min(replaced)] = written
        return not (await client.runner.outcome(client.task, run)).correct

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


def _only(names: Sequence[str], documents: Documents) -> Documents:
    return {name: documents[name] for name in names if name in documents}
