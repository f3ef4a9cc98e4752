"""Where the trained testbed lies."""

from pathlib import Path

JUDGE_FILE, PIPELINE_FOLDER = "judge.safetensors", "pipeline"
# A folder with this file is the testbed, or was made from it.
MARK = "vestige-testbed.txt"
_WEIGHTS = Path(__file__).with_name("weights")
PIPELINE, JUDGE = _WEIGHTS / PIPELINE_FOLDER, _WEIGHTS / JUDGE_FILE
