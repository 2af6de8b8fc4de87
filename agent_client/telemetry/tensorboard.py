"""Event files for TensorBoard, in the run's folder.

torch's `SummaryWriter` needs moviepy for a video, and writes in a thread, where a full disk would go unreported. So
this gives TensorBoard's own messages to TensorBoard's own record writer.
"""

import json
import textwrap
import time
from collections.abc import Mapping
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.text.summary_v2 import text_pb
from tensorboard.summary.writer.record_writer import RecordWriter

from agent_client.telemetry.loggers import Logger, RunInfo, Video
from env_service.common.files import writing

FOLDER = "tensorboard"


class TensorBoardLogger(Logger):
    def open(self, run: RunInfo) -> None:
        # TensorBoard reads a folder's files in the order of their names, and takes them for one run.
        self._path = run.path / FOLDER / f"events.out.tfevents.{time.time():.6f}"
        with writing(self._path):
            self._path.parent.mkdir(exist_ok=True)
            self._records = RecordWriter(self._path.open("xb"))
        self._add(0, file_version="brain.Event:2")
        # This makes it forget what a killed run logged after its last checkpoint.
        self._add(run.step + 1 if run.step else 0, session_log=SessionLog(status=SessionLog.START))
        settings = json.dumps({"algorithm": run.algorithm, **run.settings}, indent=2)
        self._add(run.step, summary=text_pb("settings", textwrap.indent(settings, "    ")))  # Markdown's code block.

    def write(self, step: int, values: Mapping[str, float]) -> None:
        scalars = [Summary.Value(tag=name, simple_value=value) for name, value in values.items()]
        self._add(step, summary=Summary(value=scalars))

    def write_video(self, step: int, name: str, video: Video) -> None:
        image = Summary.Image(width=video.width, height=video.height, colorspace=3, encoded_image_string=video.gif)
        self._add(step, summary=Summary(value=[Summary.Value(tag=name, image=image)]))

    def close(self) -> None:
        with writing(self._path):
            self._records.close()

    def _add(self, step: int, **content: Any) -> None:
        with writing(self._path):
            self._records.write(Event(wall_time=time.time(), step=step, **content).SerializeToString())
            self._records.flush()
