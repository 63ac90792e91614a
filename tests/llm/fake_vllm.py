"""Stands in for `vllm serve`. It has a worker that ignores SIGTERM, and replies with its argv."""

import fcntl
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from loopback import LoopbackServer

arguments = sys.argv[1:]


def respond(body):
    if "--die-on-call" in arguments:
        print("EngineDeadError", flush=True)
        os._exit(4)
    if "--reply-with-variables" in arguments:
        return json.dumps({k: v for k, v in os.environ.items() if k == "PATH" or "VLLM" in k})
    return json.dumps(arguments)


# The lock is free only once this process and its worker are both gone.
lock = os.open(os.environ["FAKE_VLLM_LOCK"], os.O_RDWR)
fcntl.flock(lock, fcntl.LOCK_EX)
signal.signal(signal.SIGTERM, signal.SIG_IGN)
subprocess.Popen(["sleep", "300"], pass_fds=[lock])
signal.signal(signal.SIGTERM, signal.SIG_DFL)

print(f"INFO non-default args: {arguments}", file=sys.stderr, flush=True)
if "--die-at-start" in arguments:
    print("WARNING [import_utils.py] ImportError: an optional kernel is missing")
    print("(EngineCore pid=7) ERROR [core.py] torch.OutOfMemoryError: CUDA out of memory")
    print("(APIServer pid=6)   File async_llm.py, in from_vllm_config\n" * 200, end="")
    print("RuntimeError: Engine core initialization failed. See root cause above.", flush=True)
    sys.exit(3)
if "--bad-setting" in arguments:
    sys.exit("ValidationError: 1 validation error for ModelConfig\n  Value error, Too long")
if "--never-ready" in arguments:
    signal.pause()
port = int(arguments[arguments.index("--port") + 1])
key = arguments[arguments.index("--api-key") + 1] if "--api-key" in arguments else None
with LoopbackServer(respond, model=arguments[0], port=port, api_key=key):
    signal.pause()
