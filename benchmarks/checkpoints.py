"""What a replay of pixels costs in memory, at each checkpoint and on resuming: the figures of benchmarks/README.md.

    python -m benchmarks.checkpoints [--scale 0.2] [--code OTHER_CHECKOUT]

It trains DQN with the manual's settings for Pong, with the replay and the steps between checkpoints scaled, until the
replay has wrapped. It makes few updates, since they change no size. It needs Linux, and a $TMPDIR on a disk.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import tyro

import agent_client

REPLAY_SIZE, CHECKPOINT_EVERY = 100_000, 10_000


def kernel_count(file: str, name: str) -> int:
    (count,) = re.findall(rf"^{name}:\s+(\d+)", Path("/proc/self", file).read_text(), re.MULTILINE)
    return int(count) * (1024 if file == "status" else 1)


def train(run_dir: Path, scale: float) -> dict[str, int]:
    every, size = round(CHECKPOINT_EVERY * scale), round(REPLAY_SIZE * scale)
    settings = agent_client.DqnSettings(
        env="ALE/Pong-v5",
        env_args=("frameskip=1",),
        wrappers=("AtariPreprocessing", "FrameStackObservation(stack_size=4)"),
        hidden=(512,),
        batch_size=32,
        train_freq=500,
        learning_starts=500,
        steps=size + 2 * every,
        replay_size=size,
        checkpoint_every=every,
        eval_episodes=0,
        run_dir=run_dir,
    )
    written: dict[int, int] = {}  # By the end of each checkpoint.
    memory: dict[int, int] = {}

    def watch(progress: agent_client.Progress) -> None:
        if progress.steps // every not in written:
            written[progress.steps // every] = kernel_count("io", "write_bytes")
            memory[progress.steps // every] = kernel_count("status", "VmRSS")

    agent_client.train(settings, watch)
    last = max(written)
    return {
        "Resident memory with a full replay": memory[last],
        "Written for one checkpoint": written[last] - written[last - 1],
        "The run's folder": sum(file.stat().st_size for file in run_dir.rglob("*")),
        "Of that, checkpoint.safetensors": (run_dir / "checkpoint.safetensors").stat().st_size,
    }


def resume(run_dir: Path) -> dict[str, int]:
    agent_client.resume(run_dir)
    return {"Peak resident memory on resuming": kernel_count("status", "VmHWM")}


@dataclass(frozen=True)
class Benchmark:
    scale: float = 0.2
    """The share of the manual's replay of 100,000 steps, and of its 10,000 steps between checkpoints."""
    code: Path = Path(__file__).parent.parent
    """The checkout of stepwire to measure."""

    def run(self) -> None:
        print("| What | MB |\n| --- | --- |")
        with tempfile.TemporaryDirectory() as folder:
            for phase in ("train", "resume"):  # Each in a process of its own, which has its own peak.
                command = [sys.executable, __file__, phase, f"{folder}/run", str(self.scale)]
                environment = {**os.environ, "PYTHONPATH": str(self.code.resolve())}
                for name, size in json.loads(subprocess.check_output(command, env=environment, cwd=folder)).items():
                    print(f"| {name} | {size / 1e6:,.0f} |")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["train", run_dir, scale]:
            print(json.dumps(train(Path(run_dir), float(scale))))
        case ["resume", run_dir, _]:
            print(json.dumps(resume(Path(run_dir))))
        case _:
            tyro.cli(Benchmark, description=__doc__).run()
