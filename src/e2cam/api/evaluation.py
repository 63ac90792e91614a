"""`e2cam.evaluate`."""

import asyncio
from collections.abc import Iterable

from e2cam.api.caveats import count_seen, warn_of_reuse, warn_of_scope
from e2cam.api.explainer import Explainer
from e2cam.api.inputs import StrPath, path_of
from e2cam.api.judging import GraderFunction, Judges, SameAnswer
from e2cam.api.models import Model
from e2cam.api.options import at_least
from e2cam.api.session import CACHE_DIR, Session, report_failures
from e2cam.errors import E2camError
from e2cam.evaluation.plan import Comparison, explainer_arms
from e2cam.evaluation.records import FILE_NAME, failures_by_task, write_records
from e2cam.evaluation.results import ArmResult, Setting, compare_arms, result_row, score_arms
from e2cam.evaluation.trials import run_trials
from e2cam.explainer.calibration import Scope
from e2cam.graph.budget import AUTO, parse_budget
from e2cam.graph.team import Team
from e2cam.graph.team_file import graph_id
from e2cam.io.files import write_csv
from e2cam.io.results import replacing
from e2cam.pruners.rules import rules_for
from e2cam.report.evaluation_page import write_evaluation_page
from e2cam.runtime.blocking import blocking
from e2cam.tasks.sandbox.sandbox import Isolation
from e2cam.tasks.task import Task
from e2cam.workflows.folders import exclusive, record_config


async def evaluate_async(
    explainer: Explainer,
    team: Team,
    tasks: Iterable[Task],
    llm: Model | None = None,
    *,
    budget: str,
    out: StrPath,
    grader: GraderFunction | None = None,
    same_answer: SameAnswer | None = None,
    repeats: int = 3,
    seed: int = 0,
    dataset: str = "tasks",
    cache_dir: StrPath = CACHE_DIR,
    sandbox: Isolation = "bubblewrap",
) -> dict[str, ArmResult]:
    """Run the team unpruned, pruned and pruned at random, on the same tasks and seeds.

    The results are under `none`, `explainer` and `random`, and in `out` as `results.csv`.
    """
    if not isinstance(explainer, Explainer):
        raise E2camError("Give an explainer first, from e2cam.load_explainer or e2cam.train.")
    at_least(0, seed=seed)
    at_least(1, repeats=repeats)
    session = Session(team, tasks, llm, Judges.of(grader, same_answer), cache_dir, sandbox)
    pruner, folder, dataset = explainer._pruner, path_of(out), str(dataset)
    cut = pruner.resolve(asked := parse_budget(str(budget)))
    seen = count_seen([pruner], session.tasks)
    if calibration := pruner.calibration:
        warn_of_reuse(calibration, session.tasks)
        if asked == AUTO:
            warn_of_scope(calibration, _scope(session, dataset))
    pruned = await asyncio.to_thread(explainer_arms, [pruner], session.cases, asked)
    averages = pruner.card.role_averages
    rivals = rules_for(cut, (), averages is not None)
    comparison = Comparison(cut, pruner.card.pruning, rivals, repeats, seed, averages)
    trials = comparison.plan(session.cases, pruned)
    with exclusive(folder):
        async with session.runner(lambda: "Evaluating") as runner:
            records = await run_trials(trials, runner)
        results = compare_arms(score_arms(records))
        setting = Setting(session.identity, dataset, "team", len(team.agents), str(cut))
        weights = pruner.card.weights_sha256[:12]
        provenance = {"repeats": repeats, "seed": seed, "explainer": weights, "seen": seen}
        with replacing(folder, ["evaluate.yaml"]) as draft:
            record_config(draft, "evaluate", session.config | provenance | {"budget": str(budget)})
            write_records(draft / FILE_NAME, records)
            write_csv(
                draft / "results.csv", [result_row(setting, r, **provenance) for r in results]
            )
            write_evaluation_page(
                draft / "evaluation.html", setting, results, records, session.tasks
            )
    report_failures(failures_by_task(records).values(), len(session.tasks))
    return {result.pruner: result for result in results}


evaluate = blocking(evaluate_async)


def _scope(session: Session, dataset: str) -> Scope:
    return Scope(
        llm=session.identity,
        sampling=vars(session.sampling),
        dataset=dataset,
        topology={},
        graph_id=graph_id(session.team),
    )
