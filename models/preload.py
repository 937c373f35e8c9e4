"""Import this in a server. Otherwise these modules load on first use, and a request or a job waits for them."""

import scipy.ndimage
import scipy.optimize
import scipy.signal
import scipy.stats  # noqa: F401
