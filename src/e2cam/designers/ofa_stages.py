"""OFA-MAS's three stages of training."""

from itertools import cycle, islice

from e2cam.designers.blueprint import Pattern, random_blueprint
from e2cam.designers.fitting import Fit
from e2cam.designers.imitation import Example, imitate, own_teams, successes
from e2cam.designers.ofa_mas import OfaMas
from e2cam.designers.options import OfaMasOptions
from e2cam.designers.written_pairs import read_pair, writer_prompt

_PATTERNS: tuple[Pattern, ...] = ("chain", "star", "complete", "mesh")


async def train_ofa_mas(network: OfaMas, options: OfaMasOptions, fit: Fit) -> None:
    """Learn what teams look like, then what an LLM advises, then what succeeds."""
    pretraining = options.pretrain_epochs, options.pretrain_learning_rate
    imitate(network, fit, _synthetic(network, options, fit), 1, *pretraining)
    imitate(network, fit, await _written(network, options, fit), 2, *pretraining)
    verified = await _verified(network, options, fit)
    imitate(network, fit, verified, 3, options.tune_epochs, options.tune_learning_rate)


def _synthetic(network: OfaMas, options: OfaMasOptions, fit: Fit) -> list[Example]:
    rng, pools = fit.rng("synthetic"), cycle(network.roster.pools.values())
    return [
        Example(None, random_blueprint(_PATTERNS, options.sizes, pool, rng), pool)
        for pool in islice(pools, options.synthetic_graphs)
    ]


async def _written(network: OfaMas, options: OfaMasOptions, fit: Fit) -> list[Example]:
    """The written questions have no known answers, so their teams are never run."""
    rng, roster = fit.rng("written"), network.roster
    tasks = list(islice(cycle(rng.sample(fit.tasks, len(fit.tasks))), options.written_pairs))
    prompts = [writer_prompt(task, roster, rng.choice(options.sizes)) for task in tasks]
    examples = []
    for task, reply in zip(tasks, await fit.replies(prompts, "write"), strict=True):
        if reply is None:
            continue
        if pair := read_pair(reply, roster, options.sizes):
            question, blueprint = pair
            examples.append(Example(fit.embed([question])[0], blueprint, roster.pools[task.domain]))
        else:
            fit.unparsable += 1
    fit.history.append({"stage": 2, "pairs": len(examples), "unparsable": fit.unparsable})
    return examples


async def _verified(network: OfaMas, options: OfaMasOptions, fit: Fit) -> list[Example]:
    """Half the teams are its own. The rest bring in the domain's roles, whatever stage 2 gave."""
    rng, pools = fit.rng("verified"), network.roster.pools
    own = options.verified_teams // 2
    attempts = own_teams(network, fit, [*fit.tasks] * own, rng) + [
        (task, random_blueprint(_PATTERNS, options.sizes, pools[task.domain], rng))
        for task in [*fit.tasks] * (options.verified_teams - own)
    ]
    return await successes(network, fit, attempts, stage=3)
