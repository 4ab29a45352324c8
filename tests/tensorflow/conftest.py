import os
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parent))  # For cases.py and record.py.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
