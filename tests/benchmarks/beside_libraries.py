"""Prints the CPU time of our engine and our HTTP layer, each beside the libraries for its job.

OMP_NUM_THREADS=1 python tests/benchmarks/beside_libraries.py
"""

import asyncio
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import openai
import torch
import transformers

import e2cam
from e2cam.experiments.studies import paced_server
from e2cam.llm.calls import ChatMessage, Request, Sampling
from e2cam.llm.dialect import EXTENSIONS, Dialect
from e2cam.llm.engine.batcher import Batcher
from e2cam.llm.local import LocalBackend

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
EXAMPLES = Path(__file__).parents[2] / "data" / "examples"
BATCH, TOKENS, CALLS = 32, 48, 3200


def timed(name, work):
    began = time.process_time()
    amount = work()
    print(f"{name}: {time.process_time() - began:.1f} s for {amount}", flush=True)


def requests_of_a_job():
    """The first two batches that labelling the example team sends."""
    team, tasks = (
        e2cam.read_team(EXAMPLES / "team.yaml"),
        e2cam.read_tasks(EXAMPLES / "calibration.jsonl"),
    )
    llm = e2cam.Local(MODEL, sampling=Sampling(max_tokens=TOKENS))
    spy = patch.object(LocalBackend, "complete", autospec=True, side_effect=LocalBackend.complete)
    with TemporaryDirectory() as folder, spy as complete:
        e2cam.label(team, tasks[:4], llm, out=f"{folder}/out", cache_dir=folder)
    return [call.args[1].messages for call in complete.call_args_list[: 2 * BATCH]]


def compare_engines(chats):
    """All are greedy, so that they write the same tokens."""
    batcher = Batcher(e2cam.Local(MODEL, device="cpu", batch_size=BATCH))
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL, padding_side="left")
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    prompts = tokenizer.apply_chat_template(
        [[*map(vars, chat)] for chat in chats], add_generation_prompt=True, return_dict=False
    )
    greedy = transformers.GenerationConfig(
        do_sample=False, max_new_tokens=TOKENS, eos_token_id=tokenizer.eos_token_id, pad_token_id=0
    )

    async def ours():
        requests = (Request(chat, Sampling(temperature=0, max_tokens=TOKENS), 0) for chat in chats)
        replies = await asyncio.gather(*map(batcher.reply, requests))
        return sum(reply.completion_tokens for reply in replies)

    def generate():
        written = 0
        for start in range(0, len(prompts), BATCH):
            batch = tokenizer.pad(
                {"input_ids": prompts[start : start + BATCH]}, return_tensors="pt"
            )
            output = model.generate(**batch, generation_config=greedy)
            written += int(output[:, batch["input_ids"].shape[1] :].count_nonzero())
        return written

    def continuous(rows):
        config = transformers.ContinuousBatchingConfig(
            page_size=16, num_blocks=1500, max_batch_tokens=256, max_requests_per_batch=rows
        )
        outputs = model.generate_batch(
            prompts, generation_config=greedy, continuous_batching_config=config, progress_bar=False
        )
        return sum(len(output.generated_tokens) for output in outputs.values())

    timed("our engine", lambda: asyncio.run(ours()))
    timed("generate", generate)
    for rows in (BATCH, BATCH // 2):
        timed(f"generate_batch, {rows} rows", lambda rows=rows: continuous(rows))


def compare_clients():
    request = Request((ChatMessage("user", "word " * 300),), Sampling(), 0)
    body = Dialect(e2cam.Vllm()).body(paced_server.MODEL, request)
    extra = {name: body.pop(name) for name in EXTENSIONS}

    async def repeat(call):
        for _ in range(CALLS // 64):
            await asyncio.gather(*(call() for _ in range(64)))
        return CALLS

    async def ours():
        backend = e2cam.Server(url, paced_server.MODEL).backend()
        await backend.start()
        try:
            return await repeat(lambda: backend.complete(request))
        finally:
            await backend.close()

    async def theirs():
        transport = openai.DefaultAioHttpClient()  # the faster of its two
        async with openai.AsyncOpenAI(
            base_url=url, api_key="none", http_client=transport
        ) as client:
            return await repeat(lambda: client.chat.completions.create(**body, extra_body=extra))

    with paced_server.paced_server(64, 0.01) as url:
        for name, work in [("aiohttp, as we call it", ours), ("openai", theirs)] * 2:
            timed(name, lambda work=work: asyncio.run(work()))


if __name__ == "__main__":
    compare_clients()
    compare_engines(requests_of_a_job())
