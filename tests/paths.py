"""Where the checkout and the public data are."""

import os
from pathlib import Path

ROOT = Path(__file__).parent.parent
DATA = Path(os.environ.get("TASTEMIX_PUBLIC_DATA", ROOT.parent / "shared" / "data"))
